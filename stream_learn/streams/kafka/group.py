"""Membership of a consumer group, which serves only to share out a topic's partitions."""

import logging
import threading
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from typing import NamedTuple, Self

from kafka import (
    ConsumerGroupMetadata,
    ConsumerRebalanceListener,
    KafkaConsumer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor

from stream_learn.base.errors import InputError, StreamLearnError
from stream_learn.data.batch import Position
from stream_learn.streams.kafka.address import Address
from stream_learn.streams.kafka.cluster import Cluster
from stream_learn.streams.kafka.connection import python_config
from stream_learn.streams.kafka.options import ClientOptions

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
COMMIT_MS = 2000
DAY_MS = 86_400_000


class Term(NamedTuple):
    """Our partitions in one generation of the group. The broker takes its commits only while that lasts."""

    membership: ConsumerGroupMetadata
    partitions: frozenset[int]


class Membership(ConsumerRebalanceListener):
    """Joins a group to be told which partitions are ours. It reads no records.

    If `sticky`, a rebalance touches only the partitions that have to move. Otherwise each ends the `term`,
    and neighbouring partitions stay together.
    """

    def __init__(
        self, url: str, group: str, options: Mapping[str, str] | None = None, *, sticky: bool = True
    ) -> None:
        address, checked = Address.parse(url), ClientOptions(options)
        with closing(Cluster(address.servers, checked)) as cluster:
            cluster.patiently(lambda: cluster.describe(address.topic))
        self.term: Term | None = None
        self._topic, self._group = address.topic, group
        self._owned: frozenset[int] = frozenset()
        self._uncommitted: Position = {}
        self._failure: Exception | None = None
        self._lock, self._changed, self._closed = threading.Lock(), threading.Event(), threading.Event()
        self._assignor = CooperativeStickyAssignor() if sticky else RangePartitionAssignor()
        config = python_config(address.servers, checked, "member")
        config.setdefault("heartbeat_interval_ms", min(1000, config["session_timeout_ms"] // 3))
        try:
            self._consumer = KafkaConsumer(
                **config,
                group_id=group,
                enable_auto_commit=False,
                metrics_enabled=False,
                metadata_max_age_ms=5000,  # how soon added partitions are shared out
                retry_backoff_ms=250,  # also how often an idle poll wakes
                partition_assignment_strategy=[self._assignor],
            )
        except errors.KafkaError as error:
            raise InputError(f"Cannot join the group {group!r}: {error}") from None
        self._consumer.subscribe([self._topic], listener=self)
        threading.Thread(target=self._take_part, name="kafka-group", daemon=True).start()

    def poll(self) -> frozenset[int]:
        """Wait a moment for a change, and return the partitions that are ours now."""
        self._changed.wait(POLL_SECONDS)
        self._changed.clear()
        if self._failure:
            raise StreamLearnError(
                f"Cannot take part in the group {self._group!r} ({self._failure}). Check the Kafka option "
                "session.timeout.ms, this user's ACLs, and that no other program uses the group's name."
            )
        self._send_commits()
        return self._owned

    def commit(self, position: Position) -> None:
        """Have the next poll show a position to lag tools. Any thread may call this."""
        with self._lock:
            self._uncommitted |= position

    def has_committed(self, position: Position) -> bool:
        """Whether the group is known to have got that far."""
        with suppress(errors.RetriableError):
            return all(
                (self._consumer.committed(TopicPartition(self._topic, number), timeout_ms=COMMIT_MS) or 0)
                >= offset
                for number, (offset, _) in position.items()
            )
        return False

    def close(self) -> None:
        """Leave the group, so that the others take over at once."""
        self._send_commits()
        self._closed.set()
        self._consumer.close(autocommit=False, timeout_ms=COMMIT_MS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._owned |= {partition for _, partition in assigned}
        if (membership := self._consumer.group_metadata()).generation_id >= 0:
            self.term = Term(membership, self._owned)
        self._changed.set()

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.term = None
        self._owned -= {partition for _, partition in revoked}
        self._changed.set()

    def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        self._assignor.member_assignment = None  # or it claims them still, and keeps them from others
        self.on_partitions_revoked(lost)

    def _take_part(self) -> None:
        """Poll without a break: if a poll times out while joining, kafka-python may stop its heartbeats."""
        while not self._closed.is_set() and not self._failure:
            try:
                self._consumer.poll(DAY_MS)
            except errors.RetriableError:
                self._closed.wait(POLL_SECONDS)
            except Exception as error:  # reported by `poll`
                self._failure = error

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
            log.debug("Offsets were not committed to the group %r: %s", self._group, error)
            with self._lock:  # a rebalance refuses them, and on an idle topic no later ones would come
                self._uncommitted = position | self._uncommitted
