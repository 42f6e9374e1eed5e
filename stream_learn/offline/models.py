"""The two shapes of a fitted model. Their fields are the stored format: add to them, but change none."""

import functools
import logging
from typing import Protocol

import numpy as np
from msgspec import Struct

from stream_learn.base.arrays import Bools, Floats
from stream_learn.data.prediction import INTERVAL_COVERAGE, Prediction
from stream_learn.data.rows import Rows
from stream_learn.features.expression import derivative, parse
from stream_learn.offline.inputs import design, filled
from stream_learn.offline.layers import Layer, expanded
from stream_learn.offline.least_squares import with_constant

log = logging.getLogger(__name__)

parsed = functools.lru_cache(maxsize=4096)(parse)


class Function(Protocol):
    def predict(self, rows: Rows) -> Prediction:
        """The label, or a score for each class."""


class Interval(Struct, frozen=True):
    """Prediction ± quantile * sqrt(noise² + |g @ spread|²), where g is its gradient in the parameters."""

    quantile: float
    noise: float
    spread: Floats

    @classmethod
    def of(cls, deviation: float, spread: Floats, freedom: float, variance: float) -> "Interval":
        """`deviation` is the noise at weight 1. New rows are taken to have `variance` times its square."""
        from scipy.special import stdtrit

        quantile = float(stdtrit(freedom, (1 + INTERVAL_COVERAGE) / 2))
        return cls(quantile, float(deviation * np.sqrt(variance)), deviation * spread)

    @classmethod
    def of_errors(cls, errors: Floats, parameters: int) -> "Interval | None":
        """From the errors on the fitted rows, widened as those on new rows would be (Akaike 1969)."""
        if len(errors) <= parameters:
            return None
        widening = np.sqrt((len(errors) + parameters) / (len(errors) - parameters))
        return cls(
            float(widening), float(np.quantile(np.abs(errors), INTERVAL_COVERAGE)), np.zeros((parameters, 0))
        )

    def around(self, values: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        half = self.quantile * np.hypot(self.noise, np.linalg.norm(gradient @ self.spread, axis=1))
        return values - half, values + half


class Guard(Struct, frozen=True):
    """Inputs are held within their `ranges`, of which an end may be open.

    With `trusted`, that is done only where the prediction would be undefined or outside it.
    """

    trusted: tuple[float, float] | None
    ranges: dict[str, tuple[float | None, float | None]]


class WeightedSum(Struct, frozen=True, tag="sum", omit_defaults=True):
    """A weighted sum of 1, the terms, and the columns of a layer that is fed by the terms."""

    terms: tuple[str, ...]
    weights: Floats  # [column, output]
    fills: dict[str, float] = {}  # what a missing number counts as, if not 0
    layer: Layer | None = None
    sigmoid: bool = False
    interval: Interval | None = None
    guard: Guard | None = None
    limits: tuple[float, float] | None = None  # of a prediction
    mixes: dict[str, dict[str, float]] = {}  # by category, each level's share of a level that was never met

    def predict(self, rows: Rows) -> Prediction:
        columns = filled(rows, [parsed(term) for term in self.terms], self.fills)
        self._mix_new_levels(columns, rows)
        features = self._features(columns, len(rows))
        values = features @ self.weights
        wild = self._hold(values, columns, self.guard) if self.guard else np.zeros(len(rows), np.bool_)
        if self.limits:
            wild |= (values[:, 0] < self.limits[0]) | (values[:, 0] > self.limits[1])
            values = values.clip(*self.limits)
        if wild.any():
            log.warning(
                "%d row(s) lie where the model would be undefined or run wild. "
                "They are predicted at the nearest point where it does not.",
                wild.sum(),
            )
        if self.sigmoid:
            values = sigmoid(values)
        if self.interval:
            return Prediction.between(values, self.interval.around(values[:, 0], features))
        return Prediction(values)

    def _mix_new_levels(self, columns: dict[str, Floats], rows: Rows) -> None:
        """With every indicator at 0, a new level would pass for the one that the intercept stands for."""
        for name in self.mixes.keys() & rows.categories.keys():
            shares, column = self.mixes[name], rows.categories[name]
            new = [code for code, level in enumerate(column.names.to_pylist()) if level not in shares]
            if not new:
                continue
            is_new = np.isin(column.codes, new)
            for level, share in shares.items():
                if (indicator := f"{name}={level}") in columns:
                    columns[indicator][is_new] = share

    def _features(self, columns: dict[str, Floats], size: int) -> Floats:
        terms = design(columns, [parsed(term) for term in self.terms], size)
        return with_constant(expanded(terms, self.layer))

    def _hold(self, values: Floats, columns: dict[str, Floats], guard: Guard) -> Bools:
        """Predict some rows again, with their inputs held, and return which."""
        held = columns | {
            name: np.clip(columns[name], low, high) for name, (low, high) in guard.ranges.items()
        }
        outside = np.any([held[name] != column for name, column in columns.items()], axis=0)
        wild = outside & (values.clip(*guard.trusted) != values).any(axis=1) if guard.trusted else outside
        if count := int(wild.sum()):
            values[wild] = self._features({name: held[name][wild] for name in held}, count) @ self.weights
        return wild


class Formula(Struct, frozen=True, tag="formula", omit_defaults=True):
    """The user's formula. If it models a function of the label, `inverse` undoes that, in terms of `y`."""

    formula: str
    parameters: tuple[str, ...]
    values: Floats
    inverse: str = "y"
    interval: Interval | None = None

    def predict(self, rows: Rows) -> Prediction:
        formula = parsed(self.formula)
        size = len(rows)
        columns = rows.numbers | {
            p: np.full(size, v) for p, v in zip(self.parameters, self.values, strict=True)
        }
        values = formula.evaluate(columns, size, rows.categories)
        if not self.interval:
            return Prediction(self._undo(values)[:, None])
        slopes = [derivative(formula, p).evaluate(columns, size, rows.categories) for p in self.parameters]
        ends = self.interval.around(values, np.nan_to_num(np.column_stack(slopes)))
        return Prediction.between(self._undo(values)[:, None], np.sort(list(map(self._undo, ends)), axis=0))

    def _undo(self, values: Floats) -> Floats:
        return parsed(self.inverse).evaluate({"y": values}, len(values))


def sigmoid(h: Floats) -> Floats:
    return 1 / (1 + np.exp(-h.clip(min=-700)))
