"""What a stored model knows of earlier rows, and how a row that it is asked about gets its features."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from stream_learn.base.arrays import Floats, Ints
from stream_learn.data.batch import Batch
from stream_learn.data.rows import Levels, Rows
from stream_learn.engine.brought import with_brought
from stream_learn.engine.intake import Intake
from stream_learn.features.joins.joins import Joins
from stream_learn.schema import normalise
from stream_learn.schema.labels import id_cells

REMEMBERED = 100_000  # rows with ids, at about 400 bytes each

Values: TypeAlias = tuple[float | str | None, ...]
"""One row's lags and windows, in the order of `Features.of_the_past`."""


class Sighting(Struct, gc=False):
    """A row as it came by the topic."""

    values: Values | None  # None if it first came too long ago
    served: str | None  # by which model, if it came through a server
    partition: int
    offset: int
    timestamp: int  # Kafka's
    time: float  # `--time`, or NaN
    fingerprint: int  # of its id and cells
    answer: bytes | None = None  # that this server gave


class Past:
    """An intake for each partition of a group, or just one. Threads may share it.

    A `live` one is moved on by whoever reads the topic, who takes the `turn` for that and notes `sightings`.
    """

    def __init__(self, intakes: Sequence[Intake], *, live: bool = False) -> None:
        self.intakes, self.live = list(intakes), live
        self.features = intakes[0].features
        self.joins = max((it.joins for it in intakes), key=Joins.progress)
        self.turn = threading.RLock()
        self.sightings = OrderedDict[str, Sighting]()  # by id, the latest last
        self._singly = False

    def singly(self) -> "Past":
        """The same, for rows that are each a request of their own."""
        same = copy(self)
        same._singly = True
        return same

    def note(self, id: str, sighting: Sighting) -> None:
        self.sightings[id] = sighting
        self.sightings.move_to_end(id)
        if len(self.sightings) > REMEMBERED:
            self.sightings.popitem(last=False)

    def joined(self, batch: Batch) -> Batch:
        """With the tables' columns. A row that has been sighted has the record time that it had then."""
        if not self.joins:
            return batch
        if self.sightings and (ids := id_cells(batch, self.intakes[0].inputs.schema.options)) is not None:
            sightings = map(self.sightings.get, normalise.names(ids).to_pylist())
            stamps = np.array([it.timestamp if it else -1 for it in sightings])
            batch = replace(batch, places=replace(batch.places, timestamp=stamps))
        return self.joins.add(batch, asked=True)

    def for_source(self, first: Rows, *, again: bool) -> "Past":
        """A copy, for rows that follow each other from these on.

        It is empty if they are read `again`, or begin before this past ends.
        """
        return Past(
            [it.without_past() if again or it.features.overlaps(first) else it.copy() for it in self.intakes]
        )

    def follow(self, rows: Rows) -> Rows:
        """The rows with their features, one after another. They become part of this past."""
        return with_brought(rows, self._by_owners(rows, Intake.follow), self.features)

    def ask(self, rows: Rows) -> Rows:
        """The rows with their features, if each were the very next. Nothing changes."""
        with self.turn:
            return with_brought(rows, self._by_owners(rows, Intake.ask), self.features)

    def in_turn(self, rows: Rows) -> bool:
        """Whether `derive` takes these one after another, as it does unless they lie in the past."""
        if self._singly or len(rows) < 2 or not self.features.bringable:
            return False
        return self.live or not any(it.features.overlaps(rows) for it in self.intakes)

    def derive(self, rows: Rows) -> Rows:
        """The rows of one request with their features. Nothing changes.

        A row that has been sighted gets the lags and windows that it had then, so it does not count itself.
        """
        known = self._sighted_values(rows)
        if not (known and self.features.pasts):
            return self._derive_new(rows)
        if len(new := np.delete(np.arange(len(rows)), list(known))):
            known.update(zip(new.tolist(), values_of(self._derive_new(rows[new])), strict=True))
        with self.turn:
            return with_brought(rows, self._with_values(rows, known), self.features)

    def _sighted_values(self, rows: Rows) -> dict[int, Values]:
        """A row of another time is another row, whatever its id."""
        found = {}
        if rows.ids is not None and self.sightings:
            for row, (id, time) in enumerate(zip(rows.ids.to_pylist(), rows.times().tolist(), strict=True)):
                sighting = self.sightings.get(id)
                if sighting and sighting.values is not None and not abs(time - sighting.time) > 0:
                    found[row] = sighting.values
        return found

    def _derive_new(self, rows: Rows) -> Rows:
        if not self.in_turn(rows):
            return self.ask(rows)
        with self.turn:
            dumps = [deepcopy(it.dump_past()) for it in self.intakes]
        ahead = Past([it.going_on_from(dump) for it, dump in zip(self.intakes, dumps, strict=True)])
        return ahead.follow(rows)

    def _by_owners(self, rows: Rows, derive: Callable[[Intake, Rows], Rows]) -> Rows:
        """Under `--group`, a key's lags and windows are with the partition that has seen the key."""
        if len(self.intakes) == 1 or rows.keys is None or not (self.features.pasts and len(rows)):
            return derive(self.intakes[0], rows)
        owners = self.owners(rows.keys).clip(0)
        if (owners == owners[0]).all():
            return derive(self.intakes[owners[0]], rows)
        values: dict[int, Values] = {}
        for owner in np.unique(owners).tolist():
            own = np.flatnonzero(owners == owner)
            values.update(zip(own.tolist(), values_of(derive(self.intakes[owner], rows[own])), strict=True))
        return self._with_values(rows, values)

    def owners(self, keys: Levels) -> Ints:
        """For each `--by` key, which intake has seen it, or -1. Of a series, the latest label decides."""
        seen = np.array([it.features.keys.find(keys).indexes >= 0 for it in self.intakes])
        claims = (
            np.nan_to_num(self._latest_times(keys, len(keys)), nan=-np.inf)
            if self.features.forecasts
            else seen
        )
        return np.where(seen.any(axis=0), claims.argmax(axis=0), -1)

    def latest_times(self, keys: Levels | None) -> Floats:
        """Of the last label in each of these series, or in the only one. It needs a horizon."""
        with self.turn:
            return np.fmax.reduce(self._latest_times(keys, 1 if keys is None else len(keys)))

    def _latest_times(self, keys: Levels | None, count: int) -> Floats:
        rows = Rows(np.zeros(count), np.zeros(count), keys=keys)
        return np.array([it.features.latest_times(rows) for it in self.intakes])

    def _with_values(self, rows: Rows, values: dict[int, Values]) -> Rows:
        columns = zip(*(values[row] for row in range(len(rows))), strict=True)
        past: dict[str, Any] = {}
        for name, column in zip(self.features.of_the_past, columns, strict=True):
            past[name] = Levels.of(column) if name in self.features.categories else np.array(column)
        return self.features.with_past(rows, past)


def values_of(derived: Rows) -> list[Values]:
    columns = [
        it.text().to_pylist() if isinstance(it, Levels) else it.tolist() for it in derived.past.values()
    ]
    return list(zip(*columns, strict=True)) if columns else [()] * len(derived)
