"""What a row is and what its values mean, whichever reader brought it."""
