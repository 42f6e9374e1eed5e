"""When a key's block of rows ends, and what is worked out anew then: its bounds and its relations."""

import numpy as np

from stream_learn.alarms.anomaly import bounds, daily, relations, views
from stream_learn.alarms.anomaly import normals as at
from stream_learn.alarms.anomaly.normals import DAILY, DAILY_MEAN, LANES, STUCK, VALUE, VIEWS, Workspace
from stream_learn.base.arrays import Rec
from stream_learn.base.kernel import inlined

BLOCK_ROWS = 200
BLOCK_HOURS = 8.0  # at least, so that the blocks that are kept cover a week

_FIRST_BLOCK_ROWS = 32
_YOUNG_SHARE = 0.125  # of its age, that a young key's block lasts
_STUCK_ROWS = 5.0  # that are usual in any column
_LEAST_RARITY = 4.0  # likewise
_CHANGED_ROWS = 600  # that were wrong for their hours, after which the hours are learnt anew
_GAPS = 100.0  # that the usual gap between rows remembers


@inlined
def count_row(space: Workspace, key: int, hours: float, in_incident: bool) -> None:
    own, recent = space.normals.keys[key], space.normals.recent[key]
    if not own.rows or np.isnan(own.began):
        own.began = own.block_began = hours
    own.rows += 1
    own.block_rows += 1
    if len(recent) and own.rows > 1:
        _learn_gap(own, abs(hours - recent[0, at.TIME, 0]))
    if _block_ends(own, hours, in_incident):
        weight = min(own.block_rows, max(_YOUNG_SHARE * (own.rows - own.block_rows), _FIRST_BLOCK_ROWS))
        own.blocks, own.block_rows, own.block_began = own.blocks + 1, 0, hours
        _end_block(space, key, weight)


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
def _end_block(space: Workspace, key: int, weight: float) -> None:
    normals, own = space.normals, space.normals.keys[key]
    for j, incident in enumerate(normals.incidents[key]):
        group, lane = j // LANES, j % LANES
        usual = normals.views[key, group, :, :, lane]
        rounding = views.rounding(normals.columns[key, group, at.ORIGIN, lane], usual[VALUE, at.CENTRE])
        for view in range(VIEWS):
            narrowest = _narrowest(view, not space.sight.is_number[group, lane], rounding)
            bounds.end_block(
                usual[view], normals.extremes[key, j, view], weight, views.MEMORIES[view], narrowest
            )
        if incident.open_for:
            continue
        if incident.off_its_hours > _CHANGED_ROWS:
            daily.forget(normals.days[key, group, :, lane], normals.profiles[key, group, :, :, lane])
            bounds.forget(usual[DAILY])
            bounds.forget(usual[DAILY_MEAN])
        incident.off_its_hours = 0
    if own.related_rows > 2 * space.related:
        inverses = normals.inverses[key], space.normal_lanes.inverses[key]
        own.related_rows = relations.solve(normals.sums[key], own.related_rows, *inverses)


@inlined
def _narrowest(view: int, of_levels: bool, rounding: float) -> float:
    if view == STUCK:
        return _STUCK_ROWS
    if view == DAILY or view == DAILY_MEAN:  # noqa: SIM109
        return 0.5  # spreads
    return _LEAST_RARITY if of_levels else rounding
