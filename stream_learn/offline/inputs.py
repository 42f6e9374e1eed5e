"""From columns to the inputs of a model: numbers, and 0/1 indicators for levels and missing values."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from stream_learn.data.arrays import Floats
from stream_learn.data.errors import InputError
from stream_learn.data.expression import MISSING, Column, Expression, read_column
from stream_learn.data.rows import Levels, Rows

MAX_LEVELS = 256  # of one column
MAX_INPUTS = 2000
LARGEST = 1e100  # sums of squares must not overflow

log = logging.getLogger(__name__)


class Inputs:
    """The inputs met so far, up to a bounded number."""

    def __init__(self) -> None:
        self.numbers: list[str] = []
        self.levels: dict[str, list[str]] = {}
        self.gappy: set[str] = set()  # the columns that have been missing in some row
        self._rows = 0
        self._warned: set[str] = set()

    def observe(self, rows: Rows) -> None:
        """Take note of new columns and levels. Rows come from `concatenate`, so each column has a value."""
        before = {*self.numbers, *self.levels}
        new = [name for name in rows.numbers if name not in before]
        self.numbers += self._fitting(new, MAX_INPUTS - len(self))
        for name, column in rows.categories.items():
            self._observe_levels(name, column)
        for name in (*self.numbers, *self.levels):
            if (self._rows and name not in before) or column_of(rows, gap(name)).any():
                self.gappy.add(name)
        self._rows += len(rows)
        amounts = rows.numbers if isinstance(rows.y, Levels) else rows.numbers | {"the target": rows.y}
        for name, values in amounts.items():
            if (np.abs(values) > LARGEST).any():
                raise InputError(
                    f"A value of {name} is beyond {LARGEST:g}. Rescale it, or name it in --missing."
                )

    def __len__(self) -> int:
        return len(self.numbers) + sum(map(len, self.levels.values())) + len(self.gappy)

    def indicators(self) -> list[str]:
        """Their names. Each category ends on its first level in name order, which an intercept makes needless."""
        names = [gap(name) for name in self.numbers if name in self.gappy]
        for name, levels in self.levels.items():
            names += [gap(name)] * (name in self.gappy)
            names += [f"{name}={level}" for level in sorted(levels, reverse=True)]
        return [name for name in names if name not in self.numbers]

    def references(self) -> set[str]:
        """The indicator that ends each category."""
        return {f"{name}={min(levels)}" for name, levels in self.levels.items()}

    def _observe_levels(self, name: str, column: Levels) -> None:
        known = self.levels.get(name, [])
        counts = np.bincount(column.codes + 1, minlength=len(column.names) + 1)[1:]
        commonest = column.names.take(np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)])
        old = {*known, MISSING}
        new = [level for level in commonest[: 2 * MAX_LEVELS + 2].to_pylist() if level not in old]
        if len(known) + len(new) > MAX_LEVELS:
            self._warn(
                f"{name} has more than {MAX_LEVELS} levels, so the rest count as one. --ignore leaves it out."
            )
        if new := self._fitting(new[: MAX_LEVELS - len(known)], MAX_INPUTS - len(self)):
            self.levels[name] = known + new

    def _fitting(self, names: list[str], room: int) -> list[str]:
        if len(names) > max(room, 0):
            self._warn(
                f"Only the first {MAX_INPUTS} columns and levels are fitted. Choose them with --columns."
            )
        return names[: max(room, 0)]

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


def gap(name: str) -> str:
    """The name of the indicator that a column is missing."""
    return f"{name}={MISSING}"


def column_of(rows: Rows, name: str) -> Floats:
    return read_column(name, rows.numbers, len(rows), rows.categories)


def filled(rows: Rows, terms: Sequence[Expression], fills: Mapping[str, float]) -> dict[str, Floats]:
    """The columns that the terms read, with each missing value replaced by its column's fill, or else 0."""
    columns = {name: column_of(rows, name) for name in set().union(*(term.columns for term in terms))}
    return {
        name: np.where(np.isnan(column), fills.get(name, 0.0), column) for name, column in columns.items()
    }


def design(columns: Mapping[str, Floats], terms: Sequence[Expression], size: int) -> Floats:
    """The matrix [row, term]."""
    matrix = np.empty((size, len(terms)), order="F")
    for j, term in enumerate(terms):
        matrix[:, j] = columns[term.name] if isinstance(term, Column) else term.evaluate(columns, size)
    return matrix
