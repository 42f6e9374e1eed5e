"""From a row to the basis functions that are not 0 for it.

A *column* has knots. For a number, each knot has a hat function, which is 1 there and falls to 0 at the
next knots. Beyond the outer knots a curve goes on at its mean slope. The hours and the months of a time are
numbers on a circle. A category's knots are the slots of its commonest levels, each with an indicator.
The date of `--time` is a number with two knots, and so a straight trend. It has the intercept's slot.

A *term* is the functions of one column, or the products of those of two, for which there are coarser knots.
The first function of all is the constant 1. A missing value has no functions.
"""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, RecArray, rec_dtype
from stream_learn.base.kernel import inlined, kernel
from stream_learn.encoding.encoded import INTERCEPT

MOST_COLUMNS, MOST_PAIRS = 64, 24
MOST_KNOTS, MOST_COARSE = 32, 8
PAIRED = 12  # the first so many columns have coarse knots
NUMBER, CYCLE, CATEGORY = range(3)
FINE, COARSE = range(2)
ALONE = -1  # in place of a term's second column

# These have no padding, which the digest would read.
SHAPE = rec_dtype(
    columns="i8",
    terms="i8",
    functions="i8",
    origin="f8",  # is taken from every label
)
COLUMN = rec_dtype(
    key="i8",  # minus a number's slot, or a category's code
    kind="i8",
    fine="i8",  # how many knots it has
    coarse="i8",
    reach="f8",  # spans of its knots for which its curve goes on
)
TERM = rec_dtype(
    first="i8",
    second="i8",
    start="i8",  # its functions
    stop="i8",
    penalty="f8",
    slope="f8",  # the share of the penalty that a number's mean slope bears
    freedom="f8",  # its effective number of weights
    variance="f8",  # of what it adds to the score
)
PLACE = rec_dtype(column="i8", value="f8")  # a slot's column plus 1, or 0; and the value of a level
_SPOT = rec_dtype(low="i8", high="i8", to_low="f8", to_high="f8")  # two knots, and their functions' values


class Basis(NamedTuple):
    shape: RecArray
    columns: RecArray
    knots: Floats  # [column, FINE or COARSE, knot]
    terms: RecArray
    places: RecArray  # [slot]
    spots: RecArray  # scratch: [column, FINE or COARSE]
    functions: Ints  # scratch: the row's, in rising order
    values: Floats


def init(slots: int) -> Arrays:
    return {
        "shape": np.zeros(1, SHAPE),
        "columns": np.zeros(MOST_COLUMNS, COLUMN),
        "knots": np.zeros((MOST_COLUMNS, 2, MOST_KNOTS)),
        "terms": np.zeros(MOST_COLUMNS + MOST_PAIRS, TERM),
        "places": np.zeros(slots, PLACE),
    }


def bind(state: Arrays) -> Basis:
    most = 1 + 2 * MOST_COLUMNS + 4 * MOST_PAIRS
    return Basis(
        state["shape"].view(SHAPE),
        state["columns"].view(COLUMN),
        state["knots"],
        state["terms"].view(TERM),
        state["places"].view(PLACE),
        np.zeros((MOST_COLUMNS, 2), _SPOT),
        np.zeros(most, np.uint32),
        np.zeros(most),
    )


@inlined
def _locate(kind: int, knots: Floats, value: float, reach: float) -> tuple[int, int, float, float]:
    """The knots on either side of the value, the lower first, and their functions' values."""
    low = 0
    for at in range(1, len(knots)):  # a binary search would have branches that no processor can foresee
        low += knots[at] <= value
    last = len(knots) - 1
    if kind == CATEGORY or last == 0:
        return low, low, 1.0 * (kind != CATEGORY or knots[low] == value), 0.0
    if low < last and value >= knots[0]:
        share = (value - knots[low]) / (knots[low + 1] - knots[low])
        return low, low + 1, 1.0 - share, share
    if kind == CYCLE:
        share = (value - knots[last]) / (1.0 - knots[last])
        return 0, last, share, 1.0 - share
    share = min(max((value - knots[0]) / (knots[last] - knots[0]), -reach), 1.0 + reach)
    return 0, last, 1.0 - share, share


@kernel
def tabulate(kind: int, knots: Floats, values: Floats, out: Floats) -> None:
    """Add each knot's function at each value to `out[knot, value]`."""
    for i in range(len(values)):
        low, high, to_low, to_high = _locate(kind, knots, values[i], 0.0)
        out[low, i] += to_low
        out[high, i] += to_high


@inlined
def _put(basis: Basis, count: int, function: int, value: float) -> int:
    basis.functions[np.uint64(count)] = function
    basis.values[np.uint64(count)] = value
    return count + (value != 0)


@kernel
def expand(basis: Basis, x: RecArray, day: float) -> int:
    """Fill in the row's `functions` and `values`, and return how many they are."""
    shape = basis.shape[0]
    spots = basis.spots
    for at in range(shape.columns):
        for grain in range(2):
            spots[at, grain].to_low = spots[at, grain].to_high = 0.0
    for entry in x:
        place = basis.places[entry.slot]
        if not place.column or entry.to_shared or entry.renewed:
            continue
        at = place.column - 1
        column = basis.columns[at]
        value = entry.raw if column.kind == NUMBER else place.value
        if entry.slot == INTERCEPT:
            value = day if day else basis.knots[at, FINE, column.fine - 1]
        for grain in range(1 + (column.coarse > 0)):
            spot = spots[at, grain]
            knots = basis.knots[at, grain][: column.coarse if grain else column.fine]
            reach = column.reach if grain == FINE else 0.0
            spot.low, spot.high, spot.to_low, spot.to_high = _locate(column.kind, knots, value, reach)

    count = _put(basis, 0, 0, 1.0 * (shape.functions > 0))
    for term in basis.terms[: shape.columns]:
        spot = spots[term.first, FINE]
        count = _put(basis, count, term.start + spot.low, spot.to_low)
        count = _put(basis, count, term.start + spot.high, spot.to_high)
    for term in basis.terms[shape.columns : shape.terms]:
        one, other = spots[term.first, COARSE], spots[term.second, COARSE]
        width = basis.columns[term.second].coarse
        low, high = term.start + one.low * width, term.start + one.high * width
        count = _put(basis, count, low + other.low, one.to_low * other.to_low)
        count = _put(basis, count, low + other.high, one.to_low * other.to_high)
        count = _put(basis, count, high + other.low, one.to_high * other.to_low)
        count = _put(basis, count, high + other.high, one.to_high * other.to_high)
    return count
