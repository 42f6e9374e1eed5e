"""The predictions of a run that is not learning. A group's partitions answer as one model."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.encoding.typical import Typical
from stream_learn.engine.calendar import Calendar
from stream_learn.engine.engine import Engine
from stream_learn.engine.stand_ins import StandIns


class Ensemble:
    """The mean of the engines' predictions, weighted by the rows that each has learnt.

    A `--by` key is answered by those alone that have met it.
    """

    def __init__(self, engines: Sequence[Engine]) -> None:
        self.engines = [engine for engine in engines if engine.rows] or list(engines[:1])
        self.names, self.task = engines[0].names, engines[0].task
        self.classes = tuple(dict.fromkeys(name for engine in engines for name in engine.classes))
        self.singles_out = len(self.classes) <= 2 or all(it.singles_out and it.classes[1:] for it in engines)
        self._rows = np.array([max(engine.rows, 1) for engine in self.engines], np.float64)
        self._largest = self.engines[int(self._rows.argmax())]

    def predict(self, rows: Rows, *, fresh: bool = False, bare: bool = False) -> dict[str, Prediction]:
        """Each model's predictions for rows that already have their derived features."""
        each = [self._answers_of(at, rows, fresh=fresh, bare=bare) for at in range(len(self.engines))]
        if len(each) == 1:
            return each[0]
        shares = self._shares(rows)
        return {name: self._mean([it[name] for it in each], shares) for name in self.names}

    def _answers_of(self, at: int, rows: Rows, *, fresh: bool, bare: bool) -> dict[str, Prediction]:
        """A fresh answer is the one that the run itself would give, and an estimator goes on learning."""
        ask = partial(self.engines[at].predict, fresh=fresh, bare=bare)
        if not self.engines[at].storable:
            return ask(rows)
        rows = self._calendars[at].as_known(rows)
        return ask(rows) if fresh else self._stand_ins[at].predict(rows, ask)

    @cached_property
    def _calendars(self) -> list[Calendar]:
        return [Calendar(engine.encoder) for engine in self.engines]

    @cached_property
    def _stand_ins(self) -> list[StandIns]:
        return [StandIns(engine) for engine in self.engines]

    @cached_property
    def always_had(self) -> list[str]:
        """The columns that every learnt row has filled, or all but one in a thousand."""
        if not self._largest.storable:
            return []
        first, *others = (it.always_had for it in self._stand_ins)
        return sorted(set(first).intersection(*others))

    def spreads(self) -> dict[str, float]:
        """Each numeric feature's deviation. Times its weight, that is how far it usually moves a score."""
        return {name: scale[1] for name, scale in self._largest.insight.features().items() if scale}

    def sizes(self) -> dict[str, dict[str, float]]:
        """What ranks weights, as in JSON: the numbers' `spreads`, and the others' `shares` of the rows."""
        return {"spreads": self.spreads(), "shares": self._largest.insight.indicators(self._largest.features)}

    def typical(self) -> Typical:
        return self._largest.insight.typical(self._largest.features)

    def _shares(self, rows: Rows) -> Floats:
        """`[engine, row]`."""
        met = np.ones((len(self.engines), len(rows)), np.bool_)
        if rows.keys is not None:
            met = np.array([engine.features.keys.find(rows.keys).indexes >= 0 for engine in self.engines])
        weights = self._rows[:, None] * (met | ~met.any(axis=0))
        return weights / weights.sum(axis=0)

    def _mean(self, parts: list[Prediction], shares: Floats) -> Prediction:
        def mean(columns: list[Any]) -> Any:
            return sum(np.where(own, it.T * own, 0.0).T for own, it in zip(shares, columns, strict=True))

        return Prediction(
            mean([part.aligned(self.classes) for part in parts]),
            self.task.named_outputs(self.classes),
            {level: mean([part.quantiles[level] for part in parts]) for level in parts[0].quantiles},
            np.any((shares > 0) & np.array([part.clipped for part in parts]), axis=0),
        )
