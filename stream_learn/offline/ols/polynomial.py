"""The terms of `ols`: powers and products of the numbers, the indicators, and last each key's own.

Raw powers of x = 1.7e9 + small are the same column to 16 digits. So the fit sees powers of x less a typical
value, and the binomial theorem turns its weights into the coefficients of raw powers afterwards.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_learn.base.arrays import Floats
from stream_learn.base.errors import InputError
from stream_learn.data.rows import Rows
from stream_learn.features.expression import Binary, Column, Expression, Number
from stream_learn.offline.equation import Equation
from stream_learn.offline.inputs import MAX_INPUTS, InputSet, gap
from stream_learn.offline.ols.keyed import Pairs
from stream_learn.offline.table import shifted

CANCELLATION = 1e6  # raw terms this many times the size of their sum are too inexact for the formula

Monomial: TypeAlias = tuple[str, ...]
"""The inputs that are multiplied, with repeats: `()` is the constant and `("x", "x")` is x**2."""


class Polynomial:
    def __init__(self, degree: int, interactions: bool, centred: bool, by: str | None) -> None:
        self.degree, self.interactions, self.centred = degree, interactions, centred
        self.inputs = InputSet()
        self.pairs = Pairs(by)
        self.centres: dict[str, float] = {}
        self.monomials: list[Monomial] = []
        self.shared = 0  # how many of them belong to no key

    def observe(self, rows: Rows) -> None:
        """Grow to cover these rows. Only the first rows set centres, so a new product was 0 until now."""
        self.inputs.observe(rows)
        numbers = self.inputs.numbers
        if self.centred and not self.monomials:
            self.centres = {n: float(np.nanquantile(rows.numbers[n], 0.5, method="lower")) for n in numbers}
        count = math.comb(len(numbers) + self.degree, self.degree) - 1
        if (count if self.interactions else len(numbers) * self.degree) > MAX_INPUTS:
            raise InputError(
                f"Degree {self.degree} in {len(numbers)} columns makes more than {MAX_INPUTS} terms. "
                "Lower the degree, set interactions=false, or choose fewer --columns."
            )
        self.monomials = [(), *self._of_degree(1), *((name,) for name in self.inputs.indicators())]
        self.monomials += [monomial for k in range(2, self.degree + 1) for monomial in self._of_degree(k)]
        self.pairs.observe(self.inputs)
        self.shared = len(self.monomials)
        pairs = self.pairs.admitted
        self.monomials += [*pairs, *((key, gap(name)) for key, name in pairs if self._masked((name,)))]

    def key_places(self) -> list[int]:
        """Where the indicators of the `--by` keys are among the monomials."""
        by = self.pairs.by or ""
        keys = {(f"{by}={key}",) for key in self.inputs.levels.get(by, ())}
        return [place for place, monomial in enumerate(self.monomials) if monomial in keys]

    def raw(self, monomial: Monomial) -> Expression:
        return _product((Column(name), power) for name, power in Counter(monomial).items())

    def fitted(self, monomial: Monomial) -> Expression:
        """The term that the fit sees."""
        if self._is_own(monomial):
            return Binary("*", Column(monomial[0]), self.fitted(monomial[1:]))
        if name := self._masked(monomial):
            present = Binary("-", Number(1), Column(gap(name)))
            return Binary("*", _product([(shifted(name, self.centres[name]), len(monomial))]), present)
        return _product((shifted(n, self.centres.get(n, 0)), power) for n, power in Counter(monomial).items())

    def to_raw(self) -> NDArray[np.longdouble]:
        """The matrix [raw term, fitted term] that turns the fit's weights into coefficients."""
        place = {monomial: i for i, monomial in enumerate(self.monomials)}
        matrix = np.zeros((len(place), len(place)), np.longdouble)
        for monomial, j in place.items():
            parts: dict[Monomial, np.longdouble] = {(): np.longdouble(1)}
            for name in monomial:
                before = parts
                parts = {(*part, name): amount for part, amount in parts.items()}
                for part, amount in before.items():
                    parts[part] = parts.get(part, np.longdouble(0)) - self.centres.get(name, 0) * amount
            matrix[[place[part] for part in parts], j] = list(parts.values())
            key = monomial[: self._is_own(monomial)]
            if masked := self._masked(monomial[len(key) :]):
                matrix[place[*key, gap(masked)], j] = -parts[key]
        return matrix

    def equation(
        self, weights: NDArray[np.longdouble], spread: Floats, noise: Floats, size: float
    ) -> Equation:
        """The fit in raw terms. `size` is that of a typical label."""
        to_raw = self.to_raw()
        coefficients = (to_raw @ weights).astype(np.float64)
        deviations = np.linalg.norm(to_raw.astype(np.float64) @ spread, axis=1)
        errors = np.outer(np.where(deviations > 0, deviations, np.nan), noise)
        steadier = None
        if (np.abs(to_raw[0]) @ np.abs(weights)).max() > CANCELLATION * size:
            steadier = Equation(
                [self.fitted(each) for each in self.monomials[1:]], weights.astype(np.float64)
            )
        return Equation(
            [self.raw(each) for each in self.monomials[1:]], coefficients, errors, steadier=steadier
        )

    def _is_own(self, monomial: Monomial) -> bool:
        return len(monomial) == 2 and monomial[0] not in self.inputs.numbers

    def _masked(self, monomial: Monomial) -> str | None:
        """The number that this is a power of, if it has gaps, where the term is 0 and not (-centre)**k."""
        alone = len(set(monomial)) == 1
        if alone and monomial[0] in self.inputs.gappy and self.centres.get(monomial[0]):
            return monomial[0]
        return None

    def _of_degree(self, degree: int) -> Iterable[Monomial]:
        if self.interactions:
            return itertools.combinations_with_replacement(self.inputs.numbers, degree)
        return ((name,) * degree for name in self.inputs.numbers)


def _product(powers: Iterable[tuple[Expression, int]]) -> Expression:
    factors = [base if power == 1 else Binary("**", base, Number(power)) for base, power in powers]
    return functools.reduce(functools.partial(Binary, "*"), factors) if factors else Number(1)
