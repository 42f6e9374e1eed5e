"""Feature encoding and the online learners. No I/O."""
