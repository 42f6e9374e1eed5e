"""What rests on numba's private names: compiling quickly, on two cores, and only once."""
