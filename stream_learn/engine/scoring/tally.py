"""The compiled pass that adds predictions to a scoreboard's sums."""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Floats, Ints, RecArray, rec_dtype
from stream_learn.base.kernel import inlined, kernel
from stream_learn.engine.ranking import BINS, LOG_ODDS
from stream_learn.engine.scoring import drift

CURVE_POINTS = 256

_RECENT_ROWS = 1000.0
_SMALLEST_PROBABILITY = 1e-15
_LARGEST_ERROR = 1e140

SUMS = rec_dtype(
    rows="f8",
    loss="f8",  # squared errors, or mistakes
    second="f8",  # absolute errors, or log losses
    recent="f8",  # the mean loss, discounted
)
RISE = rec_dtype(at="i8", row="i8", series="i8", error="f8")  # `at` is its place in the batch


class Tally(NamedTuple):
    """Each array's first axis is the series: a model or a baseline."""

    sums: RecArray
    detectors: RecArray
    curves: Floats  # [series, point, (rows, loss)]
    confusion: Ints  # [series, label, decision]
    histograms: Ints  # [series, is positive, bin]


@inlined
def decide(probabilities: Floats, classes: int, positive: int, threshold: float) -> int:
    """The likeliest class, unless there are two or a threshold is set: then that settles the positive one."""
    settles = classes == 2 or (classes > 2 and threshold != 0.5)
    if settles and probabilities[positive] >= threshold:
        return positive
    best = 1 - positive if settles else 0
    for k in range(len(probabilities)):
        if probabilities[k] > probabilities[best] and not (settles and k == positive):
            best = k
    return best


@inlined
def _bin(p: float) -> int:
    return int(min(max((np.log(p / (1 - p)) / LOG_ODDS + 1) * (BINS / 2), 0), BINS - 1))


@kernel
def point_width(learnt: int) -> int:
    """How many rows a point of the curve covers once so many rows are learnt."""
    width = 1
    while width * CURVE_POINTS < learnt:
        width *= 2
    return width


@inlined
def _halve(curve: Floats) -> None:
    for point in range(CURVE_POINTS):
        for j in range(2):
            merged = point < CURVE_POINTS // 2
            curve[point, j] = curve[2 * point, j] + curve[2 * point + 1, j] if merged else 0.0


@kernel
def add(
    tally: Tally,
    learnt: Ints,
    watched: int,
    threshold: float,
    positive: int,
    rows: RecArray,
    predictions: Floats,
    thresholds: Floats,
    rises: RecArray,
) -> int:
    """Score the labelled rows. The first `watched` series are tested for drift.

    `thresholds[series, row]` take the place of the `threshold`, where there are any.
    Write each rise of an error to `rises`, and return how many there are. `positive` is -1 for regression.
    """
    raised, width = 0, point_width(learnt[0])
    point, filled = divmod(learnt[0], width)
    for i, row in enumerate(rows):
        if row.given == 0:
            continue
        if point == CURVE_POINTS:
            point, width = point // 2, width * 2
            for series in range(len(tally.curves)):
                _halve(tally.curves[series])
        learnt[0] += 1
        for series, sums in enumerate(tally.sums):
            if np.isnan(predictions[series, i, 0]):
                continue
            if positive < 0:
                error = second = min(abs(row.y - predictions[series, i, 0]), _LARGEST_ERROR)
                loss, negligible = error * error, 1e-6 * row.scale + 1e-300
            else:
                y, p = int(row.y), predictions[series, i]
                has_own = series < len(thresholds) and not np.isnan(thresholds[series, i])
                decision = decide(p, row.classes, positive, thresholds[series, i] if has_own else threshold)
                loss = error = 1.0 * (decision != y)
                negligible = 0.01
                second = -np.log(max(p[y], _SMALLEST_PROBABILITY))
                tally.confusion[series, y, decision] += 1
                tally.histograms[series, int(y == positive), _bin(p[positive])] += 1
            sums.rows += 1
            sums.loss += loss
            sums.second += second
            share = 1 / sums.rows if sums.rows < _RECENT_ROWS else 1 / _RECENT_ROWS
            sums.recent += (loss - sums.recent) * share
            tally.curves[series, point, 0] += 1
            tally.curves[series, point, 1] += loss
            risen = drift.rise_to(tally.detectors[series], error, negligible) if series < watched else 0.0
            if risen:
                rise = rises[raised]
                rise.at, rise.row, rise.series, rise.error = i, learnt[0], series, risen
                raised += 1
        filled += 1
        if filled == width:
            point, filled = point + 1, 0
    return raised
