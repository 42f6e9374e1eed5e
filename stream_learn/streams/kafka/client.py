"""What a client must do to move records, and the choice between the two that can."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from stream_learn.base.arrays import Ints
from stream_learn.base.errors import InputError, StreamLearnError, Unavailable
from stream_learn.streams.kafka.options import CLIENT_VARIABLE, ClientOptions

if TYPE_CHECKING:
    from kafka import ConsumerGroupMetadata

Headers: TypeAlias = Sequence[tuple[str, bytes]]
Outgoing: TypeAlias = tuple[bytes, bytes | None, int, Headers | None, int | None]
"""A value, its key, partition and headers, and its time in milliseconds if that is not now."""
Offsets: TypeAlias = Mapping[tuple[str, int], tuple[int, int]]
"""By topic and partition, an offset and a row within its message."""

_MODULES = {"confluent": "confluent_client", "kafka-python": "python_client"}
_FENCED = ("fenced", "invalidproducerepoch", "commitfailed")
_LASTING = (
    "toolarge",
    "authorization",
    "unsupported",
    "policyviolation",
    "invalidtopic",
    "invalidrecord",
    "invalidtimestamp",
    "invalidtransactiontimeout",
)


class Fenced(StreamLearnError):
    def __init__(self) -> None:
        super().__init__(
            "This writer has been fenced: another process has taken over its transactions. "
            "Nothing was written twice. Leave the work to that one, or stop it and start again."
        )


class Fetched(NamedTuple):
    """Consecutive messages of one partition."""

    offsets: Ints
    timestamps: Ints
    values: list[bytes | None]
    keys: list[bytes | None] | None


@dataclass
class Polled:
    """What one poll brought, by partition number."""

    messages: dict[int, Fetched] = field(default_factory=dict)
    reached: dict[int, int] = field(default_factory=dict)  # offsets before which nothing more will come
    out_of_range: list[int] = field(default_factory=list)  # these rest until they are sought again


class Reader(Protocol):
    """Reads committed records of the partitions that it is told to, and reconnects by itself."""

    def __init__(self, servers: str, options: ClientOptions, topics: Sequence[str]) -> None: ...

    def seek(self, partition: int, offset: int) -> None:
        """Read this partition from here, beside any others, even if it was paused."""

    def pause(self, partition: int) -> None: ...

    def resume(self, partition: int) -> None: ...

    def poll(self, seconds: float) -> Polled:
        """Return whatever has arrived, as soon as anything has."""

    def ends(self, partitions: Iterable[int], seconds: float) -> dict[int, int]:
        """Where the committed records end, or `Unavailable`. A fetch of the same reader would hold it up."""

    def close(self) -> None: ...


class Writer(Protocol):
    """Writes in the background: in order, and once each however often it has to retry."""

    failure: str | None  # why the first failed delivery failed

    def __init__(self, servers: str, options: ClientOptions, topic: str) -> None: ...

    def send(self, topic: str, messages: Iterable[Outgoing]) -> None:
        """Queue messages without waiting for the broker."""

    def flush(self, seconds: float) -> bool:
        """Whether every message has been delivered, or has failed, within that time."""

    def close(self) -> None: ...


class Transactor(Protocol):
    """Opening one fences any other of its name. It raises `Fenced`, or `Unavailable` if trying again may
    help, and after any failure it can only be closed."""

    def __init__(self, servers: str, options: ClientOptions, topic: str, name: str) -> None: ...

    def commit(
        self, messages: Mapping[str, Iterable[Outgoing]], offsets: Offsets, group: "ConsumerGroupMetadata"
    ) -> None:
        """Write these topics' messages and this group's offsets as one transaction."""

    def close(self) -> None: ...


class Client(NamedTuple):
    reader: type[Reader]
    writer: type[Writer]
    transactor: type[Transactor]


def transaction_error(names: str, cause: str) -> StreamLearnError:
    """What a failure means, by either client's names for it. One that is not known to last may pass."""
    plain = names.replace("_", "").lower()
    if any(word in plain for word in _FENCED):
        return Fenced()
    if not any(word in plain for word in _LASTING):
        return Unavailable(cause)
    return StreamLearnError(
        f"Kafka refused a transaction, so its messages were not delivered ({cause}). Check the topic's limit "
        "on the size of a message, and that this user may use transactional ids and groups stream-learn-*."
    )


def chosen_client() -> Client:
    """confluent-kafka, unless the environment names the other. Only the chosen one is imported."""
    name = os.environ.get(CLIENT_VARIABLE) or "confluent"
    if name not in _MODULES:
        raise InputError(f"{CLIENT_VARIABLE} must be confluent or kafka-python.")
    return import_module(f"{__package__}.{_MODULES[name]}").CLIENT
