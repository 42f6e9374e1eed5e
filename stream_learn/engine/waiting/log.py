"""Columns that grow at one end, and whose lines die in any order."""

from typing import Any

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Ints, grown


class Log:
    """Lines in the order of their tickets. A column is made when it is first written."""

    def __init__(self, stored: Arrays | None = None) -> None:
        self._columns: Arrays = dict(stored or {"tickets": np.zeros(0, np.int64)})
        self.size, self._dead = len(self._columns["tickets"]), 0
        self._columns["live"] = np.ones(self.size, np.bool_)

    def __len__(self) -> int:
        return self.size - self._dead

    def __getitem__(self, column: str) -> Any:
        return self._columns[column][: self.size]

    @property
    def mostly_dead(self) -> bool:
        return 2 * self._dead > self.size

    def append(self, tickets: Ints, **columns: Any) -> None:
        new = slice(self.size, self.size + len(tickets))
        for name, values in ({"tickets": tickets, "live": np.ones(len(tickets), np.bool_)} | columns).items():
            self._columns.setdefault(name, values[:0])
            self._columns[name] = grown(self._columns[name], new.stop)
            self._columns[name][new] = values
        self.size = new.stop

    def find(self, tickets: Ints) -> tuple[Ints, Bools]:
        """The lines of these tickets, and which of them are here at all."""
        at = np.searchsorted(self["tickets"], tickets)
        here = at < self.size
        here[here] = self["tickets"][at[here]] == tickets[here]
        return at, here

    def exchange(self, name: str, tickets: Ints, arrives: Bools, said: Any) -> None:
        """Keep `said[event, class, ...]` for arriving rows. The others get what was kept, or NaN."""
        kept = self._columns.get(name, np.zeros((0, *said.shape[1:]), said.dtype))
        if kept.shape[2:] != said.shape[2:]:  # format 1 had fewer forecasters
            kept = np.pad(kept, [(0, 0), (0, 0), (0, said.shape[2] - kept.shape[2])], "edge")
        if (more := said.shape[1] - kept.shape[1]) > 0:
            kept = np.pad(kept, [(0, 0), (0, more), (0, 0)][: kept.ndim])
        known, kept = len(kept), grown(kept, self.size)
        if name not in self._columns:
            kept[known : self.size] = np.nan
        self._columns[name], (at, here) = kept, self.find(tickets)
        kept[at[here & arrives]] = said[here & arrives]
        said[~arrives] = np.nan
        said[here & ~arrives] = kept[at[here & ~arrives]]

    def forget(self) -> None:
        """Drop all that was said, and keep the lines."""
        self._columns = {name: self._columns[name] for name in ("tickets", "live")}

    def remove(self, tickets: Ints) -> None:
        at, here = self.find(tickets)
        self["live"][at[here]] = False
        self._dead += int(here.sum())

    def compact(self) -> None:
        """In place, so that a million lines are never held twice."""
        live = self["live"].copy()
        for column in self._columns.values() if self._dead else ():
            column[: len(self)] = column[: self.size][live]
        self.size, self._dead = len(self), 0

    def dump(self) -> Arrays:
        self.compact()
        return {name: self[name] for name in sorted(self._columns) if name != "live"}
