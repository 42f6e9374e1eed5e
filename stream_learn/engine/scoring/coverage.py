"""How well quantiles have done: the interval's coverage and width, and the pinball loss."""

import numpy as np

from stream_learn.base.arrays import Floats, RecArray, rec_dtype
from stream_learn.base.kernel import kernel

_RECENT_ROWS = 1000.0
SUMS = rec_dtype(
    rows="f8",
    covered="f8",
    width="f8",
    pinball="f8",
    recent="f8",  # the coverage, discounted
    passed="f8",  # labelled rows since the last that had quantiles
)


@kernel
def add(
    sums: RecArray, levels: Floats, counted: Floats, lower: int, upper: int, rows: RecArray, said: Floats
) -> None:
    """Score `said[row, series, quantile]`. Each level has its `counted` share of the pinball loss.

    Where only a sample of rows has quantiles, each of those also stands for the ones that were passed over.
    """
    for series in range(said.shape[1]):
        own = sums[series]
        for i, row in enumerate(rows):
            own.passed += row.given > 0
            if row.given == 0 or np.isnan(said[i, series, lower]):
                continue
            weight, own.passed = own.passed if own.rows else 1.0, 0.0
            covered = said[i, series, lower] <= row.y <= said[i, series, upper]
            own.rows += weight
            own.covered += weight * covered
            own.width += weight * (said[i, series, upper] - said[i, series, lower])
            own.recent += (covered - own.recent) * max(weight / own.rows, 1 / _RECENT_ROWS)
            for j, level in enumerate(levels):
                error = row.y - said[i, series, j] if counted[j] else 0.0
                own.pinball += weight * counted[j] * error * (level - (error < 0))
