"""The compiled pass that scores each row, and then learns it.

A row gives several `views` of each column, each view has its `bounds` of the usual, and what lies well beyond
those makes `incidents`.
"""

from typing import NamedTuple

import numpy as np

from stream_learn.alarms.anomaly import bounds, daily, incidents, relations, views
from stream_learn.alarms.anomaly import normals as at
from stream_learn.alarms.anomaly.incidents import STRANGE
from stream_learn.alarms.anomaly.normals import (
    DAILY,
    DAILY_MEAN,
    LANES,
    RELATION,
    SHORT_MEAN,
    STUCK,
    VALUE,
    VIEWS,
    Normals,
    Sight,
)
from stream_learn.base.arrays import Floats, Ints, Rec, RecArray
from stream_learn.base.kernel import inlined, kernel
from stream_learn.base.lanes import Packed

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


class Workspace(NamedTuple):
    """Each array twice: by single columns, and with a group's as lanes."""

    normals: Normals
    sight: Sight
    normal_lanes: Normals
    sight_lanes: Sight
    categories: Ints  # the columns that are such
    related: int  # how many numbers have relations


@kernel
def score(
    space: Workspace,
    mode: int,
    keys: Ints,
    hours: Floats,
    cells: Floats,
    cell_lanes: Packed,
    levels: Ints,
    verdicts: RecArray,
    lifted: Packed,
) -> None:
    """Write `verdicts[row]`, and to `lifted` how strange each cell is for the score, if it has rows.

    `cells[row, column]` has the numbers, and `levels[row, category]` each level's index, or 0 for none.
    """
    normals, sight = space.normals, space.sight
    for i, key in enumerate(keys):
        for place, j in enumerate(space.categories):
            if levels[i, place]:
                cells[i, j] = views.rarity(normals.counts[key, place], levels[i, place])
        _look(space, key, cell_lanes[i], hours[i], mode == LEARN)
        mean = incidents.measure(space.normal_lanes.views[key], space.sight_lanes)
        incidents.blame_relation(normals.views[key], normals.incidents[key], sight)
        incidents.score(normals.incidents[key], sight, mean, verdicts[i])
        in_incident = incidents.decide(
            normals.views[key], normals.incidents[key], sight, verdicts[i], mode != ASK
        )
        if mode == LEARN:
            _learn(space, key, levels[i], hours[i], verdicts[i].begins)
            _count_row(space, key, hours[i], in_incident)
        lanes = space.sight_lanes
        for group in range(len(lanes.values)):
            if len(lifted):
                lifted[i, group] = lanes.lifted[group] * 1.0
            if mode != ASK:
                views.follow(
                    space.normal_lanes.recent[key, group], lanes.values[group], lanes.known[group], hours[i]
                )


@inlined
def _look(space: Workspace, key: int, cells: Packed, hours: float, learns: bool) -> None:
    normals, sight = space.normal_lanes, space.sight_lanes
    before, after, way = daily.place(0.0 if np.isnan(hours) else hours)
    for group in range(len(cells)):
        if learns:
            views.meet(normals.columns[key, group], cells[group], sight.is_number[group])
        views.look(normals, sight, key, group, cells[group], hours)
        if not np.isnan(hours):
            views.look_at_hours(normals, sight, key, group, before, after, way)
    if space.related > 1:
        views.look_at_relations(normals, sight, key, space.normals.inverses[key], space.sight)


@inlined
def _learn(space: Workspace, key: int, levels: Ints, hours: float, is_alert: bool) -> None:
    normals, sight, strays = space.normal_lanes, space.sight_lanes, 0.0
    for group in range(len(sight.values)):
        for view in range(VIEWS):
            if is_alert:
                bounds.add_alert(
                    normals.views[key, group, view], sight.values[group, view], sight.known[group, view]
                )
            else:
                bounds.add(
                    normals.views[key, group, view], sight.values[group, view], sight.known[group, view]
                )
        farthest = np.maximum(sight.strangeness[group, VALUE], sight.strangeness[group, RELATION])
        strays += (sight.is_number[group] * (farthest > STRANGE)).sum()
    if space.related > 1 and not strays:
        relations.add(normals.sums[key], sight.distances, space.sight.distances)
        normals.keys[key].related_rows += 1
    for place, j in enumerate(space.categories):
        if levels[place]:
            weight = _STRANGE_WEIGHT if space.sight.alone[j // LANES, j % LANES] > STRANGE else 1.0
            normals.counts[key, place, 0] += weight
            normals.counts[key, place, levels[place]] += weight
    if not np.isnan(hours):
        _learn_hour(normals, sight, key, hours)


@inlined
def _learn_hour(normals: Normals, sight: Sight, key: int, hours: float) -> None:
    own, hour = normals.keys[key], daily.place(np.floor(hours + 0.5))[0]
    for group in range(len(sight.values)):
        day, profile = normals.days[key, group], normals.profiles[key, group]
        if hour != own.hour:
            daily.end_hour(day, profile[own.hour])
        daily.add(day, profile[hour], sight.daily_errors[group], sight.known[group, SHORT_MEAN])
    own.hour = hour


@inlined
def _count_row(space: Workspace, key: int, hours: float, in_incident: bool) -> None:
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
