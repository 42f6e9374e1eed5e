"""Rosenblatt's perceptron (1958)."""

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Rec, RecArray
from stream_learn.base.kernel import bound, inlined, kernel
from stream_learn.base.lanes import Lanes, Packed, packed
from stream_learn.encoding.encoded import INTERCEPT
from stream_learn.learners.parts.classes import in_use, score_classes, taught
from stream_learn.learners.parts.descent import Lane, Rate, Rule, dot, renew, step
from stream_learn.learners.parts.learner import Dimensions, Kernel
from stream_learn.learners.parts.margin import SPREAD, Margin, Scorer, calibrate

_OFFSET_RATE = 4.0  # over the rows so far. Higher finds the intercept sooner, and less steadily


class PerceptronLearner(Margin, frozen=True, kw_only=True):
    """Only on a mistake, `w += rate * y * x`, with `y` +1 or -1.

    Beyond two classes, the true class's unit moves up and the mistaken one's down. From zero weights
    the rate cancels. Where no line parts the classes the weights never settle, so a second lane answers with
    their mean over all rows (Freund and Schapire 1999). That is `weights - lag / rows`, where `lag` sums
    each step times the rows before it. Rare heavy rows would skew that mean, so its intercept also descends
    the log loss.
    """

    tasks = ("classification",)
    lanes = (Lane(start=1.0, numbers=0.0, levels=0.0, intercept=0.0),)

    rate: Rate = 1.0

    def describe_lanes(self, dims: Dimensions) -> list[str]:
        return ["the latest weights", "their mean over all rows"][: 1 if self.raw else 2]

    def init(self, dims: Dimensions) -> Arrays:
        state = super().init(dims)
        return state | {"lag": np.zeros_like(state["weights"]), "rows": np.ones(1)}

    def weights(self, state: Arrays) -> Floats:
        return state["weights"] - state["lag"] / state["rows"]

    def bind(self, state: Arrays, dims: Dimensions) -> Kernel:
        averaged = packed(np.array([[0.0] if self.raw else [0.0, 1.0]]))
        mean = packed(state["lag"]), averaged, state["rows"]
        return bound(_learn, self.scorer(state, dims), *mean, self.rule(dims), dims.positive)

    def table(self, dims: Dimensions) -> Floats:
        return super().table(dims).repeat(1 if self.raw else 2, axis=1)


@inlined
def _mistake(scores: Packed, row: Rec, positive: int, rule: Rule) -> int:
    """The class that beat the true one, or -1.

    The textbook gives a tie to the positive class. Otherwise a tie is a mistake, so that the classes'
    names do not matter.
    """
    y = int(row.y)
    rival = -1
    lead = -np.inf
    for k in range(max(taught(row), 2)):
        ahead = (scores[k] - scores[y]).sum()
        if k != y and ahead > lead:
            rival, lead = k, ahead
    wins_ties = not rule.damped and (y == positive if taught(row) == 1 else y < rival)
    return rival if lead > 0 or (lead == 0 and not wins_ties) else -1


@kernel
def _learn(
    scorer: Scorer,
    lag: Packed,
    averaged: Packed,
    count: Floats,
    rule: Rule,
    positive: int,
    rows: RecArray,
    entries: RecArray,
    out: Packed,
) -> None:
    weights, gains, calibration, scores = scorer
    for i, row in enumerate(rows):
        x = entries[row.start : row.stop]
        renew(lag, gains, x, row, rule)
        renew(weights, gains, x, row, rule)
        score_classes(weights, x, row, scores)
        rival = _mistake(scores, row, positive, rule) if row.weight > 0 else -1
        for k in range(in_use(row)):
            scores[k] -= dot(lag[:, k], x) / count[0]
        calibrate(scores, row, calibration, out[i])
        if rival >= 0:
            for k, sign in ((int(row.y), 1.0), (rival, -1.0)):
                if k < taught(row):
                    _add(lag[:, k], weights[:, k], x, averaged[0] * -count[0])
                    step(weights[:, k], gains[:, k], x, row.weight * sign, 1.0, rule)
                    _add(lag[:, k], weights[:, k], x, averaged[0] * count[0])
        if row.weight > 0 and row.y < row.classes:
            for k in range(taught(row)):
                excess = (out[i, k] - (k == row.y)) * (row.weight * _OFFSET_RATE)
                lag[INTERCEPT, k] += averaged[0] * calibration[SPREAD] * excess
        count[0] += row.weight > 0


@inlined
def _add(lag: Packed, weights: Packed, x: RecArray, factor: Lanes) -> None:
    for entry in x:
        lag[entry.slot] += weights[entry.slot] * factor
