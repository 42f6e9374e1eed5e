"""Finds ids among the whole numbers that are read as amounts, where the column's name does not tell.

Neighbouring amounts have much the same mean label. Neighbouring ids do not, though each id's own rows agree.
This only advises, so it is no part of the state.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.data.rows import Levels, Rows

FIRST_LOOK, LAST_LOOK = 2000, 32_000  # rows, which double from look to look
MOST_COLUMNS = 32
FEWEST_VALUES, FEWEST_REPEATS = 100, 200
APART = 1.5  # how much further neighbours' labels must be apart than one value's are
EVIDENCE = 8.0  # and by how many standard errors


class HiddenIds:
    def __init__(self) -> None:
        self._rows, self._due = 0, FIRST_LOOK
        self._sums: dict[str, Floats] | None = None  # [(value, rows, Σy, Σy²), value]
        self._first: Any = None  # label

    def among(self, rows: Rows, columns: Iterable[str]) -> Iterator[str]:
        """Take in more rows, and name those of these columns that then turn out to hold ids."""
        if self._sums == {} or self._rows >= LAST_LOOK or not rows.weight.any():
            return
        rows = rows.labelled()[: LAST_LOOK - self._rows]
        if self._sums is None:
            whole = [name for name in columns if name in rows.numbers and _may_be_ids(rows.numbers[name])]
            self._sums = dict.fromkeys(whole[:MOST_COLUMNS], np.zeros((4, 0)))
        y = self._from_first(rows.y)
        for name in self._sums.keys() & rows.numbers.keys():
            if _may_be_ids(rows.numbers[name]):
                self._sums[name] = _added(self._sums[name], rows.numbers[name], y)
            else:
                del self._sums[name]
        self._rows += len(rows)
        if self._rows >= self._due:
            self._due = min(2 * self._rows, LAST_LOOK)
            for name in [name for name, sums in self._sums.items() if _are_ids(sums)]:
                del self._sums[name]
                yield name

    def _from_first(self, y: Floats | Levels) -> Floats:
        """How far each label is from the very first. Any other class is 1 away."""
        labels = y.text().to_numpy(zero_copy_only=False) if isinstance(y, Levels) else y
        if self._first is None:
            self._first = labels[0]
        return 1.0 * (labels != self._first) if isinstance(y, Levels) else labels - self._first


def _may_be_ids(column: Floats) -> bool:
    """Whole numbers, unless they only rise as a count of days does, whose rows agree for other reasons."""
    rises = len(column) > FEWEST_VALUES and not (np.diff(column) < 0).any()
    return not rises and not (column % 1 > 0).any()


def _added(sums: Floats, column: Floats, y: Floats) -> Floats:
    both = np.hstack([sums, np.array([column, np.ones(len(y)), y, y * y])[:, ~np.isnan(column)]])
    values, places = np.unique(both[0], return_inverse=True)
    return np.array([values, *(np.bincount(places, line, len(values)) for line in both[1:])])


def _are_ids(sums: Floats) -> bool:
    _, rows, totals, squares = sums
    repeats = rows.sum() - len(rows)
    if len(rows) < FEWEST_VALUES or repeats < FEWEST_REPEATS:
        return False
    within = (squares - totals**2 / rows).sum() / repeats
    between = np.mean(np.diff(totals / rows) ** 2 / (1 / rows[1:] + 1 / rows[:-1]))
    return bool(between > within * max(APART, 1 + EVIDENCE * np.sqrt(3 / len(rows) + 2 / repeats)))
