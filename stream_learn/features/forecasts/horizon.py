"""The steps of a run's series. A *tick* numbers a step, by the clocks of `--timezone`."""

import calendar
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from stream_learn.base.arrays import Bools, Floats
from stream_learn.base.grammar import counted
from stream_learn.data import times
from stream_learn.data.times import DAY

HOUR, WEEK, YEAR = 3600, 7 * DAY, 365.2425 * DAY
MONTH = YEAR / 12

_UNITS = {"year": YEAR, "month": MONTH, "week": WEEK, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}
_FARTHEST = 2.0**52  # ticks


def weekdays(ticks: Floats) -> Floats:
    """Of daily steps, from 0 for Monday."""
    return (ticks + calendar.THURSDAY) % 7


class Horizon(Struct, frozen=True, kw_only=True):
    steps: int
    step: float  # in seconds, where a month is the mean one; or in the units of a `--time` that only counts
    anchor: float  # the time of tick 0
    seasons: tuple[int, ...]  # in steps, the shortest first
    season: int  # that of the seasonal naive forecast
    dated: bool = True
    zone: str | None = None
    form: str | None = None  # for `strftime`, or else times are written as numbers
    unit: int = 1  # of those: how many make a second
    month_ends: bool = False
    days_off: tuple[int, ...] = ()  # the weekdays on which daily series had no rows
    working_days: int = 0  # so many of the steps are then printed
    columns: dict[str, float | str | None] = {}  # those that may be known ahead, each with a usual value

    @property
    def months(self) -> int:
        """In a step, if it is made of them."""
        return round(self.step / MONTH) if self.dated and self.step % DAY and self.step > WEEK else 0

    @property
    def shift(self) -> int:
        """The steps by which daylight saving may move the clock."""
        return math.ceil(HOUR / self.step) if self.dated and 60 <= self.step < DAY else 0

    def local(self, moments: Floats) -> Floats:
        return moments + times.offsets(moments, self.zone)

    def ticks(self, moments: Floats) -> Floats:
        """NaN where there is no time."""
        return np.floor((self.local(moments) - self.anchor) / self.step + 0.5).clip(-_FARTHEST, _FARTHEST)

    def after(self, latest: Floats) -> Floats:
        """`[series, step]`: the times that follow each series' latest."""
        local = self.local(latest)[:, None]
        if self.months:
            return self._from_local(self._months_after(local))
        on_grid = self.anchor + self.step * self.ticks(latest)[:, None]
        local = np.where(abs(local - on_grid) < self.step / 4, on_grid, local)  # without its jitter
        ahead = self.step * np.arange(1, self.steps + self.shift + 1)
        if not self.shift:
            return self._from_local(local + ahead)
        moments = self._from_local(local) + ahead
        is_known = self.ticks(moments.ravel()).reshape(moments.shape) <= self.ticks(latest)[:, None]
        return np.take_along_axis(moments, is_known.sum(axis=1)[:, None] + np.arange(self.steps), axis=1)

    def worked(self, latest: float, recent: Floats) -> Bools:
        """Which of a series' steps are printed. All are, once its `recent` labels have one on a day off."""
        days = self.ticks(np.array([latest])) + np.arange(1 - len(recent), self.steps + 1)
        was_off, is_off = np.split(np.isin(weekdays(days), self.days_off), [len(recent)])
        if not np.isnan(recent[was_off]).all():
            return np.ones(self.steps, np.bool_)
        return np.asarray(~is_off & (np.cumsum(~is_off) <= self.working_days))

    def _months_after(self, local: Floats) -> Floats:
        days = (local // DAY).astype("datetime64[D]")
        month = days.astype("datetime64[M]")
        months = month + self.months * np.arange(1, self.steps + 1)
        last_days = (months + 1).astype("datetime64[D]") - 1
        chosen = last_days if self.month_ends else np.minimum(months + (days - month), last_days)
        return np.asarray(chosen.astype(np.int64) * DAY + local % DAY)

    def _from_local(self, local: Floats) -> Floats:
        return local - times.offsets(local.ravel(), self.zone, local=True).reshape(local.shape)

    def written(self, moments: Floats) -> pa.Array:
        """As numbers if the source has those, or else in ISO 8601."""
        if self.form is None:
            counts = np.round(moments * self.unit, 6 if self.unit == 1 else 0)
            return pa.array(counts if (counts % 1).any() else counts.astype(np.int64))
        distinct, each = np.unique(moments, return_inverse=True)
        unit, per_second = ("ms", 1000) if self.step % 1 and not self.months else ("s", 1)
        stamps = pa.array(
            np.round(distinct * per_second).astype(np.int64), pa.timestamp(unit, self.zone or "UTC")
        )
        return pc.strftime(stamps, self.form).take(each)

    def spelt(self, steps: int) -> str:
        """So many steps, in the largest unit that they about fill.

        >>> Horizon(steps=1, step=1800, anchor=0, seasons=(), season=1).spelt(96)
        '2 days'
        """
        if not self.dated:
            return counted(steps, "step")
        length = steps * self.step
        for name, unit in _UNITS.items():
            count = round(length / unit)
            if count and abs(length / unit - count) <= (0.005 if unit == YEAR else 1e-6):
                return counted(count, name)
        return f"{length:g} seconds"

    def describe(self) -> str:
        """One line that says what was settled."""
        each = f" of {self.spelt(1)}" if self.dated else ""
        seasons = ", ".join(map(self.spelt, self.seasons)) or "none"
        ahead = counted(self.steps, "step") + each
        if self.days_off:
            off = " and ".join(calendar.day_name[day] for day in self.days_off)
            ahead = f"{counted(self.working_days, 'working day')}, without {off}"
        return f"Forecasting {ahead}. Seasons: {seasons}."
