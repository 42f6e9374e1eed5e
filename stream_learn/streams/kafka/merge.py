"""The canonical order of several partitions: always the head with the least (timestamp, partition).

A message that is older than one before it in its partition follows that one at once. So taking head after
head equals a stable sort by (greatest timestamp so far in the partition, partition), done here on arrays.
The order depends only on what is left to read, so a resumed run finds the same one.

A message that is ahead of most of those that follow it counts as the earliest of them. Else a few from one
wrong clock would hold their partition back.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from stream_learn.base.arrays import Ints
from stream_learn.streams.kafka.client import Fetched

OVERHEAD_BYTES = 100  # what holding a message costs beside its value
AHEAD = 1000  # milliseconds. Less is the usual disorder of several producers
FOLLOWING = np.array([1, 2, 3, 5, 8, 13, 21, 34, 47, 64, 83, 106, 131, 163, 199, 241, 283, 331, 389])
"""The messages that one is compared with, by how far behind it they come,"""
FOLLOWING_BYTES = 1 << 18  # if they begin within this many bytes


@dataclass(frozen=True)
class Messages:
    """Messages as parallel arrays."""

    partitions: Ints
    offsets: Ints
    timestamps: Ints
    sizes: Ints
    values: NDArray[np.object_]
    keys: NDArray[np.object_]

    @classmethod
    def of(cls, partition: int, fetched: Fetched) -> "Messages":
        count = len(fetched.values)
        return cls(
            np.full(count, partition),
            fetched.offsets,
            fetched.timestamps,
            np.array([-1 if value is None else len(value) for value in fetched.values], np.int64),
            np.fromiter(fetched.values, object, count),
            np.empty(count, object) if fetched.keys is None else np.fromiter(fetched.keys, object, count),
        )

    @classmethod
    def joined(cls, parts: Sequence["Messages"]) -> "Messages":
        parts = [part for part in parts if len(part)] or [NOTHING]
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, which: slice | Ints) -> "Messages":
        return Messages(*(array[which] for array in vars(self).values()))


NOTHING = Messages.of(0, Fetched(np.empty(0, np.int64), np.empty(0, np.int64), [], None))


@dataclass
class PartitionQueue:
    """One partition's messages between the client and the merge."""

    partition: int
    wanted: int  # the next offset that the client should bring
    end: int  # offsets before this one are known to exist
    limit: float = math.inf  # the first offset that is not to be read
    held: Messages = field(default=NOTHING)
    tombstones: bool = False  # whether they are kept

    def receive(self, fetched: Fetched) -> None:
        """Hold what is new. Redelivered offsets and those past the limit are dropped."""
        messages = Messages.of(self.partition, fetched)
        expected = np.maximum.accumulate(np.concatenate(([self.wanted], messages.offsets + 1)))
        keep = (messages.offsets >= expected[:-1]) & (messages.offsets < self.limit)
        keep &= (messages.sizes >= 0) | self.tombstones
        self.held = Messages.joined([self.held, messages if keep.all() else messages[np.flatnonzero(keep)]])
        self.wanted = int(expected[-1])

    @property
    def awaited(self) -> bool:
        """Whether it is known to have records that have not come yet."""
        return self.wanted < min(self.end, self.limit)

    @property
    def head(self) -> int:
        """The first offset that has not been taken."""
        return int(self.held.offsets[0]) if len(self.held) else self.wanted

    @property
    def starved(self) -> bool:
        """Whether it holds no message whose place in the order is known."""
        if not self.awaited:
            return False
        sizes = self.held.sizes[1:].clip(0)
        return len(sizes) < FOLLOWING[-1] and bool(sizes.sum() < FOLLOWING_BYTES)

    def times(self) -> Ints:
        """The greatest time so far, for each held message whose place is known."""
        own, ends = self.held.timestamps, np.cumsum(self.held.sizes.clip(0))
        last = np.minimum(np.arange(len(own)) + FOLLOWING[-1], ends.searchsorted(ends + FOLLOWING_BYTES))
        known = np.count_nonzero(last < len(own)) if self.awaited else len(own)
        times = own[:known].copy()
        least_to_come = np.minimum.accumulate(own[::-1])[::-1]
        suspects = np.flatnonzero(times > least_to_come[:known] + AHEAD)
        places = suspects[:, None] + FOLLOWING
        there = places <= np.minimum(last[suspects], len(own) - 1)[:, None]
        following = np.where(there, own[np.minimum(places, len(own) - 1)], times[suspects, None])
        ahead = 2 * (following + AHEAD < times[suspects, None]).sum(axis=1) > there.sum(axis=1)
        times[suspects[ahead]] = following[ahead].min(axis=1)
        return np.maximum.accumulate(times)

    @property
    def bytes(self) -> int:
        return int(self.held.sizes.sum()) + OVERHEAD_BYTES * len(self.held)


def take_ready(queues: Sequence[PartitionQueue]) -> Messages:
    """Take, in canonical order, every held message that no awaited message could come before."""
    queues = sorted((it for it in queues if len(it.held) or it.awaited), key=lambda queue: queue.partition)
    if len(queues) <= 1:
        return Messages.joined([_take(queue, len(queue.held)) for queue in queues])
    if any(queue.starved for queue in queues):
        return NOTHING
    times = [queue.times() for queue in queues]
    horizons = [
        (time[-1], queue.partition) for queue, time in zip(queues, times, strict=True) if queue.awaited
    ]
    if horizons:
        latest, partition = min(horizons)
        times = [
            time[: time.searchsorted(latest, "right" if queue.partition <= partition else "left")]
            for queue, time in zip(queues, times, strict=True)
        ]
    ready = Messages.joined([_take(queue, len(time)) for queue, time in zip(queues, times, strict=True)])
    return ready[np.argsort(np.concatenate(times), kind="stable")]


def _take(queue: PartitionQueue, count: int) -> Messages:
    held = queue.held
    if count == len(held):
        queue.held = NOTHING
        return held
    queue.held = held[count:]
    return held[:count]
