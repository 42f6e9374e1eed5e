"""A task is what a run is asked to do: what its labels are, and its baselines, loss, scores and answers."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from stream_learn.alarms.anomaly.answers import AnomalyAnswers
from stream_learn.base.arrays import Floats, Ints, Rec
from stream_learn.base.errors import InputError
from stream_learn.data import values
from stream_learn.data.rows import Levels
from stream_learn.data.vocabulary import Vocabulary
from stream_learn.encoding.encoder import MAX_CLASSES
from stream_learn.encoding.typical import Typical
from stream_learn.engine import ranking
from stream_learn.engine.answers import Answers, ClassAnswers, NumberAnswers
from stream_learn.engine.measure import ERROR_RATE, LOG_LOSS, RMSE
from stream_learn.engine.reasons import Reasons
from stream_learn.engine.shares import Shares
from stream_learn.features.features import Features
from stream_learn.schema import Schema
from stream_learn.schema.options import TaskName


class Task:
    """From here on a label is a float: a number, or the index of a class. NaN is none."""

    name: ClassVar[TaskName]
    baselines: ClassVar[tuple[str, ...]]  # the best constant, and the last label
    constant: ClassVar[str]  # in words
    measures: ClassVar[tuple[str, ...]]  # the losses that may decide between models
    has_bands: ClassVar[bool] = False
    has_labels: ClassVar[bool] = True

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._classes = Vocabulary(MAX_CLASSES)

    @property
    def classes(self) -> list[str]:
        """In the order of their first labels."""
        return self._classes.names

    def restore(self, classes: list[str]) -> None:
        self._classes = Vocabulary(MAX_CLASSES, classes)

    @property
    def positive(self) -> int:
        return self._schema.positive_of(self.classes)

    @property
    def weighted(self) -> bool:
        return bool(self._schema.options.weight or self._schema.options.variance)

    @property
    def probabilities(self) -> int:
        """How many an answer has."""
        return 0

    @property
    def outputs(self) -> int:
        """The width of a prediction."""
        return self.probabilities or 1

    @property
    def watched_output(self) -> int:
        """The one that sums up a prediction."""
        return 0

    def named_outputs(self, classes: Sequence[str] | None = None) -> tuple[str, ...] | None:
        """What `Prediction.classes` is, for its own classes or for these."""
        return None

    def labels(self, y: Floats | Levels, weight: Floats) -> Floats:
        """Of a column as the schema reads it. Rows that have a weight may bring new classes."""
        raise NotImplementedError

    def column(self, labels: Floats) -> Floats | Levels:
        """The inverse of `labels`."""
        raise NotImplementedError

    def amounts(self, labels: Floats) -> Floats:
        """What labels are worth in a window."""
        raise NotImplementedError

    def default_label(self, text: str) -> float:
        label = self.labels(self._typed(text), np.ones(1))[0]
        if math.isnan(label):
            raise InputError(f"--default-label {text!r} is no label for {self.name}. Check --task.")
        return float(label)

    def _typed(self, text: str) -> Floats | Levels:
        raise NotImplementedError

    def scores(
        self, sums: Rec, band: Rec, confusion: Ints, histogram: Ints, positive: int | None
    ) -> dict[str, float | None]:
        """Of one series on a scoreboard. A figure that does not exist yet is None."""
        raise NotImplementedError

    def answers(
        self, classes: Sequence[str], quantiles: Sequence[float], threshold: float, singled: bool
    ) -> Answers:
        """How its predictions are written."""
        raise NotImplementedError

    def reasons(self, features: Features, typical: Typical) -> Reasons:
        """How they are explained."""
        return Reasons(self._schema, features, typical)


class Regression(Task):
    name = "regression"
    baselines = ("baseline_mean", "baseline_last")
    constant = "mean"
    measures = (RMSE,)
    has_bands = True

    def labels(self, y: Floats | Levels, weight: Floats) -> Floats:
        assert not isinstance(y, Levels)
        return y

    def column(self, labels: Floats) -> Floats:
        return labels

    def amounts(self, labels: Floats) -> Floats:
        return labels

    def _typed(self, text: str) -> Floats:
        return np.array([values.number(text)])

    def scores(
        self, sums: Rec, band: Rec, confusion: Ints, histogram: Ints, positive: int | None
    ) -> dict[str, float | None]:
        rows, squared, absolute = sums.tolist()
        figures = {
            "rmse": (squared / rows) ** 0.5 if rows else None,
            "mae": absolute / rows if rows else None,
        }
        banded, *totals = band.tolist()
        if banded:
            for name, total in zip(("coverage", "width", "pinball"), totals, strict=False):
                figures[name] = total / banded if math.isfinite(total) else None
        return figures

    def answers(
        self, classes: Sequence[str], quantiles: Sequence[float], threshold: float, singled: bool
    ) -> Answers:
        return NumberAnswers(quantiles)


class Forecasting(Regression):
    """`--horizon`."""

    baselines = ("baseline_seasonal", "baseline_last")


class Classification(Task):
    name = "classification"
    baselines = ("baseline_majority", "baseline_last")
    constant = "majority class"
    measures = (ERROR_RATE, LOG_LOSS)

    @property
    def probabilities(self) -> int:
        return max(len(self.classes), 2)

    @property
    def watched_output(self) -> int:
        return self.positive

    def named_outputs(self, classes: Sequence[str] | None = None) -> tuple[str, ...]:
        return tuple(self.classes if classes is None else classes)

    def labels(self, y: Floats | Levels, weight: Floats) -> Floats:
        """A new class takes the next index, and one past `MAX_CLASSES` gets NaN."""
        assert isinstance(y, Levels)
        named, learnt = self._schema.positive, weight > 0
        if named and len(self.classes) < 2 and named not in self.classes:
            met = list(dict.fromkeys([*self.classes, *y.text().filter(learnt).to_pylist()]))
            if len(met) > 1 and named not in met[:2]:  # its place is kept, so that it is always the same
                self.restore([met[0], named])
        indices = self._classes.number(y, learnt)
        return np.where(indices < 0, np.nan, indices)

    def column(self, labels: Floats) -> Levels:
        return Levels(labels.astype(np.int32), Levels.of(self.classes).names)

    def amounts(self, labels: Floats) -> Floats:
        """1 for the positive class. Unless that is named, the first class stands against all others."""
        positive = labels == self.positive if self._schema.positive else (labels == 0) == (self.positive == 0)
        return np.where(np.isnan(labels), labels, positive)

    def _typed(self, text: str) -> Levels:
        return Levels.of([self._schema.class_named(text)])

    def scores(
        self, sums: Rec, band: Rec, confusion: Ints, histogram: Ints, positive: int | None
    ) -> dict[str, float | None]:
        rows, mistakes, log_loss = sums.tolist()
        figures = {"accuracy": 1 - mistakes / rows if rows else None}
        figures["log_loss"] = log_loss / rows if rows else None
        if positive is not None:
            ranked, hits = histogram.any(axis=1).all(), confusion[positive, positive]
            chosen, actual = confusion[:, positive].sum(), confusion[positive].sum()
            figures["roc_auc"] = ranking.roc_auc(histogram) if ranked else None
            figures["average_precision"] = ranking.average_precision(histogram) if ranked else None
            figures["precision"] = float(hits / chosen) if chosen else None
            figures["recall"] = float(hits / actual) if actual else None
        return figures

    def answers(
        self, classes: Sequence[str], quantiles: Sequence[float], threshold: float, singled: bool
    ) -> Answers:
        return ClassAnswers(
            classes, self._schema.positive_of(classes), threshold, singled or threshold != 0.5
        )


class Anomaly(Task):
    """Its rows have no labels, so nothing is scored."""

    name = "anomaly"
    baselines = ()
    constant = ""
    measures = ()
    has_labels = False

    def labels(self, y: Floats | Levels, weight: Floats) -> Floats:
        return np.full(len(weight), np.nan)

    def column(self, labels: Floats) -> Floats:
        return labels

    def amounts(self, labels: Floats) -> Floats:
        return labels

    def answers(
        self, classes: Sequence[str], quantiles: Sequence[float], threshold: float, singled: bool
    ) -> Answers:
        return AnomalyAnswers()

    def reasons(self, features: Features, typical: Typical) -> Reasons:
        return Shares()


def task_for(schema: Schema, *, forecasts: bool = False) -> Task:
    if forecasts:
        return Forecasting(schema)
    tasks = {task.name: task for task in (Regression, Classification, Anomaly)}
    return tasks[schema.task](schema)
