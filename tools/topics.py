"""What a plain consumer sees of a topic."""

from typing import Any

from kafka import KafkaConsumer, TopicPartition

from stream_learn.streams.kafka.address import Address


def read_raw(url: str, isolation: str = "read_committed") -> list[Any]:
    """Every record, by partition and offset."""
    address = Address.parse(url)
    settings = {
        "bootstrap_servers": address.servers,
        "auto_offset_reset": "earliest",
        "isolation_level": isolation,
    }
    with KafkaConsumer(**settings, enable_auto_commit=False) as consumer:
        partitions = [TopicPartition(address.topic, p) for p in consumer.partitions_for_topic(address.topic)]
        consumer.assign(partitions)
        ends, records = consumer.end_offsets(partitions), []
        while any(consumer.position(partition) < end for partition, end in ends.items()):
            records += [record for some in consumer.poll(200, 100_000).values() for record in some]
    return sorted(records, key=lambda record: (record.partition, record.offset))
