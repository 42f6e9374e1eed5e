"""What the incumbent's cells mean: a number, the probability of the positive class, or a class.

A cell that names a class is that class, until the column has shown a fraction. From then on its numbers
are all probabilities.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from stream_learn.base.arrays import Floats, Ints
from stream_learn.data.rows import Rows
from stream_learn.schema import booleans, normalise

_NUMBER, _NAME = range(2)
_LARGEST_CLASS = 1e15  # of whole numbers, which a float holds exactly


class Cells:
    """Reads them as `[row, (number, name)]`, either of which may be NaN. A name is held as its hash."""

    def __init__(self, column: str, *, of_classes: bool) -> None:
        self._column, self._of_classes = column, of_classes
        self.has_fractions = False

    def read(self, rows: Rows, *, in_turn: bool = False) -> Floats:
        """Rows that come `in_turn` are the run's own, and tell what the later ones mean."""
        cells = np.full((len(rows), 2), np.nan)
        numbers, names = cells.T
        numbers[:] = rows.numbers.get(self._column, np.nan)
        if self._of_classes:
            whole = (numbers % 1 == 0) & (np.abs(numbers) < _LARGEST_CLASS)
            distinct, each = np.unique(numbers[whole].astype(np.int64), return_inverse=True)
            names[whole] = _hashes(list(map(str, distinct.tolist())))[each]
        if (levels := rows.categories.get(self._column)) is not None:
            filled = levels.codes >= 0
            numbers[filled] = normalise.numbers(levels.names)[0][levels.codes[filled]]
            names[filled] = _hashes(levels.names.to_pylist())[levels.codes[filled]]
        fractions = ((numbers > 0) & (numbers < 1)) | self.has_fractions
        if in_turn:
            fractions = np.logical_or.accumulate(fractions)
            self.has_fractions |= bool(fractions.any())
        names[fractions & ~np.isnan(numbers)] = np.nan
        return cells


def as_numbers(cells: Floats) -> Floats:
    """`[row, 1]`."""
    return cells[:, [_NUMBER]]


def as_probabilities(
    cells: Floats, classes: Sequence[str], known: Ints, positive: int, ours: Floats
) -> Floats:
    """`[row, class]`, with NaN where a cell is neither. So many of the `classes` are `known` at each row.

    What the positive class leaves is shared among the others as in `ours`, if there are several.
    """
    numbers, names = cells.T
    is_named = (names[:, None] == _hashes(classes)) & (np.arange(len(classes)) < known[:, None])
    is_class, indices = is_named.any(axis=1), is_named @ np.arange(len(classes))
    is_probability = (numbers >= 0) & (numbers <= 1) & (np.isnan(names) | (known <= 2))
    is_second = (known == 1) & ~(is_class | is_probability | np.isnan(names))  # no label has had it yet

    outputs = np.arange(ours.shape[1])
    others = (np.fmax(ours, 0.0) + 1e-12) * (
        (outputs != positive) & (outputs < np.maximum(known, 2)[:, None])
    )
    said = others / np.cumsum(others, axis=1)[:, -1:] * (1 - numbers[:, None])  # the same sum at any width
    said[:, positive] = numbers
    said[~is_probability] = np.nan
    said[is_class] = outputs == indices[is_class, None]
    said[is_second] = outputs == 1
    return said


def _hashes(names: Sequence[str]) -> Floats:
    return np.array([zlib.crc32(booleans.spelt(name, "digits").encode()) for name in names], np.float64)
