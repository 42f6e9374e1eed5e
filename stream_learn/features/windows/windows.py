"""Gives rows a column for each window. A label joins its windows when the timeline says that it is known."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_learn.base.arrays import (
    LARGEST,
    Arrays,
    Floats,
    Ints,
    RecArray,
    joined,
    nested,
    picked,
    section,
)
from stream_learn.base.durations import seconds
from stream_learn.base.hashing import hash_names
from stream_learn.data.rows import Rows
from stream_learn.features.expression import Column, Window
from stream_learn.features.expression.tree import WINDOWS
from stream_learn.features.windows import buckets
from stream_learn.features.windows.buckets import DONE, Shape, Work
from stream_learn.features.windows.waiting import WAITING, WaitingLines, places_in
from stream_learn.timeline.events import Events, Outlook

_NONE = np.zeros(0, np.int64)


class Windows:
    """A label's value is its number, or 1 for the positive class and 0 for any other."""

    def __init__(self, windows: Sequence[Window], target: str) -> None:
        self.windows = list(windows)
        self._shapes = {str(window): _shape_of(window) for window in windows}
        self._tables = {name: buckets.table_of(shape) for name, shape in self._shapes.items()}
        self._waiting = {str(it): WaitingLines() for it in windows if it.argument == Column(target)}
        self._seen = 0
        self._late = np.zeros(1, np.bool_)  # whether this process has met such a row

    @property
    def disordered(self) -> bool:
        return bool(self._late[0])

    def advance(self, rows: Rows, events: Events, clocks: Floats, usual_times: Floats) -> None:
        """Add the columns to the rows that arrive in these events, and take in what becomes known.

        A key's window goes by its rows' own times. `usual_times` are those of most rows, as each arrives.
        """
        numbers = np.arange(self._seen, self._seen + len(rows), dtype=np.float64)
        self._seen += len(rows)
        for window, new in self._placed(rows, usual_times).items():
            name = str(window)
            now = np.array([clocks, usual_times] if self._shapes[name].timed else [numbers, numbers])
            if name in self._waiting:
                rows.numbers[name] = self._run_on_labels(name, new, now, events)
            else:
                each = np.arange(len(rows))
                rows.numbers[name] = self._run(name, new, _values(window, rows), now, each, each + 1)

    def _run_on_labels(self, name: str, new: RecArray, now: Floats, events: Events) -> Floats:
        new["seq"] = events.seqs[events.arrives]
        lines = joined(self._waiting[name].take(events.seqs[events.known]), new)
        rows_before = np.cumsum(events.arrives, dtype=np.int64)[events.known]
        known, which = places_in(lines["seq"], events.seqs[events.known])
        values = np.full(len(lines), np.nan)
        values[known] = events.y[events.known][which]
        found = self._run(name, lines, values, now, known, rows_before[which])
        self._waiting[name].add(picked(lines, np.delete(np.arange(len(lines)), known)))
        return found

    def _run(
        self, name: str, lines: RecArray, values: Floats, now: Floats, order: Ints, before: Ints
    ) -> Floats:
        work = self._work(lines, values, np.zeros(0), now, order, before)
        while not buckets.run(self._tables[name], self._shapes[name], work, True):
            self._tables[name] = buckets.swept(self._tables[name], self._shapes[name])
        lines["position"] = work.positions
        return work.out

    def ask(self, rows: Rows, outlook: Outlook, usual_time: float) -> None:
        """Add the columns, taking each row as the next."""
        soon = outlook.due <= outlook.now.max(initial=-np.inf)
        soon &= ~np.isnan(outlook.y)
        now = np.array([outlook.now] * 2)
        for window, new in self._placed(rows, usual_time).items():
            name = str(window)
            lines, values, due = new, np.zeros(0), np.zeros(0)
            if name in self._waiting and soon.any():
                waiting, which = self._waiting[name].find(outlook.seqs[soon])
                lines, values, due = joined(waiting, new), outlook.y[soon][which], outlook.due[soon][which]
            work = self._work(lines, values, due, now, _NONE, _NONE)
            buckets.run(self._tables[name], self._shapes[name], work, False)
            rows.numbers[name] = work.out

    def _placed(self, rows: Rows, usual_times: Floats | float) -> dict[Window, RecArray]:
        """For each window, the rows' keys and times. A row without a time has the usual one."""
        hashes = {by: _hashes(rows, by) for by in {window.by for window in self.windows}}
        times = np.where(np.isnan(rows.times()), usual_times, rows.times())
        placed = {window: np.zeros(len(rows), WAITING) for window in self.windows}
        for window, lines in placed.items():
            lines["hash"], lines["position"] = hashes[window.by], times
        return placed

    def _work(
        self, lines: RecArray, values: Floats, due: Floats, now: Floats, order: Ints, before: Ints
    ) -> Work:
        """`now` is `[(clock, usual position), new row]`."""
        return Work(
            hashes=lines["hash"].copy(),
            values=np.maximum(np.minimum(values, LARGEST), -LARGEST),
            positions=lines["position"].copy(),
            due=due,
            now=now[0],
            usual=now[1],
            order=order,
            before=before,
            out=np.full(now.shape[1], np.nan),
            done=np.zeros(1, DONE),
            late=self._late,
        )

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        parts = {str(i): buckets.dump(self._tables[name]) for i, name in enumerate(self._shapes)}
        for part, name in zip(parts.values(), self._shapes, strict=True):
            if name in self._waiting:
                part["waiting"] = self._waiting[name].dump()
        return {"names": list(self._shapes), "seen": self._seen}, nested(**parts)

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        """A window that is not in the dump starts empty."""
        self._seen = names["seen"]
        for i, name in enumerate(names["names"]):
            own = section(arrays, str(i))
            if name in self._shapes:
                self._tables[name] = buckets.table_of(self._shapes[name], own)
            if name in self._waiting:
                self._waiting[name] = WaitingLines(own["waiting"].view(WAITING))

    def forget_waiting(self) -> None:
        """No label will come for the rows so far."""
        self._waiting = {name: WaitingLines() for name in self._waiting}


def _hashes(rows: Rows, by: str | None) -> Ints:
    if by is None:
        return np.ones(len(rows), np.uint64)
    keys = rows.groups.get(by, rows.categories.get(by))
    if keys is None:
        return np.zeros(len(rows), np.uint64)
    return np.append(hash_names(keys.names), np.uint64(0))[keys.codes]


def _values(window: Window, rows: Rows) -> Floats:
    if window.argument is None:
        return np.zeros(len(rows))
    return window.argument.evaluate(rows.numbers, len(rows), rows.categories)


def _shape_of(window: Window) -> Shape:
    span = seconds(window.span) if isinstance(window.span, str) else window.span or math.inf
    return Shape(WINDOWS.index(window.function), float(span), not isinstance(window.span, int))
