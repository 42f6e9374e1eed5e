"""What `trees.py` is made of."""
