"""Which rows lie further beyond the last known label than the lags of the target reach.

A model that was learnt with the latest label in every row says nothing of use about them. It would take
a stale label for the latest, and pass that off as a forecast.
"""

from collections.abc import Sequence

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, Rec, RecArray, grown, rec_dtype
from stream_learn.base.durations import seconds
from stream_learn.base.kernel import inlined, kernel
from stream_learn.data.rows import Levels, Rows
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
)
_EVEN, _UNBROKEN = 0.45, 0.8  # shares of even gaps. Working days have three in five, and chance one in ten
_FEWEST_GAPS, _MEMORY = 10, 1000.0


class Reach:
    """The nearest lag counts, or else a longer `--delay`, under which nearer lags were always missing."""

    def __init__(self, lags: Sequence[Lag], delay: int | float) -> None:
        spans = [lag.by if isinstance(lag.by, int) else seconds(lag.by) for lag in lags]
        nearest = [min((it for it in spans if type(it) is kind), default=np.inf) for kind in (int, float)]
        self._nearest = np.array(nearest, np.float64)
        self._delay = np.array([delay * (type(delay) is kind) for kind in (int, float)], np.float64)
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
def _is_beyond(key: Rec, pace: Rec, nearest: Floats, delay: Floats, time: float) -> bool:
    """By the rows without labels that a lag would read. Evenly spaced rows also go by the time alone."""
    delayed = np.round(delay[0] / key.stride)  # of its own rows
    if key.unlabelled:
        waited = time - key.unlabelled_time
        is_held_back = key.unlabelled < delayed or waited < delay[1]
        if not is_held_back and (key.unlabelled >= nearest[0] or waited >= nearest[1]):
            return True
    if pace.gaps < _FEWEST_GAPS or pace.even < _EVEN:
        return False
    reach = max(min(nearest[0] * pace.step, nearest[1]), delayed * pace.step, delay[1], pace.step)
    if pace.even < _UNBROKEN:  # weekends and holidays have no rows
        reach = reach * 7 / 5 + 3 * pace.step
    return bool(time - key.label_time > reach + pace.step / 2)


@inlined
def _note(key: Rec, pace: Rec, time: float, labelled: bool) -> None:
    gap = time - key.time if key.rows else np.nan
    if gap >= 0:
        is_even = abs(gap - key.gap) < 0.15 * gap
        pace.gaps += 1
        pace.even += (is_even - pace.even) / min(pace.gaps, _MEMORY)
        pace.step = gap if is_even else pace.step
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
    nearest: Floats,
    delay: Floats,
    indexes: Ints,
    takes_over: Bools,
    times: Floats,
    labelled: Bools,
    advance: bool,
    found: Floats,
) -> None:
    """`nearest` and `delay` are in rows, and then in seconds."""
    for i, index in enumerate(indexes):
        if index < 0:
            continue
        key = keys[index]
        if takes_over[i]:
            key.rows, key.labelled = 0, False
        found[i] = key.labelled > 0 and _is_beyond(key, paces[0], nearest, delay, times[i])
        if advance:
            _note(key, paces[0], times[i], labelled[i])
