"""One learner at work: its state, and the mix of its lanes."""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from stream_learn.data.arrays import Arrays, Floats
from stream_learn.learners import mixer
from stream_learn.learners.encoded import Encoded
from stream_learn.learners.lanes import aligned, packed, room_for
from stream_learn.learners.learner import Learner, Shape

log = logging.getLogger(__name__)

Recall: TypeAlias = Callable[[str, Floats, slice], None]
"""Given a name, forecasts and which rows they are for, puts back those made when the rows first came."""


class Member:
    def __init__(self, label: str, learner: Learner, shape: Shape, stored: Arrays | None = None) -> None:
        self.label, self.learner, self.shape = label, learner, shape
        self.seconds = 0.0  # spent in `run`, by this process
        if stored is None:
            self.reset()
        else:
            self.mix = {name: stored[name] for name in mixer.init(1)}
            self.state = learner.fetch({name: stored[name] for name in stored if name not in self.mix})
            self._bind()

    def reset(self) -> None:
        self.state = self.learner.init(self.shape)
        self.mix = mixer.init(len(self.learner.lanes(self.shape)))
        self._bind()

    def grow(self, shape: Shape) -> None:
        if self.shape.slots <= (most := self.learner.max_slots) < shape.slots:
            log.warning(f"{self.label} uses only the first {most} features. Use lms for more.")
        self.state, self.shape = self.learner.grow(self.state, shape), shape
        self._bind()

    def _bind(self) -> None:
        self.state = {name: aligned(it) if it.dtype == np.float64 else it for name, it in self.state.items()}
        self.forecast = self.learner.bind(self.state, self.shape)
        self.combine = mixer.bind(self.mix, bool(self.shape.classes), self.learner.raw)

    def run(self, encoded: Encoded, part: slice, out: Floats, recall: Recall | None) -> None:
        """Predict, then learn, each row of a part of the batch."""
        began, rows, out = time.perf_counter(), encoded.rows[part], out[part]
        forecasts = room_for((*out.shape, self.mix["shares"].shape[1]))
        if self.shape.classes:
            forecasts.fill(0.0)
        self.forecast(rows, encoded.entries, packed(forecasts))
        if recall:
            recall(self.label, forecasts, part)
        self.combine(rows, packed(forecasts), out)
        self.seconds += time.perf_counter() - began

    @property
    def shares(self) -> Floats:
        """Each lane's share of the prediction."""
        return self.mix["shares"][0] / self.mix["shares"][0].sum()

    def lead(self) -> dict[str, Any]:
        best = int(self.shares.argmax())
        return {"leader": self.learner.lanes(self.shape)[best], "share": float(self.shares[best])}

    def dump(self) -> Arrays:
        return self.learner.store(self.state) | self.mix
