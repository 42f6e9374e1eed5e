"""The numbers behind the report's charts, small enough to store and draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_learn.pipeline.comparison.contest import Contest
from stream_learn.pipeline.comparison.replay import Replay
from stream_learn.pipeline.ensemble import Ensemble
from stream_learn.pipeline.scoring import ranking
from stream_learn.pipeline.scoring.board import Scoreboard

_POINTS = 400
_WEIGHTS = 6


def of(
    replays: Sequence[Replay], held: Contest, board: Scoreboard, verdict: dict[str, Any], positive: int
) -> dict[str, Any]:
    largest = max(replays, key=lambda replay: len(replay.train.y))
    online = min(largest.engine.model.labels, key=lambda label: verdict["losses"].get(label, np.inf))
    pair = {label: board.series.index(label) for label in (online, verdict["best_batch"])}
    figures: dict[str, Any] = {
        "curves": largest.board.curves(),
        "split": largest.weights[-1][0] if largest.weights else len(largest.train.y),
        "drift": largest.drifts,
        "levels": {label: overall for label, (_, overall) in board.losses().items() if label in held.fitted},
        "weight_paths": _weight_paths(largest),
    }
    if not held.classes:
        every = slice(None, None, -(-len(held.y) // _POINTS))
        points = {
            label: np.column_stack([held.y[every], held.predictions[label][every, 0]]) for label in pair
        }
        return figures | {"scatter": {label: xy[~np.isnan(xy[:, 1])] for label, xy in points.items()}}
    figures |= {
        "classes": held.classes,
        "confusion": {label: board.tally.confusion[i] for label, i in pair.items()},
    }
    histograms = {label: board.tally.histograms[i] for label, i in pair.items()}
    if len(held.classes) == 2 and all(histogram.any(axis=1).all() for histogram in histograms.values()):
        curves = {
            label: np.column_stack(ranking.precision_recall(found)[::-1])
            for label, found in histograms.items()
        }
        figures["positive"] = held.classes[positive]
        figures["precision_recall"] = {label: xy[:: -(-len(xy) // _POINTS)] for label, xy in curves.items()}
        figures["calibration"] = {
            label: np.column_stack(ranking.calibration(found)) for label, found in histograms.items()
        }
    return figures


def _weight_paths(replay: Replay) -> dict[str, Any] | None:
    """How a linear learner's strongest weights moved on the way to the split."""
    last = replay.weights[-1][1] if replay.weights else {}
    linear = [label for label, found in last.items() if found and "coefficients" in found]
    if not linear:
        return None
    label = next((name for name in ("lms", "logistic") if name in linear), linear[0])
    spreads, final = Ensemble([replay.frozen]).spreads(), last[label]["coefficients"]
    # Numbers come first: a level's weight has no one value to converge on.
    ranked = sorted(final, key=lambda name: (name not in spreads, -abs(final[name]) * spreads.get(name, 1.0)))
    paths = {
        name: [(rows, found[label].get("coefficients", {}).get(name, 0.0)) for rows, found in replay.weights]
        for name in ranked[:_WEIGHTS]
    }
    return {"model": label, "paths": paths}
