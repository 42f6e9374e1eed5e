"""The QR factor of a stream of rows, kept apart by fold so that one pass also cross-validates."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.offline.least_squares import absorb

FOLDS = 5


class Factors:
    """For each fold an upper triangle R with RᵀR = XᵀX. Columns have keys, and the first is the constant."""

    def __init__(self) -> None:
        self._places: dict[Hashable, int] = {}
        self._folds = [np.zeros((0, 0)) for _ in range(FOLDS)]

    def add(self, keys: Sequence[Hashable], matrix: Floats, were_one: Collection[Hashable]) -> None:
        """Take in shuffled rows. A new column was 0 in all earlier rows, unless it is among `were_one`."""
        for key in keys:
            self._places.setdefault(key, len(self._places))
        ordered = matrix[:, np.argsort([self._places[key] for key in keys])]
        for k, rows in enumerate(np.array_split(ordered, FOLDS)):
            factor = np.pad(self._folds[k], (0, len(keys) - len(self._folds[k])))
            for key in were_one:
                factor[0, self._places[key]] = factor[0, 0]
            self._folds[k] = absorb(factor, rows)

    def folds(self, keys: Sequence[Hashable]) -> list[Floats]:
        """For each fold, a few rows with the same sums of squares and products as all of its rows."""
        return [factor[:, [self._places[key] for key in keys]] for factor in self._folds]
