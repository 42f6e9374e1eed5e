"""The least-squares fit that the trees start from.

A gradient step depends on the order of the rows, and a tree cannot extrapolate. Sums of products do not, and
a line can. So on rows that come in seasons or runs, this keeps a stored model near what a batch fit would be.
"""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, RecArray
from stream_learn.base.kernel import inlined, kernel

SLOTS = 128  # the first so many take part. A row costs the square of those that it has
PENALTY = 5.0  # rows without an effect, for each slot. Higher is steadier early, and slower
FARTHEST = 6.0  # deviations, at which a number is clipped
REFIT = 32  # the fit is renewed whenever the rows have grown by one in so many
LEVEL, NUMBER = 1, 2


class Ridge(NamedTuple):
    kinds: Ints  # [slot]; 0 until it is met
    origins: Floats  # [slot]: a number's first value
    products: Floats  # [slot, slot], above the diagonal
    moments: Floats  # [slot, output]
    fit: Floats  # [slot, output]
    vector: Floats  # scratch: the row, less the origins
    present: Ints  # and where that is not 0
    factor: Floats
    outputs: Floats  # its forecasts, and then its labels


def init(outputs: int) -> Arrays:
    shapes = {
        "origins": SLOTS,
        "products": (SLOTS, SLOTS),
        "moments": (SLOTS, outputs),
        "fit": (SLOTS, outputs),
    }
    return {"kinds": np.zeros(SLOTS, np.int8)} | {name: np.zeros(shape) for name, shape in shapes.items()}


def bind(state: Arrays) -> Ridge:
    scratch = np.zeros(SLOTS), np.zeros(SLOTS, np.uint32), np.zeros((SLOTS, SLOTS)), state["fit"][0].copy()
    return Ridge(
        state["kinds"], state["origins"], state["products"], state["moments"], state["fit"], *scratch
    )


@inlined
def is_fitted(ridge: Ridge) -> bool:
    return bool(ridge.fit[0, 0] != 0 or ridge.fit[0, 1] != 0)


@kernel
def forecast(ridge: Ridge, x: RecArray, grows: bool) -> int:
    """Write each output's forecast, and return how many slots are `present`. A missing number is its mean."""
    vector = ridge.vector
    sums = ridge.products[0]
    out = ridge.outputs
    count = 0
    inverse = 1.0 / sums[0] if sums[0] > 0 else 0.0
    for slot in range(SLOTS):
        vector[slot] = sums[slot] * inverse if ridge.kinds[slot] == NUMBER else 0.0
    for entry in x:
        slot = entry.slot
        if slot >= SLOTS or entry.to_shared:
            continue
        if grows and not ridge.kinds[slot]:
            ridge.kinds[slot] = LEVEL if entry.level else NUMBER
            ridge.origins[slot] = 0.0 if entry.level else entry.raw
        if ridge.kinds[slot]:
            share = FARTHEST / abs(entry.value) if abs(entry.value) > FARTHEST else 1.0
            vector[slot] += ((1.0 if entry.level else entry.raw - ridge.origins[slot]) - vector[slot]) * share
    for slot in range(SLOTS):
        ridge.present[count] = slot
        count += vector[slot] != 0
    for k in range(len(out)):
        out[k] = 0.0
    for slot in ridge.present[:count]:
        for k in range(len(out)):
            out[k] += vector[slot] * ridge.fit[slot, k]
    return count


@kernel
def learn(ridge: Ridge, count: int, weight: float, rows: int, memory: float) -> None:
    """Take in the row that was last forecast, with the labels in `outputs`. `rows` counts it too."""
    labels = ridge.outputs
    step = 4
    for j in range(count):
        slot = ridge.present[j]
        value = weight * ridge.vector[slot]
        line = ridge.products[slot]
        for other in ridge.present[j:count]:
            line[other] += value * ridge.vector[other]
        for k in range(len(labels)):
            ridge.moments[slot, k] += value * labels[k]
    while step * REFIT < rows and step < 2048:
        step *= 2
    if rows % step == 0:
        forget(ridge, min(memory / ridge.products[0, 0], 1.0) ** 2)
        _refit(ridge)


@kernel
def forget(ridge: Ridge, kept: float) -> None:
    """With nothing kept, it starts again."""
    for slot in range(SLOTS):
        ridge.kinds[slot] *= kept > 0
        for other in range(SLOTS):
            ridge.products[slot, other] *= kept
        for k in range(ridge.fit.shape[1]):
            ridge.moments[slot, k] *= kept
            ridge.fit[slot, k] *= kept > 0


@inlined
def _refit(ridge: Ridge) -> None:
    """Solve the normal equations by Cholesky's method. A slot that has not varied is left out."""
    products = ridge.products
    factor = ridge.factor
    fit = ridge.fit
    size = 0
    for slot in range(SLOTS):
        size = slot + 1 if ridge.kinds[slot] else size
    for j in range(size):
        variance = products[j, j] / products[0, 0] - (products[0, j] / products[0, 0]) ** 2
        scale = variance if ridge.kinds[j] == NUMBER else 1.0
        penalty = PENALTY * scale if j > 0 else 0.0  # the intercept has none
        for i in range(j + 1):
            total = products[i, j] + (penalty if i == j else 0.0)
            for k in range(i):
                total -= factor[i, k] * factor[j, k]
            if i < j:
                factor[j, i] = total / factor[i, i]
            else:
                factor[j, j] = np.sqrt(total) if total > 1e-10 * products[j, j] else np.inf
    for k in range(fit.shape[1]):
        for j in range(size):
            total = ridge.moments[j, k]
            for i in range(j):
                total -= factor[j, i] * fit[i, k]
            fit[j, k] = total / factor[j, j]
        for j in range(size - 1, -1, -1):
            total = fit[j, k]
            for i in range(j + 1, size):
                total -= factor[i, j] * fit[i, k]
            fit[j, k] = total / factor[j, j]
