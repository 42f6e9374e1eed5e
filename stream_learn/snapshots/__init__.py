"""The snapshot format, and the folder that holds a run's snapshots."""
