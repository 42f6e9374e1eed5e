"""When a row's label is learnt: at once, after `--delay`, or as it comes on another topic."""
