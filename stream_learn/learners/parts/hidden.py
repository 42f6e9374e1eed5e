"""A network's hidden layers: the forward pass, and backpropagation.

Under `rate=auto` each input's weights step by `rate / sqrt(energy)`, where energy is the recent sum of
their squared gradients (AdaGrad; Duchi, Hazan and Singer 2011). That suits any size of error, and
rare levels too.
"""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, RecArray
from stream_learn.base.kernel import inlined, kernel
from stream_learn.base.lanes import Lanes, Packed, aligned, packed
from stream_learn.learners.parts.descent import Rule

MAX_INPUTS = 1024  # to which the first layer grows. Each takes 1 KB

# For each lane. A higher rate, or a shorter memory of the energy, learns sooner and settles less.
_RATES, _MEMORIES = (1.0, 2.0, 1.0, 1.0), (0.9999, 0.9999, 0.999, 0.999)
# Large first weights make sharp units, which suit intricate boundaries in few dimensions but not many.
_WEIGHT_SIZES, _BIAS_SIZES = (0.2, 1.5, 0.3, 0.3), (1.0, 2.0, 1.0, 1.0)
_RELU, _TANH, _SIGMOID = range(3)
_RATE, _MEMORY = range(2)  # in `rates`


class Hidden(NamedTuple):
    first: Packed  # [slot, unit]; the intercept's slot is the bias
    first_before: Packed  # for momentum
    deep: Packed  # [layer - 1, unit below, unit]; the last "unit below" is the bias
    deep_before: Packed
    energy: Packed  # [slot]
    deep_energy: Packed  # [layer - 1]
    units: Packed  # [layer, unit], scratch
    deltas: Packed  # minus the loss's gradient in each unit
    rates: Packed  # the rates and the memories; or, first, the fixed rates
    sizes: Ints
    unshared: int  # half of the most inputs
    activation: int
    momentum: float


def draw(seed: int, name: str, shape: tuple[int, ...], deviation: float) -> Floats:
    """Random weights. A longer first axis only adds to them, so a slot's depend on nothing but the seed."""
    return np.random.default_rng([seed, *name.encode()]).standard_normal(shape) * deviation


def init(sizes: list[int], slots: int, lanes: int, seed: int) -> Arrays:
    inputs = min(slots, MAX_INPUTS)
    widest = max(sizes)
    first = draw(seed, "first", (inputs, sizes[0], lanes), 1.0)
    first[1:] *= _WEIGHT_SIZES[:lanes]
    first[0] *= _BIAS_SIZES[:lanes]
    return {
        "first": first,
        "deep": draw(seed, "deep", (len(sizes) - 1, widest + 1, widest, lanes), widest**-0.5),
        "energy": np.zeros((inputs, lanes)),
        "deep_energy": np.zeros((len(sizes) - 1, lanes)),
    }


def bind(state: Arrays, sizes: list[int], activation: str, momentum: float, rule: Rule) -> Hidden:
    units, deltas = packed(aligned(np.zeros((2, len(sizes), max(sizes), state["first"].shape[-1]))))
    return Hidden(
        packed(state["first"]),
        packed(state.get("first_before", state["first"])),
        packed(state["deep"]),
        packed(state.get("deep_before", state["deep"])),
        packed(state["energy"]),
        packed(state["deep_energy"]),
        units,
        deltas,
        packed(np.array([_RATES, _MEMORIES])) if rule.adaptive else rule.lanes[:2],
        np.array(sizes),
        max(len(state["first"]), MAX_INPUTS) // 2,
        ("relu", "tanh", "sigmoid").index(activation),
        momentum,
    )


@inlined
def _input(layers: Hidden, slot: int) -> int:
    """Slots beyond the first layer's inputs share the upper half of those."""
    return slot if slot < 2 * layers.unshared else layers.unshared + slot % layers.unshared


@inlined
def _activate(units: Packed, activation: int) -> None:
    for unit in range(len(units)):
        if activation == _RELU:
            units[unit] = np.maximum(units[unit], 0.0)
        elif activation == _TANH:
            units[unit] = 2.0 / (1.0 + np.exp(units[unit] * -2.0)) - 1.0
        else:
            units[unit] = 1.0 / (1.0 + np.exp(units[unit] * -1.0))


@inlined
def _slope(output: Lanes, activation: int) -> Lanes:
    if activation == _RELU:
        return (output > 0.0) * 1.0
    return 1.0 - output * output if activation == _TANH else output * (1.0 - output)


@inlined
def _add(target: Packed, source: Packed, factor: Lanes) -> None:
    for unit in range(len(target)):
        target[unit] += source[unit] * factor


@inlined
def apply_momentum(weights: Packed, before: Packed, at: int, momentum: float) -> None:
    """Repeat a share of a weight's last move."""
    now = weights[at] * 1.0
    weights[at] = now + momentum * (now - before[at])
    before[at] = now


@kernel
def renew(layers: Hidden, x: RecArray) -> None:
    """Let the weights of slots whose past is void take large steps again."""
    for entry in x:
        if entry.renewed:
            layers.energy[_input(layers, entry.slot)] = 0.0
            if entry.to_shared and entry.slot < layers.unshared:
                for unit in range(layers.first.shape[1]):
                    layers.first[entry.slot, unit] = 0.0


@inlined
def forward(layers: Hidden, x: RecArray) -> None:
    for layer, size in enumerate(layers.sizes):
        units = layers.units[layer, :size]
        for unit in range(size):
            units[unit] = 0.0
        if layer == 0:
            for entry in x:
                _add(units, layers.first[_input(layers, entry.slot)], entry.value)
        else:
            _add(units, layers.deep[layer - 1, -1], 1.0)
            for below in range(layers.sizes[layer - 1]):
                _add(units, layers.deep[layer - 1, below], layers.units[layer - 1, below] * 1.0)
        _activate(units, layers.activation)


@inlined
def _rate(layers: Hidden, energy: Packed, at: int, gradient: Lanes, length: Lanes, rule: Rule) -> Lanes:
    """The rate for some weights, given the squared sizes of their gradient and of the layer's input."""
    rate = layers.rates[_RATE] * (1.0 - layers.momentum * rule.damped)
    if not rule.adaptive:
        return rate / (1.0 + rate * length * rule.damped)
    energy[at] = layers.rates[_MEMORY] * energy[at] + gradient
    return rate / np.sqrt(energy[at] + 1e-3)


@inlined
def _move(
    weights: Packed, before: Packed, deltas: Packed, x: Lanes, rate: Lanes, l2: float, momentum: float
) -> None:
    """Step the weights that leave one input."""
    if l2 or momentum:
        for unit in range(len(deltas)):
            decay = np.minimum(rate * l2, 1.0) * weights[unit]
            if momentum:
                apply_momentum(weights, before, unit, momentum)
            weights[unit] -= decay
    _add(weights[: len(deltas)], deltas, x * rate)


@inlined
def _squares(units: Packed) -> Lanes:
    total = units[0] * units[0]
    for unit in range(1, len(units)):
        total += units[unit] * units[unit]
    return total


@inlined
def backward(layers: Hidden, x: RecArray, rule: Rule) -> None:
    """Pass the last layer's deltas down, and step every hidden weight."""
    for layer in range(len(layers.sizes) - 1, -1, -1):
        deltas = layers.deltas[layer, : layers.sizes[layer]]
        for unit in range(len(deltas)):
            deltas[unit] *= _slope(layers.units[layer, unit] * 1.0, layers.activation)
        if layer == 0:
            _step_first(layers, x, deltas, rule)
        else:
            _step_deep(layers, layer, deltas, rule)


@inlined
def _step_first(layers: Hidden, x: RecArray, deltas: Packed, rule: Rule) -> None:
    size = _squares(deltas)
    length = 0.0
    for entry in x:
        length += entry.value * entry.value
    for i, entry in enumerate(x):
        at = _input(layers, entry.slot)
        rate = _rate(layers, layers.energy, at, size * (entry.value * entry.value), length, rule)
        l2 = rule.l2 * (i > 0)  # the bias has no penalty
        _move(layers.first[at], layers.first_before[at], deltas, entry.value, rate, l2, layers.momentum)


@kernel
def _step_deep(layers: Hidden, layer: int, deltas: Packed, rule: Rule) -> None:
    weights, before = layers.deep[layer - 1], layers.deep_before[layer - 1]
    inputs = layers.units[layer - 1, : layers.sizes[layer - 1]]
    length = 1.0 + _squares(inputs)
    rate = _rate(layers, layers.deep_energy, layer - 1, _squares(deltas) * length, length, rule)
    for below in range(len(inputs)):
        passed = deltas[0] * 0.0
        for unit in range(len(deltas)):
            passed += weights[below, unit] * deltas[unit]
        layers.deltas[layer - 1, below] = passed
        _move(weights[below], before[below], deltas, inputs[below] * 1.0, rate, rule.l2, layers.momentum)
    _move(weights[-1], before[-1], deltas, 1.0, rate, 0.0, layers.momentum)
