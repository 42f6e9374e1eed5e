"""An engine whose one model is the anomaly detector. Its encoder only keeps the columns' statistics."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from stream_learn.alarms.anomaly.answers import ALERT, BLAMED, SCORE, AnomalyAnswers
from stream_learn.alarms.anomaly.detector import Detector
from stream_learn.alarms.anomaly.normals import Workspace
from stream_learn.base.arrays import Arrays, Floats, Ints, RecArray, nested, section
from stream_learn.base.compiling.together import compiling_together
from stream_learn.base.hashing import evenly
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.encoding.encoded import ROW
from stream_learn.engine.engine import Engine
from stream_learn.engine.recipe import Recipe
from stream_learn.engine.scoring.board import Drift
from stream_learn.engine.step import Predicted, Prepared, Step
from stream_learn.engine.thresholds import Alert, Alerts, Thresholds
from stream_learn.schema.names import listed

NAME = "score"

_INCIDENT = 1.0  # the score from which a row begins one
_LATEST = 100  # alerts that are kept
_ALL_DESCRIBED, _FEWEST_DESCRIBED = 2000, 1 / 32  # rows, and later their share
_SHARPNESS = 4  # the power of their strangeness by which columns share a score


class AnomalyEngine(Engine):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe, {})
        self.names, self.detector = [NAME], Detector(self.schema, recipe.max_features)
        self.thresholds = Thresholds(self.names, recipe.alert_rate, _INCIDENT)
        self._blamed, self._latest = Counter[str](), list[Alert]()

    def _learn(self, prepared: Prepared, hours: Floats) -> tuple[Predicted, Predicted, list[Drift]]:
        rows, count = prepared.rows, len(prepared.rows)
        verdicts = self.detector.learn(rows, hours)
        thresholds = self.thresholds.of(_candidates(verdicts)[None])
        values = _values(verdicts, thresholds[0] if len(thresholds) else _INCIDENT)
        self._describe(rows, prepared.seqs)
        learnt = np.zeros(count, ROW)
        learnt["given"] = 1.0
        said = Predicted(prepared.seqs, learnt, values[None], np.zeros((count, 0, 0)), thresholds)
        alerts = self._alerts_in(rows, said)
        self._blamed = self._blamed + Counter(alert["column"] for alert in alerts)
        self._latest = [*self._latest, *alerts][-_LATEST:]
        return said, said, []

    def _describe(self, rows: Rows, seqs: Ints) -> None:
        """A sample is enough for the columns' statistics."""
        at = np.flatnonzero(evenly(seqs) < np.maximum(_ALL_DESCRIBED / (seqs + 1), _FEWEST_DESCRIBED))
        sample = replace(rows[at], weight=np.ones(len(at)))
        if rows.key_names is not None and rows.generations is not None:
            sample = replace(sample, key_names=rows.key_names[at], generations=rows.generations[at])
        self.encoder.scale(self.encoder.lay_out(sample, np.zeros(len(at)), grows=sample.weight > 0))

    def _alerts_in(self, rows: Rows, said: Predicted) -> list[Alert]:
        at = np.flatnonzero(said.predictions[0, :, ALERT])
        keys = [None] * len(at) if rows.keys is None else rows.keys[at].text().to_pylist()
        return [
            Alert(
                row=seq + 1,
                key=key,
                column=self.detector.fields[int(values[BLAMED])].name,
                score=values[SCORE],
            )
            for seq, key, values in zip(
                said.seqs[at].tolist(), keys, said.predictions[0, at].tolist(), strict=True
            )
        ]

    def alerts_in(self, step: Step) -> list[Alert]:
        return self._alerts_in(step.prepared.rows, step.arrivals)

    @property
    def alert_count(self) -> int:
        return self._blamed.total()

    def alerts(self) -> Alerts:
        blamed = dict(sorted(self._blamed.items(), key=lambda item: (-item[1], item[0])))
        return Alerts(
            count=self.alert_count, threshold=self.threshold(NAME), columns=blamed, latest=self._latest
        )

    def written(self, step: Step) -> dict[str, pa.Array]:
        return AnomalyAnswers().columns(Prediction(step.arrivals.predictions[0], self._columns))

    @property
    def _columns(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.detector.fields)

    def recent(self, *, fresh: bool) -> Workspace:
        """What `answer` takes the rows to come after."""
        return self.detector.stored(fresh=fresh)

    def predict(self, rows: Rows, *, fresh: bool = False, bare: bool = False) -> dict[str, Prediction]:
        return {NAME: self.answer(rows, self.recent(fresh=fresh), self.threshold(NAME, fresh=fresh))}

    def answer(self, rows: Rows, recent: Workspace, threshold: float, *, in_turn: bool = False) -> Prediction:
        """With each column's share of the score as its effect."""
        verdicts, strange = self.detector.ask(self.features.keyed(rows), recent, in_turn=in_turn)
        shares = strange**_SHARPNESS
        shares *= (verdicts["score"] / np.maximum(shares.sum(axis=1), 1e-300))[:, None]
        effects: dict[str, Floats] = {}
        for name, share in zip(self._columns, shares.T, strict=True):
            effects[name] = effects.get(name, 0.0) + share
        return Prediction(_values(verdicts, threshold), self._columns, effects=effects)

    def _answer_to(self, made_up: Rows) -> Floats:
        """Such rows are strange in any case, since their columns are independent."""
        return np.full((len(made_up), 1), np.nan)

    def warm_up(self) -> None:
        with compiling_together():
            no_rows = Rows(np.zeros(0), np.zeros(0))
            self.predict(no_rows)
            self._describe(no_rows, np.zeros(0, np.int64))
            self.watch.warm_up()

    def warnings(self, step: Step) -> Iterator[str]:
        yield from super().warnings(step)
        if texts := self.schema.bags():
            yield f"Anomalies are not looked for in texts, so {listed(texts)} is left out."
        if self.detector.is_full:
            yield "There is no room for more keys, so further ones share one normal. Use --group."

    def verdicts(self) -> Iterator[str]:
        return iter(())

    def shortfall(self, name: str, *, fresh: bool = False) -> None:
        return None

    @property
    def rows(self) -> int:
        return self.timeline.arrived

    @property
    def clipped(self) -> int:
        return 0

    def knows(self, column: str, level: str) -> bool:
        return self.detector.knows(column, level) or super().knows(column, level)

    def digest(self) -> str:
        hashed = hashlib.sha256(super().digest().encode())
        for _, array in sorted(self.detector.dump()[1].items()):
            hashed.update(array.tobytes())
        return hashed.hexdigest()[:32]

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        names, arrays = super().dump()
        names["detector"], detector = self.detector.dump()
        names["alerts"] = self.alerts()
        return names, arrays | nested(detector=detector)

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        """The detector starts anew if one of its columns has been dropped."""
        super().restore(names, arrays)
        slots = (name + "=" * is_category for name, is_category in names["detector"]["fields"])
        if set(self.recipe.inputs.dropped).isdisjoint(slots):
            self.detector.restore(names["detector"], section(arrays, "detector"))
        if section(arrays, "scores"):
            alerts = names["alerts"]
            self._blamed, self._latest = Counter(alerts["columns"]), list(alerts["latest"])


def _candidates(verdicts: RecArray) -> Floats:
    """The scores, but NaN for rows that only go on with an incident, or have no normal yet."""
    return np.where(verdicts["goes_on"] | (verdicts["blamed"] < 0), np.nan, verdicts["score"])


def _values(verdicts: RecArray, thresholds: Floats | float) -> Floats:
    return np.column_stack([verdicts["score"], _candidates(verdicts) >= thresholds, verdicts["blamed"]])
