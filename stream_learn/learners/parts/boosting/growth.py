"""After each row: every tree's leaf watches it, and what is due is split or replaced."""

from typing import NamedTuple

from stream_learn.base.arrays import RecArray
from stream_learn.base.kernel import inlined, kernel
from stream_learn.learners.parts.boosting import splitting, weights
from stream_learn.learners.parts.boosting.forest import Forest, draw
from stream_learn.learners.parts.boosting.splitting import CLASS_WATCH, FIRST_TRY, LONGEST_WATCH, Split, Watch
from stream_learn.learners.parts.boosting.weights import (
    CURVATURE,
    GAIN,
    GRADIENT,
    MEAN,
    MULTIPLYING,
    NODE_GAIN,
    NOW,
    Weights,
)

DEEPER = 1.2  # times the first gain at each level down, where rows are fewer. Higher also learns more noise
EVIDENT = 0.005  # more gain for each unit of a split's squared effect. Higher learns a large one sooner
HEAD_START = 0.05  # of its Newton step, for a new node. Higher overshoots, as many trees find one effect
MISTAKEN = 0.3  # the error in a class from which a leaf may take it up. Higher waits longer for a harder one


class Lesson(NamedTuple):
    """What the slopes of the row mean."""

    rows: int  # learnt so far
    lane: int
    units: int
    classify: bool
    unit: float  # the gradient's, in those of the label
    multiplies: float  # 1 if the lanes that would multiply do
    signal: float  # what the features explain of the labels, over what they leave


@kernel
def grow(w: Weights, forest: Forest, watch: Watch, x: RecArray, lesson: Lesson) -> None:
    size, slopes, under, over = len(forest.nodes) // len(forest.trees), w.each_slope[:, :, lesson.lane], 0, 0
    for k in range(lesson.units):
        under = k if slopes[k, GRADIENT] > slopes[under, GRADIENT] else under
        over = k if slopes[k, GRADIENT] < slopes[over, GRADIENT] else over
    for number, tree in enumerate(forest.trees):
        forest.reached[forest.leaves[number]], place = lesson.rows, watch.places[forest.leaves[number]]
        tree.faded += tree.fading
        if tree.faded >= 1:
            tree.nodes, tree.born, tree.faded, tree.fading = 0, lesson.rows, 0.0, 0.0
            _plant(forest, watch, number * size, 0, lesson.rows)
            continue
        leaf = watch.leaves[place]
        if tree.nodes + 2 >= size or tree.fading or len(x) < 2 or leaf.depth >= forest.depth:
            continue
        if leaf.rows == 0 and lesson.units > 1:
            leaf.unit = under if draw(watch.seed, 2) else over
            if abs(slopes[leaf.unit, GRADIENT]) < MISTAKEN:
                continue
        splitting.observe(watch, forest, place, x, slopes[leaf.unit, GRADIENT], slopes[leaf.unit, CURVATURE])
        if leaf.rows >= max(leaf.due, FIRST_TRY):
            split = splitting.best_split(
                watch, place, CLASS_WATCH if lesson.units > 1 else LONGEST_WATCH, lesson.classify
            )
            if split.cell >= 0:
                _branch(w, forest, watch, number, split, lesson)


@inlined
def _plant(forest: Forest, watch: Watch, node: int, depth: int, rows: int) -> None:
    forest.nodes[node].left, forest.nodes[node].cell, forest.reached[node] = 0, 0, rows
    splitting.start_over(watch, watch.places[node], depth)


@inlined
def _branch(w: Weights, forest: Forest, watch: Watch, tree: int, split: Split, lesson: Lesson) -> None:
    """Split the row's leaf of this tree."""
    parent = forest.leaves[tree]
    left = tree * (len(forest.nodes) // len(forest.trees)) + forest.trees[tree].nodes + 1
    node, leaf = forest.nodes[parent], watch.leaves[watch.places[parent]]
    node.cell, node.threshold, node.left, depth, k = split.cell, split.threshold, left, leaf.depth, leaf.unit
    forest.trees[tree].nodes += 2
    watch.places[left], watch.places[left + 1] = watch.places[parent], (left + 1) // 2
    unit = lesson.unit + w.lanes[MULTIPLYING] * (lesson.multiplies * (1.0 - lesson.unit))
    belief = min(lesson.signal, 1.0) ** 2  # where noise prevails, most splits are chance
    for child, step in ((left, split.left), (left + 1, split.right)):
        _plant(forest, watch, child, depth + 1, lesson.rows)
        weights.reset(w, child, NODE_GAIN * DEEPER ** min(depth, 10), lesson.units)
        w.gains[child, k] += (
            w.lanes[GAIN] * EVIDENT * min(step * step / (1.0 if lesson.classify else split.noise), 4.0)
        )
        w.gains[child, k] *= belief
        w.weights[child, k, NOW] = w.weights[child, k, MEAN] = HEAD_START * belief * step * unit
