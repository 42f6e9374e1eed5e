"""From views to a score and an alert.

A column is as strange as its strangest view. One that is strange enough begins an *incident*, whose first row
is the alert. Scores up to 1 say how strange a row is. Only alerts score more, by how far they go beyond every
earlier row.
"""

from stream_learn.alarms.anomaly import bounds
from stream_learn.alarms.anomaly.normals import DAILY_MEAN, RELATION, RELATION_MEAN, STUCK, VIEWS
from stream_learn.base.arrays import Floats, Rec, RecArray, rec_dtype
from stream_learn.base.kernel import inlined

QUIET_ROWS = 100  # after which an incident is over
STRANGE = 1.7  # from which one begins. Lower notices more, and more noise

_NEW = 1.35  # likewise, for what is as far beyond every earlier row
_STILL_STRANGE = 1.5  # from which it goes on
_ONSET_ROWS = 50  # in which an incident shows how bad it is
_WORSE = 1.3  # times that, and it is another alert
_LEAST_NOVELTY = 0.5  # to which that applies
_ECHO_ROWS = 3  # after a strange one, that tell nothing new
_BLAMED_BEFORE = 1.5  # favours a column whose incident is open, so that the blame stays with it
_BREADTH = (
    4.0  # of the views' mean in a score, beside their greatest. More favours a fault that shows in many
)
_HALF_SCORE = 3.0
_STRANGEST = 1e6

VERDICT = rec_dtype(
    score="f8",
    blamed="i8",  # a column, or -1
    begins="?",  # an incident, or a worse stage of one
    goes_on="?",  # one that has begun
)


@inlined
def judge(
    views: RecArray, recent: RecArray, seen: Floats, strange: Floats, lifted: Floats, verdict: Rec
) -> None:
    """Write how `strange` each column is, the same as it is `lifted` for the score, and that score.

    A broken relation gives each of its columns an error, so only the likeliest is blamed for it.
    """
    likeliest, best_claim, total, count = 0, 0.0, 0.0, 0
    for j in range(len(strange)):
        strange[j] = lifted[j] = 0.0
        favour = _BLAMED_BEFORE if recent[j].open_for else 1.0
        for view in range(VIEWS):
            found = min(bounds.strangeness(views[j, view], seen[j, view]), _STRANGEST)
            total, count = total + found, count + (found > 0)
            if view != RELATION and view != RELATION_MEAN:
                strange[j], lifted[j] = max(strange[j], found), max(lifted[j], found * views[j, view].lift)
            elif found * favour > best_claim:
                likeliest, best_claim = j, found * favour
    if best_claim:
        for view in (RELATION, RELATION_MEAN):
            own = views[likeliest, view]
            found = min(bounds.strangeness(own, seen[likeliest, view]), _STRANGEST)
            strange[likeliest] = max(strange[likeliest], found)
            lifted[likeliest] = max(lifted[likeliest], found * own.lift)
    blamed, most = -1, 0.0
    for j in range(len(lifted)):
        if lifted[j] > most:
            blamed, most = j, lifted[j]
    evidence = most + _BREADTH * total / max(count, 1)
    verdict.score, verdict.blamed = evidence / (evidence + _HALF_SCORE), blamed


@inlined
def decide(
    views: RecArray, recent: RecArray, seen: Floats, strange: Floats, verdict: Rec, moves_on: bool
) -> None:
    """Move the incidents on. A column whose incident begins soon after another's has no alert."""
    is_quiet = True
    for j in range(len(strange)):
        is_quiet &= not (recent[j].open_for and recent[j].opened < QUIET_ROWS)
    verdict.begins = False
    verdict.goes_on = verdict.blamed >= 0 and recent[verdict.blamed].open_for >= QUIET_ROWS - _ECHO_ROWS
    for j in range(len(strange)):
        own = recent[j]
        if strange[j] > _NEW:
            novelty = min(_novelty(views[j], seen[j], own), strange[j])
            begins = not own.open_for and (strange[j] > STRANGE or novelty > _NEW)
            worsens = _worsens(own, novelty)
            score = 1 + novelty / (1 + novelty)
            if (worsens or (begins and is_quiet)) and score > verdict.score:
                verdict.score, verdict.blamed, verdict.begins, verdict.goes_on = score, j, True, False
            if moves_on and (begins or worsens):
                own.open_for, own.opened, own.novelty = QUIET_ROWS, 0, novelty
            if moves_on and own.opened < _ONSET_ROWS:
                own.novelty = max(own.novelty, novelty)
        if moves_on and own.open_for:
            own.open_for = QUIET_ROWS if strange[j] > _STILL_STRANGE else own.open_for - 1
            own.opened += 1
            own.off_its_hours += (
                bounds.strangeness(views[j, DAILY_MEAN], seen[j, DAILY_MEAN]) > _STILL_STRANGE
            )


@inlined
def _novelty(views: RecArray, seen: Floats, recent: Rec) -> float:
    """A sensor that stays stuck is getting no worse."""
    most = 0.0
    for view in range(VIEWS):
        if view != STUCK or not recent.open_for:
            most = max(most, bounds.novelty(views[view], seen[view]))
    return most


@inlined
def _worsens(recent: Rec, novelty: float) -> bool:
    has_shown = recent.open_for > 0 and recent.opened >= _ONSET_ROWS
    return has_shown and novelty > _WORSE * max(recent.novelty, _LEAST_NOVELTY)
