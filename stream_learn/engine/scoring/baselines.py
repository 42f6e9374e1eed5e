"""What anyone could predict without a model: the mean or majority so far, and the last label."""

import numpy as np

from stream_learn.base.arrays import LARGEST, Floats, RecArray, rec_dtype
from stream_learn.base.kernel import kernel
from stream_learn.encoding.encoder import MAX_CLASSES

_COUNTERS = rec_dtype(weight="f8", last="f8")


class Baselines:
    def __init__(self) -> None:
        self.state = np.zeros(2 + MAX_CLASSES)  # the counters, then the weighted sum, or each class's weight

    def run(self, rows: RecArray, usual: Floats, last: Floats) -> None:
        """Predict each row, then take in its label."""
        counters, sums = self.state[:2], self.state[2:]
        _run(counters.view(_COUNTERS), sums, rows, usual, last)


@kernel
def _run(counters: RecArray, sums: Floats, rows: RecArray, usual: Floats, last: Floats) -> None:
    total, latest = counters[0].weight, counters[0].last
    of_classes = usual.shape[1] > 1
    for i, row in enumerate(rows):
        for k in range(usual.shape[1]):
            if total:
                usual[i, k] = sums[k] / total
                last[i, k] = 1.0 * (k == latest) if of_classes else latest
            else:
                usual[i, k] = last[i, k] = np.nan
        if row.given > 0:
            weight = min(row.given, LARGEST)
            total += weight
            latest = row.y
            if of_classes:
                sums[int(row.y)] += weight
            else:
                sums[0] += weight * row.y
    counters[0].weight, counters[0].last = total, latest
