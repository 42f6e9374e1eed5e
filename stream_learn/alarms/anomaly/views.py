"""The views of a row's columns. Working them out changes nothing.

| View | Notices |
|---|---|
| `VALUE` | A number beyond the usual; of a category, a rare level |
| `SHORT_MEAN`, `LONG_MEAN` | A shift that is too small to show in one row |
| `STEP` | A jump within the usual range |
| `NOISE` | Steps that have grown or died down |
| `DAILY` and its mean | A number that is wrong for its time of day |
| `RELATION` and its mean | A number that is wrong for the others |
| `STUCK` | A run of equal numbers, or of missing cells |
"""

import numpy as np

from stream_learn.alarms.anomaly import bounds, daily, relations
from stream_learn.alarms.anomaly import normals as at
from stream_learn.alarms.anomaly.normals import (
    DAILY,
    DAILY_MEAN,
    FARTHEST,
    LONG_MEAN,
    NOISE,
    RELATION,
    RELATION_MEAN,
    SHORT_MEAN,
    STEP,
    STUCK,
    VALUE,
    Normals,
    Sight,
    where,
)
from stream_learn.base.arrays import Floats
from stream_learn.base.kernel import inlined
from stream_learn.base.lanes import Lanes, Packed

_SHORT, _LONG = 4.0, 20.0
MEMORIES = (1.0, _SHORT, _LONG, 1.0, _LONG, 1.0, _LONG, 1.0, _LONG, 0.0)  # of each view, in rows

_PAUSE = 30.0  # missing cells, or usual gaps between rows, after which a row does not follow on


@inlined
def rarity(counts: Floats, level: int) -> float:
    """The first count is that of all levels."""
    return np.sqrt((counts[0] + 1) / (counts[level] + 0.5))


@inlined
def meet(column: Packed, cells: Lanes, is_number: Lanes) -> None:
    """Note which columns have had a value, and which a second one."""
    given, values = _given(cells)
    first = given * (1.0 - column[at.SEEN])
    column[at.ORIGIN] += values * first * is_number
    column[at.SEEN] += first
    column[at.VARIES] = np.maximum(column[at.VARIES], given * (np.abs(values - column[at.ORIGIN]) > 0.0))


@inlined
def _given(cells: Lanes) -> tuple[Lanes, Lanes]:
    """A mask of those that are not NaN, and all as finite numbers."""
    return cells > -np.inf, np.minimum(np.fmax(cells, -FARTHEST), FARTHEST)


@inlined
def look(normals: Normals, sight: Sight, key: int, group: int, cells: Lanes, hours: float) -> None:
    """The views that columns have by themselves. A cell is a number, or the `rarity` of a level."""
    column, recent = normals.columns[key, group], normals.recent[key, group]
    values, known = sight.values[group], sight.known[group]
    given, cells = _given(cells)
    known[VALUE] = given * column[at.SEEN]
    values[VALUE] = value = (cells - column[at.ORIGIN]) * known[VALUE]
    number = known[VALUE] * sight.is_number[group]
    pause = _PAUSE * normals.keys[key].gap or np.inf
    has_paused = np.abs(recent[at.TIME] - hours) > pause
    sight.follows[group] = follows = (recent[at.WARM] > 0.0) * (1.0 - has_paused)

    _mean(normals, sight, key, group, SHORT_MEAN, VALUE, value, number)
    _mean(normals, sight, key, group, LONG_MEAN, VALUE, value, number)
    values[STEP], known[STEP] = value - recent[SHORT_MEAN], number * follows
    _mean(normals, sight, key, group, NOISE, STEP, np.abs(values[STEP]) * follows, number)

    is_same = number * follows * column[at.VARIES] * (1.0 - (np.abs(value - recent[VALUE]) > 0.0))
    values[STUCK] = (recent[STUCK] + 1.0) * (is_same + column[at.SEEN] - known[VALUE])
    known[STUCK] = column[at.SEEN] * 1.0
    known[DAILY] = known[DAILY_MEAN] = 0.0


@inlined
def look_at_hours(
    normals: Normals, sight: Sight, key: int, group: int, before: int, after: int, way: float
) -> None:
    profile, value = normals.profiles[key, group], sight.values[group, VALUE]
    usual, spread, is_sure = daily.expected(normals.days[key, group], profile[before], profile[after], way)
    known = sight.known[group, SHORT_MEAN] * is_sure
    spread += rounding(normals.columns[key, group, at.ORIGIN], value)
    error = (value - usual) * known / spread
    sight.values[group, DAILY], sight.known[group, DAILY] = error, known
    _mean(normals, sight, key, group, DAILY_MEAN, DAILY, error, known)
    clipped = bounds.clipped(normals.views[key, group, DAILY], error) * spread
    sight.daily_errors[group] = where(known, clipped, value - usual)


@inlined
def look_at_relations(normals: Normals, sight: Sight, key: int, inverse: Floats, each: Sight) -> None:
    """`inverse` and `each` are by single columns. The distances end as the numbers, with gaps filled."""
    lanes, missing = normals.inverses[key], 0.0
    for group in range(len(lanes)):
        number = sight.known[group, SHORT_MEAN]
        sight.distances[group] = (sight.values[group, VALUE] - lanes[group, relations.MEAN]) * number
        missing += (sight.is_number[group] - number).sum()
    if missing:
        relations.fill_in(inverse, each.distances, each.known[:, SHORT_MEAN])
    for group in range(len(lanes)):
        known = sight.known[group, SHORT_MEAN] * (lanes[group, relations.DIAGONAL] > 0.0)
        error = relations.error(lanes[group], each.distances)
        sight.values[group, RELATION], sight.known[group, RELATION] = error, known
        _mean(normals, sight, key, group, RELATION_MEAN, RELATION, error, known)
    for group in range(len(lanes)):
        sight.distances[group] += lanes[group, relations.MEAN]


@inlined
def rounding(origin: Lanes, value: Lanes) -> Lanes:
    """A difference that may be no more than that."""
    return np.abs(origin) * 1e-12 + np.abs(value) * 1e-6 + 1e-30


@inlined
def _mean(
    normals: Normals, sight: Sight, key: int, group: int, view: int, of: int, value: Lanes, known: Lanes
) -> None:
    """A running mean `of` another view. It starts from its centre, and in its first block is a plain mean."""
    own = normals.views[key, group, view]
    mean = where(sight.follows[group], normals.recent[key, group, view], own[at.CENTRE])
    share = np.maximum((1.0 - (own[at.BLOCKS] > 0.0)) / (own[at.ROWS] + 1.0), 1 / MEMORIES[view])
    sight.values[group, view] = mean + (bounds.clipped(normals.views[key, group, of], value) - mean) * share
    sight.known[group, view] = known * 1.0


@inlined
def follow(recent: Packed, values: Packed, known: Packed, hours: float) -> None:
    """The row becomes the last."""
    for view in (VALUE, SHORT_MEAN, LONG_MEAN, NOISE, DAILY_MEAN, RELATION_MEAN, STUCK):
        recent[view] = where(known[view], values[view], recent[view])
    recent[at.WARM] = np.maximum(recent[at.WARM] - 1.0, known[VALUE] * _PAUSE)
    recent[at.TIME] = hours
