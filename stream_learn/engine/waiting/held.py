"""Rows that have been predicted and wait to be learnt, with what was said of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from stream_learn.base.arrays import (
    Arrays,
    Bools,
    Floats,
    Ints,
    RecArray,
    grown,
    nested,
    picked,
    rec_dtype,
    section,
)
from stream_learn.base.hashing import evenly
from stream_learn.base.kernel import kernel
from stream_learn.encoding.encoded import ENTRY, INTERCEPT, ROW, Encoded
from stream_learn.engine.step import Predicted
from stream_learn.engine.waiting.log import Lines, Log
from stream_learn.mixing.mix import Recall
from stream_learn.timeline.events import Events

ALL_RECALLED = 4096
"""With more rows waiting, only a share keep every lane's forecast. Higher judges on more, in more memory."""

HELD = rec_dtype(
    given="f8", day="f8", generation="i8", key="i8", entries="i4", numbers="i4"
)  # without padding
PLACE = np.dtype([("slot", "u4"), ("to_shared", "u2"), ("code", "u2")])  # a number has the code 0
_EXACT, _SHORT, _CENTRE = "forecasts:", "short", "centre"


Play: TypeAlias = Callable[[Encoded, Recall | None], tuple[Floats, Floats]]
"""Has the models predict, then learn, each row in turn. It returns what `Predicted` ends with."""


@dataclass
class _Recall:
    log: Log
    seqs: Ints
    lines: Lines

    def exchange(self, name: str, forecasts: Floats, part: slice) -> None:
        self.log.exchange(name, self.lines.part(part), forecasts)

    def origins(self, part: slice) -> Ints:
        seqs, lines = self.seqs[part], self.lines.part(part)
        _, first, each = np.unique(seqs, return_index=True, return_inverse=True)
        origins = np.where(lines.here, first[each], np.arange(len(seqs)))
        return np.where(lines.arrives, -1, origins)

    def forget(self) -> None:
        self.log.forget(but=_EXACT)  # the answers that were given are still to be scored


class Held:
    """Rows by `seq`. Of their entries it keeps the places but for the intercept's, and each number once."""

    _log: Log
    _forecasts: Log  # of the rows that are recalled in full
    _places: RecArray
    _numbers: Floats
    _used: Ints  # of those two

    def __init__(self) -> None:
        no_rows = {"seqs": np.zeros(0, np.int64), "rows": np.zeros(0, HELD)}
        self.restore(no_rows | {"places": np.zeros(0, PLACE), "numbers": np.zeros(0)}, with_answers=False)

    def __len__(self) -> int:
        return len(self._log)

    def add(self, encoded: Encoded, seqs: Ints) -> None:
        if self._log.mostly_dead:
            self._compact()
        rows = np.zeros(len(seqs), HELD)
        for field in ("given", "day", "generation", "key"):
            rows[field] = encoded.rows[field]
        self._places = grown(self._places, self._used[0] + len(encoded.entries))
        self._numbers = grown(self._numbers, self._used[1] + len(encoded.entries))
        starts = np.empty((len(seqs), 2), np.int64)
        _pack(*encoded, rows, starts, self._used, self._places, self._numbers)
        self._log.append(seqs, rows=rows, starts=starts)

    def play(self, events: Events, play: Play) -> Predicted:
        """Predict arriving rows and learn waiting ones, which are judged by what was said when they came."""
        lines = self._log.find(events)
        at, held = lines.at, picked(self._log["rows"], lines.at)
        encoded = Encoded(np.zeros(len(at), ROW), np.zeros(len(at) + int(held["entries"].sum()), ENTRY))
        _unpack(held, self._log["starts"].take(at, axis=0), self._places, self._numbers, *encoded)
        encoded.rows["y"] = events.y
        encoded.rows["given"] = np.where(events.leaves & ~np.isnan(events.y), held["given"], 0.0)

        waiting = len(self) - events.arrives.sum() + np.cumsum(1 * events.arrives - events.leaves)
        recalled = events.arrives & (evenly(events.seqs) * waiting < ALL_RECALLED)
        if self._forecasts.mostly_dead:
            self._forecasts.compact()
        self._forecasts.append(events.seqs[recalled])
        full_lines = self._forecasts.find(events)
        out, quantiles = play(encoded, _Recall(self._forecasts, events.seqs, full_lines))
        self._exchange(lines, full_lines, np.moveaxis(out, 0, -1))
        self._log.remove(lines, events.leaves)
        self._forecasts.remove(full_lines, events.leaves)
        return Predicted(events.seqs, encoded.rows, out, quantiles)

    def _exchange(self, lines: Lines, full_lines: Lines, said: Floats) -> None:
        """Keep each series' answer, and put it back when the row is learnt.

        It is exact for rows that are recalled in full. For others it has single precision: a number as its
        distance from the running mean, and classes without the first, which has what they leave of 1.
        """
        exact, of_classes = said.copy(), said.shape[1] > 1
        centre = np.zeros((len(said), 0, 1)) if of_classes else np.nan_to_num(said[:, :, -2:-1])
        with np.errstate(over="ignore"):
            short = (said[:, 1:] if of_classes else said - centre).astype(np.float32)
        self._forecasts.exchange(_EXACT, full_lines, exact)
        self._log.exchange(_SHORT, lines, short)
        self._log.exchange(_CENTRE, lines, centre)
        if of_classes:
            first = np.maximum(1 - short.sum(1, np.float64, keepdims=True), 0)
            rounded = np.hstack([first, short])
        else:
            rounded = centre + short
        said[...] = np.where(np.isnan(exact[:, :1]), rounded, exact)

    def dump(self) -> Arrays:
        self._compact()
        own = {name: column for name, column in self._log.dump().items() if name != "starts"}
        entries = {"places": self._places[: self._used[0]], "numbers": self._numbers[: self._used[1]]}
        return own | entries | nested(forecasts=self._forecasts.dump())

    def restore(self, arrays: Arrays, *, with_answers: bool) -> None:
        """What other models than the present ones have answered is of no use."""
        self._places, self._numbers = arrays["places"].view(PLACE), arrays["numbers"]
        rows = arrays["rows"].view(HELD)
        columns = {"seqs": arrays["seqs"], "rows": rows, "starts": np.zeros((len(rows), 2), np.int64)}
        if with_answers:
            columns |= {name: arrays[name] for name in (_SHORT, _CENTRE) if name in arrays}
        self._log = Log(columns)
        self._forecasts = Log(section(arrays, "forecasts") if with_answers else None)
        self._locate()

    def _compact(self) -> None:
        live, rows = self._log["live"], self._log["rows"]
        if not live.all():
            _keep_only(self._places[: self._used[0]], live.repeat(rows["entries"]))
            _keep_only(self._numbers[: self._used[1]], live.repeat(rows["numbers"]))
        self._log.compact()
        self._locate()

    def _locate(self) -> None:
        sizes = np.column_stack([self._log["rows"]["entries"], self._log["rows"]["numbers"]])
        self._log["starts"][...] = np.cumsum(sizes, axis=0) - sizes
        self._used = sizes.sum(axis=0, dtype=np.int64)


def _keep_only(array: RecArray, chosen: Bools) -> None:
    """Move these to the front."""
    kept = array[chosen]
    array[: len(kept)] = kept


@kernel
def _pack(
    rows: RecArray,
    entries: RecArray,
    held: RecArray,
    starts: Ints,
    used: Ints,
    places: RecArray,
    numbers: Floats,
) -> None:
    for i, row in enumerate(rows):
        starts[i, 0], starts[i, 1] = used[0], used[1]
        for entry in entries[row.start + 1 : row.stop]:
            place = places[used[0]]
            place["slot"], place["to_shared"] = entry.slot, entry.to_shared
            place["code"] = entry.raw if entry.level else 0
            used[0] += 1
            if not (entry.level or entry.to_shared):
                numbers[used[1]] = entry.raw
                used[1] += 1
        held[i].entries, held[i].numbers = used[0] - starts[i, 0], used[1] - starts[i, 1]


@kernel
def _unpack(
    held: RecArray, starts: Ints, places: RecArray, numbers: Floats, rows: RecArray, entries: RecArray
) -> None:
    end = 0
    for i, row in enumerate(rows):
        row.start, number = end, starts[i, 1]
        row.day, row.generation, row.key = held[i].day, held[i].generation, held[i].key
        entries[end].slot, entries[end].level, entries[end].raw = INTERCEPT, True, 1.0
        for place in places[starts[i, 0] : starts[i, 0] + held[i].entries]:
            end += 1
            entry = entries[end]
            entry.slot, entry.to_shared, entry.level = place["slot"], place["to_shared"], place["code"] > 0
            if entry.to_shared:
                entry.raw = entries[end - entry.to_shared].raw
            elif entry.level:
                entry.raw = place["code"]
            else:
                entry.raw = numbers[number]
                number += 1
        end += 1
        row.stop = end
