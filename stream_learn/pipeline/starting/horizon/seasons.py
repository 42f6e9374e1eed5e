"""The step and the seasons of series, from the times of their first rows."""

from collections.abc import Sequence

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.data.times import DAY
from stream_learn.features.forecasts.horizon import HOUR, MONTH, WEEK, YEAR, weekdays

_ROUND_STEPS = [
    *(n / 1000 for n in (1, 10, 20, 50, 100, 200, 250, 500)),
    *(n * unit for unit in (1, 60) for n in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)),
    *(n * HOUR for n in (1, 2, 3, 4, 6, 8, 12, 24)),
    WEEK,
]
_MONTHS = (1, 2, 3, 4, 6, 12)
# For each of the calendar's seasons, the fewest and the most steps that it may have.
_SEASONS = {60: (6, 600), HOUR: (6, 3600), DAY: (2, 10_080), WEEK: (2, 10_080), YEAR: (2, 1461)}
_MOST_CYCLES = 6  # of a minute or an hour in a horizon. Over more, it is better left to the next season
_FEWEST_DAYS_OFF, _FEWEST_WORKED = 4, 0.85  # that must have passed; and the share of other days with rows
_LONGEST_FOUND = 400  # steps
_DIP = 0.8  # of the usual change, below which the change in so many steps shows a season
_CHANCE = 4.0  # over the root of the labels: how deep a dip may be by luck
_DEEPER = 0.9  # of that season's, below which the change in several shows a longer one


def step_of(gaps: Floats, *, dated: bool) -> float:
    """The shortest usual gap from a row to the next of its series, without jitter or a month's odd days.

    >>> step_of(np.array([59, 61.5, 60.5, 120, 600]), dated=True)
    60.0
    """
    step = np.quantile(gaps, 0.05, method="higher")
    for _ in range(3):
        step = np.quantile(gaps[(gaps > step / 1.5) & (gaps < step * 1.5)], 0.5, method="lower")
    if not dated:
        return float(f"{step:.9g}")
    near = gaps[(gaps > step / 1.5) & (gaps < step * 1.5)]
    is_exact = np.mean(near == step) > 0.9
    for months in _MONTHS:
        if abs(step / (months * MONTH) - 1) < 0.09 and not (is_exact and step % WEEK == 0 and len(near) > 1):
            return months * MONTH
    tolerance = 1e-4 if is_exact else 0.08
    rounded = min(_ROUND_STEPS, key=lambda it: abs(step / it - 1))
    return float(rounded if abs(step / rounded - 1) < tolerance else step)


def anchor_of(local: Floats, step: float) -> float:
    """A time on which, give or take whole steps, most of these lie."""
    phases, counts = np.unique(local % step, return_counts=True)
    if counts.max() > 0.3 * len(local):
        return float(phases[counts.argmax()])
    turns = np.angle(np.exp(2j * np.pi * (local % step) / step).mean()) / (2 * np.pi)
    return float(round(turns, 1) * step) if abs(turns) > 0.15 else 0.0


def of_calendar(step: float, ahead: int) -> tuple[int, ...]:
    """In steps, the shortest first. The level is a mean over the first, so that must suit the horizon.

    >>> of_calendar(1800, 48), of_calendar(DAY, 90), of_calendar(MONTH, 12)
    ((48, 336), (7, 365), (12,))
    >>> of_calendar(300, 24), of_calendar(300, 288)
    ((12, 288, 2016), (288, 2016))
    """
    found = []
    for length, (fewest, most) in _SEASONS.items():
        steps = round(length / step)
        if fewest <= steps <= most and (length == YEAR or abs(length / step - steps) < 1e-6):
            found.append(steps)
    while len(found) > 1 and found[0] * step < DAY and ahead > _MOST_CYCLES * found[0]:
        del found[0]
    return tuple(found)


def days_off(ticks: Floats) -> tuple[int, ...]:
    """The weekdays on which daily series never have rows, unless they have so many gaps that it is chance."""
    days = np.unique(ticks)
    off = np.setdiff1d(np.arange(7), weekdays(days))
    weeks = np.ptp(days) / 7
    if weeks * len(off) < _FEWEST_DAYS_OFF or len(days) < _FEWEST_WORKED * weeks * (7 - len(off)):
        return ()
    return tuple(off.tolist())


def of_values(series: Sequence[Floats]) -> tuple[int, ...]:
    """Where the times tell none: the lags at which these series repeat themselves. A gap is NaN."""
    longest = min(max(map(len, series), default=0) // 3, _LONGEST_FOUND)
    each = [_changes(it, longest) for it in series if len(it) >= 3 * longest]
    if longest < 3 or not (each := [it / it.mean() for it in each if it.all()]):
        return ()
    changes, labels = np.mean(each, axis=0), sum(len(it) for it in series if len(it) >= 3 * longest)
    dip = min(_DIP, 1 - _CHANCE / labels**0.5)
    dips = [
        lag
        for lag in range(2, longest + 1)
        if changes[lag - 1] == changes[lag - 2 : lag + 1].min() < dip * changes[:lag].max()
    ]
    if not dips:
        return ()
    depths = {lag: changes[lag - 1] / changes[:lag].max() for lag in dips}
    deepest = min(dips, key=depths.__getitem__)
    first = next((lag for lag in dips if deepest % lag == 0 and depths[lag] < depths[deepest] + 0.3), deepest)
    best = min(range(first, longest + 1, first), key=lambda lag: changes[lag - 1])
    return (first, best) if changes[best - 1] < _DEEPER * changes[first - 1] else (first,)


def _changes(values: Floats, longest: int) -> Floats:
    """The mean absolute change in 1, 2, ... steps. It is 0 where none is known, and never else."""
    found = np.zeros(longest)
    for lag in range(1, longest + 1):
        changes = abs(values[lag:] - values[:-lag])
        if (known := ~np.isnan(changes)).any():
            found[lag - 1] = changes[known].mean() + 1e-9 * np.nanstd(values)
    return found
