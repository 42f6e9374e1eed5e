"""Records in, predictions out, and the state moved on. Nothing here does I/O."""
