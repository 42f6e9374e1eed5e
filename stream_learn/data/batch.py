"""Records as a source delivers them: raw cells in columns, and where each record came from."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from stream_learn.base.arrays import Bools, Ints

Position: TypeAlias = dict[int, tuple[int, int]]
"""For each partition, the next thing to read: an offset, and a row within that packed message.

A file or generator is partition 0, and its offsets count records from 0.
"""

LABEL_PARTITIONS = 1_000_000
"""A topic of late labels numbers its partitions from here, so that one position covers both topics."""

UPDATE = "@update"
"""In an envelope: true for an update of a table's row, false for an insert, and null for any other record."""

SERVED = "@served"
"""In an envelope: which model has answered the row, if `serve --write` wrote it."""

DELETED = "@deleted"
"""In an envelope of a joined table's topic: true if the record deletes its key."""

LACKED = "@lacked "
"""In an envelope, before the column of a join: the record's key, if the table lacks that."""


def has_reached(position: Position, ends: Position) -> bool:
    return all(position.get(number, (0, 0)) >= end for number, end in ends.items())


class Reject(NamedTuple):
    """Why a record cannot be used, and the record itself as far as it is known."""

    reason: str
    record: bytes


@dataclass(frozen=True)
class Places:
    """Where each record stands in its source."""

    partition: Ints
    offset: Ints
    row: Ints  # within its packed message, else 0
    last: Bools  # whether it is the last row of its message
    timestamp: Ints | None = None  # Kafka's record time, in milliseconds

    @classmethod
    def counted(cls, first: int, size: int) -> "Places":
        """The places of consecutive records of a file."""
        zeros = np.zeros(size, np.int64)
        return cls(zeros, np.arange(first, first + size), zeros, np.ones(size, np.bool_))

    @classmethod
    def packed(cls, first: int, counts: Ints) -> "Places":
        """The places of the rows of consecutive messages, which hold so many each."""
        offset = np.arange(first, first + len(counts)).repeat(counts)
        row = np.arange(len(offset)) - (np.cumsum(counts) - counts).repeat(counts)
        return cls(np.zeros(len(row), np.int64), offset, row, row + 1 == counts.repeat(counts))

    def __getitem__(self, rows: slice | Ints) -> "Places":
        stamps = None if self.timestamp is None else self.timestamp[rows]
        return Places(self.partition[rows], self.offset[rows], self.row[rows], self.last[rows], stamps)

    def before(self, position: Position) -> Bools:
        """Which records lie before a position."""
        found = np.zeros(len(self.offset), np.bool_)
        for partition, (offset, row) in position.items():
            found |= (self.partition == partition) & (self.offset < offset + (self.row < row))
        return found

    def end(self) -> Position:
        """The position just past these records."""
        end = {}
        partitions = np.unique(self.partition) if self.partition.any() else self.partition[:1]
        for partition in partitions:
            i = np.flatnonzero(self.partition == partition)[-1]
            offset, row = int(self.offset[i]), int(self.row[i])
            end[int(partition)] = (offset + 1, 0) if self.last[i] else (offset, row + 1)
        return end


@dataclass(frozen=True)
class Batch:
    """Consecutive records. One that could not be decoded keeps its row, with null cells and a `Reject`."""

    places: Places
    columns: dict[str, pa.Array] = field(default_factory=dict)
    envelope: dict[str, pa.Array] = field(default_factory=dict)
    """What a message says beside its features: `y`, `id`, `weight`, the Kafka `key`, and the names above."""
    paired: Bools | None = None
    """Which records came as an (x, y) pair rather than flat. None if none did."""
    rejects: dict[int, Reject] = field(default_factory=dict)
    passed: Position = field(default_factory=dict)
    """Where the source stands after this batch, if that is past its records: tombstones, markers, gaps."""

    def __len__(self) -> int:
        return len(self.places.offset)

    def take(self, rows: Ints) -> "Batch":
        """The records at these indices, in that order."""
        rejected = np.flatnonzero(np.isin(rows, list(self.rejects)))
        return Batch(
            self.places[rows],
            {name: cells.take(rows) for name, cells in self.columns.items()},
            {name: cells.take(rows) for name, cells in self.envelope.items()},
            None if self.paired is None else self.paired[rows],
            {int(i): self.rejects[int(rows[i])] for i in rejected},
        )

    def slice(self, start: int, stop: int) -> "Batch":
        """The records from `start` up to `stop`, without a copy."""
        if start == 0 and stop >= len(self):
            return self
        return replace(
            self,
            places=self.places[start:stop],
            columns={name: cells[start:stop] for name, cells in self.columns.items()},
            envelope={name: cells[start:stop] for name, cells in self.envelope.items()},
            paired=None if self.paired is None else self.paired[start:stop],
            rejects={i - start: reject for i, reject in self.rejects.items() if start <= i < stop},
            passed=self.passed if stop >= len(self) else {},
        )

    def end(self) -> Position:
        """The position just past this batch, for the partitions that it moved."""
        return self.places.end() | self.passed
