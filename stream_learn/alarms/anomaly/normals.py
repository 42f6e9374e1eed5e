"""The detector's arrays: for each key, what is normal and what has just been.

Columns are worked on four at a time, as lanes. So an array's second axis is such a *group*, its last is the
lane, and the axis before that holds fields, which are named here. A *mask* is 1 or 0 in each lane.
"""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Floats, Ints, RecArray, rec_dtype
from stream_learn.base.kernel import inlined
from stream_learn.base.lanes import Lanes, packed, room_for

LANES = 4
MOST_RELATED = 64  # columns. The time grows with their square
KEPT = 24  # blocks. More remember a longer cycle, and are slower to narrow again
HOURS = 48  # a working day's, and then the weekend's
FARTHEST = 1e30  # of any cell, which single precision holds
BOUNDLESS = 1e90  # unlike infinity, a mask can make it 0

VALUE, SHORT_MEAN, LONG_MEAN, STEP, NOISE, DAILY, DAILY_MEAN, RELATION, RELATION_MEAN, STUCK = range(10)
VIEWS = 10

# Of a column. Its numbers are kept as distances from the first, which is the origin
ORIGIN, SEEN, VARIES = range(3)

# Of a view. In the block that is being gathered: its extremes, and the sums of its values, of its steps from
# row to row, and of its distances from the centre
TOP, BOTTOM, TOTAL, STEPS, SIZES, ROWS, LATEST = range(7)
# The bounds: how far they lie from the centre, and the inverses of that, which are 0 until it is ready
CENTRE, ABOVE, BELOW, PER_ABOVE, PER_BELOW = range(7, 12)
# Where values and steps are clipped; by how much a score is lifted
FLOOR, CEILING, SPAN, LIFT = range(12, 16)
# Its blocks so far, its usual step and distance, and its farthest rows, which fade
BLOCKS, USUAL_STEP, USUAL_SIZE, HIGHEST, LOWEST = range(16, 21)
_VIEW_FIELDS = 21

# Of an hour of the day
USUAL, SPREAD, DAYS = range(3)
# Of all hours: the errors' mean size and number, and the count, sum and size of the present hour's
ERROR_SIZE, ERRORS, HOUR_ROWS, HOUR_TOTAL, HOUR_SIZES = range(5)

# Of the last row, after the views themselves: for how many more rows its value counts, and its time
WARM, TIME = range(VIEWS, VIEWS + 2)

KEY = rec_dtype(
    rows="i8",
    blocks="i8",
    block_rows="i8",
    related_rows="f8",  # in the sums
    hour="i8",  # that is being gathered
    began="f8",  # hours
    block_began="f8",
    gap="f8",  # the usual one between rows
)
INCIDENT = rec_dtype(
    patience="i8",  # the quiet rows after which it is over,
    open_for="i8",  # and how many of those are still to come
    opened="i8",  # rows ago
    novelty="f8",
    by_relation="i8",  # whether that alone began it, so that another column may be at fault
    off_its_hours="i8",  # of its rows, those that were wrong for their time of day
)


class Normals(NamedTuple):
    """Only `recent` and `incidents` move on in a stored model."""

    keys: RecArray
    incidents: RecArray  # [key, column]
    extremes: Floats  # [key, column, view, ring, block]
    counts: Floats  # [key, category, level]
    columns: Floats  # from here on, they have lanes
    views: Floats  # [key, group, view, field, lane]
    days: Floats
    profiles: Floats  # [key, group, hour, field, lane]
    recent: Floats
    sums: Floats  # [key, group, 1 + column, lane]: see `relations.py`
    inverses: Floats

    @classmethod
    def blank(cls, keys: int, columns: int, categories: int, levels: int) -> "Normals":
        groups = -(-columns // LANES)
        related = min(groups, MOST_RELATED // LANES)
        views = _zeros(keys, groups, VIEWS, _VIEW_FIELDS)
        views[:, :, :, [TOP, FLOOR]] = -BOUNDLESS
        views[:, :, :, [BOTTOM, CEILING, SPAN]] = BOUNDLESS
        return cls(
            np.zeros(keys, KEY),
            np.zeros((keys, columns), INCIDENT),
            np.zeros((keys, columns, VIEWS, 3, KEPT), np.float32),
            np.zeros((keys, categories, levels)),
            _zeros(keys, groups, VARIES + 1),
            views,
            _zeros(keys, groups, HOUR_SIZES + 1),
            _zeros(keys, groups, HOURS, DAYS + 1),
            _zeros(keys, groups, TIME + 1),
            _zeros(keys, related, 1 + related * LANES),
            _zeros(keys, related, 2 + related * LANES),
        )

    def in_lanes(self) -> "Normals":
        """The same memory, as kernels work on whole groups."""
        first = self._fields.index("columns")
        return Normals(*self[:first], *map(packed, self[first:]))


class Sight(NamedTuple):
    """What is made of one row, by group. Where a view is not `known`, its value is any finite one."""

    is_number: Floats  # a mask
    values: Floats  # [group, view, lane]
    known: Floats
    strangeness: Floats
    follows: Floats  # a mask of the columns in which the row follows on from the last
    daily_errors: Floats
    distances: Floats  # from the means of the relations
    alone: Floats  # the strangeness of a column by itself,
    lifted: Floats  # and the same for the score

    @classmethod
    def of(cls, columns: int, categories: Ints) -> "Sight":
        groups = -(-columns // LANES)
        is_number = (np.arange(groups * LANES) < columns).astype(np.float64)
        is_number[categories] = 0.0
        by_view, by_column = _zeros(3, groups, VIEWS), _zeros(5, groups)
        return cls(is_number.reshape(groups, LANES), *by_view, *by_column)

    def in_lanes(self) -> "Sight":
        return Sight(*map(packed, self))


class Workspace(NamedTuple):
    """Each array twice: by single columns, and with a group's as lanes."""

    normals: Normals
    sight: Sight
    normal_lanes: Normals
    sight_lanes: Sight
    categories: Ints  # the columns that are such
    related: int  # how many numbers have relations


def _zeros(*shape: int) -> Floats:
    """With lanes."""
    array = room_for((*shape, LANES))
    array[...] = 0.0
    return array


@inlined
def where(mask: Lanes, chosen: Lanes, other: Lanes) -> Lanes:
    """Of finite values."""
    return mask * chosen + (1.0 - mask) * other
