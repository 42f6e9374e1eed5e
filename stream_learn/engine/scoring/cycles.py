"""Tells the rises of an error that come with the day or the week from those that are drift."""

import math
from itertools import combinations
from typing import NamedTuple

from stream_learn.alarms.week import DAY, WEEK

_REMEMBERED = 24  # rises of each model
_HIGHER = 2.0  # a rise that is so many times an earlier one is something else
_SAME_HOURS = 3.0
_SAME_GAP = 0.15  # how far two gaps between rises may differ


class Rise(NamedTuple):
    row: int
    hours: float | None  # see `alarms/week.py`
    error: float  # its mean during the rise


class Cycles:
    def __init__(self, rises: dict[str, list[Rise]] | None = None) -> None:
        self.rises = {model: [Rise(*it) for it in own] for model, own in (rises or {}).items()}

    def is_new(self, model: str, row: int, hours: float, error: float) -> bool:
        """Remember a rise. It is not new if one like it came at that time of day, within two weeks.

        Without a time, it is not new if it is the third of its like at equal gaps.
        """
        earlier = self.rises.get(model, [])
        self.rises[model] = [*earlier, Rise(row, None if math.isnan(hours) else hours, error)][-_REMEMBERED:]
        alike = [rise for rise in earlier if error < _HIGHER * rise.error]
        if math.isnan(hours):
            return not any(
                _is_regular(first.row, second.row, row) for first, second in combinations(alike, 2)
            )
        return not any(_is_whole_days(hours - rise.hours) for rise in alike if rise.hours is not None)


def _is_regular(first: int, second: int, third: int) -> bool:
    return abs((third - second) - (second - first)) <= _SAME_GAP * (second - first)


def _is_whole_days(hours: float) -> bool:
    days = round(hours / DAY)
    return 1 <= days <= 2 * WEEK / DAY and abs(hours - days * DAY) <= _SAME_HOURS
