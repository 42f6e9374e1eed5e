"""Each module is a command that prints tables of docs/benchmarks.md."""
