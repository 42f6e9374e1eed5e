"""Passes over the predictions: baselines, scores and the drift test."""
