"""Gradient-boosted trees that grow as rows come, and keep none.

Every node of every tree has a weight, and so does every slot. A row's score is the sum over its slots and
the nodes that it passes, and all of those weights take one Kalman step together, as in `lms.py`:

    score = Σ w x,   k = P x / (1 + h Σ P x²),   w += k g,   P += q - h k x P

g and h are the loss's gradient and curvature. Each leaf splits where the g that is left has a pattern
(`parts/splitting.py`), so each tree boosts all the others, and they refit around it. Stale trees give way
(`parts/turnover.py`). The steady lanes answer with a running mean of their weights (Polyak and Juditsky 1992).
While no label has been negative, half of the lanes take the score as a logarithm, for effects that multiply.
"""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from stream_learn.base.arrays import Arrays, Floats, Ints, Rec, RecArray
from stream_learn.base.errors import InputError
from stream_learn.base.kernel import bound, inlined, kernel
from stream_learn.base.lanes import Lanes, Packed, aligned, packed
from stream_learn.learners.parts import splitting, turnover
from stream_learn.learners.parts.classes import softmax, taught
from stream_learn.learners.parts.forest import (
    CATEGORIES,
    NODE,
    SLOT_CELLS,
    TREE,
    Forest,
    draw,
    route,
    spread_out,
)
from stream_learn.learners.parts.learner import Dimensions, Kernel, Learner
from stream_learn.learners.parts.splitting import CANDIDATE, CANDIDATES, LEAF, THRESHOLDS, Split, Watch

SLOT_GAIN = 0.05  # first gains. Higher learn from fewer rows, and trust their noise more
NODE_GAIN = 0.001
DEEPER = 1.2  # times the gain at each level down, where rows are fewer
EVIDENT = 0.005  # more gain for each unit of a split's squared effect, so that a large one is learnt soon
HEAD_START = 0.05  # of its Newton step, which a new node begins with. Many trees find the same effect at once
AVERAGED = (
    10.0  # the steady lanes' mean covers one in so many of a weight's rows. Lower is steadier and staler
)
LARGEST_VALUE = 2.5  # deviations, of a number in the linear part. Lower leaves more of its tails to the trees
SLIGHT, THINNING = (
    0.02,
    8,
)  # one in so many of the classes' slight errors is learnt, at that many times the weight


class Lane(NamedTuple):
    words: str
    gain: float  # times the first gains
    drift: float  # of a number or a node
    levels: float  # the drift of a level
    intercept: float
    latest: float  # 1 to answer with the latest weights, 0 with their mean
    logarithmic: float


_LANES = (
    Lane("steady", gain=1.0, drift=0.0, levels=0.0, intercept=0.0, latest=0.0, logarithmic=0.0),
    Lane("steady, multiplying", gain=1.0, drift=0.0, levels=0.0, intercept=0.0, latest=0.0, logarithmic=1.0),
    Lane("drifting", gain=1.0, drift=1e-5, levels=1e-2, intercept=1e-1, latest=1.0, logarithmic=0.0),
    Lane(
        "drifting, multiplying",
        gain=1.0,
        drift=1e-6,
        levels=1e-4,
        intercept=1e-3,
        latest=1.0,
        logarithmic=1.0,
    ),
)
_CLASS_LANES = (
    Lane("steady", gain=1.0, drift=0.0, levels=0.0, intercept=0.0, latest=0.0, logarithmic=0.0),
    Lane(
        "steady, with large steps",
        gain=5.0,
        drift=1e-6,
        levels=1e-6,
        intercept=0.0,
        latest=0.0,
        logarithmic=0.0,
    ),
    Lane("drifting", gain=3.0, drift=1e-5, levels=1e-4, intercept=1e-2, latest=1.0, logarithmic=0.0),
    Lane("drifting fast", gain=20.0, drift=1e-3, levels=1e-2, intercept=1.0, latest=1.0, logarithmic=0.0),
)
_GAIN, _DRIFT, _LEVELS, _INTERCEPT, _LATEST, _LOGARITHMIC = range(6)
_NOW, _MEAN = range(2)


class _Weights(NamedTuple):
    weights: Packed  # [feature, unit, (now, mean)]
    gains: Packed  # [feature, unit]
    visits: Floats  # [feature]
    lanes: Packed  # [field of `Lane`]
    errors: Floats  # [lane]: each one's recent squared error
    scores: Packed  # [unit], scratch, from the latest weights
    slopes: Packed  # [unit, (gradient, curvature)], scratch
    each_slope: Floats  # the same, lane by lane


class Trees(Learner, frozen=True, kw_only=True):
    """`trees` of at most `leaves` leaves and `depth` levels each, which bounds the memory."""

    training_only = ("gains", "visits", "places", "leaves", "candidates", "sums", "before", "reached")

    trees: Annotated[int, Meta(ge=1, le=1000)] = 20
    leaves: Annotated[int, Meta(ge=2, le=4096)] = 128
    depth: Annotated[int, Meta(ge=1, le=32)] = 8
    seed: Annotated[int, Meta(ge=0)] = 0

    @property
    def nodes(self) -> int:
        return self.trees * 2 * self.leaves

    def describe_lanes(self, dims: Dimensions) -> list[str]:
        return [lane.words for lane in (_CLASS_LANES if dims.classes else _LANES)]

    def init(self, dims: Dimensions) -> Arrays:
        if self.raw or self.l2:
            raise InputError("trees has no textbook rule and no penalty, so it takes neither raw nor l2.")
        features, places, lanes = self.nodes + dims.slots, self.trees * self.leaves, _table(dims)
        gains = np.zeros((features, dims.units, 1)) + NODE_GAIN * lanes[_GAIN]
        gains[self.nodes :] = SLOT_GAIN * lanes[_GAIN]
        return {
            "weights": np.zeros((features, dims.units, 2, lanes.shape[1])),
            "gains": gains,
            "visits": np.zeros(features),
            "errors": np.zeros(lanes.shape[1]),
            "nodes": np.zeros(self.nodes, NODE),
            "trees": np.zeros(self.trees, TREE),
            "codes": np.zeros(CATEGORIES, np.int32),
            "means": np.zeros((dims.slots, 1 + dims.units)),
            "places": np.arange(self.nodes, dtype=np.uint32) // 2,
            "leaves": np.zeros(places, LEAF),
            "candidates": np.zeros((places, CANDIDATES), CANDIDATE),
            "sums": np.zeros((places, CANDIDATES, 3, THRESHOLDS), np.float32),
            "before": np.zeros((places, CANDIDATES, 2, THRESHOLDS), np.float32),
            "seed": np.random.default_rng(self.seed).integers(1, 2**31 - 1, 1),
            "reached": np.zeros(self.nodes, np.int64),
            "clock": np.zeros(1, turnover.CLOCK),
        }

    def bind(self, state: Arrays, dims: Dimensions) -> Kernel:
        lanes, room = _table(dims), self.trees * self.depth + 1 + (1 << 17)
        scratch = np.full(SLOT_CELLS + dims.slots, np.nan), np.zeros(self.trees, np.uint32)
        forest = Forest(
            state["nodes"].view(NODE),
            state["trees"].view(TREE),
            state["codes"],
            state["means"],
            *scratch,
            np.zeros(room, np.uint32),
            np.zeros(room),
        )
        watch = Watch(
            state["places"],
            state["leaves"].view(LEAF),
            state["candidates"].view(CANDIDATE),
            state["sums"],
            state["before"],
            state["seed"],
        )
        slopes, scores = (
            np.zeros((dims.units, 2, lanes.shape[1])),
            np.zeros((max(dims.classes, 1), lanes.shape[1])),
        )
        weights = _Weights(
            packed(state["weights"]),
            packed(state["gains"]),
            state["visits"],
            packed(aligned(lanes)),
            state["errors"],
            packed(scores),
            packed(slopes),
            slopes,
        )
        return bound(
            _learn,
            weights,
            forest,
            watch,
            state["reached"],
            state["clock"].view(turnover.CLOCK),
            self.depth,
            bool(dims.classes),
        )

    def weights(self, state: Arrays) -> None:
        return None


def _table(dims: Dimensions) -> Floats:
    return np.array([lane[1:] for lane in (_CLASS_LANES if dims.classes else _LANES)]).T.copy()


@inlined
def _gather(forest: Forest, x: RecArray, depth: int) -> int:
    """List the row's features, and return how many they are. The slots come last."""
    count = route(forest, depth)
    for entry in x:
        forest.features[count] = len(forest.nodes) + entry.slot
        forest.values[count] = min(max(entry.value, -LARGEST_VALUE), LARGEST_VALUE)
        count += 1
    return count


@inlined
def _score(w: _Weights, forest: Forest, count: int, units: int, out: Packed) -> None:
    """Into `w.scores` by the latest weights, and into `out` by their means."""
    if units == 1:  # in registers
        now = mean = w.lanes[_GAIN] * 0.0
        for j in range(count):
            now += w.weights[forest.features[j], 0, _NOW] * forest.values[j]
            mean += w.weights[forest.features[j], 0, _MEAN] * forest.values[j]
        w.scores[0], out[0] = now, mean
        return
    for k in range(units):
        w.scores[k] = 0.0
    for j in range(count):
        own, value = w.weights[forest.features[j]], forest.values[j]
        for k in range(units):
            w.scores[k] += own[k, _NOW] * value
            out[k] += own[k, _MEAN] * value


@inlined
def _number(score: Lanes, row: Rec, logarithmic: Lanes) -> Lanes:
    centre = row.centre - row.leap
    return row.centre + score + logarithmic * (centre * (np.exp(np.minimum(score, 20.0)) - 1.0) - score)


@inlined
def _step(
    w: _Weights, forest: Forest, x: RecArray, count: int, k: int, times: float, forgetting: float
) -> None:
    leverage = w.lanes[_GAIN] * 0.0
    for j in range(count):
        leverage += w.gains[forest.features[j], k] * (forest.values[j] * forest.values[j])
    damping = times / (1.0 + leverage * w.slopes[k, 1])
    gradient, curvature = w.slopes[k, 0] * damping, w.slopes[k, 1] * (damping / times)
    least, drift = (
        np.maximum(w.lanes[_LATEST], AVERAGED * forgetting),
        w.lanes[_DRIFT] + forgetting * forgetting,
    )
    for j in range(count):
        feature, entry = forest.features[j], j - (count - len(x))
        push = w.gains[feature, k] * forest.values[j]
        now = w.weights[feature, k, _NOW] + push * gradient
        share = np.maximum(least, AVERAGED / (w.visits[feature] + AVERAGED))
        w.weights[feature, k, _NOW] = now
        w.weights[feature, k, _MEAN] += (now - w.weights[feature, k, _MEAN]) * share
        w.gains[feature, k] += drift - push * push * curvature
        if entry >= 0 and x[entry].level:
            w.gains[feature, k] += w.lanes[_LEVELS if entry else _INTERCEPT]


@kernel
def _reset(w: _Weights, feature: int, gain: float) -> None:
    w.visits[feature] = 0.0
    for k in range(w.gains.shape[1]):
        w.weights[feature, k, _NOW] = w.weights[feature, k, _MEAN] = 0.0
        w.gains[feature, k] = w.lanes[_GAIN] * gain


@kernel
def _renew(w: _Weights, forest: Forest, x: RecArray) -> None:
    for entry in x:
        if entry.renewed:
            _reset(w, len(forest.nodes) + entry.slot, SLOT_GAIN)
            for k in range(forest.means.shape[1]):
                forest.means[entry.slot, k] = 0.0


@kernel
def _branch(
    w: _Weights,
    forest: Forest,
    watch: Watch,
    tree: int,
    split: Split,
    unit: float,
    logarithmic: float,
    classify: bool,
) -> int:
    """Split the row's leaf of this tree, and return the left child. `unit` is that of the gradient."""
    parent, size = forest.leaves[tree], len(forest.nodes) // len(forest.trees)
    left, node, leaf = (
        tree * size + forest.trees[tree].nodes + 1,
        forest.nodes[parent],
        watch.leaves[watch.places[parent]],
    )
    node.cell, node.threshold, node.left = split.cell, split.threshold, left
    forest.trees[tree].nodes += 2
    watch.places[left], watch.places[left + 1], depth, k = (
        watch.places[parent],
        (left + 1) // 2,
        leaf.depth + 1,
        leaf.unit,
    )
    for child, step in ((left, split.left), (left + 1, split.right)):
        forest.nodes[child].left, forest.nodes[child].cell = 0, 0
        splitting.start_over(watch, watch.places[child], depth)
        _reset(w, child, NODE_GAIN * DEEPER ** min(depth - 1, 10))
        w.gains[child, k] += w.lanes[_GAIN] * (
            EVIDENT * min(step * step / (1.0 if classify else split.noise), 4.0)
        )
        first = HEAD_START * step * (unit + w.lanes[_LOGARITHMIC] * (logarithmic * (1.0 - unit)))
        w.weights[child, k, _NOW] = w.weights[child, k, _MEAN] = first
    return int(left)


@kernel
def _grow(
    w: _Weights,
    forest: Forest,
    watch: Watch,
    reached: Ints,
    clock: Rec,
    x: RecArray,
    lane: int,
    units: int,
    depth: int,
    unit: float,
    logarithmic: float,
    classify: bool,
) -> None:
    """Show each tree's leaf the row's gradient in one lane, and split or replace what is due."""
    size, slopes, under, over = len(forest.nodes) // len(forest.trees), w.each_slope, 0, 0
    for k in range(units):
        under = k if slopes[k, 0, lane] > slopes[under, 0, lane] else under
        over = k if slopes[k, 0, lane] < slopes[over, 0, lane] else over
    for number, tree in enumerate(forest.trees):
        reached[forest.leaves[number]], place = clock.rows, watch.places[forest.leaves[number]]
        tree.faded += tree.fading
        if tree.faded >= 1:
            tree.nodes, tree.born, tree.faded, tree.fading = 0, clock.rows, 0.0, 0.0
            forest.nodes[number * size].left, reached[number * size] = 0, clock.rows
            splitting.start_over(watch, watch.places[number * size], 0)
            continue
        if tree.nodes + 2 >= size or tree.fading or len(x) < 2 or watch.leaves[place].depth >= depth:
            continue
        leaf = watch.leaves[place]
        if leaf.rows == 0 and units > 1:  # watch a class that is often mistaken here
            leaf.unit = under if draw(watch.seed, 2) else over
            if abs(slopes[leaf.unit, 0, lane]) < 0.3:
                continue
        splitting.observe(watch, forest, place, x, slopes[leaf.unit, 0, lane], slopes[leaf.unit, 1, lane])
        if leaf.rows >= max(leaf.due, splitting.FIRST_TRY):
            split = splitting.best_split(
                watch, place, splitting.CLASS_WATCH if units > 1 else splitting.LONGEST_WATCH
            )
            if split.cell >= 0:
                left = _branch(w, forest, watch, number, split, unit, logarithmic, classify)
                reached[left] = reached[left + 1] = clock.rows


@kernel
def _learn(
    w: _Weights,
    forest: Forest,
    watch: Watch,
    reached: Ints,
    clocks: RecArray,
    depth: int,
    classify: bool,
    rows: RecArray,
    entries: RecArray,
    out: Packed,
) -> None:
    clock, means, slopes = clocks[0], forest.means, w.each_slope
    for i, row in enumerate(rows):
        x, units, centre = (
            entries[row.start : row.stop],
            taught(row) if classify and row.weight > 0 else row.classes if row.classes > 2 else 1,
            row.centre - row.leap,
        )
        if row.renews:
            _renew(w, forest, x)
        spread_out(forest, x, units, row.weight > 0, True)
        count = _gather(forest, x, depth)
        for k in range(out.shape[1]):
            out[i, k] = w.scores[k] = 0.0
        _score(w, forest, count, row.classes if row.classes > 2 else 1, out[i])
        multiplies = 1.0 * (not classify and not clock.negative and centre > 0)
        logarithmic = w.lanes[_LOGARITHMIC] * multiplies
        if classify:
            softmax(out[i], row, 1.0)
        else:
            out[i, 0] = _number(out[i, 0] * 1.0, row, logarithmic)
        clock.negative |= row.counted > 0 and row.target < 0
        if row.weight > 0:
            if classify:
                softmax(w.scores, row, 1.0)
            else:
                w.scores[0] = _number(w.scores[0] * 1.0, row, logarithmic)
            lane = 0
            for other in range(len(w.errors)):
                w.errors[other] *= 0.998
                lane = other if w.errors[other] < w.errors[lane] * (1 - 1e-9) else lane
            for k in range(units):
                label = 1.0 * (k == row.y) if classify else row.target
                w.slopes[k, 0] = label - w.scores[k]
                for other in range(len(w.errors)):
                    w.errors[other] += row.weight * slopes[k, 0, other] ** 2
                surprise = label - (means[0, 1 + k] / (means[0, 0] + 1) if classify else centre)
                clock.error += row.weight * slopes[k, 0, lane] ** 2
                clock.constant += row.weight * surprise * surprise
                means[0, 1 + k] += row.weight * label * classify
                for entry in x[1:]:
                    means[entry.slot, 1 + k] += row.weight * surprise * entry.level
                if classify:
                    p, error = w.scores[k] * 1.0, w.slopes[k, 0] * 1.0
                    w.slopes[k, 0], w.slopes[k, 1] = (
                        row.weight * error,
                        row.weight * np.maximum(p * (1.0 - p), 0.2 * error * error),
                    )
                else:
                    inverse = 1.0 / centre if multiplies else 0.0
                    size = np.maximum(w.scores[0], 0.5 * row.target) * inverse
                    w.slopes[0, 0] *= row.weight * (1.0 - logarithmic + logarithmic * inverse)
                    w.slopes[0, 1] = row.weight * (1.0 - logarithmic + logarithmic * size)
                slight = units > 1 and np.abs(w.slopes[k, 0]).sum() < SLIGHT * row.weight
                if not slight or draw(watch.seed, THINNING) == 0:
                    _step(
                        w,
                        forest,
                        x,
                        count,
                        k,
                        THINNING if slight else 1.0,
                        1.0 / max(clock.rows - clock.forgotten, turnover.SHORTEST)
                        if clock.forgotten
                        else 0.0,
                    )
            for j in range(count):
                w.visits[forest.features[j]] += 1
            for entry in x:
                means[entry.slot, 0] += row.weight
            unit = 1.0 if classify else centre if multiplies else row.scale
            if not classify:
                w.slopes[0, 0] *= logarithmic + (1.0 - logarithmic) * (1.0 / unit if unit > 0 else 0.0)
            clock.rows += 1
            _grow(w, forest, watch, reached, clock, x, lane, units, depth, unit, multiplies, classify)
            if clock.rows % turnover.BLOCK == 0:
                turnover.review(forest, reached, clock)
        spread_out(forest, x, units, False, False)
