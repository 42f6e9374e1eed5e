"""Starting a run with `--horizon`."""
