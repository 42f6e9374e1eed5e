"""How a new run begins, and whether a command agrees with a stored one."""
