"""Sparse rows, as every learner receives them."""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Ints, RecArray, rec_dtype

INTERCEPT = 0
"""The slot of the constant 1, which is the first entry of every row."""

ENTRY = rec_dtype(
    slot="u4",  # unsigned, so that indexing by it needs no check for negatives
    twin="u2",  # for a key's own copy of an entry, how far back the shared one is; else 0
    level="?",  # a category's level or the intercept, so the value is 1
    fresh="?",  # the slot's scale has started again: its past values held an outlier
    raw="f8",  # as it was given, unless that was absurd
    value="f8",  # standardised
)

ROW = rec_dtype(
    start="i8",  # its entries
    stop="i8",
    y="f8",  # the label, or its class's index
    given="f8",  # the weight as it was given; 0 if there is no label. `Shortcut` needs it next to `y`
    weight="f8",  # divided by the mean weight; 0 also if the row is wild, or only sets the centre
    centre="f8",  # of the labels before this one
    scale="f8",
    classes="i4",  # how many were known before this row; in regression, 1 once any label is
    wild="?",  # it holds an absurd value
    exposed="?",  # one of its entries is fresh
    fresh="?",  # the labels' scale has started again, and so should the learners
    moved="?",  # the labels have been wild for so long that this is their new level
)


class Encoded(NamedTuple):
    """Rows that point into one array of entries. A missing value has no entry."""

    rows: RecArray
    entries: RecArray

    def take(self, indices: Ints) -> "Encoded":
        """A copy of these rows, with their entries packed anew."""
        rows = self.rows[indices]
        sizes = rows["stop"] - rows["start"]
        stops = np.cumsum(sizes)
        entries = self.entries[np.repeat(rows["stop"] - stops, sizes) + np.arange(sizes.sum())]
        rows["start"], rows["stop"] = stops - sizes, stops
        return Encoded(rows, entries)
