"""One online model, as a predictor asks it."""

from typing import NamedTuple

from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.encoding.typical import Typical
from stream_learn.engine.ensemble import Ensemble
from stream_learn.engine.plain import ShortWay, short_way


class OnlineModel(NamedTuple):
    ensemble: Ensemble
    name: str
    fresh: bool  # whether it answers as for the very next row, or else by the stored mix

    def predict(self, rows: Rows, *, bare: bool = False) -> Prediction:
        return self.ensemble.predict(rows, fresh=self.fresh, bare=bare)[self.name]

    def typical(self) -> Typical:
        return self.ensemble.typical()

    def knows(self, column: str, level: str) -> bool:
        return any(engine.knows(column, level) for engine in self.ensemble.engines)

    def always_had(self) -> list[str]:
        return self.ensemble.always_had

    def short_way(self) -> ShortWay | None:
        first, *others = self.ensemble.engines
        if others or first.schema.incumbent:
            return None
        return short_way(first.models, self.name, self.always_had(), fresh=self.fresh)
