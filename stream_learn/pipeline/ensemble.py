"""The predictions of a run that is not learning. A group's partitions answer as one model."""

from collections.abc import Sequence

import numpy as np

from stream_learn.data.arrays import Bools, Floats
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.pipeline.engine import Engine


class Ensemble:
    """The mean of the engines' predictions, weighted by the rows that each has learnt."""

    def __init__(self, engines: Sequence[Engine]) -> None:
        self.engines = [engine for engine in engines if engine.encoder.rows] or list(engines[:1])
        self.labels, self.classify = engines[0].model.labels, engines[0].classify
        self.classes = tuple(dict.fromkeys(name for engine in engines for name in engine.encoder.classes))
        rows = np.array([max(engine.encoder.rows, 1) for engine in self.engines])
        self._shares = rows / rows.sum()

    def predict(self, rows: Rows, labels: Sequence[str]) -> dict[str, Prediction]:
        """Each of these models' predictions for rows that already have their derived features."""
        width = max(len(self.classes), 2) if self.classify else 1
        total = np.zeros((len(self.labels), len(rows), width))
        margins: dict[str, Floats] = {}
        clipped = np.zeros(len(rows), np.bool_)
        for engine, share in zip(self.engines, self._shares, strict=True):
            out, encoded = engine.model.predict(rows)
            if not all(member.learner.raw for member in engine.model.members.values()):
                clipped |= encoded.rows["wild"]
            places = [self.classes.index(name) for name in engine.encoder.classes] or list(range(width))
            total[:, :, places] += share * out[:, :, : len(places)]
            for label, member in engine.model.members.items():
                if label in labels and (margin := member.learner.margins(member.state, encoded)) is not None:
                    margins[label] = margins.get(label, 0.0) + share * margin
        return {
            label: self._prediction(total[self.labels.index(label)], margins.get(label), clipped)
            for label in labels
        }

    def spreads(self) -> dict[str, float]:
        """Each numeric feature's deviation. Times its weight, that is how far it usually moves a score."""
        encoder = self.engines[int(self._shares.argmax())].encoder
        scales = zip(encoder.slots.names[1:], encoder.scales[1:], strict=False)
        return {name: float(scale["variance"]) ** 0.5 for name, scale in scales if scale["count"]}

    def _prediction(self, values: Floats, margin: Floats | None, clipped: Bools) -> Prediction:
        if margin is None:
            return Prediction(values, self.classes if self.classify else None, clipped=clipped)
        margin = np.where(clipped, np.nan, margin)  # it would be that of another row
        return Prediction(values, None, values[:, 0] - margin, values[:, 0] + margin, clipped)
