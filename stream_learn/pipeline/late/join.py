"""`--labels`: rows and labels meet by id, whichever comes first."""

import logging
import math
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_learn.data.arrays import Arrays, Floats, Ints, nested, section
from stream_learn.learners.encoded import Encoded
from stream_learn.pipeline.late.held import Events, Held

log = logging.getLogger(__name__)


class Arrival(NamedTuple):
    id: str | None
    ticket: int  # -1 for a label
    y: float
    weight: float
    time: float  # the record's, in seconds


class Join:
    """Whatever has waited longer than `wait`, or is the oldest of more than `max_waiting`, expires.

    Time is the latest record time so far, so a replay expires exactly the same rows.
    """

    def __init__(self, wait: float, default: float | None, max_waiting: int) -> None:
        self.held = Held()
        self._wait, self._default, self._max_waiting = wait, default, max_waiting
        self._rows: OrderedDict[str, tuple[int, float]] = OrderedDict()  # id: ticket, since
        self._labels: OrderedDict[str, tuple[float, float]] = OrderedDict()  # id: y, since
        self._clock = 0.0
        self._totals = dict.fromkeys(("joined", "expired", "evicted", "unmatched"), 0)
        self._events: list[tuple[int, float, float, bool]] = []
        self._done: list[int] = []

    def schedule(
        self, encoded: Encoded, tickets: Ints, weights: Floats | float, arrivals: Iterable[Arrival]
    ) -> tuple[Events, Ints]:
        """The events that these rows and labels set off, and the tickets that are then done with."""
        encoded.rows["given"] = weights
        self.held.add(encoded, tickets)
        self._events, self._done = [], []
        for arrival in arrivals:
            if arrival.time > self._clock:
                self._clock = arrival.time
                self._expire()
            (self._take_label if arrival.ticket < 0 else self._take_row)(arrival)
        table = np.array(self._events, np.float64).reshape(-1, 4)
        events = Events(table[:, 0].astype(np.int64), table[:, 1], table[:, 2], table[:, 3] > 0)
        events.weight[~events.arrives] *= self.held.weights(events.tickets[~events.arrives])
        return events, np.array(self._done, np.int64)

    def _take_row(self, row: Arrival) -> None:
        self._events.append((row.ticket, row.y, row.weight, True))
        if row.weight > 0 or row.id is None:
            self._done.append(row.ticket)
        elif row.id in self._labels:
            self._join(row.ticket, self._labels.pop(row.id)[0])
        else:
            if row.id in self._rows:  # a label could not tell the two apart, so the newer one waits
                self._give_up(self._rows.pop(row.id)[0], "expired", None)
            self._rows[row.id] = row.ticket, self._clock
            if len(self._rows) > self._max_waiting:
                if not self._totals["evicted"]:
                    log.warning(
                        f"Over {self._max_waiting:,} rows wait, so the oldest go early. Raise --max-waiting."
                    )
                self._give_up(self._rows.popitem(last=False)[1][0], "evicted", self._default)

    def _take_label(self, label: Arrival) -> None:
        assert label.id is not None  # the normaliser rejects a label without one
        if label.id in self._rows:
            self._join(self._rows.pop(label.id)[0], label.y)
            return
        self._totals["unmatched"] += self._labels.pop(label.id, None) is not None
        self._labels[label.id] = label.y, self._clock
        if len(self._labels) > self._max_waiting:
            self._labels.popitem(last=False)
            self._totals["unmatched"] += 1

    def _expire(self) -> None:
        limit = self._clock - self._wait
        while self._rows and next(iter(self._rows.values()))[1] < limit:
            self._give_up(self._rows.popitem(last=False)[1][0], "expired", self._default)
        while self._labels and next(iter(self._labels.values()))[1] < limit:
            self._labels.popitem(last=False)
            self._totals["unmatched"] += 1

    def _join(self, ticket: int, y: float) -> None:
        self._totals["joined"] += 1
        self._events.append((ticket, y, 1.0, False))
        self._done.append(ticket)

    def _give_up(self, ticket: int, reason: str, label: float | None) -> None:
        self._totals[reason] += 1
        self._events.append((ticket, math.nan, 0.0, False) if label is None else (ticket, label, 1.0, False))
        self._done.append(ticket)

    def first_undecided(self) -> int | None:
        """The ticket of the oldest row that may yet get the default label."""
        return next(iter(self._rows.values()))[0] if self._rows and self._default is not None else None

    def counts(self) -> dict[str, int]:
        return {"waiting": len(self._rows), "labels_waiting": len(self._labels), **self._totals}

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        arrays = nested(held=self.held.dump())
        for name, waiting in (("rows", self._rows), ("labels", self._labels)):
            arrays[name] = np.frombuffer(msgspec.json.encode(list(waiting.items())), np.uint8)
        return {"clock": self._clock, "totals": self._totals}, arrays

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        self.held.restore(section(arrays, "held"))
        self._clock, self._totals = names["clock"], dict(names["totals"])
        self._rows = OrderedDict(
            msgspec.json.decode(arrays["rows"].data, type=list[tuple[str, tuple[int, float]]])
        )
        self._labels = OrderedDict(
            msgspec.json.decode(arrays["labels"].data, type=list[tuple[str, tuple[float, float]]])
        )
