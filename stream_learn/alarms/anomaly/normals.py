"""The detector's arrays: for each key, what is normal and what has just been."""

from typing import NamedTuple

import numpy as np

from stream_learn.alarms.anomaly import bounds, daily
from stream_learn.base.arrays import Floats, Ints, RecArray, rec_dtype

VALUE, SHORT_MEAN, LONG_MEAN, STEP, NOISE, DAILY, DAILY_MEAN, RELATION, RELATION_MEAN, STUCK = range(10)
VIEWS = 10

KEY = rec_dtype(
    rows="i8", blocks="i8", block_rows="i8", began="f8", block_began="f8", gap="f8"
)  # the last three in hours
COLUMN = rec_dtype(origin="f8", seen="i8", varies="i8")  # numbers are kept as distances from the first
RECENT = rec_dtype(
    warm="i8",  # whether the next row follows on from the last
    last="f8",
    hours="f8",
    views=("f8", VIEWS),
    open_for="i8",  # rows that its incident has left, unless it is strange again
    opened="i8",  # rows ago
    novelty="f8",  # of the incident
    off_its_hours="i8",  # of the incident's rows
)


class Normals(NamedTuple):
    keys: RecArray
    columns: RecArray  # [key, column]
    views: RecArray  # [key, column, view]
    extremes: Floats  # [key, column, view, ring, block]
    days: RecArray  # [key, column]
    profiles: RecArray  # [key, column, hour]
    sums: Floats  # [key, 1 + related, 1 + related]
    inverses: Floats  # [key, related, related]
    means: Floats  # [key, related]
    counts: Floats  # [key, category, level]
    recent: RecArray  # [key, column]. It alone moves on in a stored model

    @classmethod
    def blank(cls, keys: int, columns: int, related: int, categories: int, levels: int) -> "Normals":
        return cls(
            np.zeros(keys, KEY),
            np.zeros((keys, columns), COLUMN),
            np.zeros((keys, columns, VIEWS), bounds.VIEW),
            np.zeros((keys, columns, VIEWS, 3, bounds.KEPT), np.float32),
            np.zeros((keys, columns), daily.DAY),
            np.zeros((keys, columns, daily.HOURS), daily.HOUR),
            np.zeros((keys, 1 + related, 1 + related)),
            np.zeros((keys, related, related)),
            np.zeros((keys, related)),
            np.zeros((keys, categories, levels)),
            np.zeros((keys, columns), RECENT),
        )


class Layout(NamedTuple):
    categories: Ints  # each column's place among them, or -1 for a number
    related: Ints  # the numbers whose relations are kept


class Sight(NamedTuple):
    """What is made of one row. NaN is nothing."""

    views: Floats  # [column, view]
    strange: Floats  # [column]
    daily_errors: Floats
    given: Floats  # [related]
    filled: Floats
    relation_errors: Floats

    @classmethod
    def of(cls, layout: Layout) -> "Sight":
        columns, related = len(layout.categories), len(layout.related)
        return cls(np.zeros((columns, VIEWS)), *np.zeros((2, columns)), *np.zeros((3, related)))
