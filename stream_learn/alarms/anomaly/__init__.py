"""The detector of `--task anomaly`. `scoring.py` has the outline."""
