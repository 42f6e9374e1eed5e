"""What a record says beside its features: its label, weight and id, and whether it can be used at all."""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_learn.data import limits, normalise, values
from stream_learn.data.arrays import Bools, Floats, Ints
from stream_learn.data.batch import LABEL_PARTITIONS, Batch
from stream_learn.data.cells import either, flags, only, plain, present
from stream_learn.data.options import ColumnOptions
from stream_learn.data.records import reject
from stream_learn.data.schema.names import DEFAULT_TARGET
from stream_learn.data.values import Mark


class Refusals:
    """The rejects of a batch. A record keeps the first reason that is found."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.rejects = dict(batch.rejects)
        self.usable = np.ones(len(batch), np.bool_)
        self.usable[list(batch.rejects)] = False

    def add(self, rows: Ints, reason: str) -> None:
        for row in rows[self.usable[rows]].tolist():
            self.rejects[row] = reject(reason, self._record(row))
        self.usable[rows] = False

    def add_long_text(self, cells: pa.Array) -> None:
        """Refuse the records in which this column's text is over the limit."""
        if cells.type == pa.string() and cells.get_total_buffer_size() > limits.TEXT_BYTES:
            lengths = pc.binary_length(cells)
            if (pc.max(lengths).as_py() or 0) > limits.TEXT_BYTES:
                rows = np.flatnonzero(flags(pc.greater(lengths, limits.TEXT_BYTES)))
                self.add(rows, f"a text is longer than {limits.TEXT_BYTES:,} bytes")

    def _record(self, row: int) -> bytes:
        """The record as JSON, the same whichever reader brought it."""

        def cells(columns: dict[str, pa.Array]) -> dict[str, str]:
            named = ((name, values.level(column[row].as_py())) for name, column in columns.items())
            return {name: text for name, text in named if text is not None}

        x = cells(self.batch.columns)
        record = {"x": x} | cells(self.batch.envelope) if is_paired(self.batch)[row] else x
        return msgspec.json.encode(record, order="sorted")


def is_paired(batch: Batch) -> Bools:
    """Which records came as (x, y) pairs."""
    return np.zeros(len(batch), np.bool_) if batch.paired is None else batch.paired


def is_late(batch: Batch) -> Bools:
    """Which records are labels for earlier ones."""
    return batch.places.partition >= LABEL_PARTITIONS


def label_cells(batch: Batch, target: str) -> pa.Array:
    """Each record's label: its target column, or else what its envelope or a late label calls `y`."""
    cells = batch.columns.get(target)
    if target != DEFAULT_TARGET:
        cells = either(cells, _of_late_labels(batch, DEFAULT_TARGET))
    elif cells is not None:
        cells = only(cells, ~is_paired(batch))  # a pair may have a feature named y
    cells = either(cells, batch.envelope.get("y"))
    return pa.nulls(len(batch)) if cells is None else plain(cells)


def id_cells(batch: Batch, options: ColumnOptions) -> pa.Array | None:
    """Each record's id: its `--id` column, or else what its envelope or a late label calls `id`."""
    named = batch.columns.get(options.id) if options.id else None
    return either(either(named, batch.envelope.get("id")), _of_late_labels(batch, "id"))


def _of_late_labels(batch: Batch, name: str) -> pa.Array | None:
    if name in batch.columns and (late := is_late(batch)).any():
        return only(batch.columns[name], late)
    return None


def weights(batch: Batch, options: ColumnOptions, marks: Sequence[Mark | None]) -> Floats:
    """Each record's weight over its variance: NaN or below 0 where either is unusable.

    `marks` are the decimal marks of the two columns. A pair that has neither has its envelope's weight.
    """
    found, given = np.ones(len(batch)), np.zeros(len(batch), np.bool_)
    for name, mark, inverse in ((options.weight, marks[0], False), (options.variance, marks[1], True)):
        if name is not None:
            cells = batch.columns.get(name, pa.nulls(len(batch)))
            factor = normalise.numbers(cells, mark, options.missing)[0]
            with np.errstate(all="ignore"):
                found = found / np.where(factor > 0, factor, np.nan) if inverse else found * factor
            given |= present(cells)
    if (sent := batch.envelope.get("weight")) is not None:
        found = np.where(present(sent) & ~given, normalise.numbers(sent)[0], found)
    return np.where(np.isinf(found), np.nan, found)
