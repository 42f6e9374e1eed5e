"""One step of a run: a batch of records in, predictions out, and the state moved on.

Everything here obeys the one rule: the state depends on the settings and the sequence of records, and
not on how they are cut into batches.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct, convert, field

from stream_learn.data import values
from stream_learn.data.arrays import Arrays, Floats, Ints, nested, section
from stream_learn.data.batch import Batch, Reject
from stream_learn.data.durations import seconds
from stream_learn.data.errors import InputError
from stream_learn.data.rows import Levels, Rows
from stream_learn.data.schema.labels import Refusals, is_late, weights_of
from stream_learn.learners.encoded import Encoded, Records
from stream_learn.learners.encoder import MAX_CLASSES, Encoder
from stream_learn.learners.learner import Learner
from stream_learn.learners.model import Model
from stream_learn.pipeline.inputs import Inputs
from stream_learn.pipeline.late.delay import Delay
from stream_learn.pipeline.late.held import Events
from stream_learn.pipeline.late.join import Arrival, Join
from stream_learn.pipeline.scoring import baselines
from stream_learn.pipeline.scoring.board import Drift, Scoreboard
from stream_learn.pipeline.settings import LabelOptions

log = logging.getLogger(__name__)


class Recipe(Struct, kw_only=True):
    """The settings that a run keeps for life, beside its learners."""

    inputs: Inputs
    late: LabelOptions
    max_features: int
    threshold: float


class Counts(Struct):
    arrived: int = 0  # usable rows. A row's ticket is its number among them
    rejected: int = 0
    strays: dict[str, int] = field(default_factory=dict)


class Prepared(NamedTuple):
    """A batch, normalised. `rows` are those of its records at `kept`, with the derived features."""

    read: Rows
    labels: Floats  # of `read`
    rejects: dict[int, Reject]
    kept: Ints
    rows: Rows
    tickets: Ints
    weights: Floats | float  # of `rows`, once `--labels` has brought their labels


class Pass(NamedTuple):
    """Rows as the learners met them, and what each model and baseline had predicted for them."""

    tickets: Ints
    rows: Records
    predictions: Floats  # [series, row, class]


@dataclass(frozen=True)
class Step:
    prepared: Prepared
    arrivals: Pass
    taught: Pass  # the same as `arrivals`, unless labels come late
    drifts: list[Drift]


class Engine:
    def __init__(self, recipe: Recipe, learners: Mapping[str, Learner]) -> None:
        self.recipe, self.schema = recipe, recipe.inputs.schema
        self.classify = self.schema.task == "classification"
        self.features = recipe.inputs.features()
        options = self.schema.options
        self.encoder = Encoder(self.classify, values.level(options.positive), recipe.max_features, options.by)
        self.late = self._waiting_room(recipe.late)
        self.model = Model(self.encoder, learners)
        self.baselines = baselines.init()
        self.board = Scoreboard(
            self.model.labels + baselines.names(self.classify), self.classify, recipe.threshold
        )
        self.counts = Counts()

    def step(self, batch: Batch) -> Step:
        """Predict, score and learn each record in turn."""
        prepared = self.prepare(batch)
        rows, tickets = prepared.rows, prepared.tickets
        grows = np.ones(len(rows), np.bool_) if self.late else rows.weight > 0
        labels = prepared.labels if len(rows) == len(batch) else prepared.labels[prepared.kept]
        encoded = self.encoder.lay_out(rows, labels, grows)
        if isinstance(self.late, Join):
            events, done = self.late.schedule(encoded, tickets, prepared.weights, _arrivals(batch, prepared))
        elif self.late and len(rows):
            events, done = self.late.schedule(encoded, tickets, rows.time)
        else:
            taught = Pass(tickets, encoded.rows, self._predict_and_learn(encoded))
            return Step(prepared, taught, taught, self._score(taught))
        taught = self._play(events, done)
        arrivals = Pass(tickets, taught.rows[events.arrives], taught.predictions[:, events.arrives])
        return Step(prepared, arrivals, taught, self._score(taught))

    def prepare(self, batch: Batch) -> Prepared:
        """The part of a step that comes before the encoder."""
        read = self.schema.read(batch)
        labels, refusals = self.encoder.labels(read.y, read.weight), Refusals(batch)
        if self.classify:
            surplus = np.flatnonzero(np.isnan(labels) & (read.weight > 0))
            refusals.add(surplus, f"its class is new, and there are {MAX_CLASSES} already")
        weights = weights_of(self.schema, batch) if isinstance(self.late, Join) else None
        if weights is not None:
            refusals.add_bad_weights(weights, self.schema.options)
        rejects = dict(sorted((refusals.rejects | read.rejects).items()))
        wanted = ~is_late(batch)
        wanted[list(rejects)] = False
        kept = np.flatnonzero(wanted)
        rows = self.features.derive(read if len(kept) == len(batch) else read[kept])
        tickets = np.arange(self.counts.arrived, self.counts.arrived + len(kept))
        self.counts.arrived += len(kept)
        self.counts.rejected += len(rejects)
        if read.strays:
            self.counts.strays = dict(Counter(self.counts.strays) + Counter(read.strays))
        return Prepared(read, labels, rejects, kept, rows, tickets, 1.0 if weights is None else weights[kept])

    def flush(self) -> Pass | None:
        """Learn the labels that `--delay` still holds back, because the source has ended."""
        if not isinstance(self.late, Delay):
            return None
        taught = self._play(*self.late.flush())
        self._score(taught)
        return taught

    def warm_up(self) -> None:
        """Load the kernels, which would otherwise delay the first rows."""
        nothing = self.encoder.lay_out(Rows(np.zeros(0), np.zeros(0)), np.zeros(0), np.zeros(0, np.bool_))
        self._score(Pass(np.zeros(0, np.int64), nothing.rows, self._predict_and_learn(nothing)))

    @property
    def unlabelled(self) -> int:
        return self.counts.arrived - self.encoder.rows - (len(self.late.held) if self.late else 0)

    def _predict_and_learn(self, encoded: Encoded, events: Events | None = None) -> Floats:
        out = np.empty((len(self.board.series), len(encoded.rows), self.model.outputs))
        # With --labels, a million waiting rows would need a forecast for every lane.
        recall = partial(self.late.held.exchange, events) if events and isinstance(self.late, Delay) else None
        self.model.run(encoded, out, recall)
        baselines.predict(self.baselines, self.classify, encoded.rows, out[-2], out[-1])
        return out

    def _play(self, events: Events, done: Ints) -> Pass:
        """Predict arriving rows and learn waiting ones, which are scored by what was said when they came."""
        assert self.late
        encoded = self.late.held.lay_out(events)
        out = self._predict_and_learn(encoded, events)
        self.late.held.exchange(events, "", np.moveaxis(out, 0, -1))
        self.late.held.release(done)
        return Pass(events.tickets, encoded.rows, out)

    def _score(self, taught: Pass) -> list[Drift]:
        return self.board.add(taught.rows, taught.predictions, self.encoder.positive)

    def _waiting_room(self, late: LabelOptions) -> Delay | Join | None:
        if late.labels:
            wait = seconds(late.label_wait) if late.label_wait else math.inf
            return Join(wait, self._default_label(late.default_label), late.max_waiting)
        return Delay(self.recipe.inputs.delay, late.max_waiting) if self.recipe.inputs.delay else None

    def _default_label(self, text: str | None) -> float | None:
        if text is None:
            return None
        y = Levels.of([values.level(text)]) if self.classify else np.array([values.number(text)])
        if math.isnan(label := self.encoder.labels(y, np.ones(1))[0]):
            raise InputError(f"--default-label {text!r} is no label for {self.schema.task}. Check --task.")
        return float(label)

    def _parts(self) -> dict[str, Any]:
        parts = {"encoder": self.encoder, "features": self.features, "scores": self.board, "late": self.late}
        return {name: part for name, part in parts.items() if part is not None}

    def digest(self) -> str:
        return self.model.digest(self.features.dump()[1])

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        dumps = {name: part.dump() for name, part in self._parts().items()}
        names = {name: dump[0] for name, dump in dumps.items()} | {"counts": self.counts}
        arrays = nested(model=self.model.dump(), **{name: dump[1] for name, dump in dumps.items()})
        return names | {"learners": list(self.model.members)}, arrays | {"baselines": self.baselines}

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        """Take up a `dump`. A learner that is not in it starts cold."""
        for name, part in self._parts().items():
            if name in names:
                part.restore(names[name], section(arrays, name))
        self.model.restore(names["learners"], section(arrays, "model"))
        self.baselines, self.counts = arrays["baselines"], convert(names["counts"], Counts)
        if self.late and names["learners"] != list(self.model.members):
            self.late.held.forget()


def _arrivals(batch: Batch, prepared: Prepared) -> Iterator[Arrival]:
    """The batch's usable rows and labels, in order."""
    read, stamps = prepared.read, batch.places.timestamp
    assert stamps is not None  # only a topic has late labels
    tickets = np.full(len(batch), -1)
    tickets[prepared.kept] = prepared.tickets
    ids = pa.nulls(len(batch)) if read.ids is None else read.ids
    columns = (column.tolist() for column in (ids, tickets, prepared.labels, read.weight, stamps / 1000))
    return (
        Arrival(*cells) for i, cells in enumerate(zip(*columns, strict=True)) if i not in prepared.rejects
    )
