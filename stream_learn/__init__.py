"""Online learning on Kafka streams and files."""
