"""What a run with `--horizon` says of its rows and its scores."""

from collections.abc import Iterator, Sequence

import numpy as np

from stream_learn.data.batch import Reject
from stream_learn.engine.forecasting.scores import StepBoard
from stream_learn.engine.step import Prepared
from stream_learn.features.forecasts import state
from stream_learn.features.forecasts.forecasts import Forecasts, column
from stream_learn.schema import Schema, names
from stream_learn.schema.labels import Refusals
from stream_learn.timeline.clock import IGNORED

NAIVE, WITHOUT_COLUMNS = "baseline_seasonal", "without_columns"

_MANY_ROWS, _MANY_SHARE = 50, 0.05
_LASTING_ROWS = 2000


def unplaced(prepared: Prepared, schema: Schema) -> dict[int, Reject]:
    """The labelled records that could not join a series."""
    time, by, rows = schema.options.time, schema.options.by, prepared.rows
    reasons = {
        state.NO_TIME: f"it has no time in {time!r}",
        state.NO_SERIES: f"it has no {by!r}, or there are more series than --max-keys",
        state.TOO_LATE: f"its {time!r} lies too far behind its series' latest. Send each series in order",
    }
    refusals, fates = Refusals(prepared.batch), rows.numbers[column("fate")]
    for fate, reason in reasons.items():
        refusals.add(prepared.kept[np.flatnonzero((fates == fate) & (rows.weight > 0))], reason)
    return {row: reject for row, reject in refusals.rejects.items() if row not in prepared.rejects}


def on_rows(forecasts: Forecasts, rows: int) -> Iterator[str]:
    if forecasts.count("ignored"):
        yield IGNORED
    if forecasts.count("replaced") > _MANY_ROWS + _MANY_SHARE * rows:
        yield (
            f"Many rows have a time that their series has had, in steps of {forecasts.horizon.spelt(1)}. "
            "Each replaces the one before. Does --by name the series?"
        )


def on_scores(board: StepBoard, models: Sequence[str]) -> Iterator[str]:
    if WITHOUT_COLUMNS in models:
        yield (
            f"{models[-1]} is scored as if {names.listed(board.horizon.columns)} were known ahead. "
            f"Unless forecast is given them, expect the scores of {WITHOUT_COLUMNS}."
        )
    if warning := shortfall(board, models[-1]):
        yield warning


def shortfall(board: StepBoard, name: str) -> str | None:
    """A warning, if a model has had a tenth more error than the seasonal naive forecast, by both measures."""
    scores = board.scores(None)
    own, naive = scores[name], scores[NAIVE]
    is_worse = all((own[it] or 0.0) > 1.1 * (naive[it] or np.inf) for it in ("mase", "rmse"))
    if board.learnt[0] < _LASTING_ROWS or not is_worse:
        return None
    return f"{name} has lastingly been worse than repeating the last season. Check the series."
