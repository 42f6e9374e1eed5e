"""Rows that have been predicted and wait to be learnt."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, grown
from stream_learn.encoding.encoded import ENTRY, ROW, Encoded
from stream_learn.engine.step import Predicted
from stream_learn.engine.waiting.protocol import Play

_FORECASTS = "forecasts:"


class Events(NamedTuple):
    """What the learners do next, in order: predict a row that arrives, or learn one that has waited."""

    tickets: Ints
    y: Floats
    weight: Floats
    arrives: Bools  # a row that brings its own label arrives and is learnt in one event


class Held:
    """An append-only log of rows, found by ticket: their number in order of arrival.

    Beside each row it keeps whatever was predicted for it at the time.
    """

    def __init__(self) -> None:
        self._columns: Arrays = {"tickets": np.zeros(0, np.int64), "live": np.zeros(0, np.bool_)}
        self._columns |= {"rows": np.zeros(0, ROW), "due": np.zeros(0)}
        self._entries = np.zeros(0, ENTRY)
        self._size = self._entry_count = self._dead = 0

    def __len__(self) -> int:
        return self._size - self._dead

    def __getitem__(self, column: str) -> Any:
        return self._columns[column][: self._size]

    def add(self, encoded: Encoded, tickets: Ints, due: Floats | float = 0.0) -> None:
        if 2 * self._dead > self._size:
            self._compact()
        new = slice(self._size, self._size + len(tickets))
        self._columns = {name: grown(column, new.stop) for name, column in self._columns.items()}
        for name, values in (("tickets", tickets), ("live", True), ("rows", encoded.rows), ("due", due)):
            self._columns[name][new] = values
        for bound in ("start", "stop"):
            self._columns["rows"][bound][new] += self._entry_count
        self._size, first = new.stop, self._entry_count
        self._entry_count += len(encoded.entries)
        self._entries = grown(self._entries, self._entry_count)
        self._entries[first : self._entry_count] = encoded.entries

    def play(self, events: Events, done: Ints, play: Play, *, lanes: bool) -> Predicted:
        """Predict arriving rows and learn waiting ones, which are scored by what was said when they came."""
        encoded = Encoded(self["rows"], self._entries).take(self._find(events.tickets))
        encoded.rows["y"], encoded.rows["given"] = events.y, events.weight
        out = play(encoded, partial(self._exchange, events) if lanes else None)
        self._exchange(events, "", np.moveaxis(out, 0, -1))
        self._columns["live"][self._find(done)] = False
        self._dead += len(done)
        return Predicted(events.tickets, encoded.rows, out)

    def weights(self, tickets: Ints) -> Floats:
        found: Floats = self["rows"]["given"][self._find(tickets)]
        return found

    def _exchange(self, events: Events, name: str, forecasts: Floats, part: slice = slice(None)) -> None:
        """Keep `forecasts[event, class, ...]` for arriving rows, and put the kept ones back for the rest."""
        at, arrives = self._find(events.tickets[part]), events.arrives[part]
        name = _FORECASTS + name
        if name not in self._columns:
            self._columns[name] = np.full((len(self._columns["live"]), *forecasts.shape[1:]), np.nan)
        if more := forecasts.shape[1] - self._columns[name].shape[1]:
            self._columns[name] = np.pad(self._columns[name], ((0, 0), (0, more), (0, 0)))
        self._columns[name][at[arrives]] = forecasts[arrives]
        forecasts[~arrives] = self._columns[name][at[~arrives]]

    def dump(self) -> Arrays:
        self._compact()
        return self._columns | {"entries": self._entries}

    def restore(self, arrays: Arrays, same_models: bool = True) -> None:
        dropped = ("entries",) if same_models else ("entries", _FORECASTS)
        self._columns = {name: array for name, array in arrays.items() if not name.startswith(dropped)}
        self._columns["rows"], self._entries = arrays["rows"].view(ROW), arrays["entries"].view(ENTRY)
        self._size, self._entry_count, self._dead = len(arrays["rows"]), len(self._entries), 0

    def _find(self, tickets: Ints) -> Ints:
        return np.searchsorted(self["tickets"], tickets)

    def _compact(self) -> None:
        live = np.flatnonzero(self["live"])
        rows, entries = Encoded(self["rows"], self._entries).take(live)
        self.restore({name: self[name][live] for name in self._columns} | {"rows": rows, "entries": entries})
