"""The scores of forecasts, by how many steps ahead they were made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, RecArray, rec_dtype
from stream_learn.base.kernel import kernel
from stream_learn.data.prediction import BOUNDS, with_bounds
from stream_learn.engine.scoring.board import Scoreboard
from stream_learn.engine.step import Predicted
from stream_learn.engine.tasks import Task
from stream_learn.features.forecasts.horizon import Horizon

SUMS = rec_dtype(
    rows="f8",
    squared="f8",
    absolute="f8",
    scaled_rows="f8",  # those whose series had changed from one season to the next,
    scaled="f8",  # and their absolute errors over that change
    banded="f8",
    covered="f8",
)


class StepBoard(Scoreboard):
    """It tests for no drift: the errors rise in every round, and with every large series."""

    def __init__(
        self, series: Sequence[str], task: Task, horizon: Horizon, quantiles: Sequence[float]
    ) -> None:
        super().__init__(series, task, 0.5, quantiles)
        self.horizon, self.alarms = horizon, {}
        self.steps = np.zeros((len(series), horizon.steps), SUMS)

    def blank(self) -> "StepBoard":
        return StepBoard(self.series, self.task, self.horizon, self.quantiles)

    def add_steps(self, said: Predicted, steps: Floats, changes: Floats) -> None:
        """`changes` are the scales of the MASE, as of each forecast's origin."""
        self.add(said.rows, said.predictions, 0, said.quantiles)
        bounds = said.quantiles[:, :, [with_bounds(self.quantiles).index(level) for level in BOUNDS]]
        _add(self.steps, said.rows, steps, changes, said.predictions, np.ascontiguousarray(bounds))

    def absorb(self, other: Scoreboard, places: Sequence[int], flipped: bool) -> None:
        assert isinstance(other, StepBoard)
        super().absorb(other, places, flipped)
        self.steps.view(np.float64)[...] += other.steps.view(np.float64)

    def scores(self, positive: int | None) -> dict[str, dict[str, float | None]]:
        overall = super().scores(positive)
        each = zip(self.series, self.steps, strict=True)
        return {name: {"mase": _figures(sums)["mase"]} | overall[name] for name, sums in each}

    def details(self) -> dict[str, Any]:
        horizon, by_step = self.horizon, []
        for step, sums in enumerate(self.steps.T, 1):
            scores = {name: _figures(own) for name, own in zip(self.series, sums, strict=True)}
            by_step.append({"step": step, "scores": scores})
        settled: dict[str, Any] = {"steps": horizon.steps, "step": horizon.step, "seasons": horizon.seasons}
        settled |= {"columns": list(horizon.columns), "text": horizon.describe()}
        return {"horizon": settled, "by_step": by_step}

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        names, arrays = super().dump()
        return names, arrays | {"steps": self.steps}

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        super().restore(names, arrays)
        for name, stored in zip(names["series"], arrays["steps"], strict=True):
            if name in self.series:
                self.steps[self.series.index(name)] = stored


def _figures(sums: RecArray) -> dict[str, float | None]:
    def mean(total: str, count: str) -> float | None:
        return float(sums[total].sum() / sums[count].sum()) if sums[count].any() else None

    squared = mean("squared", "rows")
    return {
        "mase": mean("scaled", "scaled_rows"),
        "rmse": squared and squared**0.5,
        "mae": mean("absolute", "rows"),
        "coverage": mean("covered", "banded"),
        "rows": int(sums["rows"].sum()),
    }


@kernel
def _add(
    sums: RecArray, rows: RecArray, steps: Floats, changes: Floats, predictions: Floats, bounds: Floats
) -> None:
    for i, row in enumerate(rows):
        if row.given == 0 or np.isnan(steps[i]):
            continue
        for series in range(len(sums)):
            own, error = sums[series, int(steps[i]) - 1], abs(row.y - predictions[series, i, 0])
            own.rows += 1
            own.squared += error * error
            own.absolute += error
            if changes[i] > 0:
                own.scaled_rows += 1
                own.scaled += error / changes[i]
            if series < bounds.shape[1] and not np.isnan(bounds[i, series, 0]):
                own.banded += 1
                own.covered += bounds[i, series, 0] <= row.y <= bounds[i, series, 1]
