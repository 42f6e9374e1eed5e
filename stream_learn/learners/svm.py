"""A linear support vector machine, by stochastic descent of the hinge loss."""

import numpy as np

from stream_learn.base.arrays import Arrays, RecArray
from stream_learn.base.kernel import bound, kernel
from stream_learn.base.lanes import Packed
from stream_learn.learners.lms import Lms
from stream_learn.learners.parts.classes import score_classes, taught
from stream_learn.learners.parts.descent import Rule, renew, step
from stream_learn.learners.parts.learner import Dimensions, Kernel
from stream_learn.learners.parts.margin import Margin, Scorer, calibrate


class Svm(Margin, frozen=True, kw_only=True):
    """`w += rate * y * x` while `y * w·x < 1`, with `y` +1 or -1. Of more classes, one against the rest."""

    tasks = ("classification",)
    lanes = Lms.class_lanes

    def bind(self, state: Arrays, dims: Dimensions) -> Kernel:
        return bound(_learn, self.scorer(state, dims), self.rule(dims))


@kernel
def _learn(scorer: Scorer, rule: Rule, rows: RecArray, entries: RecArray, out: Packed) -> None:
    weights, gains, calibration, scores = scorer
    for i, row in enumerate(rows):
        x = entries[row.start : row.stop]
        renew(weights, gains, x, row, rule)
        score_classes(weights, x, row, scores)
        calibrate(scores, row, calibration, out[i])
        if row.weight > 0:
            for k in range(taught(row)):
                y = 1.0 if k == row.y else -1.0
                shortfall = 1.0 - y * scores[k]
                inside = row.weight * (shortfall > 0.0)
                pull = inside * np.minimum(shortfall, 1.0) if rule.damped else inside  # stop at the margin
                step(weights[:, k], gains[:, k], x, y * pull, inside, rule)
