"""A multilayer perceptron, trained by backpropagation (Rumelhart, Hinton and Williams 1986)."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from stream_learn.base.arrays import Arrays, Rec, RecArray
from stream_learn.base.kernel import bound, inlined, kernel
from stream_learn.base.lanes import Lanes, Packed, packed
from stream_learn.learners.logistic import log_loss_slopes
from stream_learn.learners.parts import hidden
from stream_learn.learners.parts.classes import in_use, softmax, taught
from stream_learn.learners.parts.descent import (
    Descent,
    Lane,
    Rule,
    damping,
    dot,
    leverage,
    renew,
    step_row,
    step_weight,
)
from stream_learn.learners.parts.hidden import Hidden
from stream_learn.learners.parts.learner import Dimensions, Kernel

_LARGEST_ERROR = 10.0  # deviations of the label. Lower shields the hidden layers, and teaches them less


class _Output(NamedTuple):
    """The last layer: a linear learner over the last hidden units and, by jump connections, the inputs."""

    top: Packed  # [hidden unit, output unit]
    top_gains: Packed
    top_before: Packed  # for momentum
    jumps: Packed  # [slot, output unit]
    jump_gains: Packed
    jumps_before: Packed
    errors: Packed  # [output unit], scratch
    curvature: Packed


class Mlp(Descent, frozen=True, kw_only=True):
    """`hidden` gives the layers' sizes, as `32` or `64x32`. `jump` connects the inputs to the output too."""

    lanes = (
        Lane(start=0.1, numbers=1e-10, levels=1e-7, intercept=1e-10),
        Lane(start=0.1, numbers=1e-6, levels=1e-5, intercept=1e-5),
        Lane(start=0.1, numbers=1e-5, levels=1e-4, intercept=1e-2),
        Lane(start=0.1, numbers=1e-3, levels=1e-2, intercept=0.1),
    )
    class_lanes = (
        Lane(start=0.1, numbers=1e-9, levels=1e-6, intercept=1e-9),
        Lane(start=3.0, numbers=1e-5, levels=1e-5, intercept=1e-5),
        Lane(start=0.3, numbers=1e-3, levels=1e-3, intercept=0.1),
        Lane(start=1.0, numbers=1e-2, levels=0.1, intercept=1.0),
    )

    training_only = ("top_gains", "jump_gains", "energy", "deep_energy")

    hidden: Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,2}(x[1-9][0-9]{0,2}){0,7}\Z")] = "32"
    activation: Literal["relu", "tanh", "sigmoid"] = "tanh"
    jump: bool = True
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    seed: Annotated[int, Meta(ge=0)] = 0

    @property
    def sizes(self) -> list[int]:
        return [int(size) for size in self.hidden.split("x")]

    def init(self, dims: Dimensions) -> Arrays:
        linear = super().init(dims if self.jump else dims._replace(slots=1))
        top = super().init(dims._replace(slots=self.sizes[-1]))
        state = hidden.init(self.sizes, dims.slots, linear["weights"].shape[-1], self.seed) | {
            "top": top["weights"],
            "top_gains": top["gains"],
            "jumps": linear["weights"],
            "jump_gains": linear["gains"],
        }
        if not self.adaptive:  # with small steps, silent outputs would leave the hidden layers untaught
            state["top"][:, 0] = hidden.draw(self.seed, "top", (self.sizes[-1], 1), self.sizes[-1] ** -0.5)
        moving = ("first", "deep", "top", "jumps") if self.momentum else ()
        return state | {f"{name}_before": state[name].copy() for name in moving}

    def silenced(self, state: Arrays, used: int) -> Arrays:
        """Random first weights only serve to set the units apart, which by now they are."""
        first = state["first"].copy()
        first[used:] = 0.0
        return state | {"first": first, "silent": np.ones(1)} if state["top"].any() else state

    def grow(self, state: Arrays, dims: Dimensions) -> Arrays:
        full = ("first", "first_before", "energy") if len(state["first"]) >= hidden.MAX_INPUTS else ()
        larger = super().grow({name: it for name, it in state.items() if name not in ("silent", *full)}, dims)
        larger |= {name: it for name, it in state.items() if name in full}
        return self.silenced(larger, len(state["first"])) if "silent" in state else larger

    def bind(self, state: Arrays, dims: Dimensions) -> Kernel:
        def layer(name: str, gains: str) -> list[Packed]:
            return [
                packed(state[name]),
                packed(state[gains]),
                packed(state.get(f"{name}_before", state[name])),
            ]

        lanes = state["top"].shape[-1]
        output = _Output(
            *layer("top", "top_gains"),
            *layer("jumps", "jump_gains"),
            *packed(np.zeros((2, dims.units, lanes))),
        )
        layers = hidden.bind(state, self.sizes, self.activation, self.momentum, self.rule(dims))
        return bound(_learn, layers, output, self.rule(dims), self.jump, bool(dims.classes))


@inlined
def _score(output: _Output, features: Packed, x: RecArray, k: int) -> Lanes:
    total = dot(output.jumps[:, k], x)
    for unit in range(len(features)):
        total += output.top[unit, k] * features[unit]
    return total


@inlined
def _pass_back(
    output: _Output,
    features: Packed,
    x: RecArray,
    k: int,
    error: Lanes,
    curvature: Lanes,
    rule: Rule,
    deltas: Packed,
) -> None:
    """Damp one output's error, and pass it back to the last hidden layer."""
    total = leverage(output.jump_gains[:, k], x)
    for unit in range(len(features)):
        total += output.top_gains[unit, k] * features[unit] * features[unit]
    damp = damping(total, curvature, rule)
    output.errors[k] = error * damp
    output.curvature[k] = curvature * damp
    for unit in range(len(features)):
        deltas[unit] += output.top[unit, k] * output.errors[k]


@inlined
def _step_output(output: _Output, features: Packed, x: RecArray, k: int, momentum: float, rule: Rule) -> None:
    error = output.errors[k] * (1.0 - momentum * rule.damped)
    curvature = output.curvature[k] * 1.0
    top, gains = output.top[:, k], output.top_gains[:, k]
    if momentum:
        for unit in range(len(features)):
            hidden.apply_momentum(top, output.top_before[:, k], unit, momentum)
        for entry in x:
            hidden.apply_momentum(output.jumps[:, k], output.jumps_before[:, k], entry.slot, momentum)
    for unit in range(len(features)):
        step_weight(top, gains, unit, False, features[unit], error, curvature, rule)
    step_row(output.jumps[:, k], output.jump_gains[:, k], x, error, curvature, rule)


@inlined
def _scaled_error(row: Rec, forecast: Lanes, rule: Rule) -> tuple[Lanes, float]:
    """The error in deviations of the label, and the share of it that may reach the hidden layers."""
    inverse = 1.0 / row.scale if row.scale > 0 else 0.0
    error = (row.target - forecast) * inverse
    largest = max(2 * row.radius * inverse, _LARGEST_ERROR)
    if not rule.damped:
        return error, 1.0
    share = _LARGEST_ERROR / max(abs(row.target - row.centre) * inverse, _LARGEST_ERROR)
    return np.minimum(np.maximum(error, -largest), largest), share


@kernel
def _learn(
    layers: Hidden,
    output: _Output,
    rule: Rule,
    jump: bool,
    classify: bool,
    rows: RecArray,
    entries: RecArray,
    out: Packed,
) -> None:
    features, deltas = layers.units[-1, : len(output.top)], layers.deltas[-1, : len(output.top)]
    for i, row in enumerate(rows):
        x = entries[row.start : row.stop]
        direct = x[: len(x) if jump else 1]
        renew(output.jumps, output.jump_gains, direct, row, rule)
        if row.renews:
            hidden.renew(layers, x)
        hidden.forward(layers, x)
        for k in range(in_use(row)):
            out[i, k] = _score(output, features, direct, k)
        if classify:
            softmax(out[i], row, 1.0)
        else:
            out[i, 0] = row.centre + row.scale * out[i, 0]
        if row.weight == 0:
            continue

        outputs = taught(row) if classify else 1
        share = 1.0
        for unit in range(len(deltas)):
            deltas[unit] = 0.0
        for k in range(outputs):
            if classify:
                error, curvature = log_loss_slopes(out[i], row, k)
            else:
                error, share = _scaled_error(row, out[i, 0], rule)
                curvature = row.weight + error * 0.0  # the same in every lane
                error = row.weight * error
            _pass_back(output, features, direct, k, error, curvature, rule, deltas)
        if share < 1:
            for unit in range(len(deltas)):
                deltas[unit] *= share
        hidden.backward(layers, x, rule)
        for k in range(outputs):
            _step_output(output, features, direct, k, layers.momentum, rule)
