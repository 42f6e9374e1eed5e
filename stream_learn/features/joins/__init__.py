"""`--join`: the columns of a table, as that was at each row's time."""
