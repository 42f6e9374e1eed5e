"""Columns that grow at one end, and whose lines die in any order."""

from typing import Any, NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Ints, grown
from stream_learn.timeline.events import Events


class Lines(NamedTuple):
    """Where the rows of some events are in a log."""

    at: Ints
    here: Bools  # whether at all
    arrives: Bools

    def part(self, events: slice) -> "Lines":
        return Lines(self.at[events], self.here[events], self.arrives[events])


class Log:
    """Lines in the order of their rows' `seqs`. A column is made when it is first written."""

    def __init__(self, stored: Arrays | None = None) -> None:
        self._columns: Arrays = dict(stored or {"seqs": np.zeros(0, np.int64)})
        self.size, self._dead = len(self._columns["seqs"]), 0
        self._columns["live"] = np.ones(self.size, np.bool_)

    def __len__(self) -> int:
        return self.size - self._dead

    def __getitem__(self, column: str) -> Any:
        return self._columns[column][: self.size]

    @property
    def mostly_dead(self) -> bool:
        return 2 * self._dead > self.size

    def append(self, seqs: Ints, **columns: Any) -> None:
        new = slice(self.size, self.size + len(seqs))
        for name, values in ({"seqs": seqs, "live": np.ones(len(seqs), np.bool_)} | columns).items():
            self._columns.setdefault(name, values[:0])
            self._columns[name] = grown(self._columns[name], new.stop)
            self._columns[name][new] = values
        self.size = new.stop

    def find(self, events: Events) -> Lines:
        """They are good until it is compacted."""
        seqs = events.seqs
        at = np.searchsorted(self["seqs"], seqs)
        here = at < self.size
        here[here] = self["seqs"][at[here]] == seqs[here]
        return Lines(at, here, events.arrives)

    def exchange(self, name: str, lines: Lines, said: Any) -> None:
        """Keep `said[event, class, ...]` for arriving rows. The others get what was kept, or NaN."""
        kept = self._columns.get(name, np.zeros((0, *said.shape[1:]), said.dtype))
        if (more := said.shape[1] - kept.shape[1]) > 0:
            kept = np.pad(kept, [(0, 0), (0, more), (0, 0)][: kept.ndim])
        known, kept = len(kept), grown(kept, self.size)
        if name not in self._columns:
            kept[known : self.size] = np.nan
        self._columns[name] = kept
        arriving = np.flatnonzero(lines.here & lines.arrives)
        returning = np.flatnonzero(lines.here & ~lines.arrives)
        kept[lines.at[arriving]] = said.take(arriving, axis=0)
        said[~(lines.arrives | lines.here)] = np.nan
        said[returning] = kept.take(lines.at[returning], axis=0)

    def forget(self, *, but: str) -> None:
        """Drop all that was said but one column, and keep the lines."""
        self._columns = {name: it for name, it in self._columns.items() if name in ("seqs", "live", but)}

    def remove(self, lines: Lines, leaves: Bools) -> None:
        gone = lines.at[lines.here & leaves]
        self["live"][gone] = False
        self._dead += len(gone)

    def compact(self) -> None:
        """In place, so that a million lines are never held twice."""
        if not self._dead:
            return
        live = self["live"].copy()
        for column in self._columns.values():
            column[: len(self)] = column[: self.size][live]
        self.size, self._dead = len(self), 0

    def dump(self) -> Arrays:
        self.compact()
        return {name: self[name] for name in sorted(self._columns) if name != "live"}
