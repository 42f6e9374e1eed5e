"""Dates and times of day as seconds since 1970: in UTC if they have an offset, and else as written."""

import contextlib
import math
import re
from datetime import date
from typing import Literal, NamedTuple, TypeAlias

Order: TypeAlias = Literal["dmy", "mdy"]
Part: TypeAlias = Literal["hour", "weekday", "month"]

DAY = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: i for i, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 4, 9)}

_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?|(?=\s?[ap]))"
    r"\s?(?:(?P<half>[ap])\.?m\.?)?\s?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
_DATES = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?|[a-z]{3})(?P=mark)(?P<day>\d\d?)",
    r"(?P<first>\d\d?)(?P<mark>[-/]|\. ?)(?P<other>\d\d?)(?P=mark)(?P<year>\d{4})",
    r"(?P<first>\d\d?)/(?P<other>\d\d?)/(?P<year>\d\d)",
    r"(?P<first>\d\d)(?P<mark>[-.])(?P<other>\d\d)(?P=mark)(?P<year>\d\d)",
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<month>[a-z]{3,9})\.?,?[- /]?(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]{3,9})\.?[- ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- ](?P<year>\d{4})",
    r"(?P<year>[12]\d{3})-(?P<month>\d\d)",
    r"(?P<month>[a-z]{3,9})[- ](?P<year>\d{4})",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_FORMS = [rf"{_WEEKDAY}{day}(?:(?:t|,? +|:){_CLOCK})?" for day in _DATES] + [_CLOCK]
_LONGEST = 64


class Moment(NamedTuple):
    """A point in time, and which parts of the calendar its spelling tells."""

    seconds: float
    parts: tuple[Part, ...]


def moment(text: str, order: Order | None = None, *, dated: bool = True) -> Moment | None:
    """Read a date, a time of day or both. `order` settles `01/02/2024`, which is otherwise no date.

    >>> moment("2 Jan 1970 1:00 am")
    Moment(seconds=90000.0, parts=('hour', 'weekday', 'month'))
    >>> moment("01/02/1970", "mdy").seconds, moment("01/02/1970")
    (86400.0, None)
    """
    if len(text) > _LONGEST:
        return None
    text = text.lower()
    for form in _FORMS if dated else _FORMS[-1:]:
        if found := re.fullmatch(form, text, re.ASCII):
            with contextlib.suppress(ValueError):
                return _moment(found.groupdict(), order)
    return None


def is_time(text: str) -> bool:
    """Whether the text is a time in either order of day and month."""
    return any(map(str.isdigit, text[:_LONGEST])) and bool(moment(text, "dmy") or moment(text, "mdy"))


def seconds(text: str, order: Order | None, *, dated: bool) -> float:
    """The seconds of a cell in a column of dates, or of times of day; NaN if it is not such."""
    found = moment(text, order, dated=dated)
    return found.seconds if found and ("month" in found.parts) == dated else math.nan


def _moment(fields: dict[str, str], order: Order | None) -> Moment:
    total = 0.0
    parts: tuple[Part, ...] = ()
    if fields["hour"]:
        total, parts = _clock(fields), ("hour",)
    if "year" in fields:
        total += (_date(fields, order).toordinal() - _EPOCH) * DAY
        parts += ("weekday", "month") if "day" in fields or "first" in fields else ("month",)
    return Moment(total + (float("." + fields["fraction"][:6]) if fields["fraction"] else 0), parts)


def _date(fields: dict[str, str], order: Order | None) -> date:
    year = int(fields["year"])
    if len(fields["year"]) == 2:
        year += 2000 if year < 69 else 1900  # as POSIX has it
    if "first" not in fields:
        return date(year, _MONTHS.get(fields["month"]) or int(fields["month"]), int(fields.get("day", 1)))
    first, other = int(fields["first"]), int(fields["other"])
    if order is None and first != other and max(first, other) <= 12:
        raise ValueError("either number may be the month")
    day_first = order == "dmy" if order else first > 12
    return date(year, other, first) if day_first else date(year, first, other)


def _clock(fields: dict[str, str]) -> float:
    hour, minute, second = (int(fields[name] or 0) for name in ("hour", "minute", "second"))
    if fields["half"]:
        hour = hour % 12 + 12 * (fields["half"] == "p") if hour <= 12 else 99
    if minute > 59 or second > 60 or (hour, minute, second) > (24, 0, 0):
        raise ValueError("no time of day")
    offset = int(fields["hours"] or 0) * 3600 + int(fields["minutes"] or 0) * 60
    return float(hour * 3600 + minute * 60 + second + (offset if fields["sign"] == "-" else -offset))
