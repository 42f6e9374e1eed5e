"""What a model that no longer learns makes of a month, weekday or hour that it has never met.

While it has met few of them, their weights hold much of the intercept: after one month, that month and the
intercept are alike. So a row without a known one would be far off. It gets the newest in its place.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.encoded import ALWAYS
from stream_learn.encoding.encoder import Encoder
from stream_learn.schema.normalise import PART_NAMES

_ENOUGH = 200  # rows, for a level to stand in for another


class _Met(NamedTuple):
    """The levels of one part of a time that a model has learnt, the newest first."""

    names: list[str]
    always: bool  # whether every row had one

    def nearest(self, given: Levels | None, count: int) -> Levels:
        given = given or Levels.of([None] * count)
        codes = [self.names.index(it) if it in self.names else 0 for it in given.names.to_pylist()]
        codes.append(0 if self.always else -1)
        return Levels(np.array(codes)[given.codes], pa.array(self.names, pa.string()))


class Calendar:
    def __init__(self, encoder: Encoder) -> None:
        schema = encoder.schema
        parts = [(f"{name}.{it}", it) for name in schema.kinds() for it in schema.columns[name].parts]
        self._met = {name: met for name, part in parts if (met := _met(encoder, name, PART_NAMES[part]))}

    def as_known(self, rows: Rows) -> Rows:
        known = {name: met.nearest(rows.categories.get(name), len(rows)) for name, met in self._met.items()}
        return replace(rows, categories=rows.categories | known) if known else rows


def _met(encoder: Encoder, column: str, levels: list[str]) -> _Met | None:
    """None if there are none, or some may be among the hashed slots."""
    slots = {level: encoder.slots.find(f"{column}={level}") for level in levels}
    uses = {level: encoder.uses[slot] for level, slot in slots.items() if slot and encoder.uses[slot]}
    if not uses or (None in slots.values() and len(encoder.slots.names) == encoder.slots.cap):
        return None
    newest_first = sorted(uses, key=lambda level: (min(uses[level], _ENOUGH), slots[level]), reverse=True)
    return _Met(newest_first, sum(uses.values()) >= ALWAYS * encoder.uses[0])
