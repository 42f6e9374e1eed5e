"""How the detector's predictions are written. Their `classes` are the names of its columns."""

from typing import Any

import numpy as np
import pyarrow as pa

from stream_learn.base.arrays import Floats, Ints
from stream_learn.data.prediction import Prediction

SCORE, ALERT, BLAMED = range(3)  # a prediction's values


class AnomalyAnswers:
    def columns(self, prediction: Prediction) -> dict[str, pa.Array]:
        values, blamed = prediction.values, prediction.values[:, BLAMED].astype(np.int64)
        return {
            "score": pa.array(values[:, SCORE].copy()),
            "alert": pa.array(values[:, ALERT] > 0),
            "column": pa.array(prediction.classes or (), pa.string()).take(pa.array(blamed, mask=blamed < 0)),
        }

    def columns_beside(self, model: str, values: Floats, classes: Ints) -> dict[str, pa.Array]:
        raise NotImplementedError("The detector has no other models beside it.")

    def worded(self, prediction: Prediction) -> list[dict[str, Any]]:
        return [{"prediction": row["score"]} | row for row in pa.table(self.columns(prediction)).to_pylist()]

    def shown(self, prediction: Prediction) -> Ints:
        return np.full(len(prediction.values), SCORE)
