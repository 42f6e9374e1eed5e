"""The compiled pass that scores each row, and then learns it.

A row gives several `views` of each column, each view has its `bounds` of the usual, and what lies well beyond
those makes `incidents`.
"""

import numpy as np

from stream_learn.alarms.anomaly import blocks, bounds, daily, incidents, relations, views
from stream_learn.alarms.anomaly.incidents import STRANGE
from stream_learn.alarms.anomaly.normals import (
    LANES,
    RELATION,
    SHORT_MEAN,
    VALUE,
    VIEWS,
    Normals,
    Sight,
    Workspace,
)
from stream_learn.base.arrays import Floats, Ints, RecArray
from stream_learn.base.kernel import inlined, kernel
from stream_learn.base.lanes import Packed

ASK, FOLLOW, LEARN = range(3)  # a row changes nothing, or only what is `recent`, or all

_STRANGE_WEIGHT = 0.02  # of a row with a rare level, so that many of them do not soon make it common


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
        is_spike = in_incident = False
        if not incidents.is_calm(normals.incidents[key], space.sight_lanes):
            incidents.decide(normals.views[key], normals.incidents[key], sight, verdicts[i], mode != ASK)
            is_spike, in_incident = incidents.standing(normals.incidents[key])
        if mode == LEARN:
            _learn(space, key, levels[i], hours[i], is_spike or verdicts[i].begins)
            blocks.count_row(space, key, hours[i], in_incident)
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
def _learn(space: Workspace, key: int, levels: Ints, hours: float, is_spike: bool) -> None:
    normals, sight, strays = space.normal_lanes, space.sight_lanes, 0.0
    for group in range(len(sight.values)):
        for view in range(VIEWS):
            value, known = sight.values[group, view], sight.known[group, view]
            if is_spike:
                bounds.add_spike(normals.views[key, group, view], value, known)
            else:
                bounds.add(normals.views[key, group, view], value, known)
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
