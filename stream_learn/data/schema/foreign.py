"""Predicting for a source that spells its names, numbers or dates unlike the one that was learnt."""

from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import structs

from stream_learn.data import styles
from stream_learn.data.batch import Batch
from stream_learn.data.cells import either
from stream_learn.data.hints import hints_of
from stream_learn.data.schema import names

if TYPE_CHECKING:
    from stream_learn.data.schema.schema import Schema


def respelt(schema: "Schema", batch: Batch) -> Batch:
    """The batch with its columns under the names that the schema knows them by."""
    options = schema.options
    known = {*schema.columns, schema.target, *filter(None, (options.id, options.by, options.time))}
    if batch.columns.keys() <= known:
        return batch
    folded = {names.fold(name): name for name in sorted(known)}
    columns = {name: cells for name, cells in batch.columns.items() if name in known}
    for name in sorted(batch.columns.keys() - known):
        real = name if name in options.ignore else folded.get(names.fold(name), name)
        columns[real] = either(columns.get(real), batch.columns[name])
    return replace(batch, columns=columns)


def restyled(schema: "Schema", batch: Batch) -> "Schema":
    """The schema with the decimal marks and date orders that the batch's file shows."""
    hints = hints_of(batch)
    if decimal := styles.commonest(hints.marks.values()) or ("." if hints.delimiter == "," else None):
        marks = {name: mark for name, mark in hints.marks.items() if mark != decimal}
        marks = {names.find(name, schema.columns) or name: mark for name, mark in marks.items()}
        schema = structs.replace(schema, decimal=decimal, marks=marks)
    for name, order in hints.orders.items():
        if real := names.find(name, schema.columns):
            column = structs.replace(schema.columns[real], dates=order)
            schema = structs.replace(schema, columns=schema.columns | {real: column})
    return schema
