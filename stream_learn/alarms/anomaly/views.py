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
from stream_learn.alarms.anomaly.normals import (
    DAILY,
    DAILY_MEAN,
    LONG_MEAN,
    NOISE,
    RELATION,
    RELATION_MEAN,
    SHORT_MEAN,
    STEP,
    STUCK,
    VALUE,
    VIEWS,
    Layout,
    Normals,
    Sight,
)
from stream_learn.base.arrays import Floats, Rec, RecArray
from stream_learn.base.kernel import inlined

_SHORT, _LONG = 4.0, 20.0
MEMORIES = (1.0, _SHORT, _LONG, 1.0, _LONG, 1.0, _LONG, 1.0, _LONG, 0.0)  # of each view, in rows
CLIP = 1.5  # the strangeness at which a value goes into a mean, so that a spike leaves little trace

_PAUSE = 30.0  # usual gaps between rows, after which a row does not follow on


@inlined
def look(normals: Normals, layout: Layout, sight: Sight, key: int, row: Floats, hours: float) -> None:
    """A cell of the row is a number, or the index of a level."""
    pause = _PAUSE * normals.keys[key].gap
    before, after, way = daily.place(0.0 if np.isnan(hours) else hours)
    for j in range(len(row)):
        seen, views = sight.views[j], normals.views[key, j]
        column, recent = normals.columns[key, j], normals.recent[key, j]
        for view in range(VIEWS):
            seen[view] = np.nan
        sight.daily_errors[j] = np.nan
        if not column.seen:
            continue
        if np.isnan(row[j]):
            seen[STUCK] = recent.views[STUCK] + 1
            continue
        if layout.categories[j] >= 0:
            seen[VALUE], seen[STUCK] = _rarity(normals.counts[key, layout.categories[j]], int(row[j])), 0.0
            continue
        value, follows = row[j] - column.origin, _follows(recent, hours, pause)
        seen[VALUE] = value
        seen[SHORT_MEAN] = _mean(views, recent, follows, SHORT_MEAN, VALUE, value)
        seen[LONG_MEAN] = _mean(views, recent, follows, LONG_MEAN, VALUE, value)
        seen[STUCK] = recent.views[STUCK] + 1 if follows and row[j] == recent.last and column.varies else 0.0
        if follows:
            seen[STEP] = value - recent.views[SHORT_MEAN]
        seen[NOISE] = _mean(views, recent, follows, NOISE, STEP, abs(seen[STEP]) if follows else 0.0)
        if not np.isnan(hours):
            usual, spread = daily.expected(normals.days[key, j], normals.profiles[key, j], before, after, way)
            sight.daily_errors[j] = value - usual
            seen[DAILY] = (value - usual) / (spread + tiny(column, value))
            seen[DAILY_MEAN] = _mean(views, recent, follows, DAILY_MEAN, DAILY, seen[DAILY])
    if len(layout.related) > 1:
        _look_at_relations(normals, layout, sight, key, hours, pause)


@inlined
def _look_at_relations(
    normals: Normals, layout: Layout, sight: Sight, key: int, hours: float, pause: float
) -> None:
    for at, j in enumerate(layout.related):
        sight.given[at] = sight.views[j, VALUE]
    relations.errors(
        normals.inverses[key], normals.means[key], sight.given, sight.filled, sight.relation_errors
    )
    for at, j in enumerate(layout.related):
        recent, seen = normals.recent[key, j], sight.views[j]
        seen[RELATION] = error = sight.relation_errors[at]
        follows = _follows(recent, hours, pause)
        seen[RELATION_MEAN] = _mean(normals.views[key, j], recent, follows, RELATION_MEAN, RELATION, error)


@inlined
def tiny(column: Rec, value: float) -> float:
    """A difference that may be mere rounding."""
    return 1e-12 * abs(column.origin) + 1e-6 * abs(value) + 1e-30


@inlined
def _follows(recent: Rec, hours: float, pause: float) -> bool:
    return recent.warm and not (pause and abs(hours - recent.hours) > pause)


@inlined
def _rarity(counts: Floats, level: int) -> float:
    """The first count is that of all levels."""
    return np.sqrt((counts[0] + 1) / (counts[level] + 0.5))


@inlined
def _mean(views: RecArray, recent: Rec, follows: bool, view: int, of: int, value: float) -> float:
    """A running mean `of` another view. It starts from its centre."""
    if np.isnan(value):
        return np.nan
    mean = recent.views[view] if follows else views[view].centre
    memory = MEMORIES[view] if views[view].blocks else min(views[view].rows + 1, MEMORIES[view])
    return mean + (bounds.held_within(views[of], value, CLIP) - mean) / memory


@inlined
def follow(recent: RecArray, sight: Sight, row: Floats, hours: float) -> None:
    """The row becomes the last."""
    for j in range(len(row)):
        own = recent[j]
        for view in range(VIEWS):
            if not np.isnan(sight.views[j, view]):
                own.views[view] = sight.views[j, view]
        if not np.isnan(sight.views[j, VALUE]):
            own.warm, own.last, own.hours = True, row[j], hours
