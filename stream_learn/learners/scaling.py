"""Standardises numbers and labels as they come, and keeps absurd values out. No value is stored.

Each column has a mean, a deviation and a *reach*: the farthest that a value has strayed from the mean.
Judging by reach rather than by deviations leaves heavy tails and sparse columns alone.

- A value beyond `TOLERANCE` reaches is *wild*. It is clipped, it stays out of the column's statistics,
  and its row teaches nothing. (Unless a feature was wild in the row before too: that may be a change.)
- Each wild stretch doubles the tolerance, which then fades. So values that are wild in more than about
  one row in 50 come to be accepted, and rarer ones never do.
- `STREAK` wild values in a row are a lasting change, and the statistics start again from them.
- An outlier among the very first values cannot be recognised. So a column is on probation for its first
  few windows, and starts again if one of them is `SHRINK` times narrower than its reach.
"""

import numpy as np

from stream_learn.data.kernel import inlined, kernel
from stream_learn.learners.encoded import Record, Records, record

TOLERANCE = 5.0
STREAK = 8
WINDOW = 32  # values are summed, and folded into the statistics this many at a time
PROBATION = 4  # windows
SHRINK = 100.0
FADE = 0.3  # what a calm window leaves of the extra tolerance
LARGEST = 1e100  # squares of anything larger could overflow

SCALE = record(
    average="f8",
    inverse="f8",  # of the deviation, or 0 while the column has never varied
    bound="f8",  # a value farther than this from the mean is wild
    limit="f8",  # on a standardised value
    total="f8",  # of the window's distances from the mean
    squares="f8",
    low="f8",
    high="f8",
    held="i4",  # values in the window
    due="i4",
    streak="i4",
    trials="i4",  # windows of probation served
    count="f8",
    variance="f8",
    reach="f8",
    slack="f8",  # extra tolerance
    streak_sum="f8",
    clipped="i8",
)

TOTALS = record(rows="i8", weight="f8", clipped="i8", classes="i8")


@inlined
def _refresh(scale: Record) -> None:
    """Open a new window. Early on the windows are short, and the reach is hardly trusted."""
    scale.inverse = 1.0 / np.sqrt(scale.variance) if scale.variance > 0 else 0.0
    doubt = 1.0 + 400.0 / (scale.count * scale.count) if scale.trials < PROBATION else 1.0
    scale.bound = scale.reach * TOLERANCE * (doubt + scale.slack)
    scale.limit = np.sqrt(scale.count) + 1.0  # as far out as a value can lie in a sample that includes it
    scale.held, scale.total, scale.squares, scale.low, scale.high = 0, 0.0, 0.0, np.inf, -np.inf
    scale.due = WINDOW if scale.count >= WINDOW else 1


@kernel
def _fold(scale: Record) -> bool:
    """Merge the window into the statistics. Return whether it exposed an early outlier."""
    held, shift, span = scale.held, scale.total / scale.held, scale.high - scale.low
    variance = max(scale.squares / held - shift * shift, 0.0)
    exposed = False
    if span > 0 and scale.trials < PROBATION:
        scale.trials += 1
        exposed = span * SHRINK < scale.reach
    if exposed:
        scale.count, scale.average, scale.variance = 2.0, scale.low + span / 2, span * span / 12
        scale.reach, scale.slack, scale.trials = span, 0.0, 0
        scale.clipped += 1
    else:
        share = held / (scale.count + held)
        scale.reach = max(scale.reach, scale.high - scale.average, scale.average - scale.low)
        scale.variance = (1 - share) * (scale.variance + share * shift * shift) + share * variance
        scale.average += share * shift
        scale.count += held
        scale.slack *= FADE ** (held / WINDOW) if scale.slack > 0.01 else 0.0
    _refresh(scale)
    return exposed


@kernel
def _stray(scale: Record, value: float) -> None:
    """Note a wild value."""
    scale.clipped += 1
    scale.streak_sum = value + (scale.streak_sum if scale.streak else 0.0)
    scale.streak += 1
    if scale.streak == 1:
        scale.slack = 2 * scale.slack + 1
    if scale.streak == STREAK:
        scale.average, scale.count, scale.streak = scale.streak_sum / STREAK, STREAK, 0
        scale.reach = max(scale.reach, abs(value - scale.average))
        scale.variance = max(scale.variance, (value - scale.average) ** 2)
        _refresh(scale)


@inlined
def _is_wild(scale: Record, value: float) -> bool:
    return bool(abs(value - scale.average) > scale.bound > 0)


@inlined
def _observe(scale: Record, value: float) -> bool:
    """Take in a value that is not wild. Return whether the scale has started again."""
    if scale.count == 0:
        scale.average = scale.low = scale.high = value
    distance = value - scale.average
    scale.total += distance
    scale.squares += distance * distance
    scale.low, scale.high = min(scale.low, value), max(scale.high, value)
    scale.held += 1
    scale.streak = 0
    varies_now = scale.bound == 0 and distance != 0
    return _fold(scale) if scale.held >= scale.due or varies_now else False


@inlined
def _standardise(entry: Record, scale: Record, learning: bool) -> bool:
    """Set a number's value. Return whether it was wild."""
    raw = min(max(entry.raw, -LARGEST), LARGEST)
    wild = _is_wild(scale, raw)
    entry.raw = scale.average + np.copysign(scale.bound, raw - scale.average) if wild else raw
    entry.value = min(max((entry.raw - scale.average) * scale.inverse, -scale.limit), scale.limit)
    if learning and wild:
        _stray(scale, raw)
    elif learning:
        entry.fresh = _observe(scale, raw)
    return wild


@kernel
def scale_rows(scales: Records, totals: Records, classify: bool, rows: Records, entries: Records) -> bool:
    """Standardise each row by what came before it, then take it in if it has a label.

    The labels' scale is kept in the intercept's slot. Return whether any row is `fresh`.
    """
    labels, total, any_fresh = scales[0], totals[0], False
    for row in rows:
        learning, wild, exposed, shunned = row.given > 0, False, False, False
        for i in range(row.start, row.stop):
            entry = entries[i]
            if entry.level:
                entry.value = 1.0
            elif entry.twin:
                shared = entries[i - entry.twin]
                entry.raw, entry.value, entry.fresh = shared.raw, shared.value, shared.fresh
            else:
                if _standardise(entry, scales[entry.slot], learning):
                    wild = True
                    shunned |= scales[entry.slot].streak == 1
                exposed |= entry.fresh
        row.centre, row.scale, row.classes = labels.average, np.sqrt(labels.variance), total.classes
        row.weight, row.wild, row.fresh, row.moved = 0.0, False, False, False
        if not learning:
            continue

        if classify:
            total.classes = max(total.classes, int(row.y) + 1)
        else:
            total.classes = 1
            row.y = min(max(row.y, -LARGEST), LARGEST)
            if _is_wild(labels, row.y):
                wild = shunned = True
                _stray(labels, row.y)
                row.moved = labels.streak == 0
            else:
                row.fresh = _observe(labels, row.y)
        any_fresh |= row.fresh
        total.rows += 1
        total.weight += row.given
        total.clipped += wild or exposed or row.fresh
        row.wild = wild
        centred = classify or (row.classes > 0 and not row.fresh)
        row.weight = row.given * total.rows / total.weight if centred and not shunned else 0.0
    return any_fresh
