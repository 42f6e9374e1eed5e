"""Records through kafka-python, for whoever asks for it. It is several times slower."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from kafka import (
    ConsumerGroupMetadata,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)

from stream_learn.base.errors import StreamLearnError, Unavailable
from stream_learn.streams.kafka import patches
from stream_learn.streams.kafka.address import named, numbered
from stream_learn.streams.kafka.client import Client, Fetched, Offsets, Outgoing, Polled, transaction_error
from stream_learn.streams.kafka.connection import python_config
from stream_learn.streams.kafka.diagnosis import cause_of
from stream_learn.streams.kafka.headers import prefixed
from stream_learn.streams.kafka.options import ClientOptions

# A flush ends with the second if the broker finds a batch too large, and it is being sent again in halves.
UNFINISHED = (errors.KafkaTimeoutError, errors.UnknownError)


class PythonReader:
    def __init__(self, servers: str, options: ClientOptions, topics: Sequence[str]) -> None:
        self._topics = topics
        self._partitions: dict[int, TopicPartition] = {}
        try:
            self._consumer = KafkaConsumer(
                **python_config(servers, options, "reader"),
                enable_auto_commit=False,
                auto_offset_reset="none",
                isolation_level="read_committed",
                metrics_enabled=False,
                max_poll_records=sys.maxsize,  # a partition with records left over misses the next fetch
            )
        except errors.KafkaError as error:
            raise StreamLearnError(f"Cannot read from Kafka at {servers}: {error}") from None
        patches.pass_empty_markers(self._consumer)

    def seek(self, partition: int, offset: int) -> None:
        self._partitions[partition] = TopicPartition(*named(self._topics, partition))
        self._consumer.assign(list(self._partitions.values()))
        self._consumer.seek(self._partitions[partition], offset)
        self.resume(partition)

    def pause(self, partition: int) -> None:
        self._consumer.pause(self._partitions[partition])

    def resume(self, partition: int) -> None:
        self._consumer.resume(self._partitions[partition])

    def poll(self, seconds: float) -> Polled:
        polled = Polled()
        try:
            for partition, records in self._consumer.poll(seconds * 1000).items():
                if records:
                    polled.messages[numbered(self._topics, *partition)] = _fetched(records)
            for number, partition in self._partitions.items():
                if number in polled.messages:
                    continue
                if offset := self._consumer.position(partition, 0):
                    polled.reached[number] = offset
        except errors.OffsetOutOfRangeError as error:
            self._consumer.pause(*error.args[0])
            polled.out_of_range = [numbered(self._topics, *partition) for partition in error.args[0]]
        except errors.KafkaError as error:
            if not isinstance(error, errors.RetriableError) or isinstance(error, errors.CorruptRecordError):
                raise StreamLearnError(f"Reading from Kafka failed: {error}") from None
        return polled

    def ends(self, partitions: Iterable[int], seconds: float) -> dict[int, int]:
        asked = [TopicPartition(*named(self._topics, number)) for number in partitions]
        try:
            found = self._consumer.end_offsets(asked, timeout_ms=seconds * 1000)
        except errors.KafkaError as error:
            raise Unavailable(f"Kafka does not say where the topic ends ({cause_of(error)}).") from None
        return {numbered(self._topics, *partition): offset for partition, offset in found.items()}

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


def _fetched(records: Sequence[Any]) -> Fetched:
    keys = [record.key for record in records]
    values = [record.value for record in records]
    for i, record in enumerate(records):
        if record.headers:
            keys[i], values[i] = prefixed(record.key, record.value, record.headers)
    offsets = np.array([record.offset for record in records])
    timestamps = np.array([record.timestamp for record in records])
    return Fetched(offsets, timestamps, values, keys)


class PythonWriter:
    def __init__(self, servers: str, options: ClientOptions, topic: str, **more: Any) -> None:
        self.failure: str | None = None
        config = python_config(servers, options, "writer")
        config.setdefault("request_timeout_ms", min(30_000, config["delivery_timeout_ms"] // 2))
        try:
            self._producer = KafkaProducer(
                **config | more,
                enable_idempotence=True,
                metrics_enabled=False,
                max_block_ms=config["delivery_timeout_ms"],
            )
        except errors.KafkaError as error:
            raise Unavailable(f"Cannot write to Kafka at {servers}: {error}") from None

    def send(self, topic: str, messages: Iterable[Outgoing]) -> None:
        send, fail = self._producer.send, self._fail
        try:
            for value, key, partition, headers, time in messages:
                send(topic, value, key, headers and list(headers), partition, time).add_errback(fail)
        except errors.KafkaError as error:
            fail(error)

    def flush(self, seconds: float) -> bool:
        try:
            self._producer.flush(seconds)
        except UNFINISHED:
            return False
        return True

    def close(self) -> None:
        try:
            self._producer.close(timeout=1)
        except UNFINISHED:  # it would leave its thread sending
            patches.stop_sending(self._producer)

    def _fail(self, error: Exception) -> None:
        self.failure = self.failure or str(error)


class PythonTransactor:
    def __init__(self, servers: str, options: ClientOptions, topic: str, name: str) -> None:
        self._writer = PythonWriter(servers, options, topic, transactional_id=name)
        self._producer = self._writer._producer
        with ExitStack() as failing, _judged():
            failing.callback(self.close)
            self._producer.init_transactions()
            failing.pop_all()

    def commit(
        self, messages: Mapping[str, Iterable[Outgoing]], offsets: Offsets, group: ConsumerGroupMetadata
    ) -> None:
        listed = {
            TopicPartition(*it): OffsetAndMetadata(at, str(row), -1) for it, (at, row) in offsets.items()
        }
        with _judged():
            self._producer.begin_transaction()
            for topic, outgoing in messages.items():
                self._writer.send(topic, outgoing)
            while not (self._writer.flush(1) or self._writer.failure):
                continue
            if self._writer.failure:
                raise errors.KafkaError(self._writer.failure)
            self._producer.send_offsets_to_transaction(listed, group)
            self._producer.commit_transaction()

    def close(self) -> None:
        self._writer.close()


CLIENT = Client(PythonReader, PythonWriter, PythonTransactor)


@contextmanager
def _judged() -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        names = " ".join(re.findall(r"\w+Error\b", str(error)))  # a later error tells the first in its text
        raise transaction_error(names, str(error)) from None
