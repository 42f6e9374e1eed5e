"""Which rows lie further beyond the last known label than the lags of the target reach.

A model that was learnt with the latest label in every row says nothing of use about them. It would take
a stale label for the latest, and pass that off as a forecast.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, Rec, RecArray, grown, rec_dtype
from stream_learn.base.durations import seconds
from stream_learn.base.kernel import inlined, kernel
from stream_learn.data.rows import Levels, Rows
from stream_learn.data.times import DAY
from stream_learn.features.expression import Lag
from stream_learn.features.keys import KeyIndexes

BEYOND = "@beyond"  # in `Rows.past`: 1 for such a row

_KEY = rec_dtype(
    rows="i8",
    number="i8",  # of its last row among those of all keys,
    stride="f8",  # and how many of those usually come for one of its own
    time="f8",  # of its last row,
    gap="f8",  # and since the one before
    labelled="i8",  # whether any row has been
    label_time="f8",
    unlabelled="i8",  # rows since the last label,
    unlabelled_time="f8",  # and the time of the first of those
)
_PACE = rec_dtype(
    rows="i8",
    gaps="f8",
    even="f8",  # the share of recent gaps that were about as long as the one before
    step="f8",  # the last such
    paused="f8",  # the time at which the last long gap began
    closing="f8",  # that of the last which began a day after the one before, as nights do,
    night="f8",  # and the longest of those
)
_EVEN, _UNBROKEN = 0.45, 0.8  # shares of even gaps. Working days have three in five, and chance one in ten
_FEWEST_GAPS, _MEMORY = 10, 1000.0
_SHORTEST_NIGHT, _SUMMER_TIME = DAY / 8, 3600.0  # seconds


class _Span(NamedTuple):
    rows: float
    seconds: float


class Reach:
    """The nearest lag counts, or else a longer `--delay`, under which nearer lags were always missing."""

    def __init__(self, lags: Sequence[Lag], delay: int | float) -> None:
        by_rows = [lag.by for lag in lags if isinstance(lag.by, int)]
        by_time = [seconds(lag.by) for lag in lags if isinstance(lag.by, str)]
        self._nearest = _Span(float(min(by_rows, default=np.inf)), min(by_time, default=np.inf))
        self._delay = _Span(float(delay), 0.0) if isinstance(delay, int) else _Span(0.0, delay)
        self._keys, self._pace = np.zeros(1, _KEY), np.zeros(1, _PACE)

    def beyond(self, rows: Rows, keys: KeyIndexes, *, advance: bool) -> Floats:
        """1 for those rows, and else 0. Unless they `advance`, each is taken as the very next."""
        self._keys = grown(self._keys, int(keys.indexes.max(initial=0)) + 1)
        labelled = rows.y.codes >= 0 if isinstance(rows.y, Levels) else ~np.isnan(rows.y)
        new = keys.indexes.copy(), keys.takes_over.copy(), rows.times().copy(), labelled
        found = np.zeros(len(rows))
        _check(self._keys, self._pace, self._nearest, self._delay, *new, advance, found)
        return found

    def dump(self) -> Arrays:
        return {
            "keys": self._keys[: np.flatnonzero(self._keys["rows"]).max(initial=0) + 1],
            "pace": self._pace,
        }

    def restore(self, arrays: Arrays) -> None:
        self._keys, self._pace = arrays["keys"].view(_KEY), arrays["pace"].view(_PACE)


@inlined
def _would_read_a_blank(key: Rec, nearest: _Span, delay: _Span, time: float) -> bool:
    """Whether the nearest lag lies among the rows since the last label."""
    waited = time - key.unlabelled_time
    if key.unlabelled == 0 or key.unlabelled < np.round(delay.rows / key.stride) or waited < delay.seconds:
        return False
    return bool(key.unlabelled >= nearest.rows or waited >= nearest.seconds)


@inlined
def _is_too_far(key: Rec, pace: Rec, nearest: _Span, delay: _Span, time: float) -> bool:
    """By the time alone, which tells only where rows are evenly spaced."""
    if pace.gaps < _FEWEST_GAPS or pace.even < _EVEN:
        return False
    lagged = min(nearest.rows * pace.step, nearest.seconds)
    reach = max(lagged, np.round(delay.rows / key.stride) * pace.step, delay.seconds, pace.step)
    if pace.night:
        until_closing = (pace.closing - key.label_time + _SUMMER_TIME) % DAY - _SUMMER_TIME
        reach += pace.night * np.ceil((reach + _SUMMER_TIME - until_closing) / DAY)
    elif pace.even < _UNBROKEN:  # weekends and holidays have no rows
        reach = reach * 7 / 5 + 3 * pace.step
    return bool(time - key.label_time > reach + pace.step / 2)


@inlined
def _note_gap(key: Rec, pace: Rec, gap: float) -> None:
    is_even = abs(gap - key.gap) < 0.15 * gap
    pace.gaps += 1
    pace.even += (is_even - pace.even) / min(pace.gaps, _MEMORY)
    if is_even:
        pace.step = gap
    elif gap > max(_SHORTEST_NIGHT, 2 * pace.step):
        if pace.step < DAY / 2 and abs(key.time - pace.paused - DAY) < pace.step / 2:
            pace.closing, pace.night = key.time, max(pace.night, gap)
        pace.paused = key.time


@inlined
def _note(key: Rec, pace: Rec, time: float, labelled: bool) -> None:
    gap = time - key.time if key.rows else np.nan
    if gap >= 0:
        _note_gap(key, pace, gap)
    stride = pace.rows - key.number
    key.stride = key.stride + (stride - key.stride) / min(key.rows, _FEWEST_GAPS) if key.rows else 1.0
    key.number = pace.rows
    key.rows += 1
    pace.rows += 1
    key.time, key.gap = time, gap
    if labelled:
        key.labelled, key.label_time, key.unlabelled = True, time, 0
        return
    if key.unlabelled == 0:
        key.unlabelled_time = time
    key.unlabelled += 1


@kernel
def _check(
    keys: RecArray,
    paces: RecArray,
    nearest: _Span,
    delay: _Span,
    indexes: Ints,
    takes_over: Bools,
    times: Floats,
    labelled: Bools,
    advance: bool,
    found: Floats,
) -> None:
    """A labelled row after a gap is no forecast. It is predicted, as it would be in `learn`."""
    for i, index in enumerate(indexes):
        if index < 0:
            continue
        key = keys[index]
        if takes_over[i]:
            key.rows, key.labelled = 0, False
        if key.labelled:
            is_ahead = not (advance and labelled[i]) and _is_too_far(key, paces[0], nearest, delay, times[i])
            found[i] = is_ahead or _would_read_a_blank(key, nearest, delay, times[i])
        if advance:
            _note(key, paces[0], times[i], labelled[i])
