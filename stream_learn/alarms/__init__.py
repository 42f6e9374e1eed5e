"""What needs no labels: shifts in the inputs, anomalies, and thresholds that hold a share of alerts."""
