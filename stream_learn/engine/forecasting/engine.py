"""Adds to each row's forecast from the past: the effect of its columns, its band, and its scores."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, nested, section
from stream_learn.base.compiling.together import compiling_together
from stream_learn.data.batch import Batch
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.encoded import ROW, Encoded
from stream_learn.engine.engine import Engine
from stream_learn.engine.forecasting import advice
from stream_learn.engine.forecasting.advice import WITHOUT_COLUMNS
from stream_learn.engine.forecasting.bands import Basis, StepBands
from stream_learn.engine.forecasting.effects import Effects
from stream_learn.engine.forecasting.scores import StepBoard
from stream_learn.engine.recipe import Recipe
from stream_learn.engine.scoring.board import Drift
from stream_learn.engine.step import Predicted, Prepared, Step
from stream_learn.features.forecasts.forecasts import column
from stream_learn.learners.parts.learner import Learner
from stream_learn.learners.registry import BLEND
from stream_learn.mixing.mix import Recall
from stream_learn.timeline.events import Events
from stream_learn.timeline.rounds import Rounds

_MOST_EVENTS = 16_384  # at once. A round of many series leaves all together


class ForecastEngine(Engine):
    """It has learners only if there are other columns."""

    board: StepBoard

    def __init__(self, recipe: Recipe, learners: Mapping[str, Learner]) -> None:
        super().__init__(recipe, learners, storable=False)
        assert self.features.forecasts
        self.forecasts, self.horizon = self.features.forecasts, self.features.forecasts.horizon
        self.names = [WITHOUT_COLUMNS, *self.models.names] if learners else [BLEND]
        series = [*self.names, *self.task.baselines]
        self.board = StepBoard(series, self.task, self.horizon.steps, recipe.quantiles)
        self._effects = Effects(self.forecasts, str(self.schema.options.time))
        self._bands, self._rounds = StepBands(self.horizon, len(self.names), recipe.quantiles), Rounds()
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
        y = np.where(np.isnan(rows.numbers[column("forecast")]), np.nan, rows.y)
        centres = self._series(rows, self._errors(rows, seqs, y))
        quantiles = self._widened(rows, centres, self._bands.run(rows, seqs, y, centres))
        scored = np.zeros(len(rows), ROW)
        scored["y"], scored["given"] = y, ~np.isnan(y)
        said = Predicted(seqs, scored, centres[:, :, None], quantiles)
        self.board.add_steps(said, rows.numbers[column("step")], rows.numbers[column("change")])
        return said

    def _errors(self, rows: Rows, seqs: Ints, y: Floats) -> Floats:
        """`[model, row]`: what the learners expect of these rows, which they learn after their round."""
        if not self.learners:
            return np.zeros((0, len(rows)))
        errors = np.where(self._effects.given(rows), self._effects.errors(rows, y), np.nan)
        self._held.add(self.encoder.lay_out(self._effects.features(rows), errors, ~np.isnan(errors)), seqs)
        events = self._rounds.advance(seqs, errors, rows.numbers[column("opens")] == 1)
        said = [self._held.play(part, self._teach).only(part.arrives) for part in _in_parts(events)]
        return np.concatenate([it.predictions[: len(self.models.names), :, 0] for it in said], axis=1)

    def _teach(self, encoded: Encoded, recall: Recall | None) -> tuple[Floats, Floats]:
        out = np.zeros((len(self.models.names) + len(self.task.baselines), len(encoded.rows), 1))
        return out, self.models.teach(self.models.scale(encoded), out, recall)

    def _series(self, rows: Rows, errors: Floats) -> Floats:
        """`[series, row]`, in the order of the board's."""
        forecast, naive, last = (rows.numbers[column(fact)] for fact in ("forecast", "naive", "last"))
        return np.vstack([forecast, self._effects.corrected(rows, errors), naive, last])

    def _widened(self, rows: Rows, centres: Floats, quantiles: Floats) -> Floats:
        """A row that lacks some columns gets the band of one that has none, around its own prediction."""
        if not self.learners:
            return quantiles
        moves = (centres[: len(self.names)] - centres[0]).T[:, :, None]
        wide = np.maximum(quantiles[:, :1] + moves, rows.numbers[column("floor")][:, None, None])
        return np.where(self._effects.complete(rows)[:, None, None], quantiles, wide)

    def predict(self, rows: Rows, *, fresh: bool = False, bare: bool = False) -> dict[str, Prediction]:
        errors = np.zeros((0, len(rows)))
        if self.learners:
            features = self._effects.features(self.features.keyed(rows))
            each = self.models.predict(features, fresh=True, bare=True)
            errors = np.array([prediction.values[:, 0] for prediction in each.values()])
        centres = self._series(rows, errors)
        said = self._bands.answer(Basis.of(rows, np.full(len(rows), np.nan)), centres)
        said, clipped = self._widened(rows, centres, said), np.zeros(len(rows), np.bool_)
        return {
            name: Prediction(
                centre[:, None], None, dict(zip(self._bands.levels, own.T, strict=True)), clipped
            )
            for name, centre, own in zip(self.names, centres, said.swapaxes(0, 1), strict=False)
        }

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
        yield from advice.on_scores(self.board, self.names, self.horizon)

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
        is_of_time = column.rpartition(".")[0] == self.schema.options.time
        return is_of_time or super().knows(column, level)

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        names, arrays = super().dump()
        names["forecasts"] = {"names": self.names, "labelled": self._labelled, "unplaced": self._unplaced}
        waiting = nested(rows=self._held.dump(), bands=self._bands.dump_round())
        return names, arrays | nested(
            bands=self._bands.dump(), round=waiting | {"pending": self._rounds.pending}
        )

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        """Without its `round`, no row waits."""
        super().restore(names, arrays)
        own = names["forecasts"]
        self._labelled, self._unplaced = own["labelled"], own["unplaced"]
        self._bands.restore(
            section(arrays, "bands"),
            [own["names"].index(it) if it in own["names"] else None for it in self.names],
        )
        if waiting := section(arrays, "round"):
            same = own["names"] == self.names and names["shadows"] == self.shadows
            same_quantiles = names["quantiles"] == list(self.recipe.quantiles)
            self._rounds = Rounds(waiting["pending"])
            self._held.restore(section(waiting, "rows"), with_answers=same)
            self._bands.restore_round(section(waiting, "bands"), with_answers=same and same_quantiles)


def _in_parts(events: Events) -> Iterator[Events]:
    """At least one."""
    for start in range(0, max(len(events.seqs), 1), _MOST_EVENTS):
        yield Events._make(field[start : start + _MOST_EVENTS] for field in events)
