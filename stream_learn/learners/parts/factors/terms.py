"""A row's *terms*: the cells of the table of vectors that it draws on, each with a share.

A level has one cell. A number has a cell for each of its *knots*, and shares itself between the two nearest.
The knots lie closest around the column's running median, so a long tail does not crowd the usual values into
one. The median's own knot has no cell, so a missing number counts as the median.
"""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, Rec, RecArray, rec_dtype
from stream_learn.base.kernel import inlined, kernel

MAX_NUMBERS = 64  # later columns of numbers have no knots
MAX_LEVELS = 4096  # later levels compete for the same cells
MAX_TERMS = 256  # of one row, which only a long text reaches
SIDE = 7  # knots on each side of the median. More draw finer curves, from more rows
KNOTS = 2 * SIDE + 1
FIRST_LEVEL = MAX_NUMBERS * KNOTS  # the cell
MEMORY = 10_000  # rows, of a median and a spread. Fewer follow a trend sooner, and shake the knots more

COUNT, MEDIAN, SPREAD = range(3)
TERM = rec_dtype(cell="u4", slot="u4", share="f8")


class Knots(NamedTuple):
    places: Ints  # [slot]: a number's line in `columns`, from 1, or else 0
    columns: Floats  # [place, COUNT to SPREAD]. Line 0 counts the others


def init(slots: int) -> Arrays:
    return {"places": np.zeros(slots, np.uint8), "columns": np.zeros((MAX_NUMBERS + 1, 3))}


def cells(slots: int) -> int:
    return FIRST_LEVEL + min(slots, MAX_LEVELS)


@inlined
def level_cell(slot: int) -> int:
    return FIRST_LEVEL + slot % MAX_LEVELS


@inlined
def first_knot(place: int) -> int:
    return (place - 1) * KNOTS


@inlined
def _put(terms: RecArray, count: int, cell: int, slot: int, share: float) -> int:
    term = terms[count]
    term.cell = cell
    term.slot = slot
    term.share = share
    return count + 1


@inlined
def _put_number(knots: Knots, entry: Rec, terms: RecArray, count: int) -> int:
    place = knots.places[entry.slot]
    distance = entry.raw - knots.columns[place, MEDIAN]
    spread = knots.columns[place, SPREAD]
    if spread == 0 or distance == 0:
        return count
    position = SIDE + SIDE * distance / (spread + abs(distance))
    below = min(max(int(position), 0), KNOTS - 2)
    cell = first_knot(int(place)) + below
    if below != SIDE:
        count = _put(terms, count, cell, entry.slot, below + 1 - position)
    if below + 1 != SIDE:
        count = _put(terms, count, cell + 1, entry.slot, position - below)
    return count


@kernel
def gather(knots: Knots, x: RecArray, terms: RecArray) -> int:
    """Write the row's terms, and return how many. Of a key's own entries, only the key itself is one."""
    count = 0
    for i in range(1, len(x)):
        entry = x[i]
        if count + 2 > len(terms):
            break
        if not entry.level:
            count = _put_number(knots, entry, terms, count)
        elif entry.value != 0 and (entry.to_shared == 0 or entry.to_shared == i):
            count = _put(terms, count, level_cell(entry.slot), entry.slot, 1.0)
    return count


@inlined
def _follow(column: Floats, value: float) -> None:
    """The spread is the mean distance from the median, which takes bounded steps towards each value."""
    column[COUNT] += 1
    if column[COUNT] == 1:
        column[MEDIAN] = value
        return
    share = 1.0 / min(column[COUNT], MEMORY)
    distance = value - column[MEDIAN]
    column[SPREAD] += share * (abs(distance) - column[SPREAD])
    reach = column[SPREAD] / 4
    column[MEDIAN] += min(8 * share, 1.0) * min(max(distance, -reach), reach)


@kernel
def follow(knots: Knots, x: RecArray) -> None:
    """Move the knots with the row's numbers, and give a new column its own."""
    places, columns = knots
    for entry in x:
        if entry.level or entry.to_shared:
            continue
        if places[entry.slot] == 0 and columns[0, COUNT] < MAX_NUMBERS:
            columns[0, COUNT] += 1
            places[entry.slot] = int(columns[0, COUNT])
        if places[entry.slot]:
            _follow(columns[places[entry.slot]], entry.raw)
