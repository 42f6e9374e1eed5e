"""A model is one learner at work: its state, and the mix of its lanes."""

import logging
import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from stream_learn.base.arrays import Arrays, Floats
from stream_learn.base.lanes import aligned, packed, room_for
from stream_learn.encoding.encoded import Encoded
from stream_learn.learners.parts import mixer
from stream_learn.learners.parts.learner import Dimensions, Learner

log = logging.getLogger(__name__)

Recall: TypeAlias = Callable[[str, Floats, slice], None]
"""Given a name, forecasts and which rows they are for, puts back those made when the rows first came."""


class Model:
    def __init__(self, name: str, learner: Learner, dims: Dimensions, stored: Arrays | None = None) -> None:
        self.name, self.learner, self.dims = name, learner, dims
        self.seconds = 0.0  # spent in `run`, by this process
        if stored is None:
            self.reset()
        else:
            self.mix = {name: stored[name] for name in mixer.init(1)}
            self.state = learner.fetch({name: stored[name] for name in stored if name not in self.mix})
            self._bind()

    def reset(self) -> None:
        self.state = self.learner.init(self.dims)
        self.mix = mixer.init(len(self.learner.describe_lanes(self.dims)))
        self._bind()

    def grow(self, dims: Dimensions) -> None:
        if self.dims.slots <= (most := self.learner.max_slots) < dims.slots:
            log.warning(f"{self.name} uses only the first {most} features. Use lms for more.")
        self.state, self.dims = self.learner.grow(self.state, dims), dims
        self._bind()

    def _bind(self) -> None:
        self.state = {name: aligned(it) if it.dtype == np.float64 else it for name, it in self.state.items()}
        self.forecast = self.learner.bind(self.state, self.dims)
        self.combine = mixer.bind(self.mix, bool(self.dims.classes), self.learner.raw)

    def run(self, encoded: Encoded, part: slice, out: Floats, recall: Recall | None) -> None:
        """Predict, then learn, each row of a part of the batch."""
        began, rows, out = time.perf_counter(), encoded.rows[part], out[part]
        forecasts = room_for((*out.shape, self.mix["shares"].shape[1]))
        if self.dims.classes:
            forecasts.fill(0.0)
        self.forecast(rows, encoded.entries, packed(forecasts))
        if recall:
            recall(self.name, forecasts, part)
        self.combine(rows, packed(forecasts), out)
        self.seconds += time.perf_counter() - began

    @property
    def shares(self) -> Floats:
        """Each lane's share of the prediction."""
        return mixer.shares(self.mix)

    def dump(self) -> Arrays:
        return self.learner.store(self.state) | self.mix
