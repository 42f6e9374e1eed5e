"""Takes the models' stale copies, and teaches the stored mixes and bands by what those say."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, RecArray, picked
from stream_learn.encoding.encoded import ENTRY, Encoded
from stream_learn.encoding.frozen import FROZEN, as_then, freeze
from stream_learn.engine.model import Model
from stream_learn.engine.scaled import Scaled
from stream_learn.mixing.bands import Bands
from stream_learn.mixing.mix import Mix, blinded, side_by_side
from stream_learn.mixing.staleness import Staleness


class Judged(NamedTuple):
    """Some rows of a stretch, and what the copies made of them."""

    chosen: Ints
    encoded: Encoded  # scaled as when the copies were taken
    answers: Floats  # [row, class], of the model that answers
    trusted: Bools  # whether it was in no doubt


class Judge:
    def __init__(
        self, members: Sequence[Model], blend: Mix | None, bands: Bands | None, blended: slice
    ) -> None:
        """`blended` are those of the members that the blend mixes."""
        self._members, self._blend, self._bands, self._blended = members, blend, bands, blended
        self.staleness = Staleness(len(members), bool(members and members[0].dims.classes))
        self._scales = np.zeros(0, FROZEN)  # when the copies were taken, if any were
        self.latest: Judged | None = None  # of the last stretch

    def copy(self, scales: RecArray) -> None:
        self.staleness.copied()
        self._scales = freeze(scales)
        for model in self._members:
            model.freeze()
        if self._blend:
            self._blend.freeze()

    def run(self, scaled: Scaled, outputs: int) -> None:
        self.latest = None
        chosen, counts = self.staleness.count(scaled.encoded.rows)
        if len(self._scales) and len(chosen):
            self._judge(scaled, chosen, counts, outputs)

    def _judge(self, scaled: Scaled, chosen: Ints, counts: Floats, outputs: int) -> None:
        sample = Encoded(picked(scaled.encoded.rows, chosen), scaled.batch.entries)
        rows, entries = as_then(self._scales, sample)
        rows["weight"] *= counts
        blind = Encoded(blinded(rows), entries)
        out = np.empty((len(self._members), len(rows), outputs))
        for model, predictions in zip(self._members, out, strict=True):
            own = blind
            if model.learner.raw and scaled.unscaled:
                own = Encoded(blinded(scaled.unscaled.rows[chosen]), scaled.unscaled.entries)
            model.judge(rows, own, predictions)
        if self._blend:
            self._blend.judge(rows, blind.rows, side_by_side(out[self._blended]), out[-1])
        trusted = self.staleness.score(rows, out)
        self.latest = Judged(chosen, Encoded(rows, entries), out[-1], trusted)
        if self._bands:
            self._bands.run(Encoded(picked(rows, trusted), entries), out[:, trusted, 0])

    def warm_up(self, no_rows: RecArray, outputs: int) -> None:
        as_then(self._scales, Encoded(no_rows, np.zeros(0, ENTRY)))
        self.staleness.score(no_rows, np.empty((len(self._members), 0, outputs)))

    def dump(self) -> Arrays:
        return self.staleness.dump() | {"frozen": self._scales}

    def restore(self, arrays: Arrays, *, same_models: bool) -> None:
        self.staleness.restore(arrays, same_models=same_models)
        self._scales = arrays["frozen"].view(FROZEN)
