"""From columns to the inputs of a model: numbers, and 0/1 indicators for levels and missing values."""

import logging
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from stream_learn.base.arrays import LARGEST, Floats
from stream_learn.base.errors import InputError
from stream_learn.data.rows import Levels, Rows
from stream_learn.features.expression import MISSING, Column, Expression, read_column

MAX_LEVELS = 256  # of one column
MAX_INPUTS = 2000


log = logging.getLogger(__name__)


class Columns:
    """Lets through the first `MAX_INPUTS` columns to have a value, so that new names cannot fill memory."""

    def __init__(self) -> None:
        self._admitted: set[str] = set()
        self._full = False
        self._levels: dict[str, set[str]] = {}
        self._filled: set[str] | None = None

    @property
    def filled(self) -> list[str]:
        """Those that no row has lacked."""
        return sorted(self._filled or ())

    @property
    def levels(self) -> dict[str, list[str]]:
        """Those of each category that has few enough to tell apart."""
        return {name: sorted(met) for name, met in sorted(self._levels.items()) if len(met) <= MAX_LEVELS}

    def admit(self, rows: Rows) -> Rows:
        if not self._full:
            gaps = {name: rows.lack(name) for name in {*rows.numbers, *rows.categories} - self._admitted}
            new = sorted((gaps[name].argmin(), name) for name in gaps if not gaps[name].all())
            room = MAX_INPUTS - len(self._admitted)
            if len(new) > room:
                self._full = True
                log.warning("Only the first %d columns are fitted. Choose them with --columns.", MAX_INPUTS)
            self._admitted.update(name for _, name in new[:room])
        numbers = {name: column for name, column in rows.numbers.items() if name in self._admitted}
        categories = {name: column for name, column in rows.categories.items() if name in self._admitted}
        if len(rows):
            so_far = self._admitted if self._filled is None else self._filled
            self._filled = {name for name in so_far if not rows.lack(name).any()}
        for name, column in categories.items():
            met = self._levels.setdefault(name, set())
            if len(met) <= MAX_LEVELS:
                met.update(column.text().drop_null().unique().to_pylist())
        return Rows(rows.y, rows.weight, numbers, categories)


class InputSet:
    """The inputs met so far, up to a bounded number."""

    def __init__(self) -> None:
        self.numbers: list[str] = []
        self.levels: dict[str, list[str]] = {}
        self.gappy: set[str] = set()  # the columns that have been missing in some row
        self._rows = 0
        self._crowded: set[str] = set()

    def observe(self, rows: Rows) -> None:
        """Take note of new columns and levels. Rows come from `concatenate`, so each column has a value."""
        before = {*self.numbers, *self.levels}
        self.numbers += [name for name in rows.numbers if name not in before]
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
        """Their names. A category ends on its first level by name, which an intercept makes needless."""
        names = [gap(name) for name in self.numbers if name in self.gappy]
        for name, levels in self.levels.items():
            if name in self.gappy:
                names.append(gap(name))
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
        room = max(0, min(MAX_LEVELS - len(known), MAX_INPUTS - len(self)))
        if len(new) > room and name not in self._crowded:
            self._crowded.add(name)
            log.warning(
                "%s has too many levels: all but %d of them count as one. --ignore leaves the column out.",
                name,
                len(known) + room,
            )
        if new[:room]:
            self.levels[name] = known + new[:room]


def gap(name: str) -> str:
    """The name of the indicator that a column is missing."""
    return f"{name}={MISSING}"


def column_of(rows: Rows, name: str) -> Floats:
    return read_column(name, rows.numbers, len(rows), rows.categories)


def has_gaps(rows: Rows, name: str, inputs: Collection[str]) -> bool:
    """Whether an input was missing in any fitted row: in these, or so that its gap is an input too."""
    return (
        bool(np.isnan(column_of(rows, name)).any())
        or gap(name) in inputs
        or gap(name.partition("=")[0]) in inputs
    )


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
