"""Sources and sinks: files, Kafka and generators."""
