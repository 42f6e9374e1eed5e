"""The numbers behind the report's charts, small enough to store and draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.commands.compare.holdout import Holdout
from stream_learn.commands.compare.replay import Replay
from stream_learn.data.prediction import BOUNDS
from stream_learn.engine import ranking
from stream_learn.engine.ensemble import Ensemble
from stream_learn.engine.measure import LOG_LOSS, Measure
from stream_learn.engine.scoring.board import Scoreboard
from stream_learn.pipeline.curves import POINTS, Stretches, curves

_POINTS = 400
_WEIGHTS = 6
_BAND_ROWS = 120
_RARE_ROWS = 10  # to a point of a curve, or it would only show where they fell
_STRETCH = 200  # rows, over which a coverage says something


def of(
    replays: Sequence[Replay], held: Holdout, board: Scoreboard, verdict: dict[str, Any]
) -> dict[str, Any]:
    largest = max(replays, key=lambda replay: len(replay.train.y))
    online = min(largest.engine.names, key=lambda name: verdict["losses"].get(name, np.inf))
    pair = {name: board.series.index(name) for name in (online, verdict["best_batch"])}
    learnt = sum(it.board.learnt[0] for it in replays)
    figures: dict[str, Any] = {
        "curves": _curves(replays, Measure.of(verdict)),
        "split": sum(it.split for it in replays),
        "drift": [event["row"] * learnt // it.board.learnt[0] for it in replays for event in it.drifts],
        "levels": {name: loss for name, loss in verdict["losses"].items() if name in held.fitted},
        "weight_paths": _weight_paths(largest, verdict["losses"]),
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
        ranked = {
            name: np.column_stack(ranking.precision_recall(found)[::-1]) for name, found in histograms.items()
        }
        figures["precision_recall"] = {name: xy[:: -(-len(xy) // _POINTS)] for name, xy in ranked.items()}
        figures["calibration"] = {
            name: np.column_stack(ranking.calibration(found)) for name, found in histograms.items()
        }
    return figures


def _curves(replays: Sequence[Replay], measure: Measure) -> dict[str, Floats]:
    points = POINTS
    if measure.name == LOG_LOSS:
        rare = sum(len(it.train.y) - int(np.bincount(it.train.y.astype(int)).max()) for it in replays)
        points = min(max(rare // _RARE_ROWS, POINTS // 8), POINTS)
    return curves(
        [Stretches.on(it.board, measure) for it in replays], replays[0].board.series, measure, points
    )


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


def _weight_paths(replay: Replay, losses: Mapping[str, float]) -> dict[str, Any] | None:
    """How the best linear learner's strongest weights moved on the way to the split."""
    if not (last := replay.slopes[replay.split]):
        return None
    model = min(last, key=lambda name: losses.get(name, np.inf))
    spreads, final = Ensemble([replay.frozen]).spreads(), last[model]
    strongest = sorted(final, key=lambda name: -abs(final[name]) * spreads[name])[:_WEIGHTS]
    paths = {
        name: [
            (rows, found[model][name])
            for rows, found in replay.slopes.items()
            if name in found.get(model, ())
        ]
        for name in strongest
    }
    return {"model": model, "paths": paths}
