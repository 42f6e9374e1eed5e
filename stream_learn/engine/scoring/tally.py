"""The compiled pass that adds predictions to a scoreboard's sums."""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import LARGEST, Floats, Ints, RecArray, rec_dtype
from stream_learn.base.kernel import inlined, kernel
from stream_learn.engine.ranking import BINS, LOG_ODDS
from stream_learn.engine.scoring import drift

CURVE_POINTS = 256

_RECENT_ROWS = 1000.0
_SMALLEST_PROBABILITY = 1e-15
_LARGEST_ERROR, _LARGEST_LOSS = 1e140, 1e290

SUMS = rec_dtype(
    rows="f8",
    loss="f8",  # squared errors, or mistakes
    second="f8",  # absolute errors, or log losses
)
WEIGHED = rec_dtype(  # the same losses, where each row counts by its weight
    rows="f8",
    weight="f8",
    loss="f8",
    recent_weight="f8",  # discounted means
    recent_loss="f8",
)
RISE = rec_dtype(at="i8", row="i8", series="i8", error="f8")  # `at` is its place in the batch


class Tally(NamedTuple):
    """Each array's first axis is the series: a model or a baseline."""

    sums: RecArray
    weighed: RecArray  # [series, measure], in the order of the task's `measures`
    detectors: RecArray
    curves: Floats  # [series, measure, point, (weight, loss)]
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


@inlined
def _weigh(tally: Tally, series: int, measure: int, point: int, weight: float, loss: float) -> None:
    own, weighed = tally.weighed[series, measure], min(weight * loss, _LARGEST_LOSS)
    own.rows += 1
    own.weight += weight
    own.loss += weighed
    share = 1 / own.rows if own.rows < _RECENT_ROWS else 1 / _RECENT_ROWS
    own.recent_weight += (weight - own.recent_weight) * share
    own.recent_loss += (weighed - own.recent_loss) * share
    tally.curves[series, measure, point, 0] += weight
    tally.curves[series, measure, point, 1] += weighed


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
                for measure in range(tally.curves.shape[1]):
                    _halve(tally.curves[series, measure])
        learnt[0] += 1
        weight = min(row.given, LARGEST)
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
                _weigh(tally, series, 1, point, weight, second)
                tally.confusion[series, y, decision] += 1
                tally.histograms[series, int(y == positive), _bin(p[positive])] += 1
            sums.rows += 1
            sums.loss += loss
            sums.second += second
            _weigh(tally, series, 0, point, weight, loss)
            risen = drift.rise_to(tally.detectors[series], error, negligible) if series < watched else 0.0
            if risen:
                rise = rises[raised]
                rise.at, rise.row, rise.series, rise.error = i, learnt[0], series, risen
                raised += 1
        filled += 1
        if filled == width:
            point, filled = point + 1, 0
    return raised
