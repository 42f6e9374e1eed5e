"""One online learner a file. What they are made of is in `parts`."""
