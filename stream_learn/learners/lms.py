"""Least mean squares: the delta rule of Widrow and Hoff (1960).

The textbook rule, which `raw=true` with a fixed `rate` follows exactly:

    w += η (y - w·x) x

By default each weight has its own η, that of a Kalman filter with a diagonal covariance P:

    k = P x / (1 + Σ P x²)
    w += k (y - w·x)
    P += q - k x P

    w  `weights`    x  a row's `value`s, with a constant 1    Σ P x²  `leverage`
    P  `gains`      q  a `Lane`'s drift                       η       `rate`

Both are `parts.descent.step`. A larger q follows change sooner and is noisier, so each lane has its own.
"""

from stream_learn.base.arrays import Arrays, RecArray
from stream_learn.base.kernel import bound, kernel
from stream_learn.base.lanes import Packed, packed
from stream_learn.learners.parts.classes import score_classes, taught
from stream_learn.learners.parts.descent import Lane, Rule, dot, renew, step
from stream_learn.learners.parts.learner import Dimensions, Kernel
from stream_learn.learners.parts.margin import Margin, Scorer, calibrate


class Lms(Margin, frozen=True, kw_only=True):
    """For classes it is the adaline, whose targets are +1 and -1."""

    class_lanes = (
        Lane(start=1.0, numbers=0.0, levels=0.0, intercept=0.0, own=0.003),  # nothing changes; keys are alike
        Lane(start=0.1, numbers=1e-6, levels=1e-5, intercept=1e-5),  # everything does, slowly or quickly
        Lane(start=0.1, numbers=1e-3, levels=1e-2, intercept=1e-3),
        Lane(start=1.0, numbers=0.1, levels=1.0, intercept=0.1),
        Lane(start=0.03, numbers=1e-6, levels=1e-5, intercept=1e-2),  # slopes hold, the label's level wanders
        Lane(start=0.03, numbers=1e-5, levels=1e-3, intercept=1.0),
        Lane(start=0.1, numbers=1e-3, levels=1.0, intercept=100.0),
        Lane(start=1.0, numbers=1e-2, levels=100.0, intercept=1e-2),  # each category wanders on its own
    )
    # With an intercept that hardly drifts, one lane puts a trend down to its column.
    lanes = (*class_lanes[:3], class_lanes[3]._replace(intercept=1e-4), *class_lanes[4:])

    training_only = (*Margin.training_only, "lanes")

    def init(self, dims: Dimensions) -> Arrays:
        return super().init(dims) | {"lanes": self.table(dims)}

    def bind(self, state: Arrays, dims: Dimensions) -> Kernel:
        rule = self.rule(dims)._replace(lanes=packed(state["lanes"]))
        if dims.classes:
            return bound(_classify, self.scorer(state, dims), rule)
        return bound(_regress, packed(state["weights"]), packed(state["gains"]), rule)


@kernel
def _regress(
    weights: Packed, gains: Packed, rule: Rule, rows: RecArray, entries: RecArray, out: Packed
) -> None:
    for i, row in enumerate(rows):
        x = entries[row.start : row.stop]
        renew(weights, gains, x, row, rule)
        forecast = row.centre + dot(weights[:, 0], x)
        out[i, 0] = forecast
        if row.weight > 0:
            step(weights[:, 0], gains[:, 0], x, row.weight * (row.target - forecast), row.weight, rule)


@kernel
def _classify(scorer: Scorer, rule: Rule, rows: RecArray, entries: RecArray, out: Packed) -> None:
    weights, gains, calibration, scores = scorer
    for i, row in enumerate(rows):
        x = entries[row.start : row.stop]
        renew(weights, gains, x, row, rule)
        score_classes(weights, x, row, scores)
        calibrate(scores, row, calibration, out[i])
        if row.weight > 0:
            for k in range(taught(row)):
                error = (1.0 if k == row.y else -1.0) - scores[k]
                step(weights[:, k], gains[:, k], x, row.weight * error, row.weight, rule)
