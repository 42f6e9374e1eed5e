"""What a record says beside its features: its label, weight and id, and whether it can be used at all."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_learn.base.arrays import Bools, Floats, Ints
from stream_learn.base.errors import InputError
from stream_learn.data import limits, values
from stream_learn.data.batch import LABEL_PARTITIONS, UPDATE, Batch
from stream_learn.data.cells import either, flags, only, plain, present
from stream_learn.data.records import reject
from stream_learn.data.rows import Levels
from stream_learn.schema import normalise
from stream_learn.schema.description import Description
from stream_learn.schema.names import DEFAULT_TARGET
from stream_learn.schema.options import ColumnOptions


class Refusals:
    """The rejects of a batch. A record keeps the first reason that is found."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.rejects = dict(batch.rejects)
        self.usable = np.ones(len(batch), np.bool_)
        if batch.rejects:
            self.usable[list(batch.rejects)] = False

    def add(self, rows: Ints, reason: str) -> None:
        if not len(rows):
            return
        for row in rows[self.usable[rows]].tolist():
            self.rejects[row] = reject(reason, self._record(row))
        self.usable[rows] = False

    def add_long_text(self, name: str, cells: pa.Array) -> None:
        """Refuse the records in which this column's text is over the limit."""
        if cells.type == pa.string() and cells.get_total_buffer_size() > limits.TEXT_BYTES:
            lengths = pc.binary_length(cells)
            if (pc.max(lengths).as_py() or 0) > limits.TEXT_BYTES:
                rows = np.flatnonzero(flags(pc.greater(lengths, limits.TEXT_BYTES)))
                self.add(rows, f"the text in {name!r} is longer than {limits.TEXT_BYTES:,} bytes")

    def add_bad_weights(self, weights: Floats, options: ColumnOptions) -> None:
        other_rule = "the variance is not above 0, or " if options.variance else ""
        self.add(np.flatnonzero(~(weights >= 0)), other_rule + "the weight is not 0 or more")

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
    """Which records are no rows, but may be labels for earlier ones."""
    return is_label(batch) | is_update(batch)


def is_label(batch: Batch) -> Bools:
    """Which records are from the topic of late labels."""
    return batch.places.partition >= LABEL_PARTITIONS


def is_update(batch: Batch) -> Bools:
    cells = batch.envelope.get(UPDATE, pa.nulls(0))
    return flags(cells) if cells.type == pa.bool_() else np.zeros(len(batch), np.bool_)


def has_changes(batch: Batch) -> bool:
    """Whether some of its rows are a table's change events."""
    return UPDATE in batch.envelope and bool((present(batch.envelope[UPDATE]) & ~is_label(batch)).any())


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
    cells = either(batch.columns.get(name), batch.columns.get(name.upper()))  # as ksqlDB writes it
    if cells is None:
        return None
    late = is_label(batch)
    return only(cells, late) if late.any() else None


def read(
    schema: Description,
    cells: pa.Array,
    ids: pa.Array | None,
    weights: Floats | None,
    refusals: Refusals,
    *,
    learning: bool,
) -> tuple[Floats | Levels, Floats]:
    """The labels in these cells, and each record's weight. Only `learning` refuses a bad one of either."""
    options, batch = schema.options, refusals.batch
    y: Floats | Levels
    if schema.task == "anomaly":
        return np.full(len(batch), np.nan), np.zeros(len(batch))
    if schema.task == "regression":
        y, strays = normalise.numbers(cells, schema.mark(schema.target), options.missing)
        if schema.codes and schema.target not in options.numeric:
            y = schema.codes.without(y, schema.target, learning=learning)
        labelled: Bools = ~np.isnan(y)
        if learning:
            refusals.add(strays, "the label is not a number")
    else:
        y = schema.levels_in(schema.target, cells, learning=learning)
        labelled = y.codes >= 0
    late = is_label(batch)
    if np.count_nonzero(late):
        if UPDATE in batch.envelope:  # a table of labels may have a row before it has the label
            late &= labelled | ~present(batch.envelope[UPDATE])
        refusals.add(np.flatnonzero(late & ~labelled), "a late label without a label")
        refusals.add(
            np.flatnonzero(late if ids is None else late & ~present(ids)), "a late label without an id"
        )
    if learning and weights is not None:
        refusals.add_bad_weights(np.where(labelled, weights, 0.0), options)
    labelled &= refusals.usable
    weight = (
        labelled.astype(np.float64) if weights is None else np.where(labelled & (weights > 0), weights, 0.0)
    )
    if not isinstance(y, Levels):
        return y if labelled.all() else np.where(labelled, y, np.nan), weight
    if learning and schema.guessed:
        _check_classes(schema, y, weight > 0)
    return Levels(np.where(labelled, y.codes, -1), y.names), weight


def _check_classes(schema: Description, y: Levels, learnt: Bools) -> None:
    fractional = normalise.numbers(y.names, schema.mark(schema.target))[0] % 1 > 0
    if not fractional.any():
        return
    codes = y.codes[learnt]
    found = codes[fractional[codes]]
    if len(found):
        raise InputError(
            f"{schema.target!r} was taken for classes, but it holds {y.names[found[0]]}. Pass --task "
            "regression (and no classifier) to learn it as a number, with --missing for a word that stands "
            "for no label, or else --task classification."
        )


def weights_of(schema: Description, batch: Batch) -> Floats | None:
    """Each record's weight over its variance, or else its envelope's weight. NaN or below 0 is unusable."""
    options = schema.options
    if options.weight is None and options.variance is None and "weight" not in batch.envelope:
        return None
    found, given = np.ones(len(batch)), np.zeros(len(batch), np.bool_)
    for name, inverse in ((options.weight, False), (options.variance, True)):
        if name is not None:
            cells = batch.columns.get(name, pa.nulls(len(batch)))
            factor = normalise.numbers(cells, schema.mark(name), options.missing)[0]
            with np.errstate(all="ignore"):
                found = found / np.where(factor > 0, factor, np.nan) if inverse else found * factor
            given |= present(cells)
    if (sent := batch.envelope.get("weight")) is not None:
        found = np.where(present(sent) & ~given, normalise.numbers(sent)[0], found)
    return np.where(is_late(batch), 1.0, np.where(np.isinf(found), np.nan, found))
