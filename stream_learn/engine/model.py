"""A model is one learner at work: its state, a stale copy of that, and the mix of its lanes."""

import logging
import time
from collections.abc import Sequence

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, RecArray, nested, section
from stream_learn.base.lanes import aligned, packed, room_for
from stream_learn.encoding.encoded import Encoded
from stream_learn.learners.parts.learner import Dimensions, Kernel, Learner
from stream_learn.mixing.mix import Mix, Recall
from stream_learn.mixing.mixer import ARRAYS

log = logging.getLogger(__name__)

_KEPT_BITS = np.uint64(0xFFFFFF << 40)  # of each float in a stale copy's tables: four digits, at any size


class Model:
    def __init__(self, name: str, learner: Learner, dims: Dimensions, stored: Arrays | None = None) -> None:
        self.name, self.learner, self.dims = name, learner, dims
        self.lanes = len(learner.describe_lanes(dims))
        self.seconds = 0.0  # spent in `run`, by this process
        self.reset(stored)

    @property
    def haste(self) -> tuple[bool, float]:
        """Sorts the slowest first. A pickled model holds the GIL, so the caller's thread should run it."""
        return not self.learner.pickled, -self.seconds

    def reset(self, stored: Arrays | None = None) -> None:
        own = {
            name: array for name, array in (stored or {}).items() if name not in ARRAYS and "/" not in name
        }
        self.state = self.learner.fetch(own) if stored else self.learner.init(self.dims)
        self.mix = Mix(self.name, self.lanes, bool(self.dims.classes), self.learner.raw, stored)
        copy = section(stored or {}, "copy")
        copy |= {name: _from_high(copy[name]) for name in copy.keys() & self.learner.tables}
        self._bind(self.learner.fetch(own | copy) if copy else {})

    def grow(self, dims: Dimensions) -> None:
        if self.dims.slots <= (most := self.learner.max_slots) < dims.slots:
            log.warning(f"{self.name} uses only the first {most} features. Use lms for more.")
        self.state, self.dims = self.learner.grow(self.state, dims), dims
        self._bind(self._copy and self.learner.grow(self._copy, dims))
        self._round_copy()

    def expect_features(self, used: int) -> None:
        self.state = self.learner.silenced(self.state, used)
        self._bind(self._copy and self.learner.silenced(self._copy, used))

    def freeze(self) -> None:
        """Take a new stale copy."""
        self.mix.freeze()
        if self._copy and not self.learner.pickled:
            for name in self._copy.keys() - self.learner.training_only:
                self._copy[name][...] = self.state[name]
        else:
            self._bind_copy(self.learner.fetch(self.learner.store(self.state)))
        self._round_copy()

    def _round_copy(self) -> None:
        for name in self._copy.keys() & self.learner.tables:
            bits = self._copy[name].view(np.uint64)
            bits &= _KEPT_BITS

    def run(self, encoded: Encoded, out: Floats, recall: Recall | None, part: slice) -> None:
        """Predict, then learn, each row. They are this part of a batch."""
        began = time.perf_counter()
        self.mix.run(encoded.rows, self._forecasts(self.forecast, *encoded, out), out, recall, part)
        self.seconds += time.perf_counter() - began

    def judge(self, rows: RecArray, blind: Encoded, out: Floats) -> None:
        """Have the stale copy predict these rows, and teach the stored mix by that."""
        self.mix.judge(rows, blind.rows, self._forecasts(self._stale_forecast, *blind, out), out)

    def answer(self, blind: Encoded, out: Floats, *, fresh: bool) -> None:
        self.mix.answer(blind.rows, self._forecasts(self.forecast, *blind, out), out, fresh=fresh)

    def quantiles(self, blind: Encoded, centres: Floats, levels: Sequence[float]) -> Floats | None:
        """`[row, quantile]`, if the learner has a theory of its errors."""
        if (margins := self.learner.margins(self.state, blind, levels)) is None:
            return None
        floors = np.where(blind.rows["nonnegative"] & (not self.learner.raw), 0.0, -np.inf)
        return np.maximum(centres[:, None] + margins, floors[:, None])

    def learnt(self) -> Arrays:
        """What the digest covers."""
        return self.learner.store(self.state) | self.mix.fresh.state

    def dump(self) -> Arrays:
        copy = self._copy and self.learner.store(self._copy)
        copy = {name: array for name, array in copy.items() if name not in self.learner.training_only}
        copy |= {name: high_halves(copy[name]) for name in copy.keys() & self.learner.tables}
        return self.learner.store(self.state) | self.mix.dump() | nested(copy=copy)

    def _forecasts(self, kernel: Kernel, rows: RecArray, entries: RecArray, like: Floats) -> Floats:
        forecasts = room_for((len(rows), like.shape[1], self.lanes))
        if self.dims.classes:
            forecasts.fill(0.0)
        kernel(rows, entries, packed(forecasts))
        return forecasts

    def _bind(self, copy: Arrays) -> None:
        self.state = {name: _own(array) for name, array in self.state.items()}
        self.forecast = self.learner.bind(self.state, self.dims)
        self._bind_copy(copy)

    def _bind_copy(self, copy: Arrays) -> None:
        shared = self.learner.training_only
        self._copy = {
            name: self.state[name] if name in shared else _own(array) for name, array in copy.items()
        }
        if copy:
            self._stale_forecast = self.learner.bind(self._copy, self.dims)


def high_halves(table: Floats) -> Ints:
    """Each float's first 32 bits, which is all that a snapshot holds of a stale copy's tables."""
    return (table.view(np.uint64) >> 32).astype(np.uint32)


def _from_high(high: Ints) -> Floats:
    return (high.astype(np.uint64) << 32).view(np.float64)


def _own(array: RecArray) -> RecArray:
    return aligned(array) if array.dtype == np.float64 else array.copy()
