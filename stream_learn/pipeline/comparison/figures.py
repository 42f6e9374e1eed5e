"""The numbers behind the report's charts, small enough to store and draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_learn.data.prediction import BOUNDS
from stream_learn.engine.ensemble import Ensemble
from stream_learn.engine.scoring import ranking
from stream_learn.engine.scoring.board import Scoreboard
from stream_learn.pipeline.comparison.holdout import Holdout
from stream_learn.pipeline.comparison.replay import Replay

_POINTS = 400
_WEIGHTS = 6
_BAND_ROWS = 120
_STRETCH = 200  # rows, over which a coverage says something


def of(
    replays: Sequence[Replay], held: Holdout, board: Scoreboard, verdict: dict[str, Any], positive: int
) -> dict[str, Any]:
    largest = max(replays, key=lambda replay: len(replay.train.y))
    online = min(largest.engine.names, key=lambda name: verdict["losses"].get(name, np.inf))
    pair = {name: board.series.index(name) for name in (online, verdict["best_batch"])}
    figures: dict[str, Any] = {
        "curves": largest.board.curves(),
        "split": largest.weights[-1][0] if largest.weights else len(largest.train.y),
        "drift": largest.drifts,
        "levels": {name: overall for name, (_, overall) in board.losses().items() if name in held.fitted},
        "weight_paths": _weight_paths(largest),
    }
    if not held.classes:
        every = slice(None, None, -(-len(held.y) // _POINTS))
        points = {name: np.column_stack([held.y[every], held.predictions[name][every, 0]]) for name in pair}
        figures["band"] = _band(held, largest.engine.names[-1])
        return figures | {"scatter": {name: xy[~np.isnan(xy[:, 1])] for name, xy in points.items()}}
    figures |= {
        "classes": held.classes,
        "confusion": {name: board.tally.confusion[i] for name, i in pair.items()},
    }
    histograms = {name: board.tally.histograms[i] for name, i in pair.items()}
    if len(held.classes) == 2 and all(histogram.any(axis=1).all() for histogram in histograms.values()):
        curves = {
            name: np.column_stack(ranking.precision_recall(found)[::-1]) for name, found in histograms.items()
        }
        figures["positive"] = held.classes[positive]
        figures["precision_recall"] = {name: xy[:: -(-len(xy) // _POINTS)] for name, xy in curves.items()}
        figures["calibration"] = {
            name: np.column_stack(ranking.calibration(found)) for name, found in histograms.items()
        }
    return figures


def _band(held: Holdout, model: str) -> dict[str, Any] | None:
    """The last held-out rows with their interval, and its coverage over stretches of them all."""
    lower, upper = (held.quantiles[model][:, held.levels.index(level)] for level in BOUNDS)
    if not len(rows := np.flatnonzero(~np.isnan(lower))):
        return None
    covered = (lower <= held.y) & (held.y <= upper)
    stretches = np.array_split(rows, min(max(len(rows) // _STRETCH, 1), _POINTS // 10))
    table = np.column_stack([np.arange(len(held.y)) + 1, held.y, held.predictions[model][:, 0], lower, upper])
    coverage = [(part[-1] + 1, covered[part].mean()) for part in stretches]
    return {"model": model, "rows": table[rows[-_BAND_ROWS:]], "coverage": coverage}


def _weight_paths(replay: Replay) -> dict[str, Any] | None:
    """How a linear learner's strongest weights moved on the way to the split."""
    last = replay.weights[-1][1] if replay.weights else {}
    linear = [model for model, found in last.items() if "coefficients" in found]
    if not linear:
        return None
    model = next((name for name in ("lms", "logistic") if name in linear), linear[0])
    spreads, final = Ensemble([replay.frozen]).spreads(), last[model]["coefficients"]
    # Numbers come first: a level's weight has no one value to converge on.
    ranked = sorted(final, key=lambda name: (name not in spreads, -abs(final[name]) * spreads.get(name, 1.0)))
    paths = {
        name: [(rows, found[model].get("coefficients", {}).get(name, 0.0)) for rows, found in replay.weights]
        for name in ranked[:_WEIGHTS]
    }
    return {"model": model, "paths": paths}
