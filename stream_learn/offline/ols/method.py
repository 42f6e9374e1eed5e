"""The pass over the rows: they are cut into equal blocks, and each block updates the QR factor."""

import logging
from collections.abc import Collection
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, structs

from stream_learn.base.arrays import LARGEST, Floats
from stream_learn.base.errors import InputError
from stream_learn.data.rows import Levels, Rows
from stream_learn.offline.inputs import design, filled, gap
from stream_learn.offline.job import Count, Fit, Job, Method, Request
from stream_learn.offline.models import Interval, WeightedSum
from stream_learn.offline.ols.factors import Factors
from stream_learn.offline.ols.keyed import MOST_PAIRS
from stream_learn.offline.ols.polynomial import Polynomial
from stream_learn.offline.ols.system import System
from stream_learn.offline.sample import concatenate
from stream_learn.offline.table import targets

BLOCK = 8192

log = logging.getLogger(__name__)


class Ols(Method, frozen=True, kw_only=True):
    """Minimises Σ weight * (y - w·x)² + ridge * |w|², where the intercept goes unpenalised."""

    degree: Annotated[int, Meta(ge=1, le=30)] = 1
    interactions: bool = True  # whether a degree above 1 brings products as well as powers
    intercept: bool = True
    ridge: Annotated[float, Meta(ge=0, le=LARGEST)] = 0.0
    sample: Count = 10_000  # serves only to polish a small fit and to turn class scores into probabilities

    def begin(self, request: Request) -> Job:
        return OlsJob(self, request)


class OlsJob(Job):
    def __init__(self, method: Ols, request: Request) -> None:
        super().__init__(method, request)
        self.options = method
        self.polynomial = Polynomial(method.degree, method.interactions, method.intercept, request.by)
        self.factors = Factors()
        self.random = np.random.default_rng(method.seed)
        self.waiting: list[Rows] = []
        self.level = 0.0  # a typical label, which is taken off them all
        self.variances = 0.0  # Σ 1/weight
        self.outputs: list[str] = []

    def _take(self, rows: Rows) -> None:
        while len(rows):
            room = BLOCK - self.sample.seen % BLOCK
            part = rows[:room]
            rows = rows[room:]
            self.sample.add(part)
            self.waiting.append(part)
            if len(part) == room:
                self._absorb()

    def _absorb(self) -> None:
        rows = concatenate(self.waiting)
        self.waiting = []
        inputs = self.polynomial.inputs
        known = {*inputs.numbers, *inputs.levels}
        if self.options.intercept and not self.outputs and not isinstance(rows.y, Levels):
            self.level = float(np.median(rows.y))
        self.polynomial.observe(rows)
        found = rows.y.names.to_pylist() if isinstance(rows.y, Levels) else ["y"]
        self.outputs = list(dict.fromkeys(self.outputs + found))
        self.variances += float((1 / rows.weight).sum())
        rows = rows[self.random.permutation(len(rows))]
        matrix = np.hstack(self._matrices(rows))
        matrix *= np.sqrt(rows.weight)[:, None]
        if not np.abs(matrix).max() < LARGEST**1.5:
            raise InputError("The terms are too large to fit. Lower the degree, or rescale the columns.")
        self.factors.add(self._keys(), matrix, [(gap(name),) for name in inputs.gappy - known])

    def _keys(self) -> list[Any]:
        return [*self.polynomial.monomials, *self.outputs]

    def _matrices(self, rows: Rows) -> tuple[Floats, Floats]:
        terms = [self.polynomial.fitted(monomial) for monomial in self.polynomial.monomials]
        return design(filled(rows, terms, {}), terms, len(rows)), targets(rows, self.outputs) - self.level

    def _fit(self) -> Fit:
        if self.waiting:
            self._absorb()
        count = self.sample.seen
        folds = self.factors.folds(self._keys())
        system = System(
            self.polynomial, folds, count, self.options.ridge, self.options.intercept, self.request.progress
        )
        precise = system.solution.weights.astype(np.longdouble)
        if count <= self.sample.size and self.classes is None:
            precise = system.polished(*self._matrices(self.sample.rows()), self.sample.rows().weight)
        precise[0] += self.level

        freedom = count - system.parameters
        noise = np.sqrt(system.squared_error() / (freedom if freedom > 0 else np.nan))
        spread = system.spread()
        interval = None
        facts: dict[str, Any] = {"rows_sampled": count, "collinear": system.collinear()}
        facts["cv_rmse"] = system.cross_validate() if count > 1 else None
        if self.classes is None:
            facts["noise"] = noise[0]
            if freedom > 0:
                interval = self._for_new_keys(
                    Interval.of(noise[0], spread, freedom, self.variances / count), system
                )
        _warn_of(facts["collinear"])
        pairs = self.polynomial.pairs
        wanted = pairs.wanted
        if wanted:
            facts["own_weights"] = {"fitted": len(pairs.admitted), "wanted": wanted}
        if wanted > MOST_PAIRS:
            log.warning(f"Of the keys' {wanted:,} own weights, {self.request.name} fits only {MOST_PAIRS}.")
        equation = self.polynomial.equation(precise, spread, noise, system.label_size() + abs(self.level))
        terms = tuple(str(self.polynomial.fitted(monomial)) for monomial in self.polynomial.monomials[1:])
        return Fit(WeightedSum(terms, precise.astype(np.float64), interval=interval), facts, equation)

    def _for_new_keys(self, interval: Interval, system: System) -> Interval:
        """A new key's intercept is as uncertain as the keys' differ. A known key's indicator cancels that."""
        if len(keys := self.polynomial.key_places()) < 2:
            return interval
        doubt = np.zeros(system.width)
        doubt[0] = system.solution.weights[keys].std(ddof=1)
        doubt[keys] = -doubt[0]
        return structs.replace(interval, spread=np.column_stack([interval.spread, doubt]))

    def _mixes(self, rows: Rows, used: Collection[str]) -> dict[str, dict[str, float]]:
        """A new key gets the shared weights, which are the keys' mean already."""
        return {name: mix for name, mix in super()._mixes(rows, used).items() if name != self.request.by}


def _warn_of(collinear: dict[str, list[str]]) -> None:
    listed = [f"{name} (with {', '.join(rest[:5]) or 'a constant'})" for name, rest in collinear.items()]
    if listed:
        more = f" and {len(listed) - 10} more" if len(listed) > 10 else ""
        log.warning("Collinear columns were left out of the fit: %s%s.", "; ".join(listed[:10]), more)
