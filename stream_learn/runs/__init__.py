"""A run as it is stored: the snapshot format, and the store that holds a run's files."""
