"""A run: an engine, and the cursor of what it has read. A snapshot holds both, so every row counts once."""

import time
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from stream_learn.base.arrays import Ints
from stream_learn.base.errors import InputError
from stream_learn.data.batch import LABEL_PARTITIONS, Batch, Position
from stream_learn.data.times import DAY
from stream_learn.engine.choice import engine_of
from stream_learn.engine.engine import Engine
from stream_learn.engine.recipe import Recipe
from stream_learn.learners import registry
from stream_learn.runs import order
from stream_learn.runs.format import Snapshot
from stream_learn.runs.places import Place


class Cursor(msgspec.Struct, kw_only=True):
    """What a run has read, and how much it has written."""

    id: str = ""  # tells its transactions from those of any other run
    source: str
    identity: dict[str, Any]
    schemas: dict[str, str] = {}  # the Kafka options that say where its topics' schemas are
    repeatable: bool
    start: Position
    position: Position
    skips: tuple[str, ...] = ()
    gaps: list[tuple[int, int, int]] = []  # partition, first and last offset: deleted before they were read
    records: int = 0  # since `start`, rejected ones too
    record_time: float | None = None  # Kafka's, of the latest record that is not from the future
    highest_rank: int = 0  # of any record so far, in the merge of partitions
    ended: bool = False  # whether the source had no more
    grouped: bool = False
    parent: str | None = None  # the snapshot that `--from` meant
    head_start: int = 0  # the rows that it had learnt
    rejected_before: int = 0  # and the records that it had rejected
    common: int | None = None  # of those rows, if each partition had a parent of its own
    written: dict[str, list[int]] = {}  # for each output file, how far it is covered

    def advance(self, batch: Batch) -> None:
        self.position = self.position | batch.end()
        if len(batch):
            self.records, self.ended = self.records + len(batch), False
            if (stamps := batch.places.timestamp) is not None:
                latest = int(stamps.max(initial=0, where=stamps / 1000 < time.time() + DAY)) / 1000
                self.record_time = max(self.record_time or 0.0, latest)

    @property
    def common_rows(self) -> int:
        """Those that all partitions of a group began with."""
        return self.head_start if self.common is None else self.common

    def narrow(self, partition: int, earliest: Position) -> None:
        """Keep to one partition of a group's topics. One that was added later starts at its `earliest`."""
        own = {number: at for number, at in earliest.items() if number % LABEL_PARTITIONS == partition}
        self.start, self.position = (
            {number: position.get(number, at) for number, at in own.items()}
            for position in (self.start, self.position)
        )


def cursor_in(snapshot: Snapshot) -> Cursor:
    return msgspec.convert(snapshot.manifest["trail"], Cursor, str_keys=True)


def recipe_in(snapshot: Snapshot) -> Recipe:
    return msgspec.convert(snapshot.manifest["recipe"], Recipe)


@dataclass
class Run:
    engine: Engine
    cursor: Cursor
    options: dict[str, Any]  # the lasting ones that were given, as they were typed
    path: Place | None = None  # its latest snapshot,
    time: float | None = None  # and when that was written
    stragglers: Ints = field(default_factory=order.NONE.copy)  # the latest

    def advance(self, batch: Batch) -> None:
        """Note that the engine has taken these records."""
        cursor = self.cursor
        new, cursor.highest_rank = order.stragglers_among(batch.places, cursor.records, cursor.highest_rank)
        if len(new):
            self.stragglers = np.concatenate([self.stragglers, new])[-order.KEPT :]
        cursor.advance(batch)

    def snapshot(self) -> Snapshot:
        engine, (state, arrays) = self.engine, self.engine.dump()
        manifest = {
            "kind": "run",
            "time": time.time(),
            "rows": engine.rows,
            "options": self.options,
            "recipe": engine.recipe,
            "models": self.models(),
            "trail": self.cursor,
            "state": state,
        }
        if len(self.stragglers):
            arrays = arrays | {"stragglers": self.stragglers}
        return Snapshot(manifest, arrays)

    @classmethod
    def restore(cls, path: Place | None, snapshot: Snapshot, *, allow_pickle: bool) -> "Run":
        manifest = snapshot.manifest
        learners = {name: registry.revive(described) for name, described in manifest["models"].items()}
        if not allow_pickle and any(learner.pickled for learner in learners.values()):
            raise InputError(
                f"{path} holds a River model, and loading one can run any code. "
                "If you trust the file, pass --allow-pickle."
            )
        engine = engine_of(recipe_in(snapshot), learners)
        engine.restore(manifest["state"], snapshot.arrays)
        stragglers = snapshot.arrays.get("stragglers", order.NONE)
        return cls(engine, cursor_in(snapshot), manifest["options"], path, manifest["time"], stragglers)

    @property
    def rejected(self) -> int:
        """How many of its own records were rejected."""
        return self.engine.counts.rejected - self.cursor.rejected_before

    def models(self) -> dict[str, dict[str, Any]]:
        return {name: registry.describe(learner) for name, learner in self.engine.learners.items()}

    def apart(self) -> Snapshot:
        """As it would be read from a file. It shares nothing with the run."""
        manifest, arrays = self.snapshot()
        manifest = msgspec.json.decode(msgspec.json.encode(manifest | {"time": self.time}))
        return Snapshot(manifest, {name: array.copy() for name, array in arrays.items()})

    def copy(self) -> "Run":
        return Run.restore(self.path, self.apart(), allow_pickle=True)

    def settled(self) -> "Run":
        """The run as it is shown and used: if its source has ended, no known label is held back.

        The stored run still holds them back, since the source may yet grow.
        """
        if not (self.cursor.ended and self.engine.timeline.holds_labels):
            return self
        run = self.copy()
        run.engine.flush()
        return run
