"""Least mean squares: the delta rule of Widrow and Hoff (1960)."""

from stream_learn.data.arrays import Arrays
from stream_learn.data.kernel import bound, kernel
from stream_learn.learners.classes import score_classes, taught
from stream_learn.learners.descent import Lane, Rule, dot, step
from stream_learn.learners.encoded import Records
from stream_learn.learners.lanes import Packed, packed
from stream_learn.learners.learner import Pass, Shape
from stream_learn.learners.margin import Margin, Scorer, calibrate


class Lms(Margin, frozen=True, kw_only=True):
    """`w += rate * (y - w·x) * x`. For classes it is the adaline, whose targets are +1 and -1."""

    ladder = (
        Lane(1.0, 0.0, 0.0, 0.0),  # nothing changes
        Lane(0.1, 1e-6, 1e-5, 1e-5),  # everything does, slowly or quickly
        Lane(0.1, 1e-3, 1e-2, 1e-3),
        Lane(1.0, 0.1, 1.0, 0.1),
        Lane(0.03, 1e-6, 1e-5, 1e-2),  # the slopes hold while the label's level wanders
        Lane(0.03, 1e-5, 1e-3, 1.0),
        Lane(0.1, 1e-3, 1.0, 100.0),
        Lane(1.0, 1e-2, 100.0, 1e-2),  # each category wanders on its own
    )

    def bind(self, state: Arrays, shape: Shape) -> Pass:
        if shape.classes:
            return bound(_classify, self.scorer(state, shape), self.rule(shape))
        return bound(_regress, packed(state["weights"][:, 0]), packed(state["gains"][:, 0]), self.rule(shape))


@kernel
def _regress(
    weights: Packed, gains: Packed, rule: Rule, rows: Records, entries: Records, out: Packed
) -> None:
    for i, row in enumerate(rows):
        x = entries[row.start : row.stop]
        forecast = row.centre + dot(weights, x)
        out[i, 0] = forecast
        if row.weight > 0:
            step(weights, gains, x, row.weight * (row.y - forecast), row.weight, rule)


@kernel
def _classify(scorer: Scorer, rule: Rule, rows: Records, entries: Records, out: Packed) -> None:
    weights, gains, calibration, scores = scorer
    for i, row in enumerate(rows):
        x = entries[row.start : row.stop]
        score_classes(weights, x, row, scores)
        calibrate(scores, row, calibration, out[i])
        for k in range(taught(row) if row.weight > 0 else 0):
            error = (1.0 if k == row.y else -1.0) - scores[k]
            step(weights[:, k], gains[:, k], x, row.weight * error, row.weight, rule)
