"""Each number's error when all the others predict it, by least squares.

With the inverse P of the columns' covariances, and a row's distances d from their means, the error of column
j is (P d)ⱼ / Pⱼⱼ. So one matrix serves every column. It is worked out again at the end of each block.

| `[group, index, lane]` of | Holds for a column, by the index |
|---|---|
| `sums` | Its total, and then its products with each column up to its own group |
| `inverse` | Its mean, Pⱼⱼ, and then its row of P. All but the mean are 0 if it has not varied |
"""

import numpy as np

from stream_learn.alarms.anomaly.normals import LANES
from stream_learn.base.arrays import Floats
from stream_learn.base.kernel import inlined
from stream_learn.base.lanes import Lanes, Packed

MEAN, DIAGONAL, _ROW = range(3)

_RIDGE = 1e-6  # of a column's variance, so that copies of a column can be inverted
_FADING = 0.97  # of the sums, a block
_SWEEPS = 3


@inlined
def error(inverse: Packed, distances: Floats) -> Lanes:
    """Of one group, from the `distances[group, lane]` of all."""
    total = inverse[MEAN] * 0.0
    for group in range((len(inverse) - _ROW) // LANES):
        part = inverse[_ROW + group * LANES] * distances[group, 0]
        for lane in range(1, LANES):
            part += inverse[_ROW + group * LANES + lane] * distances[group, lane]
        total += part
    return total / np.maximum(inverse[DIAGONAL], 1e-300)


@inlined
def fill_in(inverse: Floats, distances: Floats, known: Floats) -> None:
    """Give each missing number the distance that the others suggest, by Gauss-Seidel sweeps."""
    for _ in range(_SWEEPS):
        for group in range(len(inverse)):
            for lane in range(LANES):
                if known[group, lane] or not inverse[group, DIAGONAL, lane]:
                    continue
                total = 0.0
                for k in range(len(inverse) * LANES):
                    total += inverse[group, _ROW + k, lane] * distances[k // LANES, k % LANES]
                distances[group, lane] -= total / inverse[group, DIAGONAL, lane]


@inlined
def add(sums: Packed, numbers: Packed, each: Floats) -> None:
    """`each` is the same row as `numbers`, by `[group, lane]`."""
    for group in range(len(sums)):
        sums[group, 0] += numbers[group]
        for other in range(group + 1):
            for lane in range(LANES):
                sums[group, 1 + other * LANES + lane] += numbers[group] * each[other, lane]


@inlined
def solve(sums: Floats, rows: float, inverse: Floats, lanes: Packed) -> float:
    """By Gauss-Jordan elimination. `lanes` is the `inverse` too. Fade the sums, and return their rows."""
    width = len(sums) * LANES
    for j in range(width):
        group, lane = j // LANES, j % LANES
        inverse[group, MEAN, lane] = mean = sums[group, 0, lane] / rows
        for k in range(j + 1):
            covariance = sums[group, 1 + k, lane] / rows - mean * inverse[k // LANES, MEAN, k % LANES]
            inverse[group, _ROW + k, lane] = inverse[k // LANES, _ROW + j, k % LANES] = covariance
        inverse[group, _ROW + j, lane] *= 1 + _RIDGE
    for j in range(width):
        group, lane = j // LANES, j % LANES
        pivot = inverse[group, _ROW + j, lane]
        varies = pivot > 1e-12 * sums[group, 1 + j, lane] / rows
        _eliminate(inverse, lanes, j, 1 / pivot if varies else 0.0)
    for j in range(width):
        group, lane = j // LANES, j % LANES
        inverse[group, DIAGONAL, lane] = inverse[group, _ROW + j, lane]
        for k in range(width + 1):
            sums[group, k, lane] *= _FADING
    return rows * _FADING


@inlined
def _eliminate(matrix: Floats, lanes: Packed, pivot: int, scale: float) -> None:
    """A `scale` of 0 leaves the pivot's column out."""
    own_group, own_lane = pivot // LANES, pivot % LANES
    matrix[own_group, _ROW + pivot, own_lane] = 1.0
    for group in range(len(lanes)):
        lanes[group, _ROW + pivot] *= scale
    for j in range(len(lanes) * LANES):
        if j != pivot:
            factor, matrix[own_group, _ROW + j, own_lane] = matrix[own_group, _ROW + j, own_lane], 0.0
            for group in range(len(lanes)):
                lanes[group, _ROW + j] -= lanes[group, _ROW + pivot] * factor
