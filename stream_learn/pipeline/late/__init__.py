"""Rows whose labels come later: held back by `--delay`, or sent to a topic of their own."""
