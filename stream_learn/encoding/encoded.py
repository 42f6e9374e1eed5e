"""Sparse rows, as every learner receives them."""

from typing import NamedTuple

from stream_learn.base.arrays import RecArray, rec_dtype

INTERCEPT = 0
"""The slot of the constant 1, which is the first entry of every row."""

ALWAYS = 0.999
"""Of the rows. If fewer have had a column, a model has learnt what a row without it is like."""

ENTRY = rec_dtype(
    slot="u4",  # unsigned, so that indexing by it needs no check for negatives
    to_shared="u2",  # for a key's own copy of an entry, how far back the shared one is; else 0
    level="?",  # a category's level or the intercept, so the value is 1
    renewed="?",  # what the slot has learnt is void: its column has changed, or its key has given way
    raw="f8",  # a number as it was given, but clipped if far; for a level, the code of its column
    value="f8",  # standardised
)

ROW = rec_dtype(
    start="i8",  # its entries
    stop="i8",
    y="f8",  # the label, or its class's index
    given="f8",  # the weight as it was given; 0 if there is no label. `PlainRows` needs it next to `y`
    target="f8",  # `y`, clipped if far
    counted="f8",  # `given`, capped; 0 if the row teaches nothing
    weight="f8",  # `counted` over the mean weight; 0 also if the row only sets the centre
    centre="f8",  # of the labels before this one
    leap="f8",  # the part of that by which they have just leapt
    scale="f8",
    radius="f8",
    day="f8",  # its `--time` in days since 1970, if that is a date and a feature; or else 0
    generation="i8",  # of its key: see `keys.py`
    key="u4",  # that key's index plus 1, or 0
    classes="i2",  # how many were known before this row; in regression, 1 once any label is
    nonnegative="?",  # no label before this one was below 0, so no prediction may be
    clipped="?",
    new_unit="?",  # its key's unit has moved, so the key's own slots start again after it
    renews="?",  # one of its entries is renewed, or is the first in a key's own slot
    restarts="?",  # the labels have changed, so the learners start again after this row
)


class Encoded(NamedTuple):
    """Rows that point into one array of entries. A missing value has no entry."""

    rows: RecArray
    entries: RecArray
