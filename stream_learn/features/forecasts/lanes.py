"""One series' forecast from where it stands: each lane's, and their mix by how they have really done."""

import numpy as np

from stream_learn.base.arrays import Floats, RecArray
from stream_learn.base.kernel import inlined, kernel
from stream_learn.features.forecasts import regression, state, traces
from stream_learn.features.forecasts.design import VALUES, Design
from stream_learn.features.forecasts.state import (
    LANES,
    MIXED,
    NAIVE,
    SHARED,
    SPREAD,
    STEADY,
    SUPPLE,
    Bank,
    Commons,
    Scratch,
)

# Penalties one step ahead, in rows. Higher needs more evidence to leave the prior.
SHARED_PENALTY, STEADY_PENALTY, SUPPLE_PENALTY = 60.0, 150.0, 6.0
SHARPNESS = 0.4  # higher gives the best lane all of the mix sooner, also if it was only lucky
_NAIVE_SHARE = 0.1  # of another lane's, while nothing is known
_STEEPEST = 1.5  # power of the step, as under a slope that wanders
_FEW_CHANGES = 8  # before which their mean is no scale to score by


@inlined
def _middle(design: Design, group: int) -> float:
    return float(design.groups[group] + design.groups[group + 1] - 1) / 2


@inlined
def penalty_at(design: Design, group: int, penalty: float) -> float:
    """Far ahead, neighbouring rows have much the same error, and so each tells less."""
    return float(penalty * np.sqrt(_middle(design, group)))


@kernel
def weigh(design: Design, bank: Bank, commons: Commons, scratch: Scratch, series: int) -> None:
    """Put a series' weights and its lanes' shares in the scratch space."""
    for group, shared in enumerate(commons.shared_weights):
        for j in range(len(shared)):
            scratch.lanes[SHARED, group, j] = shared[j]
        for lane, penalty in ((STEADY, STEADY_PENALTY), (SUPPLE, SUPPLE_PENALTY)):
            sums, weights = bank.sums[series, group], scratch.lanes[lane, group]
            regression.solve(sums, shared, penalty_at(design, group, penalty), scratch.work, weights)
    losses, shares = bank.losses[series], scratch.shares
    least, total = np.inf, 0.0
    for loss in losses:
        least = min(least, loss)
    for lane in range(LANES):
        lead = least / losses[lane] if losses[lane] > least else 1.0
        shares[lane] = lead ** (SHARPNESS * np.sqrt(bank.heads[series].judged))
        shares[lane] *= _NAIVE_SHARE if lane == NAIVE else 1.0
        total += shares[lane]
    for lane in range(LANES):
        shares[lane] /= total


@inlined
def _between(design: Design, step: int) -> tuple[int, int, float]:
    """The two groups whose middles are around a step, and the second one's share."""
    last, group = len(design.groups) - 2, 0
    while group < last and _middle(design, group + 1) <= step:
        group += 1
    if group == last:
        return group, group, 0.0
    near, far = _middle(design, group), _middle(design, group + 1)
    return group, group + 1, max((step - near) / (far - near), 0.0)


@inlined
def _spread(design: Design, errors: RecArray, group: int, step: int) -> float:
    """From a group's to the next, and on beyond them, it grows as a power of the step. It never narrows."""
    group, near = max(min(group, len(errors) - 2), 0), 0.0
    for nearer in errors[: group + 1]:
        near = max(near, nearer.spread)
    if len(errors) == 1:
        return near
    far = max(near, errors[group + 1].spread)
    if near == 0:
        return float(far)
    power = np.log(far / near) / np.log(_middle(design, group + 1) / _middle(design, group))
    return float(near * (step / _middle(design, group)) ** min(power, _STEEPEST))


@kernel
def say(design: Design, bank: Bank, scratch: Scratch, series: int, step: int, said: Floats) -> None:
    """After `weigh`. Columns go by the label's weights, which tells what its forecast takes them to be."""
    head, x, errors = bank.heads[series], scratch.x, bank.errors[series]
    near, far, share = _between(design, step)
    for channel in range(bank.rings.shape[1] - 1, -1, -1):  # the label comes last, so its lanes stay
        rings = bank.rings[series, channel]
        level = traces.read_terms(design, rings, head.steps - 1, step, x)
        said[NAIVE] = traces.seasonal_naive(design, rings, head.steps - 1, step)
        for lane, weights in enumerate(scratch.lanes):
            forecast = level
            for j in range(weights.shape[1]):
                forecast += (weights[near, j] + share * (weights[far, j] - weights[near, j])) * x[j]
            said[lane] = forecast if channel or head.negative else max(forecast, 0.0)
        mixed = said[NAIVE]
        for lane in range(NAIVE):
            mixed += scratch.shares[lane] * (said[lane] - said[NAIVE])
        said[MIXED + channel] = mixed
    said[SPREAD] = _spread(design, errors, near, step)


@inlined
def note_facts(design: Design, bank: Bank, series: int, facts: Floats) -> None:
    """Those that hold for every step."""
    head, rings = bank.heads[series], bank.rings[series, 0]
    facts[state.LAST] = rings[traces.cell(design.traces[VALUES], head.steps - 1)]
    facts[state.MEAN] = head.mean
    facts[state.CHANGE] = head.change if head.changes >= _FEW_CHANGES else np.nan
    facts[state.AGE] = head.steps
    facts[state.FLOOR] = -np.inf if head.negative else 0.0


@inlined
def tell(said: Floats, step: int, variances: Floats, values: Floats, facts: Floats) -> None:
    """Give a row its forecast. Behind that, each column gets what was expected, and then its *surprise*."""
    facts[state.STEP] = step
    facts[state.NAIVE_FORECAST] = said[NAIVE]
    facts[state.SPREAD_THEN] = said[SPREAD]
    facts[state.FORECAST] = said[MIXED]
    for channel in range(1, len(values)):
        expected, at = said[MIXED + channel], state.FORECAST + 2 * channel - 1
        surprise = 0.0 if np.isnan(values[channel]) else values[channel] - expected
        facts[at] = expected
        facts[at + 1] = surprise / np.sqrt(variances[channel] + surprise**2 / 25 + 1e-300)
