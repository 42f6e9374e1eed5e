"""From views to a score and an alert.

A column is as strange as its strangest view. One that is strange enough begins an *incident*, whose first row
is the alert. Scores up to 1 say how strange a row is. Only alerts score more, by how far they go beyond every
earlier row.

Each strange row doubles an incident's *patience*, the quiet rows that end it. So a spike is soon over and the
next is another alert, while a fault that comes and goes stays one.
"""

import numpy as np

from stream_learn.alarms.anomaly import bounds
from stream_learn.alarms.anomaly.normals import (
    DAILY_MEAN,
    LANES,
    LIFT,
    RELATION,
    RELATION_MEAN,
    STUCK,
    VIEWS,
    Sight,
)
from stream_learn.base.arrays import Floats, Rec, RecArray, rec_dtype
from stream_learn.base.kernel import inlined
from stream_learn.base.lanes import Packed

STRANGE = 1.7  # from which an incident begins. Lower notices more, and more noise

_NEW = 1.35  # likewise, for what is as far beyond every earlier row
_STILL_STRANGE = 1.5  # from which it goes on
_LEAST_PATIENCE, _MOST_PATIENCE = 6, 100  # rows. More join a fault's parts, and separate spikes too
_TOGETHER_ROWS = 100  # within which two columns' incidents have one alert
_ONSET_ROWS = 50  # in which an incident shows how bad it is
_WORSE = 1.3  # times that, and it is another alert
_LEAST_NOVELTY = 0.5  # to which that applies
_ECHO_ROWS = 3  # after a strange one, that tell nothing new
_BLAMED_BEFORE = 1.5  # favours a column whose incident is open, so that the blame stays with it
_BREADTH = 4.0  # the weight of the views' mean in a score. More favours a fault that shows in many
_HALF_SCORE = 3.0

VERDICT = rec_dtype(
    score="f8",
    blamed="i8",  # a column, or -1
    begins="?",  # an incident, or a worse stage of one
    goes_on="?",  # one that has begun
)


@inlined
def measure(views: Packed, sight: Sight) -> float:
    """Work out how strange each view is, and each column by itself. Return the mean of all views."""
    total = count = 0.0
    for group in range(len(views)):
        alone = lifted = totals = counts = sight.is_number[group] * 0.0
        for view in range(VIEWS):
            found = bounds.strangeness(
                views[group, view], sight.values[group, view], sight.known[group, view]
            )
            sight.strangeness[group, view] = found
            totals, counts = totals + found, counts + (found > 0.0)
            if view != RELATION and view != RELATION_MEAN:
                alone, lifted = np.maximum(alone, found), np.maximum(lifted, found * views[group, view, LIFT])
        sight.alone[group], sight.lifted[group] = alone, lifted
        total, count = total + totals.sum(), count + counts.sum()
    return total / max(count, 1.0)


@inlined
def blame_relation(views: Floats, incidents: RecArray, sight: Sight) -> None:
    """A broken relation gives each of its columns an error, so only the likeliest is blamed for it."""
    likeliest, best_claim = 0, 0.0
    for j, incident in enumerate(incidents):
        found = sight.strangeness[j // LANES, :, j % LANES]
        claim = max(found[RELATION], found[RELATION_MEAN])
        if incident.open_for:
            claim *= _BLAMED_BEFORE if incident.by_relation else _BLAMED_BEFORE**2
        if claim > best_claim:
            likeliest, best_claim = j, claim
    if not best_claim:
        return
    group, lane = likeliest // LANES, likeliest % LANES
    for view in (RELATION, RELATION_MEAN):
        found = sight.strangeness[group, view, lane]
        sight.alone[group, lane] = max(sight.alone[group, lane], found)
        sight.lifted[group, lane] = max(sight.lifted[group, lane], found * views[group, view, LIFT, lane])


@inlined
def score(incidents: RecArray, sight: Sight, mean: float, verdict: Rec) -> None:
    blamed, most = -1, 0.0
    for j in range(len(incidents)):
        if sight.lifted[j // LANES, j % LANES] > most:
            blamed, most = j, sight.lifted[j // LANES, j % LANES]
    evidence = most + _BREADTH * mean
    verdict.score, verdict.blamed, verdict.begins = evidence / (evidence + _HALF_SCORE), blamed, False
    verdict.goes_on = blamed >= 0 and _was_just_strange(incidents[blamed])


@inlined
def _was_just_strange(incident: Rec) -> bool:
    return incident.open_for > 0 and incident.patience - incident.open_for <= _ECHO_ROWS


@inlined
def is_calm(incidents: RecArray, sight: Sight) -> bool:
    """Whether there is nothing to `decide`, as for most rows."""
    open_for, strange = 0, 0.0
    for incident in incidents:
        open_for |= incident.open_for
    for group in range(len(sight.alone)):
        strange += (sight.alone[group] > _NEW).sum()
    return not (open_for or strange)


@inlined
def decide(views: Floats, incidents: RecArray, sight: Sight, verdict: Rec, moves_on: bool) -> None:
    """Raise any alert.

    Two that begin close together have one alert, unless the second tells which column broke a relation.
    """
    is_quiet, is_unexplained = True, True
    for incident in incidents:
        if incident.open_for and incident.opened < _TOGETHER_ROWS:
            is_quiet, is_unexplained = False, is_unexplained and incident.by_relation != 0
    for j, incident in enumerate(incidents):
        group, lane = j // LANES, j % LANES
        strange = sight.alone[group, lane]
        if strange > _NEW:
            novelty = min(_novelty(views, sight, group, lane, incident), strange)
            begins = not incident.open_for and (strange > STRANGE or novelty > _NEW)
            worsens = _worsens(incident, novelty)
            own_score = 1 + novelty / (1 + novelty)
            by_relation = _is_by_relation(sight, group, lane)
            is_news = is_quiet or (is_unexplained and not by_relation)
            if (worsens or (begins and is_news)) and own_score > verdict.score:
                verdict.score, verdict.blamed, verdict.begins, verdict.goes_on = own_score, j, True, False
            if moves_on and (begins or worsens):
                _open(incident, novelty, by_relation)
            if moves_on and incident.opened < _ONSET_ROWS:
                incident.novelty = max(incident.novelty, novelty)
        if moves_on and incident.open_for:
            _age(incident, strange)
            incident.off_its_hours += sight.strangeness[group, DAILY_MEAN, lane] > _STILL_STRANGE


@inlined
def _open(incident: Rec, novelty: float, by_relation: bool) -> None:
    if not incident.open_for:
        incident.patience = _LEAST_PATIENCE
    incident.open_for, incident.opened = incident.patience, 0
    incident.novelty, incident.by_relation = novelty, by_relation


@inlined
def _age(incident: Rec, strange: float) -> None:
    """A fault may come on slowly, so at first a row is quiet only if it is within the bounds."""
    if strange > _STILL_STRANGE and incident.opened:
        incident.open_for = incident.patience = min(2 * incident.patience, _MOST_PATIENCE)
    elif strange <= 1 or incident.opened >= _ONSET_ROWS:
        incident.open_for -= 1
    incident.opened += 1


@inlined
def standing(incidents: RecArray) -> tuple[bool, bool]:
    """Whether one has just had its first or second strange row, and whether one is open."""
    is_spike = is_open = False
    for incident in incidents:
        is_spike |= 0 < incident.open_for == incident.patience <= 2 * _LEAST_PATIENCE
        is_open |= incident.open_for > 0
    return is_spike, is_open


@inlined
def _novelty(views: Floats, sight: Sight, group: int, lane: int, incident: Rec) -> float:
    """A sensor that stays stuck is getting no worse, nor is a broken relation whose errors vary."""
    most = 0.0
    for view in range(VIEWS):
        is_known = incident.open_for and view in (STUCK, RELATION)
        if sight.strangeness[group, view, lane] and not is_known:
            most = max(most, bounds.novelty(views[group, view, :, lane], sight.values[group, view, lane]))
    return most


@inlined
def _is_by_relation(sight: Sight, group: int, lane: int) -> bool:
    for view in range(VIEWS):
        if view != RELATION and view != RELATION_MEAN and sight.strangeness[group, view, lane] > _NEW:
            return False
    return True


@inlined
def _worsens(incident: Rec, novelty: float) -> bool:
    has_shown = incident.open_for > 0 and incident.opened >= _ONSET_ROWS
    return has_shown and novelty > _WORSE * max(incident.novelty, _LEAST_NOVELTY)
