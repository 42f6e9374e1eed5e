"""From scores to probabilities, for any number of classes.

Two classes share one unit, which scores class 0 against a fixed 0 for class 1. Beyond two, each
class has a unit. So a third class can join at any row without disturbing the first two.
"""

import numpy as np

from stream_learn.base.arrays import Rec, RecArray
from stream_learn.base.kernel import inlined
from stream_learn.base.lanes import Lanes, Packed
from stream_learn.learners.parts.descent import dot


@inlined
def scored(row: Rec) -> int:
    """How many classes this row's forecast covers."""
    return max(row.classes, 2)


@inlined
def in_use(row: Rec) -> int:
    """How many units make this row's forecast."""
    return int(row.classes if row.classes > 2 else 1)


@inlined
def taught(row: Rec) -> int:
    """How many units learn from this row, whose own class may be new."""
    classes = max(row.classes, int(row.y) + 1)
    return classes if classes > 2 else 1


@inlined
def score_classes(weights: Packed, x: RecArray, row: Rec, scores: Packed) -> None:
    """Fill in the linear score of every class so far. Those yet to come have 0."""
    for unit in range(in_use(row)):
        scores[unit] = dot(weights[:, unit], x)


@inlined
def softmax(scores: Packed, row: Rec, sharpness: Lanes) -> None:
    """Turn scores into probabilities, in place. For two classes this is the sigmoid."""
    if row.classes <= 2:
        scores[0] = 1.0 / (1.0 + np.exp(scores[0] * (0.0 - sharpness)))
        scores[1] = 1.0 - scores[0]
        return
    top = scores[0] * 1.0
    for k in range(1, row.classes):
        top = np.maximum(top, scores[k])
    total = top * 0.0
    for k in range(row.classes):
        scores[k] = np.exp((scores[k] - top) * sharpness)
        total += scores[k]
    share = 1.0 / total
    for k in range(row.classes):
        scores[k] *= share
