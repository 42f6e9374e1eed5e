"""`--labels`: rows and labels meet by id, whichever comes first."""

import logging
import math
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from stream_learn.base.arrays import Arrays, nested, section
from stream_learn.data.cells import present
from stream_learn.encoding.encoded import Encoded
from stream_learn.engine.step import Predicted, Prepared
from stream_learn.engine.waiting.held import Events, Held
from stream_learn.engine.waiting.protocol import Play, Waiting

log = logging.getLogger(__name__)

_ENOUGH_ROWS = 200  # to warn that the two topics do not fit


class Arrival(NamedTuple):
    id: str | None
    ticket: int  # -1 for a label
    y: float
    weight: float
    time: float  # the record's, in seconds


class Join(Waiting):
    """Whatever has waited longer than `wait`, or is the oldest of more than `max_waiting`, expires.

    Time is the latest record time so far, so a replay expires exactly the same rows.
    """

    late = apart = True

    def __init__(self, wait: float, default: float | None, max_waiting: int) -> None:
        self.held = Held()
        self._wait, self._default, self._max_waiting = wait, default, max_waiting
        self._rows: OrderedDict[str, tuple[int, float]] = OrderedDict()  # id: ticket, since
        self._labels: OrderedDict[str, tuple[float, float]] = OrderedDict()  # id: y, since
        self._clock = 0.0
        self._totals = dict.fromkeys(("joined", "expired", "evicted", "unmatched"), 0)
        self._events: list[tuple[int, float, float, bool]] = []
        self._done: list[int] = []

    def __len__(self) -> int:
        return len(self.held)

    def admit(self, prepared: Prepared, encoded: Encoded, play: Play) -> tuple[Predicted, Predicted]:
        offered = prepared.read.offered
        encoded.rows["given"] = 1.0 if offered is None else offered[prepared.kept]
        self.held.add(encoded, prepared.tickets)
        self._events, self._done = [], []
        for arrival in _arrivals(prepared):
            if arrival.time > self._clock:
                self._clock = arrival.time
                self._expire()
            (self._take_label if arrival.ticket < 0 else self._take_row)(arrival)
        table = np.array(self._events, np.float64).reshape(-1, 4)
        events = Events(table[:, 0].astype(np.int64), table[:, 1], table[:, 2], table[:, 3] > 0)
        events.weight[~events.arrives] *= self.held.weights(events.tickets[~events.arrives])
        # A million waiting rows have no room for a forecast of every lane.
        played = self.held.play(events, np.array(self._done, np.int64), play, lanes=False)
        return played.only(events.arrives), played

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
        return next(iter(self._rows.values()))[0] if self._rows and self._default is not None else None

    def counts(self) -> dict[str, int]:
        return {"waiting": len(self._rows), "labels_waiting": len(self._labels), **self._totals}

    def warnings(self, prepared: Prepared, classes: list[str]) -> Iterator[str]:
        rows, counts = prepared.rows, self._totals
        nameless = True if rows.ids is None else ~present(rows.ids)
        if (nameless & (rows.weight == 0)).any():
            yield 'Some rows have neither a label nor an id, so are never learnt. Send "id", or pass --id.'
        if (
            not counts["joined"]
            and counts["expired"] + counts["evicted"] + counts["unmatched"] >= _ENOUGH_ROWS
        ):
            yield "No label has met its row so far. Check that the ids agree and --label-wait is long enough."
        if counts["joined"] >= _ENOUGH_ROWS and len(classes) == 1:
            yield (
                f"Only the class {classes[0]!r} has come so far. If the labels are positives alone, "
                "start a run with --label-wait and --default-label, which learns a row that gets none."
            )

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        arrays = nested(held=self.held.dump())
        for name, waiting in (("rows", self._rows), ("labels", self._labels)):
            arrays[name] = np.frombuffer(msgspec.json.encode(list(waiting.items())), np.uint8)
        return {"clock": self._clock, "totals": self._totals}, arrays

    def restore(self, names: dict[str, Any], arrays: Arrays, *, same_models: bool) -> None:
        self.held.restore(section(arrays, "held"), same_models)
        self._clock, self._totals = names["clock"], dict(names["totals"])
        self._rows = OrderedDict(
            msgspec.json.decode(arrays["rows"].data, type=list[tuple[str, tuple[int, float]]])
        )
        self._labels = OrderedDict(
            msgspec.json.decode(arrays["labels"].data, type=list[tuple[str, tuple[float, float]]])
        )


def _arrivals(prepared: Prepared) -> Iterator[Arrival]:
    """The batch's usable rows and labels, in order."""
    read, stamps = prepared.read, prepared.batch.places.timestamp
    assert stamps is not None  # only a topic has late labels
    tickets = np.full(len(read), -1)
    tickets[prepared.kept] = prepared.tickets
    ids = pa.nulls(len(read)) if read.ids is None else read.ids
    columns = (column.tolist() for column in (ids, tickets, prepared.labels, read.weight, stamps / 1000))
    return (
        Arrival(*cells) for i, cells in enumerate(zip(*columns, strict=True)) if i not in prepared.rejects
    )
