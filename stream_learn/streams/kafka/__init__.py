"""Kafka topics as sources and sinks.

Records move through either of two clients (`client.py`). Everything else, where speed does not matter, is
asked through kafka-python alone, so that checks, messages and groups are the same under both.
"""
