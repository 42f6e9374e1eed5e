"""Standardises numbers and labels as they come, and keeps absurd values out. No value is stored.

Each column has a mean, a deviation and a *reach*: the farthest that a value has strayed from the mean.
Judging by reach rather than by deviations leaves heavy tails and sparse columns alone.

- A value beyond `TOLERANCE` reaches is *wild*. It is clipped, it stays out of the column's statistics,
  and its row teaches nothing. (Unless a feature was wild in the row before too: that may be a change.)
- Each wild stretch doubles the tolerance, which then fades. So values that are wild in more than about
  one row in 50 come to be accepted, and rarer ones never do.
- `STREAK` wild values in a row are a lasting change, and the statistics start again from them.
- So are `STREAK` wild rows in a row among those that share a *trait*: a level, a key, or an unusual number.
  One large shop among many small ones is no glitch, so the reach widens to it, up to `FARTHEST` times.
- An outlier among the very first values cannot be recognised. So a column is on probation for its first
  few windows, and starts again if one of them is `SHRINK` times narrower than its reach.
"""

import numpy as np

from stream_learn.base.arrays import Rec, RecArray, rec_dtype
from stream_learn.base.kernel import inlined, kernel

TOLERANCE = 5.0
STREAK = 8
UNUSUAL = 3.0  # deviations
FARTHEST = 1000.0
WINDOW = 32  # values are summed, and folded into the statistics this many at a time
PROBATION = 4  # windows
SHRINK = 100.0
FADE = 0.3  # what a calm window leaves of the extra tolerance
LARGEST = 1e100  # squares of anything larger could overflow

SCALE = rec_dtype(
    average="f8",
    inverse="f8",  # of the deviation, or 0 while the column has never varied
    bound="f8",  # a value farther than this from the mean is wild
    limit="f8",  # on a standardised value
    total="f8",  # of the window's distances from the mean
    squares="f8",
    low="f8",
    high="f8",
    room="i4",  # values that the window has yet to take
    length="i4",
    streak="i4",
    trials="i2",  # windows of probation served
    wild_rows="i2",  # in a row, among those that have this slot as a trait
    count="f8",
    variance="f8",
    reach="f8",
    slack="f8",  # extra tolerance
    streak_sum="f8",
    clipped="i8",
)

TOTALS = rec_dtype(rows="i8", weight="f8", clipped="i8", classes="i8")


@inlined
def _refresh(scale: Rec) -> None:
    """Open a new window. Early on the windows are short, and the reach is hardly trusted."""
    scale.inverse = 1.0 / np.sqrt(scale.variance) if scale.variance > 0 else 0.0
    doubt = 1.0 + 400.0 / (scale.count * scale.count) if scale.trials < PROBATION else 1.0
    scale.bound = scale.reach * TOLERANCE * (doubt + scale.slack)
    scale.limit = np.sqrt(scale.count) + 1.0  # as far out as a value can lie in a sample that includes it
    scale.total, scale.squares, scale.low, scale.high = 0.0, 0.0, np.inf, -np.inf
    scale.room = scale.length = WINDOW if scale.count >= WINDOW else 1


@kernel
def _fold(scale: Rec) -> bool:
    """Merge the window into the statistics. Return whether it exposed an early outlier."""
    held = scale.length - scale.room
    shift, span = scale.total / held, scale.high - scale.low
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
def _stray(scale: Rec, value: float) -> None:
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
def _is_wild(scale: Rec, value: float) -> bool:
    return bool(abs(value - scale.average) > scale.bound > 0)


@inlined
def _within(value: float, limit: float) -> float:
    """`min` and `max` would take care over NaN, which costs three times as much."""
    value = value if value < limit else limit
    return value if value > -limit else -limit


@inlined
def _add(scale: Rec, value: float, distance: float) -> None:
    scale.total += distance
    scale.squares += distance * distance
    scale.low = scale.low if scale.low < value else value
    scale.high = scale.high if scale.high > value else value
    scale.room -= 1
    scale.streak = 0


@inlined
def _observe(scale: Rec, value: float) -> bool:
    """Take in a value that is not wild. Return whether the scale has started again."""
    if scale.count == 0:
        scale.average = scale.low = scale.high = value
    distance = value - scale.average
    _add(scale, value, distance)
    varies_now = scale.bound == 0 and distance != 0
    return _fold(scale) if scale.room <= 0 or varies_now else False


@kernel
def _standardise(entry: Rec, scale: Rec, row: Rec) -> None:
    """Set a number's value and, if the row has a label, take it in. Mark the row if the value is wild."""
    raw = _within(entry.raw, LARGEST)
    wild = _is_wild(scale, raw)
    entry.raw = scale.average + np.copysign(scale.bound, raw - scale.average) if wild else raw
    entry.value = _within((entry.raw - scale.average) * scale.inverse, scale.limit)
    row.wild |= wild
    if row.given > 0 and wild:
        _stray(scale, raw)
        row.weight *= scale.streak != 1
    elif row.given > 0:
        entry.fresh = _observe(scale, raw)
        row.exposed |= entry.fresh


@kernel
def _widen(scale: Rec) -> None:
    """Let the values that have just been wild through from now on, unless they are absurd by any measure."""
    distance = abs(scale.streak_sum / scale.streak - scale.average) if scale.streak else 0.0
    if scale.reach < distance < FARTHEST * scale.reach:
        scale.reach, scale.bound = distance, TOLERANCE * distance


@kernel
def _track_traits(scales: RecArray, x: RecArray, wild: bool) -> None:
    """Count the row for or against its traits, and believe it if one of them is always wild."""
    believed = False
    for entry in x[1:]:
        scale = scales[entry.slot]
        if entry.level or (abs(entry.value) > UNUSUAL and not entry.twin and not scale.streak):
            scale.wild_rows = min(scale.wild_rows + 1, STREAK) if wild else 0
            believed |= scale.wild_rows == STREAK
    if believed:
        for entry in x:  # the intercept's scale is the labels'
            _widen(scales[entry.slot])


@kernel
def scale_rows(scales: RecArray, totals: RecArray, classify: bool, rows: RecArray, entries: RecArray) -> bool:
    """Standardise each row by what came before it, then take it in if it has a label.

    The labels' scale is kept in the intercept's slot. Return whether any row is `fresh`.
    """
    labels, total, any_fresh = scales[0], totals[0], False
    for row in rows:
        x, learning = entries[row.start : row.stop], row.given > 0
        row.weight, row.wild, row.exposed, row.fresh, row.moved = row.given, False, False, False, False
        for i in range(len(x)):
            entry = x[i]
            if entry.level:
                entry.value = 1.0
            elif entry.twin:
                shared = x[i - entry.twin]
                entry.raw, entry.value, entry.fresh = shared.raw, shared.value, shared.fresh
            else:
                scale, raw = scales[entry.slot], _within(entry.raw, LARGEST)
                distance = raw - scale.average
                if learning and scale.room > 1 and abs(distance) <= scale.bound:  # nearly always
                    entry.value = _within(distance * scale.inverse, scale.limit)
                    _add(scale, raw, distance)
                else:
                    _standardise(entry, scale, row)
        row.centre, row.scale, row.classes = labels.average, np.sqrt(labels.variance), total.classes
        if not learning:
            continue

        if classify:
            total.classes = max(total.classes, int(row.y) + 1)
        else:
            total.classes, row.y = 1, _within(row.y, LARGEST)
            if _is_wild(labels, row.y):
                _stray(labels, row.y)
                row.weight, row.wild, row.moved = 0.0, True, labels.streak == 0
            else:
                row.fresh = _observe(labels, row.y)
        if row.wild or total.clipped:
            _track_traits(scales, x, row.wild)
        any_fresh |= row.fresh
        total.rows += 1
        total.weight += row.given
        total.clipped += row.wild or row.exposed or row.fresh
        centred = classify or (row.classes > 0 and not row.fresh)
        row.weight = row.weight * total.rows / total.weight if centred else 0.0
    return any_fresh
