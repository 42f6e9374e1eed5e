"""Adds to each row's forecast from the past: the effect of its columns, its band, and its scores."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, nested, section
from stream_learn.base.compiling.together import compiling_together
from stream_learn.data.batch import Batch
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.encoded import ROW
from stream_learn.engine.engine import Engine
from stream_learn.engine.forecasting import advice
from stream_learn.engine.forecasting.advice import WITHOUT_COLUMNS
from stream_learn.engine.forecasting.bands import BandBasis, StepBands
from stream_learn.engine.forecasting.effects import Effects
from stream_learn.engine.forecasting.scores import StepBoard
from stream_learn.engine.lineup import Lineup
from stream_learn.engine.recipe import Recipe
from stream_learn.engine.scoring.board import Drift
from stream_learn.engine.step import Predicted, Prepared, Step
from stream_learn.features.forecasts.forecasts import column
from stream_learn.learners.parts.learner import Learner
from stream_learn.learners.registry import BLEND


class ForecastEngine(Engine):
    """It has learners only if there are other columns."""

    board: StepBoard

    def __init__(self, recipe: Recipe, learners: Mapping[str, Learner]) -> None:
        super().__init__(recipe, learners, storable=False)
        assert self.features.forecasts
        self.forecasts, self.horizon = self.features.forecasts, self.features.forecasts.horizon
        self.names = [WITHOUT_COLUMNS, *self.models.names] if learners else [BLEND]
        series = [*self.names, *self.task.baselines]
        self.board = StepBoard(series, self.task, self.horizon, recipe.quantiles)
        self._bands = StepBands(self.horizon, [WITHOUT_COLUMNS], recipe.quantiles)
        self._effects = Effects(self.models, self.forecasts, recipe.quantiles) if learners else None
        self._labelled = self._unplaced = 0

    def prepare(self, batch: Batch) -> Prepared:
        """A labelled row that has no place in a series is rejected."""
        prepared = super().prepare(batch)
        unplaced = advice.unplaced(prepared, self.schema)
        self.counts.rejected += len(unplaced)
        self._unplaced += len(unplaced)
        self._labelled += int(np.count_nonzero(prepared.rows.weight)) - len(unplaced)
        return prepared._replace(rejects=dict(sorted((prepared.rejects | unplaced).items())))

    def _learn(self, prepared: Prepared, hours: Floats) -> tuple[Predicted, Predicted, list[Drift]]:
        """Each row is scored as it arrives, by the forecast that stood for it."""
        said = self._take(prepared.rows, prepared.seqs)
        return said, said, []

    def _take(self, rows: Rows, seqs: Ints) -> Predicted:
        assert not isinstance(rows.y, Levels)
        forecast, naive, last = (rows.numbers[column(fact)] for fact in ("forecast", "naive", "last"))
        y, centres = np.where(np.isnan(forecast), np.nan, rows.y), forecast[None]
        quantiles = self._bands.run(rows, seqs, BandBasis.of(rows, y), centres)
        if self._effects:
            centres, quantiles = _beside(centres, quantiles, *self._effects.run(rows, seqs, y, quantiles))
        scored = np.zeros(len(rows), ROW)
        scored["y"], scored["given"] = y, ~np.isnan(y)
        said = Predicted(seqs, scored, np.vstack([centres, naive, last])[:, :, None], quantiles)
        self.board.add_steps(said, rows.numbers[column("step")], rows.numbers[column("change")])
        return said

    def predict(self, rows: Rows, *, fresh: bool = False, bare: bool = False) -> dict[str, Prediction]:
        centres, unclipped = rows.numbers[column("forecast")][None], np.zeros(len(rows), np.bool_)
        quantiles = self._bands.answer(BandBasis.of(rows, np.full(len(rows), np.nan)), centres)
        if self._effects:
            corrected = self._effects.answer(self.features.keyed(rows), quantiles)
            centres, quantiles = _beside(centres, quantiles, *corrected)
        bands = (dict(zip(self._bands.levels, own.T, strict=True)) for own in quantiles.swapaxes(0, 1))
        each = zip(self.names, centres, bands, strict=True)
        return {name: Prediction(centre[:, None], None, band, unclipped) for name, centre, band in each}

    def warm_up(self) -> None:
        with compiling_together():
            no_rows = self.intake.ask(Rows(np.zeros(0), np.zeros(0)))
            self._take(no_rows, np.zeros(0, np.int64))
            self.watch.warm_up()

    def _answer_to(self, made_up: Rows) -> Floats:
        """A row without a past has no forecast."""
        return np.full((len(made_up), 1), np.nan)

    def warnings(self, step: Step) -> Iterator[str]:
        yield from super().warnings(step)
        yield from advice.on_rows(self.forecasts, self.rows)

    def verdicts(self) -> Iterator[str]:
        yield from advice.on_scores(self.board, self.names)

    def shortfall(self, name: str, *, fresh: bool = False) -> str | None:
        return advice.shortfall(self.board, name)

    @property
    def rows(self) -> int:
        return self._labelled

    @property
    def clipped(self) -> int:
        return self.forecasts.count("clipped")

    @property
    def unlabelled(self) -> int:
        return self.timeline.arrived - self._labelled - self._unplaced

    def knows(self, column: str, level: str) -> bool:
        """A series may have begun since the snapshot. One that is unknown gets a `reason` instead."""
        is_of_time = column.rpartition(".")[0] == self.schema.options.time
        return is_of_time or column == self.schema.options.by or super().knows(column, level)

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        names, arrays = super().dump()
        names["forecasts"] = {"labelled": self._labelled, "unplaced": self._unplaced}
        for name, part in (("bands", self._bands), ("effects", self._effects)):
            if part:
                learnt, waiting = part.dump()
                arrays |= nested(**{name: learnt, f"round/{name}": waiting})
        return names, arrays

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        """Without its `round`, no row waits."""
        super().restore(names, arrays)
        self._labelled, self._unplaced = names["forecasts"]["labelled"], names["forecasts"]["unplaced"]
        self._bands.restore(self._bands.models, section(arrays, "bands"), section(arrays, "round/bands"))
        if self._effects:
            before = Lineup(names["learners"], names["shadows"])
            stored = section(arrays, "effects"), section(arrays, "round/effects")
            self._effects.restore(before.names, *stored, same_blend=before == self.models.lineup)


def _beside(
    centres: Floats, quantiles: Floats, more: Floats, more_quantiles: Floats
) -> tuple[Floats, Floats]:
    """The predictions and quantiles of some models, and then those of more."""
    return np.vstack([centres, more]), np.hstack([quantiles, more_quantiles])
