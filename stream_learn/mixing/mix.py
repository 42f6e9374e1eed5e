"""Two mixes of the same forecasters: one for the very next row, and one for a model that is stored."""

from typing import Protocol

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, RecArray, copied, nested, section
from stream_learn.base.lanes import packed
from stream_learn.learners.registry import BLEND
from stream_learn.mixing.mixer import ARRAYS, BOTH, STACK, TRACK, Mixer

# How firmly a stored mix keeps to its first shares. Higher heeds luck less, and drift too.
LANE_LEANING, BLEND_LEANING = 0.3, 0.003


class Recall(Protocol):
    """Remembers what was said of rows as they arrived, for when their labels come."""

    def exchange(self, name: str, forecasts: Floats, part: slice) -> None:
        """Keep the forecasts of this part's arriving rows, and put back the others'."""

    def origins(self, part: slice) -> Ints:
        """For each row of the part: -1 if it arrives, else where in the part it did, or its own place."""

    def forget(self) -> None:
        """Drop all that is kept."""


class Mix:
    """The fresh mix is judged by the answers really given, and the stored one by stale forecasts."""

    def __init__(
        self, name: str, forecasters: int, of_classes: bool, raw: bool, stored: Arrays | None = None
    ) -> None:
        self._name, stored = name, stored or {}
        self.fresh = Mixer(
            forecasters, of_classes, raw, {key: stored[key] for key in ARRAYS if key in stored}
        )
        self._stored = Mixer(forecasters, of_classes, raw, section(stored, "stored"))
        self._serving = Mixer(forecasters, of_classes, raw)
        self._forecasters, self._has_learnt = forecasters, True  # since `_serving` took its shares

    def run(self, rows: RecArray, forecasts: Floats, out: Floats, recall: Recall | None, part: slice) -> None:
        """Mix `forecasts[row, class, forecaster]` into `out`, learning from each row in turn."""
        self._has_learnt = True
        if recall is None:
            return self.fresh.mix(BOTH, rows, packed(forecasts), out)
        recall.exchange(f"forecasts:{self._name}", forecasts, part)
        self.fresh.mix(TRACK, rows, packed(forecasts), out)
        recall.exchange(f"first:{self._name}", out, part)
        return self.fresh.mix(STACK, rows, packed(forecasts), out)

    def freeze(self) -> None:
        """The forecasters have been copied.

        The stored mix starts from the first lane, the steadiest, or from all models but the baselines.
        """
        self._has_learnt = True
        if self._name == BLEND:
            self._stored.lean(np.append(np.ones(self._forecasters - 1), 0.0), BLEND_LEANING)
        else:
            self._stored.lean(np.eye(self._forecasters)[0], LANE_LEANING)
            self._stored.heed_jitter(self.fresh)

    def judge(self, rows: RecArray, blind: RecArray, stale: Floats, out: Floats) -> None:
        """As `run`, for the stored mix and the copies' forecasts. `blind` are the rows without labels."""
        self._has_learnt = True
        self._stored.mix(TRACK, blind, packed(stale), out)
        self._stored.mix(STACK, rows, packed(stale), out)

    def answer(self, blind: RecArray, forecasts: Floats, out: Floats, *, fresh: bool) -> None:
        self.answering(fresh=fresh).mix(BOTH, blind, packed(forecasts), out)

    def answering(self, *, fresh: bool) -> Mixer:
        """Good until more is learnt."""
        if fresh:
            return self.fresh
        if self._has_learnt:
            self._serving.hold(self.shares(fresh=False))
            self._has_learnt = False
        return self._serving

    def shares(self, *, fresh: bool) -> Floats:
        """Before the first copy, the stored mix starts from the fresh one."""
        if fresh:
            return self.fresh.shares()
        return self._stored.shares(None if self._stored.leans else self.fresh.shares())

    def dump(self) -> Arrays:
        return self.fresh.state | nested(stored=self._stored.state)


def side_by_side(predictions: Floats) -> Floats:
    """From `[model, row, class]` to a copy that is `[row, class, model]`."""
    return predictions.transpose(1, 2, 0).copy()


def blinded(rows: RecArray) -> RecArray:
    """A copy from which nothing is learnt."""
    blind = copied(rows)
    blind["given"] = blind["counted"] = blind["weight"] = blind["renews"] = 0
    return blind
