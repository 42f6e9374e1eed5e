"""The gradient step that the linear learners and the network's output share.

    w += gain * error * x / (1 + curvature * sum(gain * x**2))

Under `--raw` the divisor is 1, and a fixed rate is every slot's gain: the textbook rule. Otherwise the
divisor keeps a step from passing the row's own label, however long the row or heavy its weight.

With `rate=auto` each slot has its own gain, kept as in a Kalman filter with a diagonal covariance
(Sutton 1992, "Gain adaptation beats least squares?"). A gain falls as its slot is learnt, so rare levels
take large steps, and it rises by a *drift* each time, so that learning never stops. Drift is the one
thing that the data must decide, so each lane assumes a different one.
"""

from typing import Annotated, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Meta

from stream_learn.data.arrays import Arrays, Floats
from stream_learn.data.kernel import inlined
from stream_learn.learners.encoded import INTERCEPT, Records
from stream_learn.learners.lanes import Lanes, Packed, aligned, packed
from stream_learn.learners.learner import Learner, Shape

Rate: TypeAlias = Annotated[float, Meta(gt=0, le=1e100)] | Literal["auto"]

_START, _DRIFT, _LEVEL_DRIFT, _INTERCEPT_DRIFT = range(4)


class Lane(NamedTuple):
    """One guess at how fast the world changes: a slot's first gain, and the drift of each kind of slot."""

    start: float
    numbers: float
    levels: float
    intercept: float


class Rule(NamedTuple):
    """How a step is taken."""

    ladder: Packed
    adaptive: bool
    damped: bool
    l2: float


class Descent(Learner, frozen=True, kw_only=True):
    """A learner that descends a gradient."""

    ladder: ClassVar[tuple[Lane, ...]]
    class_ladder: ClassVar[tuple[Lane, ...]] = ()  # for classification, if that needs another

    rate: Rate = "auto"

    @property
    def adaptive(self) -> bool:
        return self.rate == "auto" and not self.raw

    def lanes(self, shape: Shape) -> list[str]:
        ladder = self._ladder(shape)
        if not self.adaptive:
            return [f"rate {rate:.2g}" for rate in ladder[_START]]
        settled = np.sqrt(ladder[_DRIFT:]).T  # about where the gains come to rest
        words = "rate {:.2g} for numbers, {:.2g} for levels, {:.2g} for the intercept"
        return [words.format(*rates) if rates.any() else "a rate that falls to 0" for rates in settled]

    def init(self, shape: Shape) -> Arrays:
        first = self._ladder(shape)[_START]
        weights = np.zeros((shape.slots, shape.units, len(first)))
        return {"weights": weights, "gains": weights + first}

    def rule(self, shape: Shape) -> Rule:
        return Rule(packed(aligned(self._ladder(shape))), self.adaptive, not self.raw, self.l2)

    def _ladder(self, shape: Shape) -> Floats:
        ladder = self.class_ladder if shape.classes and self.class_ladder else self.ladder
        if self.adaptive:
            return np.array(ladder, np.float64).T.copy()
        rates = np.geomspace(1e-1, 1e-8, len(ladder)) if self.rate == "auto" else [self.rate]
        return np.outer([1.0, 0.0, 0.0, 0.0], rates)


@inlined
def dot(weights: Packed, x: Records) -> Lanes:
    total = weights[INTERCEPT] * 1.0
    for i in range(1, len(x)):
        total += weights[x[i].slot] * x[i].value
    return total


@inlined
def leverage(gains: Packed, x: Records) -> Lanes:
    """How far an undamped step would move this row's own output, for an error of 1."""
    total = gains[INTERCEPT] * 1.0
    for i in range(1, len(x)):
        total += gains[x[i].slot] * (x[i].value * x[i].value)
    return total


@inlined
def damping(leverage: Lanes, curvature: Lanes, rule: Rule) -> Lanes:
    return 1.0 / (1.0 + leverage * curvature * rule.damped)


@inlined
def nudge(
    weights: Packed, gains: Packed, slot: int, level: bool, x: Lanes, error: Lanes, news: Lanes, rule: Rule
) -> None:
    """Step one weight other than the intercept. `error` and `news`, the curvature, are already damped."""
    push = gains[slot] * x
    if rule.l2:
        weights[slot] -= np.minimum(gains[slot] * rule.l2, 1.0) * weights[slot]
    weights[slot] += push * error
    if rule.adaptive:
        gains[slot] = gains[slot] - push * push * news + rule.ladder[_DRIFT + level]


@inlined
def nudge_row(weights: Packed, gains: Packed, x: Records, error: Lanes, news: Lanes, rule: Rule) -> None:
    gain = gains[INTERCEPT] * 1.0
    weights[INTERCEPT] += gain * error
    if rule.adaptive:
        gains[INTERCEPT] = gain - gain * gain * news + rule.ladder[_INTERCEPT_DRIFT]
    for i in range(1, len(x)):
        nudge(weights, gains, x[i].slot, x[i].level, x[i].value, error, news, rule)


@inlined
def step(weights: Packed, gains: Packed, x: Records, error: Lanes, curvature: Lanes, rule: Rule) -> None:
    """Move the weights along `error * x`. `curvature` is the loss's second derivative in the output."""
    damp = damping(leverage(gains, x), curvature, rule)
    nudge_row(weights, gains, x, error * damp, curvature * damp, rule)
