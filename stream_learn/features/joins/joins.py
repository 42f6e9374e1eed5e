"""A run's joins together. They add raw cells, so that joined columns are read as the rows' own are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from stream_learn.base.arrays import Arrays, nested, section
from stream_learn.data.batch import LACKED, Batch
from stream_learn.data.cells import either
from stream_learn.data.rows import Rows
from stream_learn.features.joins.table import JoinedTable


class Joins:
    """A table is looked up by time, so it may be read ahead of the rows: that changes nothing for them."""

    def __init__(self, tables: Sequence[JoinedTable] = ()) -> None:
        self.tables = list(tables)

    def __bool__(self) -> bool:
        return bool(self.tables)

    @property
    def columns(self) -> set[str]:
        return {name for table in self.tables for name in table.facts.columns}

    @property
    def keys(self) -> list[str]:
        """The columns that the rows must have. A later join may also go by a column of an earlier one."""
        return [it.facts.key for it in self.tables if it.facts.key not in self.columns]

    def progress(self) -> int:
        """How far its tables have been read."""
        return sum(offset for table in self.tables for offset, _ in table.facts.position.values())

    def add(self, batch: Batch, *, asked: bool = False) -> Batch:
        """The batch with the tables' columns. A value that a row brings itself stands."""
        for table in self.tables:
            cells, lacked = table.cells_for(batch, asked=asked)
            columns = {name: either(batch.columns.get(name), it) for name, it in cells.items()}
            role = LACKED + table.facts.key
            envelope = batch.envelope | {role: either(batch.envelope.get(role), lacked)}
            batch = replace(batch, columns=batch.columns | columns, envelope=envelope)
        return batch

    def learn_history(self, later: "Joins") -> None:
        """For a replay, take in what the same run has read since, which Kafka may have compacted by now."""
        for table, ahead in zip(self.tables, later.tables, strict=True):
            table.learn_history(ahead)

    def sampled(self, head: Batch) -> Batch:
        """First records with values that are not theirs, for settling a schema and nothing else."""
        for table in self.tables:
            head = replace(head, columns=head.columns | table.sample(len(head)))
        return head

    def as_sent(self, rows: Rows, by: str | None) -> Rows:
        """Without what was joined, which may differ when the same row comes again."""
        if not (joined := self.columns):
            return rows

        def own(columns: dict[str, Any]) -> dict[str, Any]:
            return {
                name: it for name, it in columns.items() if joined.isdisjoint((name, name.rpartition(".")[0]))
            }

        parts: dict[str, Any] = {
            it: own(getattr(rows, it)) for it in ("numbers", "categories", "bags", "groups")
        }
        return replace(rows, **parts, keys=None if by in joined else rows.keys)

    def dump(self) -> tuple[list[Any], Arrays]:
        dumps = [table.dump() for table in self.tables]
        return [facts for facts, _ in dumps], nested(**{str(i): it for i, (_, it) in enumerate(dumps)})

    @classmethod
    def restored(cls, facts: Sequence[Any], arrays: Arrays) -> "Joins":
        return cls([JoinedTable.restored(it, section(arrays, str(i))) for i, it in enumerate(facts)])


def lacked_in(batch: Batch) -> dict[str, pa.StringArray]:
    """By a join's column, each record's key if the table lacks it, for the tables that lack any."""
    found = {role.removeprefix(LACKED): it for role, it in batch.envelope.items() if role.startswith(LACKED)}
    return {name: keys for name, keys in found.items() if keys.null_count < len(keys)}
