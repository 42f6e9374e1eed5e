"""Linear learners whose class scores are margins, not log-odds, and so need calibrating."""

from typing import NamedTuple

import numpy as np

from stream_learn.data.arrays import Arrays
from stream_learn.data.kernel import inlined
from stream_learn.learners.classes import scored, softmax
from stream_learn.learners.descent import Descent
from stream_learn.learners.encoded import Record
from stream_learn.learners.lanes import Packed, packed
from stream_learn.learners.learner import Shape

_SPREAD, _SHARPNESS = range(2)
_RATE = 0.01


class Scorer(NamedTuple):
    weights: Packed
    gains: Packed
    calibration: Packed
    scores: Packed  # [class], scratch


class Margin(Descent, frozen=True, kw_only=True):
    """Adds the state that `calibrate` keeps."""

    def init(self, shape: Shape) -> Arrays:
        calibration = {"calibration": np.zeros((2, len(self.lanes(shape))))} if shape.classes else {}
        return super().init(shape) | calibration

    def scorer(self, state: Arrays, shape: Shape) -> Scorer:
        scores = np.zeros((shape.classes, len(self.lanes(shape))))
        return Scorer(*map(packed, (state["weights"], state["gains"], state["calibration"], scores)))


@inlined
def calibrate(scores: Packed, row: Record, calibration: Packed, probabilities: Packed) -> None:
    """Give probabilities to scores that have none, as Platt scaling does, without changing their order.

    The scores are divided by their recent size and multiplied by a sharpness that descends the log loss.
    """
    size, expected = np.abs(scores[0]), scores[0] * 0.0
    for k in range(scored(row)):
        probabilities[k] = scores[k] * 1.0
        size = np.maximum(size, np.abs(scores[k]))
    spread = calibration[_SPREAD] + _RATE * (size - calibration[_SPREAD])
    sharpness = np.exp(calibration[_SHARPNESS]) / (np.maximum(spread, size * 0.25) + 1e-300)
    softmax(probabilities, row, sharpness)
    if row.weight > 0 and row.y < scored(row):
        for k in range(scored(row)):
            expected += probabilities[k] * scores[k]
        slope = np.minimum(np.maximum((scores[int(row.y)] - expected) * sharpness, -10.0), 10.0)
        calibration[_SHARPNESS] = np.maximum(calibration[_SHARPNESS] + _RATE * slope, -10.0)
        calibration[_SPREAD] = spread
