"""The engine of a run with `--horizon`. Its rows come with forecasts: see `features/forecasts`."""
