"""A run as it is stored: making one, finding one, and summing one up."""
