"""Rosenblatt's perceptron (1958)."""

import numpy as np

from stream_learn.base.arrays import Arrays, Rec, RecArray
from stream_learn.base.kernel import bound, inlined, kernel
from stream_learn.base.lanes import Packed
from stream_learn.learners.parts.classes import score_classes, taught
from stream_learn.learners.parts.descent import Lane, Rate, Rule, step
from stream_learn.learners.parts.learner import Dimensions, Kernel
from stream_learn.learners.parts.margin import Margin, Scorer, calibrate


class Perceptron(Margin, frozen=True, kw_only=True):
    """Only on a mistake, `w += rate * y * x`, with `y` +1 or -1.

    Beyond two classes, the true class's unit moves up and the mistaken one's down. From zero weights
    the rate cancels, so there is one lane.
    """

    tasks = ("classification",)
    lanes = (Lane(start=1.0, numbers=0.0, levels=0.0, intercept=0.0),)

    rate: Rate = 1.0

    def bind(self, state: Arrays, dims: Dimensions) -> Kernel:
        return bound(_learn, self.scorer(state, dims), self.rule(dims), dims.positive)


@inlined
def _mistake(scores: Packed, row: Rec, positive: int, rule: Rule) -> int:
    """The class that beat the true one, or -1.

    The textbook gives a tie to the positive class. Otherwise a tie is a mistake, so that the classes'
    names do not matter.
    """
    y, rival, lead = int(row.y), -1, -np.inf
    for k in range(max(taught(row), 2)):
        ahead = (scores[k] - scores[y]).sum()
        if k != y and ahead > lead:
            rival, lead = k, ahead
    wins_ties = not rule.damped and (y == positive if taught(row) == 1 else y < rival)
    return rival if lead > 0 or (lead == 0 and not wins_ties) else -1


@kernel
def _learn(scorer: Scorer, rule: Rule, positive: int, rows: RecArray, entries: RecArray, out: Packed) -> None:
    weights, gains, calibration, scores = scorer
    for i, row in enumerate(rows):
        x = entries[row.start : row.stop]
        score_classes(weights, x, row, scores)
        calibrate(scores, row, calibration, out[i])
        rival = _mistake(scores, row, positive, rule) if row.weight > 0 else -1
        if rival < 0:
            continue
        for k, sign in ((int(row.y), 1.0), (rival, -1.0)):
            if k < taught(row):
                step(weights[:, k], gains[:, k], x, row.weight * sign, row.weight, rule)
