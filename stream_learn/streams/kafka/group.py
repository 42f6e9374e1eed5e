"""Membership of a consumer group, which serves only to share out a topic's partitions."""

import logging
import threading
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Self

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from stream_learn.data.batch import Position
from stream_learn.data.errors import InputError, StreamLearnError
from stream_learn.streams.kafka.address import Address
from stream_learn.streams.kafka.cluster import Cluster, python_config
from stream_learn.streams.kafka.options import Options

log = logging.getLogger(__name__)

POLL_MS = 200
COMMIT_MS = 2000


class Membership(ConsumerRebalanceListener):
    """Joins a group to be told which partitions are ours. It reads no records.

    Assignment is cooperative and sticky: a rebalance touches only the partitions that have to move.
    """

    def __init__(self, url: str, group: str, options: Mapping[str, str] | None = None) -> None:
        address, checked = Address.parse(url), Options(options)
        with closing(Cluster(address.servers, checked)) as cluster:
            cluster.patiently(lambda: cluster.describe(address.topic))
        self._topic, self._group = address.topic, group
        self._owned: frozenset[int] = frozenset()
        self._uncommitted: Position = {}
        self._lock = threading.Lock()
        config = python_config(address.servers, checked, "member")
        config.setdefault("heartbeat_interval_ms", min(1000, config["session_timeout_ms"] // 3))
        try:
            self._consumer = KafkaConsumer(
                **config,
                group_id=group,
                enable_auto_commit=False,
                allow_auto_create_topics=False,
                metrics_enabled=False,
                metadata_max_age_ms=5000,  # how soon added partitions are shared out
                partition_assignment_strategy=[CooperativeStickyAssignor],
            )
        except errors.KafkaError as error:
            raise InputError(f"Cannot join the group {group!r}: {error}") from None
        self._consumer.subscribe([self._topic], listener=self)

    def poll(self) -> frozenset[int]:
        """Take part in the group for a moment, and return the partitions that are ours now."""
        try:
            self._consumer.poll(POLL_MS)
        except errors.KafkaError as error:
            if not isinstance(error, errors.RetriableError):
                raise StreamLearnError(f"Cannot take part in the group {self._group!r}: {error}") from None
        self._send_commits()
        return self._owned

    def commit(self, position: Position) -> None:
        """Have the next poll show a position to lag tools. Any thread may call this."""
        with self._lock:
            self._uncommitted |= position

    def close(self) -> None:
        """Leave the group, so that the others take over at once."""
        self._send_commits()
        self._consumer.close(autocommit=False, timeout_ms=COMMIT_MS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._owned |= {partition for _, partition in assigned}

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._owned -= {partition for _, partition in revoked}

    def _send_commits(self) -> None:
        with self._lock:
            position, self._uncommitted = self._uncommitted, {}
        offsets = {
            TopicPartition(self._topic, partition): OffsetAndMetadata(offset, "", -1)
            for partition, (offset, _) in position.items()
            if partition in self._owned
        }
        try:
            if offsets:
                self._consumer.commit(offsets, timeout_ms=COMMIT_MS)
        except errors.KafkaError as error:
            log.info("Offsets were not committed to the group %r: %s", self._group, error)
