"""What anyone could predict without a model: the mean or majority so far, and the last label."""

import numpy as np

from stream_learn.base.arrays import Floats, RecArray
from stream_learn.base.kernel import kernel
from stream_learn.encoding.encoder import MAX_CLASSES

_ROWS, _LAST, _SUMS = range(3)


def names(classify: bool) -> list[str]:
    return ["baseline_majority" if classify else "baseline_mean", "baseline_last"]


def init() -> Floats:
    return np.zeros(_SUMS + MAX_CLASSES)


@kernel
def predict(state: Floats, classify: bool, rows: RecArray, usual: Floats, last: Floats) -> None:
    """Predict each row, then take in its label."""
    count, latest = state[_ROWS], state[_LAST]
    for i, row in enumerate(rows):
        for k in range(usual.shape[1]):
            usual[i, k] = state[_SUMS + k] / count if count else np.nan
            last[i, k] = np.nan if not count else 1.0 * (k == latest) if classify else latest
        if row.given > 0:
            count, latest = count + 1, row.y
            state[_SUMS + (int(row.y) if classify else 0)] += 1.0 if classify else row.y
    state[_ROWS], state[_LAST] = count, latest
