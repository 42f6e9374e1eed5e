"""Each column's effect on a prediction: its Shapley value, from the answers of any model.

A *round* starts at a typical row. It changes the columns to those of the explained row, one by one in a
random order, and then changes them back in the same order (Štrumbelj and Kononenko 2014; Mitchell et al.
2022). A column's effect is the mean of what its two changes did to the answer, over a round from each
typical row. So the effects add up, and a column that the model ignores has none. Against those rows they are
exact unless three or more columns act together.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stream_learn.base.arrays import Floats, Ints
from stream_learn.base.errors import InputError
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Bags, Levels, Rows
from stream_learn.encoding.typical import Typical
from stream_learn.features.features import Features
from stream_learn.schema import Schema

MOST_COLUMNS = 2000  # the time grows with their square
_CELLS_AT_ONCE = 1 << 18


class Reasons:
    def __init__(self, schema: Schema, features: Features, typical: Typical) -> None:
        self._features, self._typical, self._by = features, typical, schema.options.by
        self._time = schema.options.time or ""
        credited = features.credited(schema) | ({self._by: self._by} if self._by else {})
        places = {column: at for at, column in enumerate(dict.fromkeys(credited.values()))}
        self.columns, self._owners = list(places), {name: places[it] for name, it in credited.items()}
        if len(places) > MOST_COLUMNS:
            raise InputError(
                f"This model cannot explain: it has {len(places):,} columns, over {MOST_COLUMNS:,}."
            )
        self._ranks = np.random.default_rng(0).random((typical.size, len(places))).argsort(axis=1)

    def added(
        self, prediction: Prediction, rows: Rows, shown: Ints, bare: Callable[[Rows], Prediction]
    ) -> Prediction:
        """The prediction of these derived rows, with the reasons for its `values[row, shown[row]]`."""
        base, effects = np.empty(len(rows)), np.empty((len(rows), len(self.columns)))
        step = max(_CELLS_AT_ONCE // max(2 * self._ranks.size * len(self.columns), 1), 1)
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            base[part], effects[part] = self._explained(rows[part], shown[part], bare)
        # An answer that was raised to 0 is explained as it was before, and the effects share the rise.
        answers, sizes = prediction.values[np.arange(len(rows)), shown], np.abs(effects)
        effects += (answers - base - effects.sum(axis=1))[:, None] * (
            sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
        )
        base = np.where(sizes.any(axis=1), base + 0 * answers, answers)
        return replace(prediction, base=base, effects=dict(zip(self.columns, effects.T, strict=True)))

    def _explained(
        self, rows: Rows, shown: Ints, bare: Callable[[Rows], Prediction]
    ) -> tuple[Floats, Floats]:
        rounds, width = self._ranks.shape
        answers, both = np.empty((len(rows), rounds, max(2 * width, 1))), self._beside_typical(rows)
        step = max(_CELLS_AT_ONCE // max(width, 1), 1)
        for start in range(0, answers.size, step):
            at = row, turn, moves = np.unravel_index(
                np.arange(start, min(start + step, answers.size)), answers.shape
            )
            ranks = self._ranks.T[:, turn]
            sources = np.where((ranks < moves) & (moves <= ranks + width), row, len(rows) + turn)
            answers[at] = bare(self._mixed(both, row, sources)).values[np.arange(len(row)), shown[row]]
        changes = np.roll(answers, -1, axis=2) - answers
        effects = np.take_along_axis(
            changes[..., :width] - changes[..., width : 2 * width], self._ranks[None], 2
        )
        whole = np.isfinite(answers).all(axis=2, keepdims=True)  # a formula may be undefined on the way
        with np.errstate(invalid="ignore"):
            means = np.where(whole, np.dstack([answers[..., 0], effects / 2]), 0).sum(1) / whole.sum(1)
        return means[:, 0], means[:, 1:]

    def _beside_typical(self, rows: Rows) -> Rows:
        """The rows and then the typical ones, which have no words."""
        own, size, typical = len(rows), self._typical.size, self._typical
        categories = rows.categories | ({self._by: rows.keys} if self._by and rows.keys else {})
        both = Rows(np.full(own + size, np.nan), np.zeros(own + size))
        if rows.time is not None:  # a typical row is at the end of a trend
            both = replace(both, time=np.pad(rows.time, (0, size), constant_values=np.nan))
        for name in rows.numbers.keys() | (typical.numbers.keys() & self._owners.keys()):
            theirs = np.array(typical.numbers.get(name, [None] * size), np.float64)
            both.numbers[name] = np.concatenate([rows.numbers.get(name, np.full(own, np.nan)), theirs])
        for name in categories.keys() | (typical.levels.keys() & self._owners.keys()):
            texts = categories[name].text() if name in categories else pa.nulls(own, pa.string())
            levels = pa.array(typical.levels.get(name, [None] * size), pa.string())
            both.categories[name] = Levels.of(pa.concat_arrays([texts, levels]))
        for name, bags in rows.bags.items():
            both.bags[name] = Bags(np.pad(bags.bounds, (0, size), "edge"), bags.words)
        return both

    def _mixed(self, both: Rows, row: Ints, sources: Ints) -> Rows:
        """Each column from the rows at `sources[column]`. One that is new to the model stays as it is."""

        def of(name: str) -> Ints:
            return sources[self._owners[name]] if name in self._owners else row

        categories = {name: column[of(name)] for name, column in both.categories.items()}
        mixed = Rows(
            both.y[row],
            both.weight[row],
            {name: column[of(name)] for name, column in both.numbers.items()},
            categories,
            keys=categories.pop(self._by, None) if self._by else None,
            bags={name: column[of(name)] for name, column in both.bags.items()},
        )
        if both.time is not None:
            mixed = replace(mixed, time=both.time[of(self._time)])
        self._features.restate(mixed)
        return mixed
