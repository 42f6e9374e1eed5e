"""What a model, online or batch, says about some rows. Every output is made from this one record."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stream_learn.base.arrays import Bools, Floats

INTERVAL_COVERAGE = 0.9
BOUNDS = LOWER, UPPER = 0.05, 0.95  # the quantiles between which it lies


@dataclass(frozen=True)
class Prediction:
    """`values` is [row, 1] for regression, and [row, class] probabilities in the order of `classes`.

    A row of NaN is no prediction.
    """

    values: Floats
    classes: tuple[str, ...] | None = None
    quantiles: dict[float, Floats] = field(default_factory=dict)  # of the label, by their probabilities
    clipped: Bools | None = None  # the rows with a number that was too far out, and was brought nearer
    base: Floats | None = None  # with the `effects`, it adds up to the number or the probability
    effects: dict[str, Floats] = field(default_factory=dict)  # by column
    withheld: tuple[Bools, str] | None = None  # the rows that have no prediction on purpose, and why

    @classmethod
    def between(cls, values: Floats, bounds: Iterable[Floats]) -> "Prediction":
        return cls(values, quantiles=dict(zip(BOUNDS, bounds, strict=True)))

    def without(self, rows: Bools, reason: str) -> "Prediction":
        def blanked(column: Floats) -> Floats:
            return np.where(rows, np.nan, column.T).T

        return replace(
            self,
            values=blanked(self.values),
            quantiles={level: blanked(it) for level, it in self.quantiles.items()},
            base=None if self.base is None else blanked(self.base),
            effects={name: blanked(it) for name, it in self.effects.items()},
            withheld=(rows, reason),
        )

    @property
    def lower(self) -> Floats | None:
        return self.quantiles.get(LOWER)

    @property
    def upper(self) -> Floats | None:
        return self.quantiles.get(UPPER)

    def at(self, levels: Iterable[float]) -> Floats:
        """`[row, level]`, with NaN for a quantile that it lacks."""
        lacking = np.full(len(self.values), np.nan)
        return np.column_stack([self.quantiles.get(level, lacking) for level in levels])

    def reasons(self, row: int) -> dict[str, Any]:
        """`base` and `effects` as JSON has them: null where there is no prediction."""
        if self.base is None or np.isnan(self.base[row]):
            return {"base": None, "effects": {}}
        return {
            "base": float(self.base[row]),
            "effects": {name: float(it[row]) for name, it in self.effects.items()},
        }

    def aligned(self, classes: tuple[str, ...]) -> Floats:
        """The values, with a column for each of these classes, which include its own."""
        if self.classes is None:
            return self.values
        aligned = np.zeros((len(self.values), max(len(classes), 2)))
        aligned[:, [classes.index(name) for name in self.classes]] = self.values[:, : len(self.classes)]
        aligned[np.isnan(self.values[:, 0])] = np.nan
        return aligned


def with_bounds(asked: Iterable[float]) -> tuple[float, ...]:
    """The quantiles that a run learns.

    >>> with_bounds([0.5, 0.05])
    (0.05, 0.5, 0.95)
    """
    return tuple(sorted({*BOUNDS, *asked}))
