"""The predictions of a run that is not learning. A group's partitions answer as one model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.engine.engine import Engine


class Ensemble:
    """The mean of the engines' predictions, weighted by the rows that each has learnt."""

    def __init__(self, engines: Sequence[Engine]) -> None:
        self.engines = [engine for engine in engines if engine.rows] or list(engines[:1])
        self.names, self.classify = engines[0].names, engines[0].classify
        self.classes = tuple(dict.fromkeys(name for engine in engines for name in engine.classes))
        rows = np.array([max(engine.rows, 1) for engine in self.engines])
        self._shares = rows / rows.sum()

    def predict(self, rows: Rows, *, fresh: bool = False) -> dict[str, Prediction]:
        """Each model's predictions for rows that already have their derived features."""
        each = [engine.predict(rows, fresh=fresh) for engine in self.engines]
        return (
            each[0]
            if len(each) == 1
            else {name: self._mean([it[name] for it in each]) for name in self.names}
        )

    def spreads(self) -> dict[str, float]:
        """Each numeric feature's deviation. Times its weight, that is how far it usually moves a score."""
        features = self.engines[int(self._shares.argmax())].insight.features()
        return {name: scale[1] for name, scale in features.items() if scale}

    def _mean(self, parts: list[Prediction]) -> Prediction:
        def mean(columns: list[Any]) -> Any:
            return None if columns[0] is None else sum(map(np.multiply, self._shares, columns))

        return Prediction(
            mean([part.aligned(self.classes) for part in parts]),
            self.classes if self.classify else None,
            mean([part.lower for part in parts]),
            mean([part.upper for part in parts]),
            np.any([part.clipped for part in parts if part.clipped is not None], axis=0),
        )
