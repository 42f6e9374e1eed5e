"""Gradient-boosted trees that grow as rows come, and keep none.

Every node of every tree has a weight, and so does every slot. A row's score starts from a least-squares
fit (`ridge.py`), and adds the weights of its slots and nodes. They take one Kalman step, as in `lms.py`:

    score = fit + Σ w x,   k = P x / (1 + h Σ P x²),   w += k g,   P += q - h k x P

g and h are the loss's gradient and curvature. Each leaf splits where the g that is left has a pattern
(`splitting.py`), so each tree boosts all the others, and they refit around it. Stale trees give way
(`turnover.py`). The steady lanes answer with a running mean of their weights (Polyak and Juditsky 1992).
While no label has been negative, half of the lanes take the score as a logarithm, for effects that multiply.
The files named here are in `parts/boosting`.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta

from stream_learn.base.arrays import Arrays, Floats, Rec, RecArray
from stream_learn.base.errors import InputError
from stream_learn.base.kernel import bound, inlined, kernel
from stream_learn.base.lanes import Lanes, Packed
from stream_learn.encoding.encoded import ALWAYS, INTERCEPT
from stream_learn.learners.parts.boosting import forest as shape
from stream_learn.learners.parts.boosting import growth, importance, ridge, splitting, turnover, weights
from stream_learn.learners.parts.boosting.forest import (
    EXCESS,
    MAX_ENTRIES,
    ROWS,
    SLOT_CELLS,
    Forest,
    draw,
    spread_out,
)
from stream_learn.learners.parts.boosting.ridge import Ridge
from stream_learn.learners.parts.boosting.splitting import SplitSearch
from stream_learn.learners.parts.boosting.weights import (
    CURVATURE,
    GRADIENT,
    LINE,
    MULTIPLYING,
    TreeLane,
    Weights,
)
from stream_learn.learners.parts.classes import in_use, softmax, taught
from stream_learn.learners.parts.learner import Dimensions, Kernel, Learner

LANES = (
    TreeLane("steady", line=1.0),
    TreeLane("steady, multiplying", multiplying=1.0, line=1.0),
    TreeLane("drifting", drift=1e-5, levels=1e-2, intercept=1e-1, latest=1.0, line=1.0),
    TreeLane("drifting, multiplying", drift=1e-6, levels=1e-4, intercept=1e-3, latest=1.0, multiplying=1.0),
)
CLASS_LANES = (  # log odds are about four times as steep as a probability, and the weights add the rest
    TreeLane("steady", line=2.5),
    TreeLane("steady, with large steps", gain=5.0, drift=1e-6, levels=1e-6, line=2.5),
    TreeLane("drifting", gain=3.0, drift=1e-5, levels=1e-4, intercept=1e-2, latest=1.0, line=2.5),
    TreeLane("drifting fast", gain=20.0, drift=1e-3, levels=1e-2, intercept=1.0, latest=1.0, line=2.5),
)
SLIGHT, THINNING = 0.02, 8  # of many classes' slight errors, one in so many is learnt. Higher saves more time
# New nodes learn slowly of a rare class that the features hardly explain. Higher finds weak effects sooner.
LEAST_CREDIT, CREDIT = 2.5, 80.0  # times the signal: at least, and for each unit of the labels' variance
_LABEL, _LOGARITHM = range(2)  # the line's outputs, for numbers


class Trees(Learner, frozen=True, kw_only=True):
    """So many `trees` of at most `leaves` leaves and `depth` levels each, which bounds the memory."""

    has_textbook_rule = False
    training_only = ("gains", "visits", "reached", *SplitSearch._fields, "moments")

    trees: Annotated[int, Meta(ge=1, le=500)] = 20
    leaves: Annotated[int, Meta(ge=2, le=2048)] = 128
    depth: Annotated[int, Meta(ge=1, le=32)] = 8
    seed: Annotated[int, Meta(ge=0)] = 0

    def describe_lanes(self, dims: Dimensions) -> list[str]:
        return [lane.words for lane in _lanes(dims)]

    def init(self, dims: Dimensions) -> Arrays:
        if self.raw or self.l2:
            raise InputError("trees has no textbook rule and no penalty, so it takes neither raw nor l2.")
        nodes = self.trees * 2 * self.leaves
        return {
            **weights.init(_lanes(dims), nodes, dims.slots, dims.units),
            **shape.init(self.trees, nodes, dims.slots, dims.units),
            **splitting.init(nodes, self.seed),
            **ridge.init(max(dims.classes, 2)),
            "clock": np.zeros(1, turnover.CLOCK),
        }

    def bind(self, state: Arrays, dims: Dimensions) -> Kernel:
        parts = shape.bind(state, self.depth), splitting.bind(state), ridge.bind(state)
        own = weights.bind(state, _lanes(dims), max(dims.classes, 1))
        return bound(
            _classify if dims.classes else _regress, own, *parts, state["clock"].view(turnover.CLOCK)
        )

    def weights(self, state: Arrays) -> None:
        return None

    def variances(
        self, state: Arrays, dims: Dimensions, columns: Floats, deviations: Floats
    ) -> list[dict[float, float]]:
        return [importance.variances(state, *lane, columns, deviations) for lane in enumerate(_lanes(dims))]


def _lanes(dims: Dimensions) -> tuple[TreeLane, ...]:
    return CLASS_LANES if dims.classes else LANES


@inlined
def _to_number(score: Lanes, w: Weights, line: Ridge, row: Rec, multiplies: float) -> Lanes:
    """The line is fitted to the label and to its logarithm, and is kept within the labels' radius."""
    centre = row.centre - row.leap
    level = 0.0
    factor = 0.0
    if ridge.is_fitted(line):
        level = min(max(line.outputs[_LABEL] - centre, -row.radius), row.radius)
        if multiplies:
            factor = min(max(line.outputs[_LOGARITHM] - np.log(centre), -4.0), np.log1p(row.radius / centre))
    largest = np.log1p(5 * row.radius / centre) if multiplies else 0.0
    added = score + w.lanes[LINE] * level
    multiplied = centre * (np.exp(np.minimum(score + w.lanes[LINE] * factor, largest)) - 1.0)
    return row.centre + added + w.lanes[MULTIPLYING] * multiplies * (multiplied - added)


@inlined
def _to_probabilities(scores: Packed, w: Weights, line: Ridge, row: Rec) -> None:
    """The line is fitted to 0 or 1 for each class."""
    if ridge.is_fitted(line):
        for k in range(in_use(row)):
            scores[k] += w.lanes[LINE] * (min(max(line.outputs[k], -0.2), 1.2) - 0.5 * (row.classes <= 2))
    softmax(scores, row, 1.0)


@inlined
def _note(
    w: Weights,
    means: Floats,
    clock: Rec,
    x: RecArray,
    row: Rec,
    k: int,
    lane: int,
    label: float,
    usual: float,
) -> None:
    """Count unit k's error, which is then in its gradient, against the `usual` label's."""
    w.slopes[k, GRADIENT] = label - w.scores[k]
    for each in range(len(w.errors)):
        w.errors[each] += row.weight * w.each_slope[k, GRADIENT, each] ** 2
    clock.error += row.weight * w.each_slope[k, GRADIENT, lane] ** 2
    clock.constant += row.weight * (label - usual) ** 2
    for entry in x[1:]:
        means[entry.slot, EXCESS + k] += row.weight * (label - usual) * entry.level


@kernel
def _teach_number(
    w: Weights, forest: Forest, line: Ridge, clock: Rec, x: RecArray, row: Rec, count: int, multiplies: float
) -> growth.Lesson:
    """Squared error, or Poisson's loss in the lanes that multiply."""
    centre = row.centre - row.leap
    lane = weights.best_lane(w)
    multiplying = w.lanes[MULTIPLYING] * multiplies
    unit = centre if multiplies else row.scale
    inverse = 1.0 / unit if unit > 0 else 0.0
    w.scores[0] = _to_number(w.scores[0] * 1.0, w, line, row, multiplies)
    _note(w, forest.means, clock, x, row, 0, lane, row.target, centre)
    error = w.slopes[0, GRADIENT] * row.weight
    size = np.maximum(w.scores[0], 0.5 * row.target) * inverse
    w.slopes[0, GRADIENT] = error * (1.0 - multiplying + multiplying * inverse)
    w.slopes[0, CURVATURE] = row.weight * (1.0 - multiplying + multiplying * size)
    weights.step(w, forest, x, count, 0, 1.0, turnover.memory(clock))
    w.slopes[0, GRADIENT] = error * inverse  # so that the leaves see one unit, whichever lane is best
    line.outputs[_LABEL] = row.target
    line.outputs[_LOGARITHM] = np.log(max(row.target, 0.0) + 0.1 * centre) if multiplies else 0.0
    return growth.Lesson(clock.rows, lane, 1, False, unit, multiplies, np.exp(-clock.level))


@kernel
def _teach_classes(
    w: Weights,
    forest: Forest,
    search: SplitSearch,
    line: Ridge,
    clock: Rec,
    x: RecArray,
    row: Rec,
    count: int,
) -> growth.Lesson:
    """The log loss, with a floor under its curvature as in `logistic.py`."""
    lane = weights.best_lane(w)
    units = taught(row)
    counts = forest.means[0]  # the intercept's line holds the rows of each class
    _to_probabilities(w.scores, w, line, row)
    variance = 0.0
    for k in range(units):
        usual = counts[EXCESS + k] / (counts[ROWS] + 1)
        variance += usual * (1.0 - usual)
        _note(w, forest.means, clock, x, row, k, lane, 1.0 * (k == row.y), usual)
        counts[EXCESS + k] += row.weight * (k == row.y)
        p = w.scores[k] * 1.0
        error = w.slopes[k, GRADIENT] * 1.0
        w.slopes[k, GRADIENT] = row.weight * error
        w.slopes[k, CURVATURE] = row.weight * np.maximum(p * (1.0 - p), 0.2 * error * error)
        slight = units > 1 and np.abs(error).sum() < SLIGHT
        if not slight or draw(search.seed, THINNING) == 0:
            weights.step(w, forest, x, count, k, THINNING if slight else 1.0, turnover.memory(clock))
    for k in range(len(line.outputs)):
        line.outputs[k] = k == row.y
    signal = max(CREDIT * variance, LEAST_CREDIT) * np.exp(-clock.level)
    return growth.Lesson(clock.rows, lane, units, True, 1.0, 0.0, signal)


@kernel
def _renew(w: Weights, forest: Forest, line: Ridge, x: RecArray) -> None:
    for entry in x:
        if entry.renewed:
            weights.reset(w, len(forest.nodes) + entry.slot, weights.SLOT_GAIN, w.gains.shape[1])
            for k in range(forest.means.shape[1]):
                forest.means[entry.slot, k] = 0.0
            if not entry.to_shared:
                ridge.forget(line, 0.0)


@inlined
def _fill_gaps(forest: Forest, line: Ridge) -> int:
    """A number that rows have always had goes the way of its mean, since no branch has learnt from gaps."""
    count = 0
    always = ALWAYS * forest.means[INTERCEPT, ROWS]
    for slot in range(1, min(ridge.SLOTS, len(forest.means))):
        if forest.means[slot, ROWS] < always or line.kinds[slot] != ridge.NUMBER:
            continue
        if np.isnan(forest.cells[SLOT_CELLS + slot]):
            forest.cells[SLOT_CELLS + slot] = line.origins[slot] + line.vector[slot]
            forest.gaps[count] = slot
            count += 1
    return count


@inlined
def _score(w: Weights, forest: Forest, line: Ridge, x: RecArray, row: Rec, out: Packed) -> tuple[int, int]:
    """Return how many features the row has in the forest, and in the line."""
    if row.renews:
        _renew(w, forest, line, x)
    units = in_use(row)
    spread_out(forest, x, units, row.weight > 0, True)
    in_line = ridge.forecast(line, x, row.weight > 0)
    gaps = _fill_gaps(forest, line)
    in_forest = weights.score(w, forest, x, units, out)
    for slot in forest.gaps[:gaps]:
        forest.cells[SLOT_CELLS + slot] = np.nan
    return in_forest, in_line


@inlined
def _grow(
    w: Weights,
    forest: Forest,
    search: SplitSearch,
    line: Ridge,
    clock: Rec,
    x: RecArray,
    row: Rec,
    in_forest: int,
    in_line: int,
    lesson: growth.Lesson,
) -> None:
    for feature in forest.features[:in_forest]:
        w.visits[feature] += 1
    for entry in x:
        forest.means[entry.slot, ROWS] += row.weight
    growth.grow(w, forest, search, x, lesson)
    ridge.learn(line, in_line, row.weight, clock.rows, turnover.memory(clock))
    if clock.rows % turnover.BLOCK == 0:
        turnover.review(forest, clock)


@kernel
def _regress(
    w: Weights,
    forest: Forest,
    search: SplitSearch,
    line: Ridge,
    clocks: RecArray,
    rows: RecArray,
    entries: RecArray,
    out: Packed,
) -> None:
    clock = clocks[0]
    for i, row in enumerate(rows):
        x = entries[row.start : min(row.stop, row.start + MAX_ENTRIES)]
        multiplies = 1.0 * (not clock.negative and row.centre > row.leap)
        in_forest, in_line = _score(w, forest, line, x, row, out[i])
        out[i, 0] = _to_number(out[i, 0] * 1.0, w, line, row, multiplies)
        clock.negative |= row.counted > 0 and row.target < 0
        if row.weight > 0:
            clock.rows += 1
            lesson = _teach_number(w, forest, line, clock, x, row, in_forest, multiplies)
            _grow(w, forest, search, line, clock, x, row, in_forest, in_line, lesson)
        spread_out(forest, x, 1, False, False)


@kernel
def _classify(
    w: Weights,
    forest: Forest,
    search: SplitSearch,
    line: Ridge,
    clocks: RecArray,
    rows: RecArray,
    entries: RecArray,
    out: Packed,
) -> None:
    clock = clocks[0]
    for i, row in enumerate(rows):
        x = entries[row.start : min(row.stop, row.start + MAX_ENTRIES)]
        in_forest, in_line = _score(w, forest, line, x, row, out[i])
        _to_probabilities(out[i], w, line, row)
        if row.weight > 0:
            clock.rows += 1
            lesson = _teach_classes(w, forest, search, line, clock, x, row, in_forest)
            _grow(w, forest, search, line, clock, x, row, in_forest, in_line, lesson)
        spread_out(forest, x, in_use(row), False, False)
