"""Writing messages to a topic."""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Self

from kafka.partitioner.default import murmur2

from stream_learn.base.errors import InputError, StreamLearnError, Unavailable
from stream_learn.streams.kafka.address import Address
from stream_learn.streams.kafka.client import Headers, Outgoing, Writer, chosen_client
from stream_learn.streams.kafka.cluster import Cluster
from stream_learn.streams.kafka.options import ClientOptions
from stream_learn.streams.kafka.retention import Retention
from stream_learn.streams.kafka.transactions import QUIET_SECONDS, Transactions

log = logging.getLogger(__name__)

UNCONFIRMED_BYTES = 32 << 20  # with this much under way, `send` waits for the broker
OVERHEAD_BYTES = 500  # what a message under way costs beside its value
FOR_EVER = 2**31 - 1  # milliseconds: the most that the clients take

_hash = lru_cache(maxsize=1 << 16)(murmur2)


class _Held:
    """In a writer's place: it keeps messages for a transaction."""

    failure: str | None = None

    def __init__(self, held: list[Outgoing]) -> None:
        self._held = held

    def send(self, topic: str, messages: Iterable[Outgoing]) -> None:
        self._held += messages

    def flush(self, seconds: float) -> bool:
        return True

    def close(self) -> None:
        """The transactions have the connection."""


class TopicSink:
    """Sends messages in order and once each, to a topic that by default is created if there is none.

    A key chooses the partition as it does in Java's client, and messages without one take turns.
    An outage is waited out for `delivery.timeout.ms`, or, given a `stop`, by default until that is set.
    After a failed delivery nothing more is sent. `within` transactions, only their commit sends anything.
    """

    def __init__(
        self,
        url: str,
        options: Mapping[str, str] | None = None,
        partitions: int | None = None,
        stop: threading.Event | None = None,
        within: Transactions | None = None,
        create: bool = True,
    ) -> None:
        self._address = Address.parse(url)
        checked = ClientOptions(options)
        client = chosen_client()
        servers, topic = self._address.servers, self._address.topic
        with closing(Cluster(servers, checked)) as cluster:
            found = cluster.ensure(topic, partitions) if create else cluster.describe(topic)
            settings = cluster.settings(topic)
        self.partitions = found.partitions
        self.retention = Retention(self._address, checked, settings, made=found.made)
        if partitions not in (None, self.partitions):
            log.warning("The topic %r exists, and keeps its %d partition(s).", topic, self.partitions)
        checked = checked.within(int(settings.get("max.message.bytes", 2**31)))
        if stop:
            checked = checked.with_defaults({"delivery.timeout.ms": FOR_EVER})
        self.largest: int = checked.get("message.max.bytes")  # bytes
        self.trouble: str | None = None
        self._compacted, self._stop = "compact" in settings.get("cleanup.policy", ""), stop
        self._writer: Writer | _Held = (
            _Held(within.holder(topic, checked)) if within else client.writer(servers, checked, topic)
        )
        self._turn = self._unconfirmed = 0
        self._closed = False
        self._error = StreamLearnError  # what a failed delivery raises

    def partition_of(self, key: bytes | None) -> int:
        """The partition for the next message with this key."""
        if key is not None:
            return (_hash(key) & 0x7FFFFFFF) % self.partitions
        self._turn += 1
        return (self._turn - 1) % self.partitions

    def send(
        self,
        values: Sequence[bytes],
        keys: Sequence[bytes | None] | None = None,
        headers: Sequence[Headers | None] | None = None,
        partition: int | None = None,
        time: int | Sequence[int | None] | None = None,
    ) -> None:
        """Queue messages. `keys` and `headers` have an entry for each; `partition` overrules the keys.

        `time` is that of them all or of each, in milliseconds. Ask `retention` first to keep old ones.
        """
        self._check()
        nothing = [None] * len(values)
        keys, headers = keys or nothing, headers or nothing
        if self._compacted and None in keys:
            raise InputError(
                f"{self._address} is compacted, so each message needs a key. A prediction's is its row's id "
                "(--id), and a row's is --by. Give the rows one, or use a topic with cleanup.policy=delete."
            )
        if partition is not None or self.partitions == 1:
            partitions = [partition or 0] * len(values)
        else:
            partitions = list(map(self.partition_of, keys))
        times = time if isinstance(time, Sequence) else [time] * len(values)
        self._writer.send(self._address.topic, zip(values, keys, partitions, headers, times, strict=True))
        self._unconfirmed += sum(map(len, values)) + OVERHEAD_BYTES * len(values)
        if self._unconfirmed > UNCONFIRMED_BYTES:
            self.flush()
        self._check()

    def flush(self) -> None:
        """Return once the broker has confirmed every message."""
        self._check()
        seconds = 0
        while not self._writer.flush(1):
            self._check()
            seconds += 1
            if seconds == QUIET_SECONDS:
                self.trouble = f"Kafka has not yet confirmed what was sent to {self._address}"
                log.warning(f"{self.trouble}. Waiting for it.")
            if seconds >= QUIET_SECONDS and self._stop and self._stop.is_set():
                self._writer.failure = "it was still unconfirmed at the stop, and is sent again on resuming"
                self._error = Unavailable
        self._unconfirmed, self.trouble = 0, None
        self._check()

    def close(self) -> None:
        if not self._closed:
            try:
                self.flush()
            finally:
                self._closed = True
                self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _check(self) -> None:
        if self._closed:
            raise StreamLearnError(f"The connection to {self._address} has been closed.")
        if self._writer.failure:
            raise self._error(
                f"A message was not delivered to {self._address} ({self._writer.failure.rstrip('.')}). "
                "Check the broker, and the topic's limit on the size of a message."
            )
