"""The engine wired to streams and runs: the daemon, the comparison, fitting and predicting."""
