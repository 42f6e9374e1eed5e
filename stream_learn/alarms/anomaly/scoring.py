"""The compiled pass that scores each row, and then learns it.

A row gives several `views` of each column, each view has its `bounds` of the usual, and what lies well beyond
those makes `incidents`.
"""

import numpy as np

from stream_learn.alarms.anomaly import bounds, daily, incidents, relations, views
from stream_learn.alarms.anomaly.incidents import STRANGE
from stream_learn.alarms.anomaly.normals import (
    DAILY,
    DAILY_MEAN,
    RELATION,
    STUCK,
    VALUE,
    VIEWS,
    Layout,
    Normals,
    Sight,
)
from stream_learn.alarms.anomaly.views import CLIP, MEMORIES
from stream_learn.base.arrays import Floats, Ints, Rec, RecArray
from stream_learn.base.kernel import inlined, kernel

ASK, FOLLOW, LEARN = range(3)  # a row changes nothing, or only what is `recent`, or all

BLOCK_ROWS = 200
BLOCK_HOURS = 8.0  # at least, so that the blocks that are kept cover a week

_FIRST_BLOCK_ROWS = 32
_YOUNG_SHARE = 0.125  # of its age, that a young key's block lasts
_STUCK_ROWS = 5.0  # that are usual in any column
_LEAST_RARITY = 4.0  # likewise
_STRANGE_WEIGHT = 0.02  # of a row with a rare level, so that many of them do not soon make it common
_CHANGED_ROWS = 600  # that were wrong for their hours, after which the hours are learnt anew
_GAPS = 100.0  # that the usual gap between rows remembers


@kernel
def score(
    normals: Normals,
    layout: Layout,
    sight: Sight,
    mode: int,
    keys: Ints,
    hours: Floats,
    cells: Floats,
    verdicts: RecArray,
    lifted: Floats,
) -> None:
    """Write `verdicts[row]`, and how strange each cell is for the score to `lifted`."""
    for i, key in enumerate(keys):
        row, recent, own = cells[i], normals.recent[key], normals.views[key]
        if mode == LEARN:
            _meet(normals, key, row, hours[i])
        views.look(normals, layout, sight, key, row, hours[i])
        incidents.judge(own, recent, sight.views, sight.strange, lifted[i], verdicts[i])
        incidents.decide(own, recent, sight.views, sight.strange, verdicts[i], mode != ASK)
        if mode == LEARN:
            _learn(normals, layout, sight, key, row, hours[i], verdicts[i].begins)
        if mode != ASK:
            views.follow(recent, sight, row, hours[i])


@inlined
def _meet(normals: Normals, key: int, row: Floats, hours: float) -> None:
    own = normals.keys[key]
    if not own.rows or np.isnan(own.began):
        own.began = own.block_began = hours
    for j in range(len(row)):
        column = normals.columns[key, j]
        if not column.seen and not np.isnan(row[j]):
            column.seen, column.origin = True, row[j]


@inlined
def _learn(
    normals: Normals, layout: Layout, sight: Sight, key: int, row: Floats, hours: float, is_alert: bool
) -> None:
    own, hour = normals.keys[key], 0 if np.isnan(hours) else daily.nearest_hour(hours)
    farthest, in_incident, latest = 0.0, False, -np.inf
    for j in range(len(row)):
        seen, usual, recent = sight.views[j], normals.views[key, j], normals.recent[key, j]
        for view in range(VIEWS):
            bounds.add(usual[view], seen[view], is_alert)
        in_incident |= recent.open_for > 0
        if recent.warm and recent.hours > latest:
            latest = recent.hours
        if np.isnan(row[j]):
            continue
        if layout.categories[j] >= 0:
            _count(normals.counts[key, layout.categories[j]], int(row[j]), sight.strange[j])
            continue
        normals.columns[key, j].varies |= seen[VALUE] != 0
        for view in (VALUE, RELATION):
            farthest = max(farthest, bounds.strangeness(usual[view], seen[view]))
        if not np.isnan(hours):
            error = sight.daily_errors[j] * _kept_share(usual[DAILY], seen[DAILY])
            _learn_hour(normals.days[key, j], normals.profiles[key, j], hour, error)
    if len(layout.related) > 1 and farthest < STRANGE:
        relations.add(normals.sums[key], sight.filled)
    own.rows += 1
    own.block_rows += 1
    _learn_gap(own, abs(hours - latest))
    if _block_ends(own, hours, in_incident):
        weight = min(own.block_rows, max(_YOUNG_SHARE * (own.rows - own.block_rows), _FIRST_BLOCK_ROWS))
        own.blocks, own.block_rows, own.block_began = own.blocks + 1, 0, hours
        _end_block(normals, layout, key, weight)


@inlined
def _count(counts: Floats, level: int, strange: float) -> None:
    weight = _STRANGE_WEIGHT if strange > STRANGE else 1.0
    counts[0] += weight
    counts[level] += weight


@inlined
def _kept_share(view: Rec, value: float) -> float:
    """What clipping leaves of the value."""
    return bounds.held_within(view, value, CLIP) / value if abs(value) > 1 else 1.0


@inlined
def _learn_hour(day: Rec, profile: RecArray, hour: int, error: float) -> None:
    if day.rows and day.hour != hour:
        daily.end_hour(day, profile)
    daily.add(day, profile, hour, error)


@inlined
def _learn_gap(key: Rec, gap: float) -> None:
    if 0 < gap < np.inf:
        key.gap += (min(gap, 10 * key.gap) - key.gap) / min(key.rows, _GAPS) if key.gap else gap


@inlined
def _block_ends(key: Rec, hours: float, in_incident: bool) -> bool:
    """A young key's blocks are short, so that it soon has bounds, but not while they would learn a fault."""
    rows = min(max(_YOUNG_SHARE * key.rows, _FIRST_BLOCK_ROWS), BLOCK_ROWS)
    if in_incident:
        rows = BLOCK_ROWS * bounds.REACHED_BY / bounds.reached_by(key.blocks + 1)
    too_soon = 0 < hours - key.block_began < min(_YOUNG_SHARE * (hours - key.began), BLOCK_HOURS)
    return key.block_rows >= rows and not too_soon


@inlined
def _end_block(normals: Normals, layout: Layout, key: int, weight: float) -> None:
    for j in range(len(layout.categories)):
        usual, recent = normals.views[key, j], normals.recent[key, j]
        rounding = views.tiny(normals.columns[key, j], usual[VALUE].centre)
        for view in range(VIEWS):
            narrowest = _narrowest(view, layout.categories[j] >= 0, rounding)
            bounds.end_block(usual[view], normals.extremes[key, j, view], weight, MEMORIES[view], narrowest)
        if recent.open_for:
            continue
        if recent.off_its_hours > _CHANGED_ROWS:
            daily.forget(normals.days[key, j], normals.profiles[key, j])
            usual[DAILY].blocks = usual[DAILY_MEAN].blocks = 0
            recent.views[DAILY_MEAN] = 0.0
        recent.off_its_hours = 0
    relations.solve(normals.sums[key], normals.inverses[key], normals.means[key])


@inlined
def _narrowest(view: int, of_levels: bool, rounding: float) -> float:
    if view == STUCK:
        return _STUCK_ROWS
    if view == DAILY or view == DAILY_MEAN:  # noqa: SIM109
        return 0.5  # spreads
    return _LEAST_RARITY if of_levels else rounding
