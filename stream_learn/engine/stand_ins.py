"""What a model that no longer learns makes of a value that it has never met.

That is a gap in a column that was always filled, or a new level. A tree or a network would answer whatever
its untaught corner holds. So the row is answered with each of some typical values in that place, and gets
their mean, and a band that covers them.

To a learner a new level is an empty cell. That answer stands where it is near the mean anyway, and in a
column of ids without gaps, whose new levels the model knows well.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from stream_learn.base.arrays import Bools, Floats, Ints
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.encoded import ALWAYS
from stream_learn.encoding.encoder import Encoder
from stream_learn.encoding.typical import Typical
from stream_learn.engine.engine import Engine

VALUES = 32  # more follow a rare level or a tail better, and cost time
FEW_LEVELS = 100  # a column with more holds ids
NEAR, SLIGHT = 0.5, 0.2  # deviations of the answers for the typical values, and of the labels
_ROWS_AT_ONCE = 512

Ask: TypeAlias = Callable[[Rows], dict[str, Prediction]]


class StandIns:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        kinds, levels = engine.schema.kinds(), engine.insight.levels(engine.features)
        kinds.pop(engine.schema.incumbent or "", None)  # a row without it has an answer of its own
        filled = _filled(engine.encoder, kinds, levels)
        self.always_had = _always_had(engine, kinds, filled)
        self._filled = sorted(kinds.keys() & filled)
        self._categories = [
            name
            for name, own in levels.items()
            if name in kinds and (name not in filled or len(own) <= FEW_LEVELS)
        ]

    def predict(self, rows: Rows, ask: Ask) -> dict[str, Prediction]:
        """Each model's predictions for rows that have their derived features."""
        said = ask(rows)
        gaps = {name: rows.lack(name) for name in self._filled}
        new = {
            name: is_new(name, rows.categories[name], self._engine.knows)
            for name in self._categories
            if name in rows.categories
        }
        if not any(map(np.count_nonzero, (*gaps.values(), *new.values()))):
            return said
        none = np.zeros(len(rows), np.bool_)
        unknown = {name: gaps.get(name, none) | new.get(name, none) for name in gaps | new}
        has_gap = np.any([none, *gaps.values()], axis=0)
        chosen = np.flatnonzero(np.any([has_gap, *new.values()], axis=0))
        for start in range(0, len(chosen), _ROWS_AT_ONCE):
            at = chosen[start : start + _ROWS_AT_ONCE]
            for name, each in ask(self._with_typical(rows, at.repeat(VALUES), unknown)).items():
                _take_mean(said[name], each, at, has_gap[at], self._engine.encoder.deviation)
        return said

    @cached_property
    def _typical(self) -> Typical:
        return self._engine.insight.typical(self._engine.features, VALUES)

    def _with_typical(self, rows: Rows, at: Ints, unknown: dict[str, Bools]) -> Rows:
        filled, turns = rows[at], np.arange(len(at)) % VALUES
        for name, where in unknown.items():
            if not where[at].any():
                continue
            if name in self._typical.numbers:
                typical = np.array(self._typical.numbers[name], np.float64)[turns]
                filled.numbers[name] = np.where(where[at], typical, filled.numbers.get(name, np.nan))
            elif name in self._typical.levels:
                given = (
                    filled.categories[name].text()
                    if name in filled.categories
                    else pa.nulls(len(at), pa.string())
                )
                both = Levels.of(pa.concat_arrays([pa.array(self._typical.levels[name], pa.string()), given]))
                filled.categories[name] = both[np.where(where[at], turns, VALUES + np.arange(len(at)))]
        self._engine.features.restate(filled)
        return filled


def is_new(name: str, column: Levels, knows: Callable[[str, str], bool]) -> Bools:
    """Which rows of this column have a level that the model has never met."""
    new = [not knows(name, level) for level in column.names.to_pylist()]
    return np.array([*new, False])[column.codes]


def _filled(encoder: Encoder, columns: Iterable[str], levels: dict[str, dict[str, float]]) -> set[str]:
    """The numbers among these columns, and the categories, that nearly every learnt row has had."""
    shares = {name: sum(own.values()) for name, own in levels.items()}
    for name in columns:
        if slot := encoder.slots.find(name):
            shares[name] = encoder.uses[slot] / max(encoder.rows, 1)
    return {name for name, share in shares.items() if share >= ALWAYS}


def _always_had(engine: Engine, columns: Iterable[str], filled: set[str]) -> list[str]:
    """A time is filled if one of its parts is."""
    schema, found = engine.schema, []
    for name in columns:
        if name in filled or any(f"{name}.{part}" in filled for part in schema.columns[name].parts):
            found.append(name)
    if engine.beside and engine.beside.learnt[0] >= ALWAYS * max(engine.board.tally.sums["rows"].max(), 1):
        found.append(str(schema.incumbent))
    return sorted(found)


def _take_mean(
    said: Prediction, each: Prediction, at: Ints, has_gap: Bools, labels_deviation: Floats | float
) -> None:
    """In place, for these rows."""

    def by_row(column: Floats) -> Floats:
        return column.reshape(len(at), VALUES, *column.shape[1:])

    mean, deviation = by_row(each.values).mean(axis=1), by_row(each.values).std(axis=1)
    if said.classes:
        labels_deviation = np.sqrt(np.abs(mean * (1 - mean)).sum(axis=1))
    near = np.maximum(NEAR * np.linalg.norm(deviation, axis=1), SLIGHT * labels_deviation)
    taken = has_gap | (np.linalg.norm(said.values[at] - mean, axis=1) > near)
    said.values[at[taken]] = mean[taken]
    for level, column in each.quantiles.items():
        said.quantiles[level][at[taken]] = np.quantile(by_row(column)[taken], level, axis=1)
