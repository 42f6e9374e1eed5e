"""The quantiles of several models, around either their running answers or their stored ones."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, RecArray, copy_into, nested, section
from stream_learn.base.kernel import bound
from stream_learn.data.prediction import with_bounds
from stream_learn.encoding.encoded import Encoded
from stream_learn.mixing import quantiles
from stream_learn.mixing.mix import Recall
from stream_learn.mixing.quantiles import CENTRE

ALL_SAMPLED = 16_384  # rows. Then, unless quantiles are asked for, a falling share of rows keeps a band up
FEW_ERRORS = 100  # until a band has learnt from so many, a learner's exact quantiles are better
_AT_ONCE = np.zeros(0, np.int64)


class Bands:
    def __init__(
        self, models: int, asked: Sequence[float], slots: int, *, stale: bool, widened: bool = False
    ) -> None:
        self.levels, self._stale, self._widened = with_bounds(asked), stale, widened
        self._state = quantiles.init(models, slots, len(self.levels))
        self._sample = np.array([0.0, math.inf if asked or stale else ALL_SAMPLED])
        self._run = self._kernel(self._sample)

    @property
    def learnt(self) -> Floats:
        """How many rows each model's band has learnt from."""
        return self._state["learnt"]

    def grow(self, slots: int) -> None:
        self._state = copy_into(quantiles.init(len(self.learnt), slots, len(self.levels)), self._state)
        self._run = self._kernel(self._sample)

    def run(
        self, encoded: Encoded, centres: Floats, recall: Recall | None = None, part: slice = slice(None)
    ) -> Floats:
        """`[row, model, quantile]` around `centres[model, row]`. A row that has waited gets those it had."""
        rows, said = encoded.rows[part], self._room(len(encoded.rows[part]))
        origins = recall.origins(part) if recall else _AT_ONCE
        if recall:
            recall.exchange("quantiles", said, part)
        self._run(rows, encoded.entries, np.ascontiguousarray(centres[:, part]), origins, said)
        if recall:
            recall.exchange("quantiles", said, part)
        return said[:, :, :CENTRE]

    def answer(self, blind: Encoded, centres: Floats) -> Floats:
        """As `run`, for every row. Nothing changes."""
        kept, self._sample[1] = self._sample.copy(), math.inf
        said = self.run(blind, centres)
        self._sample[:] = kept
        return said

    def answering(self, centres: Floats) -> tuple[Callable[[RecArray, RecArray], None], Floats]:
        """As `answer`, for one row at a time: a function of its rows and entries, and where that writes."""
        said, run = self._room(1), self._kernel(np.array([0.0, math.inf]))

        def answer(rows: RecArray, entries: RecArray) -> None:
            said.fill(np.nan)
            run(rows, entries, centres, _AT_ONCE, said)

        return answer, said[:, :, :CENTRE]

    def dump(self) -> Arrays:
        return self._state | {"levels": np.array(self.levels), "arrived": self._sample[:1]}

    def restore(self, stored: Arrays, places: Sequence[int | None]) -> None:
        """`places` are those of the models in a `dump`. A model or a quantile that is new starts cold."""
        _, ours, theirs = np.intersect1d(self.levels, stored["levels"], return_indices=True)
        self._sample[0] = stored["arrived"][0]
        for model, old in enumerate(places):
            if old is not None:
                self.learnt[model] = stored["learnt"][old]
                self._state["swings"][model] = stored["swings"][old]
                self._state["corrections"][model, ours] = stored["corrections"][old, theirs]
                for name in ("weights", "gains"):
                    self._state[name][model][:, [0, *ours + 1]] = stored[name][old][:, [0, *theirs + 1]]

    def _room(self, rows: int) -> Floats:
        return np.full((rows, len(self.learnt), len(self.levels) - CENTRE), np.nan)

    def _kernel(self, sample: Floats) -> Callable[..., None]:
        parts = quantiles.bind(self._state, sample, self.levels, stale=self._stale, widened=self._widened)
        return bound(quantiles.run, *parts)


class BothBands:
    """Those around the models' fresh answers, and those around their stored ones."""

    def __init__(self, models: int, asked: Sequence[float], slots: int) -> None:
        self._models, self._asked = models, asked
        self.fresh = Bands(models, asked, slots, stale=False)
        self.start_stored(slots)

    def start_stored(self, slots: int) -> None:
        self.stored = Bands(self._models, self._asked, slots, stale=True, widened=True)

    def grow(self, slots: int) -> None:
        self.fresh.grow(slots)
        self.stored.grow(slots)

    def dump(self) -> Arrays:
        return nested(fresh_bands=self.fresh.dump(), stored_bands=self.stored.dump())

    def restore(self, arrays: Arrays, places: Sequence[int | None]) -> None:
        """One that is not among the arrays stays cold."""
        for name, bands in (("fresh_bands", self.fresh), ("stored_bands", self.stored)):
            if found := section(arrays, name):
                bands.restore(found, places)
