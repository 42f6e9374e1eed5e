"""The reasons for an anomaly's score, which the detector gives itself."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stream_learn.base.arrays import Ints
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.engine.reasons import Reasons


class Shares(Reasons):
    """Typical rows are of no use here: their columns are independent, which is itself an anomaly."""

    def __init__(self) -> None:
        pass

    def added(
        self, prediction: Prediction, rows: Rows, shown: Ints, bare: Callable[[Rows], Prediction]
    ) -> Prediction:
        shared = prediction if prediction.classes is not None else bare(rows)
        return replace(prediction, classes=shared.classes, base=np.zeros(len(rows)), effects=shared.effects)
