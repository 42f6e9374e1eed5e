"""The loop, its settings, scores, drift, late labels and the comparison."""
