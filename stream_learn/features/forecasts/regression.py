"""The weights of a forecast's terms x, by ridge regression on sums alone, for each group of steps.

    w = argmin Σ (y - level - w·x)² / s² + λ |w - prior|²

The spread s is a series' recent error, so no series swamps another. The shared weights have the design's
prior. A series' own have the shared ones as theirs, so it starts with all that others have taught.
"""

import numpy as np

from stream_learn.base.arrays import Floats, Rec, rec_dtype
from stream_learn.base.kernel import inlined, kernel

ERRORS = rec_dtype(
    count="f8",
    spread="f8",  # the mean absolute error
    size="f8",  # the mean square of a term
    has_season="i8",  # whether they are of forecasts that had a whole season to go by
)

_OUTLIER = 5.0  # spreads, beyond which an error counts for no more. Lower forecasts more of a median
_EVENNESS = 0.3  # higher gives series that are easy to forecast less of a say in the shared weights
_LEAST_NOISE = 1e-4  # of the terms' squares, which keeps single precision enough for a series' own sums
_FEW_ERRORS = 10.0  # until there are so many, the spread is in doubt and a row counts for less


def triangle(terms: int) -> int:
    """The length of the sums: the lower triangle of the products of the terms and the label."""
    return (terms + 1) * (terms + 2) // 2


@kernel
def learn(
    own: Floats, shared: Floats, errors: Rec, weights: Floats, memory: float, share: float, x: Floats
) -> None:
    """Add terms, with the label behind them, to both sums. `x` is spoilt."""
    error, size = x[-1], 0.0
    for j in range(len(weights)):
        error -= weights[j] * x[j]
        size += x[j] * x[j] / len(weights)
    errors.count += 1
    rate = 1 / min((errors.count + 1) / 2, memory)  # early errors, of weights that knew little, fade sooner
    errors.spread += rate * (abs(error) - errors.spread)
    errors.size += rate * (size - errors.size)
    noise = errors.spread**2 + _LEAST_NOISE * errors.size
    if not noise > 1e-300:
        return
    share *= min(errors.count / _FEW_ERRORS, 1.0)
    if abs(error) > _OUTLIER * errors.spread:
        share *= _OUTLIER * errors.spread / abs(error)
    scale, say = np.sqrt(share / noise), noise / (noise + _EVENNESS * errors.size)
    for j in range(len(x)):
        x[j] *= scale
    start = 0
    for i in range(len(x)):
        own_line, shared_line, factor = own[start : start + i + 1], shared[start : start + i + 1], x[i]
        for j in range(i + 1):
            own_line[j] += factor * x[j]
            shared_line[j] += say * factor * x[j]
        start += i + 1


@inlined
def fade(sums: Floats, kept: float) -> None:
    for j in range(len(sums)):
        sums[j] *= kept


@kernel
def solve(sums: Floats, prior: Floats, penalty: float, work: Floats, weights: Floats) -> None:
    """By Gaussian elimination on the upper triangle of `work[term, term and then the right side]`."""
    size, at = len(prior), 0
    for i in range(size + 1):
        for j in range(min(i + 1, size)):
            work[j, i] = sums[at + j]
        at += i + 1
    for i in range(size):
        added = penalty + 1e-5 * work[i, i]  # more than rounding can have taken
        work[i, i] += added
        work[i, size] += added * prior[i]
    for i in range(size):
        pivot = work[i, i] = max(work[i, i], penalty)
        for k in range(i + 1, size):
            line, above, factor = work[k, k:], work[i, k:], work[i, k] / pivot
            for j in range(len(line)):
                line[j] -= factor * above[j]
    for i in range(size - 1, -1, -1):
        left = work[i, size]
        for k in range(i + 1, size):
            left -= work[i, k] * weights[k]
        weights[i] = left / work[i, i]
