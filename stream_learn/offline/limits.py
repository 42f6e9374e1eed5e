"""How far beyond its labels a flexible model may answer.

Bounds on the inputs cannot see to that: inputs that are each within their range may together be like no
fitted row, or meet at a pole. So the prediction itself is bounded.
"""

import numpy as np

from stream_learn.offline.table import TrainingTable

LAW = 1e-3  # of the variance. A fit that leaves less unexplained is trusted far past its labels
MARGIN = 0.25  # of the labels' range: how far past it any fit may go. Higher extrapolates further
_CLOSE = 0.05  # of the variance. A fit that leaves less has earned a wider margin, in proportion


def limits(table: TrainingTable, unexplained: float) -> tuple[float, float] | None:
    """A law needs none, nor do the scores of classes. `unexplained` is NaN where it is not known."""
    if table.y.shape[1] > 1 or not unexplained >= LAW:
        return None
    margin = MARGIN * max(_CLOSE / unexplained, 1.0) * np.ptp(table.y)
    return float(table.y.min() - margin), float(table.y.max() + margin)
