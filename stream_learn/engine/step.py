"""What a batch has become at each stage of a step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_learn.alarms.watch import Shift
from stream_learn.base.arrays import Bools, Floats, Ints, RecArray, picked
from stream_learn.data.batch import Batch, Reject
from stream_learn.data.rows import Rows
from stream_learn.engine.scoring.board import Drift
from stream_learn.timeline.events import Events


class Prepared(NamedTuple):
    """A batch, normalised. `rows` are those of its records at `kept`, with the derived features."""

    batch: Batch
    read: Rows
    rejects: dict[int, Reject]
    kept: Ints
    rows: Rows
    events: Events
    is_repeat: Bools  # the records that were left out, since they had come before

    @property
    def repeated(self) -> int:
        return int(self.is_repeat.sum())

    @property
    def seqs(self) -> Ints:
        """Of `rows`."""
        return self.events.seqs[self.events.arrives]


class Predicted(NamedTuple):
    """Rows as the learners met them, and what each model and baseline had predicted for them."""

    seqs: Ints
    rows: RecArray
    predictions: Floats  # [series, row, class]
    quantiles: Floats  # [row, model, quantile]; of no models, for classes
    thresholds: Floats = np.zeros((0, 0))  # [model, row]; of no models, without `--alert-rate`

    def only(self, chosen: Bools) -> "Predicted":
        thresholds = self.thresholds[:, chosen] if len(self.thresholds) else self.thresholds
        said = self.predictions[:, chosen], self.quantiles[chosen], thresholds
        return Predicted(self.seqs[chosen], picked(self.rows, chosen), *said)


@dataclass(frozen=True)
class Step:
    prepared: Prepared
    arrivals: Predicted
    taught: Predicted  # the same as `arrivals`, unless labels come late
    drifts: list[Drift]  # of the errors
    shifts: list[Shift]  # of the inputs
