"""A factorisation machine (Rendle 2010) with a hidden layer, for categories that act together.

Each level, and each knot of a number, has a vector v. A row's vectors are pooled, element by element:

    s = Σ v_i,   p = c Σ_{i<j} v_i v_j,   z = (s, p),   score = w·x + a·z + b·relu(W z + d)

    v  `vectors`    w  `jumps`    a, b  `top`    W, d  `hidden`    c  `scale`, less for wider rows

So a pair that was never seen together still has an effect, from the other pairs that each of them was in.
w takes the Kalman step of `lms.py`, and the rest AdaGrad's (Duchi, Hazan and Singer 2011), on the first
lane's error. The other lanes use their running means (Polyak and Juditsky 1992), each with a w of its own.
The parts are in `parts/factors`.
"""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from stream_learn.base.arrays import Arrays, Floats, Rec, RecArray
from stream_learn.base.errors import InputError
from stream_learn.base.kernel import bound, inlined, kernel
from stream_learn.base.lanes import Lanes, Packed, aligned, packed
from stream_learn.learners.logistic import log_loss_slopes
from stream_learn.learners.parts import descent
from stream_learn.learners.parts.classes import in_use, softmax, taught
from stream_learn.learners.parts.descent import Lane, Rule
from stream_learn.learners.parts.factors import layers as dense
from stream_learn.learners.parts.factors import terms, vectors
from stream_learn.learners.parts.factors.layers import Layers
from stream_learn.learners.parts.factors.terms import Knots
from stream_learn.learners.parts.factors.vectors import LATEST, MEAN, Rates, Table
from stream_learn.learners.parts.learner import Dimensions, Kernel, Learner

WORDS = ("latest", "averaged, steady", "averaged, with levels far apart", "averaged, drifting")
LANES = (
    Lane(start=0.003, numbers=1e-7, levels=1e-6, intercept=1e-6),
    Lane(start=0.001, numbers=0.0, levels=0.0, intercept=0.0),
    Lane(start=0.1, numbers=0.0, levels=1e-5, intercept=1e-6),
    Lane(start=0.01, numbers=1e-7, levels=1e-7, intercept=1e-7),
)
CLASS_LANES = (
    Lane(start=0.1, numbers=1e-6, levels=1e-6, intercept=1e-6),
    Lane(start=0.03, numbers=0.0, levels=0.0, intercept=0.0),
    Lane(start=3.0, numbers=0.0, levels=1e-4, intercept=1e-5),
    Lane(start=0.3, numbers=3e-6, levels=3e-6, intercept=3e-6),
)
RATES = Rates()
CLASS_RATES = Rates(vectors=0.2, hidden=0.05, top=0.1, output=2.0)  # log odds range more widely than a label

LARGEST_ERROR = 10.0  # deviations of the label. Higher lets one far label slow the next rows' steps more
HEAVIEST = 100.0  # mean weights, for AdaGrad, which one huge step would stall. Lower heeds weights less
LEAST_NOISE = 2e-2  # of the label's variance. Lower takes larger steps where the label is all but exact
NOISE_MEMORY = 4000  # rows
FEWEST_TERMS = 3.0  # narrower rows scale their products no higher
SLIGHT = 1e-3  # of many classes, one whose lanes err by less teaches nothing. Higher saves more time
_ROWS, _TERMS = range(2)


class _Linear(NamedTuple):
    jumps: Packed  # [slot, output unit]
    gains: Packed
    rule: Rule
    noise: Packed  # [1]: the mean squared error, in deviations of the label
    first: Packed  # [1]: 1 in the first lane, else 0


class Fm(Learner, frozen=True, kw_only=True):
    """`seed` draws the first weights."""

    has_textbook_rule = False
    training_only = ("gains", "noise", "energy")

    seed: Annotated[int, Meta(ge=0)] = 0

    def describe_lanes(self, dims: Dimensions) -> list[str]:
        return list(WORDS)

    def init(self, dims: Dimensions) -> Arrays:
        if self.raw or self.l2:
            raise InputError("fm has no textbook rule and its own penalty, so it takes neither raw nor l2.")
        jumps = np.zeros((dims.slots, dims.units, len(WORDS)))
        return {
            **terms.init(dims.slots),
            **vectors.init(dims.slots),
            **dense.init(dims.units, self.seed),
            "jumps": jumps,
            "gains": jumps + [lane.start for lane in _lanes(dims)],
            "noise": np.ones((1, len(WORDS))),
            "clock": np.array([1.0, 0.0]),  # the number of the next row, and the mean number of terms
        }

    def bind(self, state: Arrays, dims: Dimensions) -> Kernel:
        rates = CLASS_RATES if dims.classes else RATES
        rule = Rule(packed(aligned(np.array(_lanes(dims)).T)), True, True, 0.0)
        first = packed(np.eye(1, len(WORDS)))
        return bound(
            _learn,
            Knots(state["places"], state["columns"]),
            vectors.bind(state, self.seed, rates),
            dense.bind(state),
            _Linear(packed(state["jumps"]), packed(state["gains"]), rule, packed(state["noise"]), first),
            rates,
            state["clock"],
            np.zeros(terms.MAX_TERMS, terms.TERM),
            bool(dims.classes),
        )


def _lanes(dims: Dimensions) -> tuple[Lane, ...]:
    return CLASS_LANES if dims.classes else LANES


@inlined
def _score(layers: Layers, linear: _Linear, x: RecArray, k: int, rates: Rates) -> Lanes:
    latest = linear.first[0] * dense.score(layers, LATEST, k)
    mean = (1.0 - linear.first[0]) * dense.score(layers, MEAN, k)
    return descent.dot(linear.jumps[:, k], x) + (latest + mean) * rates.output


@inlined
def _squared_loss_slopes(forecast: Lanes, row: Rec, noise: Packed, now: float) -> tuple[Lanes, Lanes]:
    """The error and the curvature, over the recent noise: a label that is well predicted teaches more."""
    inverse = 1.0 / row.scale if row.scale > 0 else 0.0
    largest = max(2 * row.radius * inverse, LARGEST_ERROR)
    error = np.minimum(np.maximum((row.target - forecast) * inverse, -largest), largest)
    curvature = row.weight / (noise[0] + LEAST_NOISE)  # without this error, or large ones would count less
    noise[0] += (np.minimum(error * error, LARGEST_ERROR**2) - noise[0]) * (1.0 / min(now + 1, NOISE_MEMORY))
    return error * curvature, curvature


@kernel
def _learn(
    knots: Knots,
    table: Table,
    layers: Layers,
    linear: _Linear,
    rates: Rates,
    clock: Floats,
    room: RecArray,
    classify: bool,
    rows: RecArray,
    entries: RecArray,
    out: Packed,
) -> None:
    for i, row in enumerate(rows):
        x = entries[row.start : row.stop]
        descent.renew(linear.jumps, linear.gains, x, row, linear.rule)
        if row.renews:
            vectors.renew(table, knots, x)
        now = clock[_ROWS]
        scale = rates.products / max(clock[_TERMS], FEWEST_TERMS)
        own = room[: terms.gather(knots, x, room)]
        vectors.pool(table, own, now, scale, layers.pooled)
        dense.forward(layers)
        for k in range(in_use(row)):
            out[i, k] = _score(layers, linear, x, k, rates)
        if classify:
            softmax(out[i], row, 1.0)
        else:
            out[i, 0] = row.centre + row.scale * out[i, 0]
        if row.weight == 0:
            continue

        outputs = taught(row) if classify else 1
        kept = vectors.kept(1.0, now)
        first = linear.first[0] * (HEAVIEST / max(row.weight, HEAVIEST))
        for part in range(2):
            layers.deltas[part] = 0.0
        for k in range(outputs):
            if classify:
                error, curvature = log_loss_slopes(out[i], row, k)
            else:
                error, curvature = _squared_loss_slopes(out[i, 0], row, linear.noise, now)
            if outputs > 1 and np.abs(error).sum() < SLIGHT:
                continue
            descent.step(linear.jumps[:, k], linear.gains[:, k], x, error, curvature, linear.rule)
            dense.step_top(layers, k, (error * first).sum(), (curvature * first).sum(), kept, rates)
        dense.step_hidden(layers, kept, rates)
        vectors.step(table, own, now, scale, layers.pooled, layers.pooled_deltas, rates)
        terms.follow(knots, x)
        clock[_TERMS] += (len(own) - clock[_TERMS]) / min(now, vectors.SPAN)
        clock[_ROWS] += 1
