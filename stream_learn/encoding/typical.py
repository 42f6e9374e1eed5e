"""A few made-up rows that stand for all that a model has learnt from. A prediction is explained against them.

They are drawn from each column's own statistics, so no real row is kept, and the columns are independent.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from stream_learn.base.arrays import Floats
from stream_learn.data.rows import Rows

CELLS = 160  # rows times columns. More rows follow skewed columns and rare levels better, and cost time
FEWEST_ROWS, MOST_ROWS = 4, 32
_SHUFFLES = 2048  # tried for each column


class Spread(NamedTuple):
    mean: float
    variance: float
    least: float
    most: float
    share: float  # of the rows that have a value

    @property
    def seems_whole(self) -> bool:
        """Whether its ends are whole numbers, and it is either a flag or has a whole number between them."""
        of_a_flag = (self.mean - self.least) * (self.most - self.mean)
        is_wide = self.most - self.least > 1
        return self.least % 1 == self.most % 1 == 0 and (is_wide or self.variance >= 0.99 * of_a_flag)

    def values(self, size: int) -> Floats:
        """The means of equal shares of a beta distribution with these statistics, and NaN for the missing."""
        from scipy.special import betainc, betaincinv

        found = np.full(size, np.nan)
        width = self.most - self.least
        count = min(max(round(self.share * size), 1), size)
        found[:count] = self.mean
        if self.variance > 0 and self.least < self.mean < self.most:
            place = (self.mean - self.least) / width
            peak = np.clip(place * (1 - place) * width**2 / self.variance - 1, 1e-3, 1e6)
            a = place * peak
            b = (1 - place) * peak
            shares = np.linspace(0, 1, count + 1)
            edges = betaincinv(a, b, shares)
            # Of a flag, most edges are 1 to the last bit, and all that lies above them is 1 too.
            below = np.where(edges < 1 - 1e-9, betainc(a + 1, b, edges) * place, place - (1 - shares))
            found[:count] = self.least + width * count * np.diff(below)
        return found


class Typical(Struct, frozen=True):
    size: int
    numbers: dict[str, list[float | None]]
    levels: dict[str, list[str | None]]  # with the `--by` keys
    whole: tuple[str, ...] = ()  # the numbers that seem to be counts or codes

    @classmethod
    def drawn(
        cls, numbers: Mapping[str, Spread], levels: Mapping[str, Mapping[str, float]], size: int = 0
    ) -> "Typical":
        """`levels` gives each one's share of the rows."""
        size = size or min(max(CELLS // max(len(numbers) + len(levels), 1), FEWEST_ROWS), MOST_ROWS)
        typical = cls(size, {}, {}, tuple(name for name in sorted(numbers) if numbers[name].seems_whole))
        shuffler = _Shuffler(size)
        for name, spread in sorted(numbers.items()):
            values = shuffler.shuffled(spread.values(size))
            typical.numbers[name] = [None if np.isnan(value) else value for value in values.tolist()]
        for name, shares in sorted(levels.items()):
            commonest = sorted(shares, key=lambda level: (-shares[level], level))
            ranks = np.cumsum([shares[it] for it in commonest]).searchsorted((np.arange(size) + 0.5) / size)
            typical.levels[name] = [
                commonest[rank] if rank < len(commonest) else None for rank in shuffler.shuffled(ranks)
            ]
        return typical

    @classmethod
    def of(cls, rows: Rows) -> "Typical":
        """From rows in which every column has a value."""
        numbers = {}
        levels = {}
        for name, column in rows.numbers.items():
            known = column[~np.isnan(column)]
            numbers[name] = Spread(
                known.mean(), known.var(), known.min(), known.max(), len(known) / len(rows)
            )
        for name, category in rows.categories.items():
            shares = np.bincount(category.codes + 1, minlength=len(category.names) + 1)[1:] / len(rows)
            levels[name] = dict(zip(category.names.to_pylist(), shares.tolist(), strict=True))
        return cls.drawn(numbers, levels)


class _Shuffler:
    """Orders each column so that it is correlated as little as may be with those before it."""

    def __init__(self, size: int) -> None:
        self._orders = np.random.default_rng(0).random((_SHUFFLES, size)).argsort(axis=1)
        self._products = np.zeros((size, size))

    def shuffled(self, column: Any) -> Any:
        centred = np.nan_to_num(column - np.nanmean(column))
        tried = centred[self._orders] / (np.linalg.norm(centred) or 1.0)
        best = ((tried @ self._products) * tried).sum(axis=1).argmin()
        self._products += np.outer(tried[best], tried[best])
        return column[self._orders[best]]
