"""The answers of an anomaly run that is not learning."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from stream_learn.alarms.anomaly.answers import BLAMED
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.encoding.typical import Typical
from stream_learn.engine.anomalies.engine import NAME, AnomalyEngine
from stream_learn.engine.engine import Engine
from stream_learn.engine.ensemble import Ensemble


class StoredDetector:
    """Of a group's partitions, the largest that has met a row's key answers it."""

    def __init__(self, engines: Sequence[Engine], *, fresh: bool, in_turn: bool = False) -> None:
        self._engines = sorted(
            (it for it in engines if isinstance(it, AnomalyEngine)), key=lambda it: -it.rows
        )
        self._fresh, self._in_turn = fresh, in_turn
        self._recent = [engine.recent(fresh=fresh) for engine in self._engines]
        self._thresholds = [engine.threshold(NAME, fresh=fresh) for engine in self._engines]

    def in_turn(self) -> "StoredDetector":
        return StoredDetector(self._engines, fresh=self._fresh, in_turn=True)

    def predict(self, rows: Rows, *, bare: bool = False) -> Prediction:
        owners = np.zeros(len(rows), np.int64)
        if rows.keys is not None and self._engines[1:]:
            owners = np.argmax(
                [it.features.keys.find(rows.keys).indexes >= 0 for it in self._engines], axis=0
            )
        columns = tuple(dict.fromkeys(field.name for it in self._engines for field in it.detector.fields))
        values, effects = np.zeros((len(rows), 3)), {name: np.zeros(len(rows)) for name in columns}
        for owner in np.unique(owners).tolist():
            at = np.flatnonzero(owners == owner)
            own = self._engines[owner].answer(
                rows[at], self._recent[owner], self._thresholds[owner], in_turn=self._in_turn
            )
            places = np.array([*map(columns.index, own.classes or ()), -1])
            values[at] = own.values
            values[at, BLAMED] = places[own.values[:, BLAMED].astype(np.int64)]
            for name, effect in own.effects.items():
                effects[name][at] = effect
        return Prediction(values, columns, effects=effects)

    def typical(self) -> Typical:
        return Ensemble(self._engines).typical()

    def knows(self, column: str, level: str) -> bool:
        is_of_time = column.rpartition(".")[0] == self._engines[0].schema.options.time
        return is_of_time or any(engine.knows(column, level) for engine in self._engines)

    def always_had(self) -> list[str]:
        return self._always_had

    @cached_property
    def _always_had(self) -> list[str]:
        return Ensemble(self._engines).always_had

    def short_way(self) -> None:
        return None
