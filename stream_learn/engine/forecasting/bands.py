"""The quantiles of forecasts: a run's usual bands, in units of each series' own error at that step."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, Ints
from stream_learn.base.hashing import evenly
from stream_learn.data.rows import Rows
from stream_learn.encoding.encoded import ENTRY, ROW, Encoded
from stream_learn.engine.waiting.held import Held
from stream_learn.features.forecasts.forecasts import column
from stream_learn.features.forecasts.horizon import Horizon
from stream_learn.mixing.bands import Bands
from stream_learn.mixing.mix import Recall
from stream_learn.timeline.events import Events
from stream_learn.timeline.rounds import Rounds

TEACHING = 2000  # rows of a round. More follow the latest round more closely, and its luck too
CAUTION = 1.15  # on the spread, which is of errors that the weights may since have learnt from
_MOST_ALIKE = 20  # steps of a round, which err together and so count as one row
_SLOTS = 3  # the intercept, and what `_encoded` makes of a row
_FEWEST_STEPS = 3  # of a series, before which nothing tells its spread


class BandBasis(NamedTuple):
    """What a band goes by, for some rows."""

    y: Floats
    spread: Floats
    step: Floats
    mean: Floats
    age: Floats
    floor: Floats

    @classmethod
    def of(cls, rows: Rows, y: Floats, share: Floats | float = 1.0) -> "BandBasis":
        """The models leave this `share` of the error of a forecast from the past."""
        spread, *others = (rows.numbers[column(fact)] for fact in cls._fields[1:])
        return cls(y, spread * share, *others)


class StepBands:
    def __init__(self, horizon: Horizon, models: Sequence[str], asked: Sequence[float]) -> None:
        self._horizon, self.models = horizon, models
        self._bands, self._held = Bands(len(models), asked, _SLOTS, stale=True), Held()
        self.levels, self._rounds = self._bands.levels, Rounds()

    def run(self, rows: Rows, seqs: Ints, basis: BandBasis, centres: Floats) -> Floats:
        """`[row, model, quantile]` around `centres[model, row]`. The labels teach after their round."""
        teaching = np.where(sampled(rows, seqs, self._horizon, TEACHING), basis.y, np.nan)
        events = self._rounds.advance(seqs, teaching, rows.numbers[column("opens")] == 1)
        bare = np.zeros(len(seqs), ROW)
        bare["given"] = 1.0
        self._held.add(Encoded(bare, np.zeros(0, ENTRY)), seqs)
        played = self._held.play(events, partial(self._play, events, basis, centres))
        return played.quantiles[events.arrives]

    def _play(
        self, events: Events, arriving: BandBasis, centres: Floats, held: Encoded, recall: Recall | None
    ) -> tuple[Floats, Floats]:
        """There are no predictions to keep, since a band keeps its own centres."""
        assert recall
        facts = np.full((len(events.seqs), len(arriving)), np.nan)
        facts[events.arrives] = np.column_stack(arriving)
        recall.exchange("basis", facts, slice(None))
        encoded, placed = self._encoded(BandBasis(*facts.T)), np.full((len(centres), len(facts)), np.nan)
        encoded.rows["given"], placed[:, events.arrives] = held.rows["given"], _banded(arriving, centres)
        return np.zeros((0, len(facts), 1)), self._bands.run(encoded, placed, recall)

    def answer(self, basis: BandBasis, centres: Floats) -> Floats:
        """As `run`, but nothing changes."""
        return self._bands.answer(self._encoded(basis), _banded(basis, centres))

    def _encoded(self, basis: BandBasis) -> Encoded:
        """The features by which a band may find the spread too wide or too narrow.

        None depends on the step, or the band could learn to narrow further ahead.
        """
        count, horizon = len(basis.y), self._horizon
        rows, entries = np.zeros(count, ROW), np.zeros((count, _SLOTS), ENTRY)
        rows["start"] = np.arange(count) * _SLOTS
        rows["stop"] = rows["start"] + _SLOTS
        youth = basis.step / (basis.step + basis.age)  # a young series has seen few errors so far ahead
        rows["y"], rows["centre"], rows["scale"] = basis.y, basis.mean, basis.spread * (CAUTION + youth)
        rows["weight"] = 1 / min(horizon.steps, _MOST_ALIKE)
        rows["nonnegative"] = basis.floor == 0
        features = [
            2 * horizon.steps / (horizon.steps + basis.age),
            2.0 * (basis.age < horizon.season + horizon.steps),  # some steps have had no season to go by
        ]
        entries["slot"] = np.arange(_SLOTS)
        entries["value"][:, 1:] = np.column_stack(features)
        return Encoded(rows, entries.ravel())

    def dump(self) -> tuple[Arrays, Arrays]:
        """What it has learnt, and the rows that wait."""
        return self._bands.dump(), self._held.dump() | {"pending": self._rounds.pending}

    def restore(self, models: Sequence[str], learnt: Arrays, waiting: Arrays) -> None:
        """Take up the `dump` of those models. Others start cold."""
        self._bands.restore(learnt, [models.index(it) if it in models else None for it in self.models])
        if waiting and models == self.models and tuple(learnt["levels"]) == self.levels:
            self._held.restore(waiting, with_answers=True)
            self._rounds = Rounds(waiting["pending"])


def sampled(rows: Rows, seqs: Ints, horizon: Horizon, most: int) -> Bools:
    """About so many rows of each round, evenly over its series and steps."""
    return np.asarray(evenly(seqs) * rows.numbers[column("series")] * horizon.steps < most)


def _banded(basis: BandBasis, centres: Floats) -> Floats:
    return np.where(basis.age >= _FEWEST_STEPS, centres, np.nan)
