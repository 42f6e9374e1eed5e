"""A row that is asked about may bring the value of a lag or a window, in a field of that name."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
from msgspec import structs

from stream_learn.data.batch import Batch
from stream_learn.data.rows import Levels, Rows
from stream_learn.features.features import Features
from stream_learn.features.reach import BEYOND
from stream_learn.schema import Schema
from stream_learn.schema.column import ColumnType


class BroughtFields:
    """Has them read as the model's own columns are, so that a word in a number's place is a stray."""

    def __init__(self, features: Features) -> None:
        self.columns = {
            name: ColumnType("category" if name in features.categories else "number")
            for name in features.bringable
        }
        self._unspaced = {name.replace(" ", ""): name for name in self.columns}
        self._lags = features.lags
        self._lagged = {str(lag): lag.column for lag in (features.lags.lags if features.lags else ())}

    def respaced(self, name: str) -> str:
        """Such a field may be written with any spaces."""
        return self._unspaced.get(name.replace(" ", ""), name)

    def read(self, schema: Schema, batch: Batch) -> Rows:
        if not self.columns or batch.columns.keys() <= schema.columns.keys():
            return schema.read(batch, grow=False)
        options = schema.options
        if options.columns:
            options = structs.replace(options, columns=(*options.columns, *self.columns))
        spellings = {
            name: schema.spellings[it] for name, it in self._lagged.items() if it in schema.spellings
        }
        wider = structs.replace(
            schema,
            options=options,
            columns=schema.columns | self.columns,
            spellings=schema.spellings | spellings,
        )
        cells = {self.respaced(name): it for name, it in batch.columns.items()}
        return wider.read(replace(batch, columns=cells), grow=False)

    def knows(self, name: str, level: str) -> bool:
        """Whether the column that this lag reads has had the level."""
        assert self._lags
        return level in self._lags.levels[self._lagged[name]]


def brought_by(rows: Rows, features: Features) -> list[str]:
    return [name for name in features.bringable if name in rows.numbers or name in rows.categories]


def with_brought(rows: Rows, derived: Rows, features: Features) -> Rows:
    """The `derived` rows, with what they brought in place of what the past holds."""
    if not (names := brought_by(rows, features)):
        return derived
    past = dict(derived.past)
    for name in names:
        if isinstance(found := past[name], Levels):
            past[name] = Levels.of(pc.coalesce(rows.categories[name].text(), found.text()))
        else:
            past[name] = np.where(rows.lack(name), found, rows.numbers[name])
    if isinstance(beyond := past.get(BEYOND), np.ndarray):
        past[BEYOND] = beyond * ~features.brings_labels(rows)
    return features.with_past(rows, past)
