"""What a number usually is at each hour of a working day, and of a weekend. Between hours it is a line."""

import numpy as np

from stream_learn.alarms.anomaly.normals import (
    DAYS,
    ERROR_SIZE,
    ERRORS,
    HOUR_ROWS,
    HOUR_SIZES,
    HOUR_TOTAL,
    SPREAD,
    USUAL,
    where,
)
from stream_learn.alarms.week import SATURDAY, WEEK
from stream_learn.base.arrays import Floats
from stream_learn.base.kernel import inlined
from stream_learn.base.lanes import Lanes, Packed

_MOST_DAYS = 5.0  # that an hour remembers. Fewer follow the seasons sooner, and are noisier
_FEWEST_ERRORS, _MOST_ERRORS = 20.0, 2000.0  # behind the spread of all hours


@inlined
def place(hours: float) -> tuple[int, int, float]:
    """The hours before and after, and how far this time is on the way between them."""
    whole = np.floor(hours)
    return _hour(int(whole)), _hour(int(whole) + (hours > whole)), hours - whole


@inlined
def _hour(whole: int) -> int:
    return whole % 24 + 24 * (whole % int(WEEK) >= SATURDAY)


@inlined
def expected(day: Packed, first: Packed, second: Packed, way: float) -> tuple[Lanes, Lanes, Lanes]:
    """Between two hours: the usual value, its spread, and a mask of where that is more than a guess."""
    both = (first[DAYS] > 0.0) * (second[DAYS] > 0.0)
    usual = first[USUAL] + where(both, way, 1.0 * (way >= 0.5)) * (second[USUAL] - first[USUAL])
    spread = np.maximum(np.maximum(first[SPREAD], second[SPREAD]), day[ERROR_SIZE])
    return usual, spread, both * (day[ERRORS] > _FEWEST_ERRORS)


@inlined
def add(day: Packed, hour: Packed, error: Lanes, known: Lanes) -> None:
    day[HOUR_ROWS] += known
    day[HOUR_TOTAL] += error * known
    day[HOUR_SIZES] += np.abs(error) * known
    counts = known * (hour[DAYS] > 0.0)
    day[ERRORS] = np.minimum(day[ERRORS] + counts, _MOST_ERRORS)
    day[ERROR_SIZE] += (np.abs(error) - day[ERROR_SIZE]) * counts / np.maximum(day[ERRORS], 1.0)


@inlined
def end_hour(day: Packed, hour: Packed) -> None:
    """An hour is learnt as a whole when the next begins, so it never follows a fault that is going on."""
    had_rows, rows = day[HOUR_ROWS] > 0.0, np.maximum(day[HOUR_ROWS], 1.0)
    had_errors = had_rows * (hour[DAYS] > 0.0)
    hour[DAYS] = np.minimum(hour[DAYS] + had_rows, _MOST_DAYS)
    hour[USUAL] += day[HOUR_TOTAL] / rows / np.maximum(hour[DAYS], 1.0)
    hour[SPREAD] += (day[HOUR_SIZES] / rows - hour[SPREAD]) * had_errors / np.maximum(hour[DAYS] - 1.0, 1.0)
    for field in (HOUR_ROWS, HOUR_TOTAL, HOUR_SIZES):
        day[field] = 0.0


@inlined
def forget(day: Floats, profile: Floats) -> None:
    """Of one column."""
    for field in range(len(day)):
        day[field] = 0.0
    for hour in range(len(profile)):
        profile[hour, USUAL] = profile[hour, SPREAD] = profile[hour, DAYS] = 0.0
