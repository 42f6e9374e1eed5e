"""`explain`: the answer that a past row really got, and why."""
