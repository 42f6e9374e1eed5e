"""`--incumbent`: a run beside the model in production, whose predictions are in a column."""
