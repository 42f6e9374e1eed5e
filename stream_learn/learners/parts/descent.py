"""The gradient step that the linear learners and the network's output share.

    w += gain * error * x / (1 + curvature * sum(gain * x**2))

Under `--raw` the divisor is 1, and a fixed rate is every slot's gain: the textbook rule. Otherwise the
divisor keeps a step from passing the row's own label, however long the row or heavy its weight.

With `rate=auto` each slot has its own gain (Sutton 1992, "Gain adaptation beats least squares?"); `lms.py`
has the equations. A gain falls as its slot is learnt, so rare levels take large steps, and it rises by a
*drift* each time, so that learning never stops.
"""

from typing import Annotated, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Meta

from stream_learn.base.arrays import Arrays, Floats, Rec, RecArray
from stream_learn.base.kernel import inlined, kernel
from stream_learn.base.lanes import Lanes, Packed, aligned, packed
from stream_learn.encoding.encoded import INTERCEPT
from stream_learn.learners.parts.learner import Dimensions, Learner

Rate: TypeAlias = Annotated[float, Meta(gt=0, le=1e100)] | Literal["auto"]

_START, _DRIFT, _LEVEL_DRIFT, _INTERCEPT_DRIFT, _OWN = range(5)


class Lane(NamedTuple):
    """One guess at how fast the world changes: a slot's first gain, and the drift of each kind of slot."""

    start: float  # higher learns a new slot from fewer rows, and trusts their noise more
    numbers: float  # a gain settles near the root of its drift
    levels: float
    intercept: float
    own: float = 1e9  # the most first gain of a key's own slot. Lower takes the keys to be more alike


class Rule(NamedTuple):
    """How a step is taken."""

    lanes: Packed
    adaptive: bool
    damped: bool
    l2: float


class Descent(Learner, frozen=True, kw_only=True):
    """A learner that descends a gradient."""

    lanes: ClassVar[tuple[Lane, ...]]
    class_lanes: ClassVar[tuple[Lane, ...]] = ()  # for classification, if that needs another
    training_only: ClassVar[tuple[str, ...]] = ("gains",)

    rate: Rate = "auto"

    @property
    def adaptive(self) -> bool:
        return self.rate == "auto" and not self.raw

    def describe_lanes(self, dims: Dimensions) -> list[str]:
        lanes = self.table(dims)
        if not self.adaptive:
            return [f"rate {rate:.2g}" for rate in lanes[_START]]
        settled = np.sqrt(lanes[_DRIFT:_OWN]).T  # about where the gains come to rest
        words = "rate {:.2g} for numbers, {:.2g} for levels, {:.2g} for the intercept"
        return [words.format(*rates) if rates.any() else "a rate that falls to 0" for rates in settled]

    def init(self, dims: Dimensions) -> Arrays:
        first = self.table(dims)[_START]
        weights = np.zeros((dims.slots, dims.units, len(first)))
        return {"weights": weights, "gains": weights + first}

    def rule(self, dims: Dimensions) -> Rule:
        return Rule(packed(aligned(self.table(dims))), self.adaptive, not self.raw, self.l2)

    def table(self, dims: Dimensions) -> Floats:
        """`[field of a Lane, lane]`."""
        lanes = self.class_lanes if dims.classes and self.class_lanes else self.lanes
        if self.adaptive:
            return np.array(lanes, np.float64).T.copy()
        rates = np.geomspace(1e-1, 1e-8, len(lanes)) if self.rate == "auto" else [self.rate]
        return np.outer([1.0, 0.0, 0.0, 0.0, 1.0], rates)


@inlined
def renew(weights: Packed, gains: Packed, x: RecArray, row: Rec, rule: Rule) -> None:
    """Wipe the slots whose past is void, and start a key's new ones. The arrays are `[slot, unit]`."""
    if row.renews:
        _wipe(weights, gains, x, rule.lanes)


@kernel
def _wipe(weights: Packed, gains: Packed, x: RecArray, lanes: Packed) -> None:
    for entry in x:
        if entry.renewed:
            for unit in range(weights.shape[1]):
                weights[entry.slot, unit] = 0.0
                gains[entry.slot, unit] = lanes[_START] * 1.0
        if entry.to_shared:
            for unit in range(weights.shape[1]):
                gains[entry.slot, unit] = np.minimum(gains[entry.slot, unit], lanes[_OWN])


@inlined
def dot(weights: Packed, x: RecArray) -> Lanes:
    total = weights[INTERCEPT] * 1.0
    for i in range(1, len(x)):
        total += weights[x[i].slot] * x[i].value
    return total


@inlined
def leverage(gains: Packed, x: RecArray) -> Lanes:
    """How far an undamped step would move this row's own output, for an error of 1."""
    total = gains[INTERCEPT] * 1.0
    for i in range(1, len(x)):
        total += gains[x[i].slot] * (x[i].value * x[i].value)
    return total


@inlined
def damping(leverage: Lanes, curvature: Lanes, rule: Rule) -> Lanes:
    return 1.0 / (1.0 + leverage * curvature * rule.damped)


@inlined
def step_weight(
    weights: Packed,
    gains: Packed,
    slot: int,
    level: bool,
    x: Lanes,
    error: Lanes,
    curvature: Lanes,
    rule: Rule,
) -> None:
    """Step one weight other than the intercept. `error` and `curvature` are already damped."""
    push = gains[slot] * x
    if rule.l2:
        weights[slot] -= np.minimum(gains[slot] * rule.l2, 1.0) * weights[slot]
    weights[slot] += push * error
    if rule.adaptive:
        gains[slot] = gains[slot] - push * push * curvature + rule.lanes[_DRIFT + level]


@inlined
def step_row(weights: Packed, gains: Packed, x: RecArray, error: Lanes, curvature: Lanes, rule: Rule) -> None:
    gain = gains[INTERCEPT] * 1.0
    weights[INTERCEPT] += gain * error
    if rule.adaptive:
        gains[INTERCEPT] = gain - gain * gain * curvature + rule.lanes[_INTERCEPT_DRIFT]
    for i in range(1, len(x)):
        step_weight(weights, gains, x[i].slot, x[i].level, x[i].value, error, curvature, rule)


@inlined
def step(weights: Packed, gains: Packed, x: RecArray, error: Lanes, curvature: Lanes, rule: Rule) -> None:
    """Move the weights along `error * x`. `curvature` is the loss's second derivative in the output."""
    damp = damping(leverage(gains, x), curvature, rule)
    step_row(weights, gains, x, error * damp, curvature * damp, rule)
