"""The QR factor of a stream of rows, kept apart by fold so that one pass also cross-validates."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.offline.least_squares import absorb, triangle

FOLDS = 5


class Factors:
    """For each fold an R with RᵀR = XᵀX: an upper triangle or, while they are far fewer, the rows themselves.

    Columns have keys, and the first is the constant.
    """

    def __init__(self) -> None:
        self._places: dict[Hashable, int] = {}
        self._folds = [np.zeros((0, 0)) for _ in range(FOLDS)]

    def add(self, keys: Sequence[Hashable], matrix: Floats, were_one: Collection[Hashable]) -> None:
        """Take in shuffled rows. A new column was 0 in all earlier rows, unless it is among `were_one`."""
        for key in keys:
            self._places.setdefault(key, len(self._places))
        ordered = matrix[:, np.argsort([self._places[key] for key in keys])]
        for k, rows in enumerate(np.array_split(ordered, FOLDS)):
            self._folds[k] = _with(self._folds[k], rows, [self._places[key] for key in were_one])

    def folds(self, keys: Sequence[Hashable]) -> list[Floats]:
        """For each fold, a few rows with the same sums of squares and products as all of its rows."""
        return [factor[:, [self._places[key] for key in keys]] for factor in self._folds]


def _with(fold: Floats, rows: Floats, were_one: list[int]) -> Floats:
    """The fold, widened to the columns of more rows, and with those."""
    width, is_triangle = rows.shape[1], 0 < len(fold) == fold.shape[1]
    more = width - fold.shape[1]
    fold = np.pad(fold, [(0, more if is_triangle else 0), (0, more)])
    fold[:, were_one] = fold[:, :1]
    if is_triangle:
        return absorb(fold, rows)
    stacked = np.vstack([fold, rows])
    return stacked if len(stacked) < width // 4 else triangle(stacked)
