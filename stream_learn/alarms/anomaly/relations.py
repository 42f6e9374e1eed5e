"""Each number's error when all the others predict it, by least squares.

With the inverse P of the columns' covariances, and a row's distances d from their means, the error of column
j is (P d)ⱼ / Pⱼⱼ. So one matrix serves every column. It is worked out again at the end of each block.
"""

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.base.kernel import inlined

MOST_COLUMNS = 64  # the time grows with their square

_RIDGE = 1e-6  # of a column's variance, so that copies of a column can be inverted
_FADING = 0.97  # of the sums, a block
_SWEEPS = 3


@inlined
def errors(inverse: Floats, means: Floats, numbers: Floats, filled: Floats, out: Floats) -> None:
    """NaN where there is none. In `filled`, a missing number is replaced by what the others suggest."""
    width, lacking = len(numbers), False
    for j in range(width):
        lacking |= np.isnan(numbers[j])
        filled[j] = 0.0 if np.isnan(numbers[j]) else numbers[j] - means[j]
    for _ in range(_SWEEPS * lacking):
        for j in range(width):
            if np.isnan(numbers[j]) and inverse[j, j]:
                filled[j] -= _dot(inverse[j], filled) / inverse[j, j]
    for j in range(width):
        known = inverse[j, j] and not np.isnan(numbers[j])
        out[j] = _dot(inverse[j], filled) / inverse[j, j] if known else np.nan
    for j in range(width):
        filled[j] += means[j]


@inlined
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for k in range(len(second)):
        total += first[k] * second[k]
    return total


@inlined
def add(sums: Floats, filled: Floats) -> None:
    """`sums` is the lower triangle of XᵀX, for rows that begin with a 1."""
    sums[0, 0] += 1
    for j in range(len(filled)):
        row, value = sums[j + 1], filled[j]
        row[0] += value
        for k in range(j + 1):
            row[k + 1] += value * filled[k]


@inlined
def solve(sums: Floats, inverse: Floats, means: Floats) -> None:
    """By Gauss-Jordan elimination. A column that has not varied is left out."""
    rows, width = sums[0, 0], len(means)
    if rows < 2 * width:
        return
    for j in range(width):
        means[j] = sums[j + 1, 0] / rows
        for k in range(j + 1):
            inverse[j, k] = inverse[k, j] = sums[j + 1, k + 1] / rows - means[j] * means[k]
        inverse[j, j] *= 1 + _RIDGE
    for j in range(width):
        if inverse[j, j] > 1e-12 * sums[j + 1, j + 1] / rows:
            _eliminate(inverse, j, width)
        else:
            for k in range(width):
                inverse[j, k] = inverse[k, j] = 0.0
    for j in range(width + 1):
        for k in range(j + 1):
            sums[j, k] *= _FADING


@inlined
def _eliminate(matrix: Floats, pivot: int, width: int) -> None:
    scale = 1 / matrix[pivot, pivot]
    matrix[pivot, pivot] = 1.0
    for k in range(width):
        matrix[pivot, k] *= scale
    for j in range(width):
        if j != pivot:
            factor, matrix[j, pivot] = matrix[j, pivot], 0.0
            for k in range(width):
                matrix[j, k] -= factor * matrix[pivot, k]
