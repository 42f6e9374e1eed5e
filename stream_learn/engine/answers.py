"""How a task's predictions are written: as the columns of a CSV file, and as JSON."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from stream_learn.base.arrays import Floats, Ints
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Levels, Rows
from stream_learn.features.reach import BEYOND


class Answers(Protocol):
    def columns(self, prediction: Prediction) -> dict[str, pa.Array]:
        """As `predict` prints them."""

    def columns_beside(self, model: str, values: Floats, classes: Ints) -> dict[str, pa.Array]:
        """One model's among others', as a run writes them. `classes` are how many each row could get."""

    def worded(self, prediction: Prediction) -> list[dict[str, Any]]:
        """As JSON has them."""

    def shown(self, prediction: Prediction) -> Ints:
        """For each row, the output that is shown and explained."""


class NumberAnswers(NamedTuple):
    quantiles: Sequence[float]  # that were asked for

    def columns(self, prediction: Prediction) -> dict[str, pa.Array]:
        return {name: numbers(column) for name, column in self._numbers(prediction).items()}

    def columns_beside(self, model: str, values: Floats, classes: Ints) -> dict[str, pa.Array]:
        return {model: numbers(values[:, 0])}

    def worded(self, prediction: Prediction) -> list[dict[str, Any]]:
        columns, answers = self._numbers(prediction), []
        for row in zip(*(column.tolist() for column in columns.values()), strict=True):
            answer = {name: it if it == it else None for name, it in zip(columns, row, strict=True)}
            answers.append(nest_quantiles(answer, self.quantiles))
        return answers

    def shown(self, prediction: Prediction) -> Ints:
        return np.zeros(len(prediction.values), np.int64)

    def _numbers(self, prediction: Prediction) -> dict[str, Floats]:
        usual = {"prediction": prediction.values[:, 0], "lower": prediction.lower, "upper": prediction.upper}
        asked = {column_of(level): prediction.quantiles[level] for level in self.quantiles}
        return {name: column for name, column in usual.items() if column is not None} | asked


class ClassAnswers(NamedTuple):
    classes: Sequence[str]
    positive: int
    threshold: float
    singled: bool  # whether the positive class's probability is shown, however many classes there are

    def columns(self, prediction: Prediction) -> dict[str, pa.Array]:
        chosen, shown = self._decided(prediction)
        each = {
            f"probability_{name}": numbers(prediction.values[:, k]) for k, name in enumerate(self.classes)
        }
        return {
            "prediction": named(chosen, self.classes),
            "probability": probability_of(prediction.values, shown),
        } | each

    def columns_beside(self, model: str, values: Floats, classes: Ints) -> dict[str, pa.Array]:
        chosen, shown = decisions(values, classes <= 2, self.positive, self.threshold, self.singled)
        return {model: named(chosen, self.classes), f"{model}_probability": probability_of(values, shown)}

    def worded(self, prediction: Prediction) -> list[dict[str, Any]]:
        decided, answers = self._decided(prediction), []
        for chosen, shown, row in zip(*decided, prediction.values.tolist(), strict=True):
            answer: dict[str, Any] = {"prediction": None, "probabilities": {}}
            if chosen >= 0:
                answer["prediction"] = native(self.classes[chosen])
                answer["probabilities"] = dict(zip(self.classes, row, strict=False))
            if prediction.base is not None:
                answer["probability"] = row[shown] if chosen >= 0 else None
            answers.append(answer)
        return answers

    def shown(self, prediction: Prediction) -> Ints:
        return self._decided(prediction)[1]

    def _decided(self, prediction: Prediction) -> tuple[Ints, Ints]:
        positive = self.positive if self.classes[1:] else 0
        return decisions(prediction.values, len(self.classes) == 2, positive, self.threshold, self.singled)


def numbers(values: Floats) -> pa.Array:
    """With null for NaN."""
    return pa.array(np.ascontiguousarray(values), from_pandas=True)


def named(indices: Ints, classes: Sequence[str]) -> pa.Array:
    """The classes at these indices, with null for -1."""
    return pa.array(classes, pa.string()).take(pa.array(indices, mask=indices < 0))


def decisions(
    probabilities: Floats, two: Any, positive: int, threshold: float, singled: bool = False
) -> tuple[Ints, Ints]:
    """Each row's class, or -1, and the class whose probability is shown: the positive one, or its own."""
    known = np.fmax(probabilities, 0.0)
    others = np.where(np.arange(known.shape[1]) == positive, -1.0, known).argmax(axis=1)
    by_threshold = np.where(known[:, positive] >= threshold, positive, others)
    chosen = np.where(two | (threshold != 0.5), by_threshold, known.argmax(axis=1))
    shown = np.where(two | singled, positive, chosen)
    return np.where(np.isnan(probabilities[np.arange(len(shown)), shown]), -1, chosen), shown


def probability_of(probabilities: Floats, shown: Ints) -> pa.Array:
    """Each row's probability of one class."""
    return numbers(probabilities[np.arange(len(shown)), shown])


def of_reasons(prediction: Prediction) -> dict[str, pa.Array]:
    """CSV's columns, if the prediction was explained."""
    effects = {f"effect_{name}": numbers(effect) for name, effect in prediction.effects.items()}
    return {} if prediction.base is None else {"base": numbers(prediction.base)} | effects


def listed(rows: Rows, names: Sequence[str], part: slice) -> list[dict[str, Any]]:
    """Some derived rows' values in these columns, and in every lag and window, as JSON has them."""
    known = rows.numbers | rows.categories
    columns = {}
    past = {name: column for name, column in rows.past.items() if name != BEYOND}
    for name, column in (past | {name: known[name] for name in names if name in known}).items():
        cells = column[part].text() if isinstance(column, Levels) else numbers(column[part])
        columns[name] = cells.to_pylist()
    return [{name: it[row] for name, it in columns.items()} for row in range(len(rows.weight[part]))]


def column_of(quantile: float) -> str:
    return f"q{quantile}"


def nest_quantiles(answer: dict[str, Any], asked: Sequence[float]) -> dict[str, Any]:
    """From CSV's names to JSON's.

    >>> nest_quantiles({"prediction": 2, "q0.1": 1}, [0.1])
    {'prediction': 2, 'quantiles': {'0.1': 1}}
    """
    quantiles = {str(level): answer.pop(column_of(level)) for level in asked}
    return answer | {"quantiles": quantiles} if asked else answer


def native(label: str | None) -> Any:
    """A class as Python and JSON would write it.

    >>> native("-1"), native("true"), native("007")
    (-1, True, '007')
    """
    if label is not None and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label):
        return int(label)
    return {"true": True, "false": False}.get(label or "", label)
