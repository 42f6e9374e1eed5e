"""What a number usually is at each hour of a working day, and of a weekend. Between hours it is a line."""

import numpy as np

from stream_learn.alarms.week import is_weekend
from stream_learn.base.arrays import Rec, RecArray, rec_dtype
from stream_learn.base.kernel import inlined

HOURS = 48  # a working day's, and then the weekend's

_DAYS = 5.0  # that an hour remembers. Fewer follow the seasons sooner, and are noisier
_FEWEST_ERRORS, _MOST_ERRORS = 20.0, 2000.0  # behind the spread of all hours

HOUR = rec_dtype(usual="f4", spread="f4", days="f4")
DAY = rec_dtype(
    spread="f8",  # the mean size of the errors at any hour,
    errors="f8",  # and their number
    hour="i8",  # that is being gathered,
    rows="f8",
    total="f8",  # and its errors
    sizes="f8",
)


@inlined
def nearest_hour(hours: float) -> int:
    return _hour(np.floor(hours + 0.5))


@inlined
def _hour(whole: float) -> int:
    return int(whole % 24) + 24 * is_weekend(whole)


@inlined
def place(hours: float) -> tuple[int, int, float]:
    """The hours before and after, and how far this time is on the way between them."""
    whole = np.floor(hours)
    return _hour(whole), _hour(whole + 1), hours - whole


@inlined
def expected(day: Rec, profile: RecArray, before: int, after: int, way: float) -> tuple[float, float]:
    """The usual value, and its spread. That is NaN while the value is a guess."""
    first, second = profile[before], profile[after if way else before]
    if not (first.days and second.days):
        return second.usual if way >= 0.5 else first.usual, np.nan
    usual = first.usual + way * (second.usual - first.usual)
    return usual, max(first.spread, second.spread, day.spread) if day.errors >= _FEWEST_ERRORS else np.nan


@inlined
def add(day: Rec, profile: RecArray, hour: int, error: float) -> None:
    day.hour = hour
    day.rows += 1
    day.total += error
    day.sizes += abs(error)
    if profile[hour].days:
        day.errors = min(day.errors + 1, _MOST_ERRORS)
        day.spread += (abs(error) - day.spread) / day.errors


@inlined
def end_hour(day: Rec, profile: RecArray) -> None:
    """An hour is learnt as a whole when the next begins, so it never follows a fault that is going on."""
    own = profile[day.hour]
    own.days = min(own.days + 1, _DAYS)
    own.usual += day.total / day.rows / own.days
    if own.days > 1:
        own.spread += (day.sizes / day.rows - own.spread) / (own.days - 1)
    day.rows = day.total = day.sizes = 0.0


@inlined
def forget(day: Rec, profile: RecArray) -> None:
    day.errors = day.rows = day.total = day.sizes = 0.0
    for hour in profile:
        hour.usual = hour.spread = hour.days = 0.0
