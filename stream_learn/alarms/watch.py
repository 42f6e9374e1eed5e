"""Watches the input columns for lasting shifts, in a sample of the rows that is chosen by their numbers."""

from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from stream_learn.alarms import shifts
from stream_learn.alarms.shifts import BLOCK_ROWS, BLOCK_SAMPLES, MISSING, SCALES
from stream_learn.alarms.tracks import LASTING, TRACK
from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, Rec, grown, nested, section
from stream_learn.base.digits import Digits
from stream_learn.base.hashing import evenly
from stream_learn.data.rows import Levels, Rows
from stream_learn.data.vocabulary import Vocabulary
from stream_learn.schema import Schema

MAX_EVENTS = 200  # the latest are kept
LEVELS = 16  # of a category, the first that it meets. The others are watched as one

_STRIDE = BLOCK_ROWS // BLOCK_SAMPLES
_OTHERS = LEVELS + 1  # their statistic

Shift = TypedDict(
    "Shift",
    {
        "row": int,
        "column": str,
        "change": Literal["missing", "level", "spread", "mix"],
        "of": NotRequired[str | None],  # the level whose share has changed most; None for the rarer ones
        "was": float,
        "is": float,
        "effect": NotRequired[float | None],
    },
)


def ranked(events: Iterable[Shift]) -> list[Shift]:
    """Those that move the answers most come first, and else the latest."""
    return sorted(events, key=lambda event: (-(event.get("effect") or 0.0), -event["row"]))


def was_and_is(shift: Mapping[str, Any]) -> tuple[Decimal, Decimal]:
    """In digits that tell them apart.

    >>> print(*was_and_is({"was": 1013.04, "is": 1013.41}), *was_and_is({"was": 0.05, "is": 50_000.0}))
    1013.04 1013.41 0.05000 50000
    """
    change = abs(shift["is"] - shift["was"])
    before, now = (Digits.of([it], change).rounded(it) for it in (shift["was"], shift["is"]))
    return before, now


def in_words(event: Mapping[str, Any]) -> str:
    """What has shifted in the event's column.

    >>> in_words({"change": "mix", "of": "Oslo"})
    'share of Oslo'
    """
    if event["change"] == "mix":
        return f"share of {'rarer levels' if event['of'] is None else event['of']}"
    return {"missing": "share of missing cells", "level": "mean", "spread": "spread"}[event["change"]]


class _Columns:
    """The tracks of the numbers, or of the categories: of the first so many to have a value in the sample."""

    def __init__(self, most: int, *, of_levels: bool) -> None:
        self._most, self._of_levels = most, of_levels
        self.places: dict[str, int] = {}
        self._columns = np.zeros(0, shifts.COLUMN)
        self._tracks = np.zeros((0, SCALES, _OTHERS + 1 if of_levels else 3), TRACK)

    def admit(self, given: Mapping[str, Bools]) -> None:
        """Take new columns in the order of their first values, so that batches leave no trace."""
        firsts = sorted((has_value.argmax(), name) for name, has_value in given.items() if has_value.any())
        for _, name in firsts[: max(self._most - len(self.places), 0)]:
            self.places[name] = len(self.places)
        self._columns = grown(self._columns, len(self.places))
        self._tracks = grown(self._tracks, len(self.places))

    def watch(self, samples: Mapping[str, Floats], hours: Floats) -> list[tuple[str, Rec]]:
        """A column that has no samples here is missing in all of them."""
        table = np.empty((len(self.places), len(hours)))
        for name, place in self.places.items():
            table[place] = samples.get(name, np.nan)
        most = len(table) * (1 + len(hours) // (LASTING * BLOCK_SAMPLES))
        found, names = np.empty(most + 1, shifts.SHIFT), list(self.places)
        count = shifts.watch(self._columns, self._tracks, table, hours, self._of_levels, found)
        return [(names[shift.column], shift) for shift in found[:count]]

    def dump(self) -> tuple[list[str], Arrays]:
        count = len(self.places)
        return list(self.places), {"columns": self._columns[:count], "tracks": self._tracks[:count]}

    def restore(self, names: list[str], arrays: Arrays, wanted: Collection[str]) -> None:
        kept = [place for place, name in enumerate(names) if name in wanted]
        self.places = {names[old]: new for new, old in enumerate(kept)}
        self._columns = arrays["columns"].view(shifts.COLUMN)[kept]
        self._tracks = arrays["tracks"].view(TRACK)[kept]


class Watch:
    """It changes nothing that is learnt or predicted."""

    def __init__(self, schema: Schema, most_columns: int) -> None:
        self._schema = schema
        self.events: list[Shift] = []
        self.counts: dict[str, int] = {}  # of all events, by column
        self._numbers = _Columns(most_columns, of_levels=False)
        self._categories = _Columns(most_columns, of_levels=True)
        self._levels: dict[str, Vocabulary] = {}

    def add(self, read: Rows, kept: Ints, first: int, hours: Floats) -> list[Shift]:
        """Take in the rows at `kept`, which have these `hours` and are numbered from `first` on."""
        sampled = _sampled(first, len(kept))
        if not len(sampled):
            return []
        at, events = kept[sampled], []
        numbers, levels = self._of_numbers(read, at), self._of_categories(read, at)
        for part, samples in ((self._numbers, numbers), (self._categories, levels)):
            if part.places:
                for name, shift in part.watch(samples, hours[sampled]):
                    row = first + int(sampled[shift.sample]) + 1
                    events.append(self._event(row, name, shift, of_levels=part is self._categories))
        events.sort(key=lambda event: (event["row"], event["column"]))
        for event in events:
            self.counts = self.counts | {event["column"]: self.counts.get(event["column"], 0) + 1}
        self.events = [*self.events, *events][-MAX_EVENTS:] if events else self.events
        return events

    def _of_numbers(self, read: Rows, at: Ints) -> dict[str, Floats]:
        cells = {name: it.take(at) for name, it in read.numbers.items() if name in self._schema.columns}
        watched = self._numbers.places
        self._numbers.admit({name: ~np.isnan(it) for name, it in cells.items() if name not in watched})
        return cells

    def _of_categories(self, read: Rows, at: Ints) -> dict[str, Floats]:
        cells = {name: it[at] for name, it in read.categories.items() if name in self._schema.columns}
        watched = self._categories.places
        self._categories.admit({name: it.codes >= 0 for name, it in cells.items() if name not in watched})
        return {name: self._statistics(name, it) for name, it in cells.items() if name in watched}

    def _statistics(self, name: str, column: Levels) -> Floats:
        """The one that each row's level counts towards."""
        known = column.codes >= 0
        numbers = self._levels.setdefault(name, Vocabulary(LEVELS)).number(column, known)
        return np.where(known, np.where(numbers < 0, _OTHERS, numbers + 1), np.nan)

    def _event(self, row: int, column: str, shift: Rec, *, of_levels: bool) -> Shift:
        event: Shift = {
            "row": row,
            "column": column,
            "change": "missing",
            "was": float(shift.was),
            "is": float(shift.now),
        }
        if shift.statistic == MISSING:
            return event
        if of_levels:
            event["change"] = "mix"
            event["of"] = (
                None if shift.statistic == _OTHERS else self._levels[column].names[shift.statistic - 1]
            )
        else:
            event["change"] = "level" if shift.statistic == shifts.LEVEL else "spread"
        return event

    def warm_up(self) -> None:
        self._numbers.watch({}, np.zeros(0))

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        numbers, of_numbers = self._numbers.dump()
        categories, of_categories = self._categories.dump()
        names = {
            "events": self.events,
            "counts": self.counts,
            "numbers": numbers,
            "categories": categories,
            "levels": {name: self._levels[name].names for name in categories},
        }
        return names, nested(numbers=of_numbers, categories=of_categories)

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        """Take up a `dump`, but for the columns that are no longer read."""
        self.events, self.counts = list(names["events"]), dict(names["counts"])
        wanted = self._schema.kinds()
        self._levels = {
            name: Vocabulary(LEVELS, levels) for name, levels in names["levels"].items() if name in wanted
        }
        self._numbers.restore(names["numbers"], section(arrays, "numbers"), wanted)
        self._categories.restore(names["categories"], section(arrays, "categories"), wanted)


def _sampled(first: int, count: int) -> Ints:
    """Of so many rows from this one on, one in each stride. Its place there keeps step with no period."""
    strides = np.arange(first // _STRIDE, (first + count) // _STRIDE + 1)
    rows = strides * _STRIDE + (evenly(strides) * _STRIDE).astype(np.int64) - first
    return rows[(rows >= 0) & (rows < count)]
