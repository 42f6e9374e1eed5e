"""Logistic regression: a sigmoid unit for two classes, and softmax beyond."""

from typing import Literal

import numpy as np

from stream_learn.data.arrays import Arrays
from stream_learn.data.kernel import bound, inlined, kernel
from stream_learn.learners.classes import score_classes, scored, softmax, taught
from stream_learn.learners.descent import Descent, Lane, Rule, step
from stream_learn.learners.encoded import Record, Records
from stream_learn.learners.lanes import Lanes, Packed, packed
from stream_learn.learners.learner import Pass, Shape


class Logistic(Descent, frozen=True, kw_only=True):
    """With `g` the probability, `w += rate * (y - g) * x`, and for the squared loss times `g * (1 - g)`."""

    tasks = ("classification",)
    ladder = (
        Lane(1.0, 0.0, 0.0, 0.0),  # nothing changes
        Lane(0.1, 1e-5, 1e-5, 1e-5),  # everything does, slowly or quickly
        Lane(0.3, 1e-3, 1e-2, 1e-3),
        Lane(10.0, 0.1, 1.0, 0.1),
        Lane(100.0, 10.0, 10.0, 10.0),
        Lane(0.3, 1e-4, 1e-3, 0.1),  # classes come in runs
        Lane(1.0, 1e-3, 1e-2, 3.0),
        Lane(10.0, 0.1, 1.0, 100.0),
    )

    loss: Literal["log", "squared"] = "log"

    def bind(self, state: Arrays, shape: Shape) -> Pass:
        return bound(
            _learn, packed(state["weights"]), packed(state["gains"]), self.rule(shape), self.loss != "log"
        )


@inlined
def log_loss_slopes(probabilities: Packed, row: Record, k: int) -> tuple[Lanes, Lanes]:
    """The error and the curvature of the log loss in class k's score, times the row's weight.

    A confident mistake has almost no curvature, so nothing would damp its step. Hence the floor.
    """
    g = probabilities[k]
    error = (k == row.y) - g
    return row.weight * error, row.weight * np.maximum(g * (1.0 - g), 0.1 * error * error)


@kernel
def _learn(
    weights: Packed, gains: Packed, rule: Rule, squared: bool, rows: Records, entries: Records, out: Packed
) -> None:
    for i, row in enumerate(rows):
        x, g = entries[row.start : row.stop], out[i]
        score_classes(weights, x, row, g)
        softmax(g, row, 1.0)
        if row.weight == 0:
            continue
        shared = g[0] * 0.0  # softmax ties every class's squared error to every score
        for k in range(scored(row) if squared else 0):
            shared += ((k == row.y) - g[k]) * g[k]
        for k in range(taught(row)):
            error, curvature = log_loss_slopes(g, row, k)
            if squared:
                halves = 1.0 if taught(row) > 1 else 0.5  # two classes count one error twice
                error = halves * g[k] * (error - row.weight * shared)
                curvature *= g[k] * (1.0 - g[k])
            step(weights[:, k], gains[:, k], x, error, curvature, rule)
