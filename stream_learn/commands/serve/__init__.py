"""What `serve` does apart from HTTP: it reads on from a snapshot, and writes rows and labels."""
