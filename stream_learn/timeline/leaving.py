"""When a row that has waited leaves a join, and whether it is then learnt.

Without `--default-label`, a row is learnt once it has its label and `holding.py` lets it. It is dropped if
its wait ends without one.

With `--default-label`, rows are learnt in order, each once its wait is over and `liveness.py` vouches for it.
If the labels were silent when its own was due, a row is dropped, whether or not it has one.

If more than `--max-waiting` rows wait, an even sample of them is dropped, whatever their labels.
"""

import numpy as np

from stream_learn.base.hashing import evenly_one
from stream_learn.base.kernel import inlined, kernel
from stream_learn.timeline import holding, liveness
from stream_learn.timeline.join_arrays import (
    JoinArrays,
    age_of,
    emit,
    is_overdue,
    make_known,
    span_of,
)
from stream_learn.timeline.queue import remove


@kernel
def let_go(join: JoinArrays, at: int, y: float, remember: bool) -> None:
    """Learn the row, or drop it if `y` is NaN."""
    row, state = join.rows.items[at], join.state[0]
    emit(join, row.seq, y, False, not row.known, True)
    row.known = True
    remove(join.rows, at, remember)
    if remember and state.kept < 1 and evenly_one(row.seq) >= state.kept:  # there was room for it after all
        state.kept = min(state.kept * (1 + 1 / join.rules.most), 1.0)


@inlined
def _tidy_with_default(join: JoinArrays) -> None:
    """A row's turn is the end of its wait."""
    state, place, ends, live = join.state[0], join.places[0], join.rows.ends[0], join.liveness[0]
    place.turn = max(place.turn, ends.head)
    if not ends.waiting or not is_overdue(join, join.rows.items[ends.head]):
        return
    vouched_until = liveness.heard_until(live) - span_of(join)
    while place.turn < ends.tail and is_overdue(join, join.rows.items[place.turn]):
        row = join.rows.items[place.turn]
        place.turn += 1
        if not row.left:
            state.turn = row.seq + 1
            unheard = row.doubtful or (live.silent and row.since > vouched_until)
            make_known(join, row, join.rules.default if np.isnan(row.y) and not unheard else row.y)
    while ends.waiting and is_overdue(join, join.rows.items[ends.head]):
        row = join.rows.items[ends.head]
        if row.doubtful or (live.silent and row.since > vouched_until):
            state.withheld += 1
            row.doubtful = True
            let_go(join, ends.head, np.nan, True)
        elif row.since > vouched_until:
            return
        elif np.isnan(row.y):
            state.expired += 1
            let_go(join, ends.head, join.rules.default, True)
        else:
            state.joined += 1
            let_go(join, ends.head, row.y, True)


@inlined
def _tidy_without_default(join: JoinArrays) -> None:
    state, place, ends = join.state[0], join.places[0], join.rows.ends[0]
    while ends.waiting:
        row = join.rows.items[ends.head]
        if np.isnan(row.y) and is_overdue(join, row):
            state.expired += 1
        elif not np.isnan(row.y) and (not state.least_age or age_of(join, row) > state.least_age):
            state.joined += 1
        else:
            break
        let_go(join, ends.head, row.y, True)
    if state.turn_age == np.inf:
        return
    place.turn = max(place.turn, ends.head)
    while place.turn < ends.tail and join.rows.items[place.turn].since <= state.clock - state.turn_age:
        row = join.rows.items[place.turn]
        if not row.left:
            state.turn = row.seq + 1
            if not np.isnan(row.y):
                state.joined += 1
                let_go(join, place.turn, row.y, True)
        place.turn += 1


@inlined
def _next_to_evict(join: JoinArrays) -> int:
    """A row whose label has long been overdue, or else the next that the sample leaves out."""
    state, place, ends, held = join.state[0], join.places[0], join.rows.ends[0], join.holding[0]
    oldest = join.rows.items[ends.head]
    hopeless = held.pairs >= liveness.FEW and age_of(join, oldest) > holding.usual_delay(held)
    if hopeless and np.isnan(oldest.y) and np.isnan(join.rules.default):
        return int(ends.head)
    at = max(place.evictable, ends.head)
    while at == ends.tail or join.rows.items[at].left or evenly_one(join.rows.items[at].seq) < state.kept:
        at += 1
        if at >= ends.tail:
            state.kept *= 0.9
            at = ends.head
    place.evictable, state.evictable = at + 1, join.rows.items[at].seq + 1
    return int(at)


@kernel
def finish(join: JoinArrays) -> None:
    """The source has ended, so a label is held only if its correction is likely to be still on the way.

    Under a default label, rows still go in order, up to the first that may yet get one.
    """
    state, ends, held = join.state[0], join.rows.ends[0], join.holding[0]
    if np.isnan(join.rules.default):
        if not (join.rules.of_classes and holding.is_one_sided(held)):
            state.least_age = state.turn_age = holding.for_corrections(held)
        return
    while ends.waiting and not holding.corrections_matter(held):
        row = join.rows.items[ends.head]
        if np.isnan(row.y) or row.doubtful:
            return
        state.joined += 1
        let_go(join, ends.head, row.y, True)
        tidy(join)


@kernel
def tidy(join: JoinArrays) -> None:
    """Let go of whatever is due, or is one too many."""
    state, labels = join.state[0], join.labels.ends[0]
    if np.isnan(join.rules.default):
        _tidy_without_default(join)
    else:
        _tidy_with_default(join)
    while join.rows.ends[0].waiting > join.rules.most:
        state.evicted += 1
        let_go(join, _next_to_evict(join), np.nan, False)
    while labels.waiting:
        if labels.waiting <= join.rules.most and not is_overdue(join, join.labels.items[labels.head]):
            return
        state.unmatched += 1
        remove(join.labels, labels.head, False)
