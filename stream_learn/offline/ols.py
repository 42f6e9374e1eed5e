"""Least squares on every row, in one pass and constant memory, by QR updated block by block."""

import logging
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from stream_learn.data.arrays import Floats
from stream_learn.data.errors import InputError
from stream_learn.data.rows import Levels, Rows
from stream_learn.offline.equation import Equation
from stream_learn.offline.factors import FOLDS, Factors
from stream_learn.offline.inputs import LARGEST, design, filled, gap
from stream_learn.offline.job import Count, Fit, Job, Method, Request
from stream_learn.offline.least_squares import Solution, solve, triangle
from stream_learn.offline.models import Interval, WeightedSum
from stream_learn.offline.polynomial import Polynomial
from stream_learn.offline.sample import concatenate
from stream_learn.offline.table import targets

BLOCK = 8192
EPSILON = np.finfo(np.float64).eps
CANCELLATION = 1e6  # raw terms this many times the size of their sum are too inexact for the formula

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
        self.polynomial = Polynomial(method.degree, method.interactions, centred=method.intercept)
        self.factors = Factors()
        self.random = np.random.default_rng(method.seed)
        self.waiting: list[Rows] = []
        self.level = 0.0  # a typical label, which is taken off them all
        self.variances = 0.0  # Σ 1/weight
        self.outputs: list[str] = []

    def _take(self, rows: Rows) -> None:
        while len(rows):
            room = BLOCK - self.sample.seen % BLOCK
            part, rows = rows[:room], rows[room:]
            self.sample.add(part)
            self.waiting.append(part)
            if len(part) == room:
                self._absorb()

    def _absorb(self) -> None:
        rows, self.waiting = concatenate(self.waiting), []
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
        monomials, count = self.polynomial.monomials, self.sample.seen
        to_raw = self.polynomial.to_raw()
        folds = self.factors.folds(self._keys())
        whole = np.vstack(folds)
        penalty = np.sqrt(self.options.ridge) * to_raw[1:].astype(np.float64)
        solution = self._solve(whole, penalty)
        precise = self._polish(solution, penalty)
        freedom = count - len(solution.kept)
        noise = (
            np.sqrt(_squared_error(whole, solution) / freedom)
            if freedom > 0
            else np.full(len(self.outputs), np.nan)
        )
        spread = solution.spread
        if self.options.ridge:  # the weights are linear in y, but no longer by way of (XᵀX)⁻¹
            spread = spread @ triangle(whole[:, : len(monomials)] @ spread).T

        precise[0] += self.level
        weights, coefficients = precise.astype(np.float64), (to_raw @ precise).astype(np.float64)
        errors = np.outer(np.linalg.norm(to_raw.astype(np.float64) @ spread, axis=1), noise)
        errors[~coefficients.any(axis=1) & ~spread.any(axis=1)] = np.nan
        terms = [self.polynomial.fitted(monomial) for monomial in monomials[1:]]
        size = np.linalg.norm(whole[:, len(monomials) :]) / np.linalg.norm(whole[:, 0]) + abs(self.level)
        cancels = (np.abs(to_raw[0]) @ np.abs(weights)).max() > CANCELLATION * size
        raw = [self.polynomial.raw(monomial) for monomial in monomials[1:]]
        equation = Equation(raw, coefficients, errors, steadier=Equation(terms, weights) if cancels else None)

        facts = {"rows_sampled": count, "collinear": self._collinear(whole, solution)}
        facts["cv_rmse"] = self._cross_validate(folds, penalty) if count > 1 else None
        interval = None
        if self.classes is None:
            facts["noise"] = noise[0]
            interval = Interval.of(noise[0], spread, freedom, self.variances / count) if freedom > 0 else None
        return Fit(WeightedSum(tuple(map(str, terms)), weights, interval=interval), facts, equation)

    def _solve(self, factor: Floats, penalty: Floats) -> Solution:
        x, y = np.hsplit(factor, [penalty.shape[1]])
        centres = [
            self.polynomial.centres.get(m[0], 0) if len(m) == 1 else 0 for m in self.polynomial.monomials
        ]
        rounding = EPSILON * np.abs(centres) * np.linalg.norm(x[:, 0])  # of the values before centring
        if not self.options.intercept:
            rounding[0] = np.inf
        if self.options.ridge:
            x, y = np.vstack([x, penalty]), np.pad(y, [(0, len(penalty)), (0, 0)])
        return solve(x, y, rounding)

    def _polish(self, solution: Solution, penalty: Floats) -> NDArray[np.longdouble]:
        """If the sample holds every row, refine the weights from residuals in extended precision."""
        weights = solution.weights.astype(np.longdouble)
        if self.sample.seen <= self.sample.size and self.classes is None:
            rows = self.sample.rows()
            x = self._matrices(rows)[0].astype(np.longdouble)
            y = targets(rows, None).astype(np.longdouble) - self.level
            for _ in range(2):
                slope = x.T @ (rows.weight[:, None] * (y - x @ weights)) - penalty.T @ (penalty @ weights)
                weights += solution.spread @ (solution.spread.T @ slope)
        return weights

    def _cross_validate(self, folds: list[Floats], penalty: Floats) -> float:
        others = (np.vstack(folds[:k] + folds[k + 1 :]) for k in range(FOLDS))
        errors = [
            _squared_error(fold, self._solve(rest, penalty)) for fold, rest in zip(folds, others, strict=True)
        ]
        return float(np.sqrt(np.mean(errors) / np.mean([fold[0, 0] ** 2 for fold in folds])))

    def _collinear(self, whole: Floats, solution: Solution) -> dict[str, list[str]]:
        """Each term that was left out, with the terms that explain it."""
        monomials = self.polynomial.monomials
        names = [
            m[0] if len(m) == 1 else str(self.polynomial.raw(m)) if m else "intercept" for m in monomials
        ]
        x, references = whole[:, : len(names)], self.polynomial.inputs.references()
        lengths = np.linalg.norm(x, axis=0)
        collinear = {}
        for j in np.setdiff1d(np.arange(1, len(names)), solution.kept):
            if names[j] not in references:
                shares = lengths * np.abs(solution.spread @ (solution.spread.T @ (x.T @ x[:, j])))
                collinear[names[j]] = [names[i] for i in np.flatnonzero(shares > 1e-6 * lengths[j])]
        if collinear:
            listed = [
                f"{name} (with {', '.join(others[:5]) or 'a constant'})" for name, others in collinear.items()
            ]
            more = f" and {len(listed) - 10} more" if len(listed) > 10 else ""
            log.warning("Collinear columns were left out of the fit: %s%s.", "; ".join(listed[:10]), more)
        return collinear


def _squared_error(factor: Floats, solution: Solution) -> Floats:
    x, y = np.hsplit(factor, [len(solution.weights)])
    return ((y - x @ solution.weights) ** 2).sum(axis=0)
