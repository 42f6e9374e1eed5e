"""Batch jobs: closed form, GMDH and the rest. No I/O."""
