"""The least-squares problem once the rows have passed: its solution, and what the factors say about it."""

import numpy as np
from numpy.typing import NDArray

from stream_learn.base.arrays import Floats
from stream_learn.offline.job import Progress
from stream_learn.offline.least_squares import Solution, solve, triangle
from stream_learn.offline.ols.polynomial import Polynomial

_FAINTEST = 1e-6
_PULLS = (_FAINTEST, 0.1, 1.0, 10.0, 100.0, 1e4)  # on a key's own weights, in rows' worth
_SLOW_TERMS = 1000  # from which a fit takes seconds, and so shows progress
_CAUTION = 1.4  # generalised cross-validation overfits unless a parameter counts for more (Kim and Gu 2004)


class System:
    """Each of `folds` stands for that fold's rows. Its columns are the terms, then the outputs."""

    def __init__(
        self,
        polynomial: Polynomial,
        folds: list[Floats],
        count: int,
        ridge: float,
        intercept: bool,
        progress: Progress,
    ) -> None:
        self._progress = progress if len(polynomial.monomials) >= _SLOW_TERMS else lambda _: None
        self.polynomial, self.folds, self.intercept = polynomial, folds, intercept
        self.width = len(polynomial.monomials)
        self.x, self.y = np.hsplit(np.vstack(folds), [self.width])
        self.penalty = np.zeros((0, self.width))  # rows that pull each raw coefficient towards 0
        if ridge:
            self.penalty = np.sqrt(ridge) * polynomial.to_raw()[1:].astype(np.float64)
        self._progress(f"solving for {self.width:,} weights")
        self.solution, self.parameters = self._fit(count)

    def _fit(self, count: int) -> tuple[Solution, float]:
        """The solution, and how many parameters it amounts to.

        Keys' own weights are pulled towards 0, by as much as generalised cross-validation asks for. Their
        intercepts are pulled so faintly that it only settles what is shared: the keys' mean.
        """
        polynomial = self.polynomial
        if not (keys := polynomial.key_places()):
            solution = self._solve(self.folds)
            return solution, len(solution.kept)
        lengths = dict(zip(polynomial.monomials, np.linalg.norm(self.x, axis=0), strict=True))
        sizes = [lengths[it[1:] if it[1:] and it[1] in polynomial.inputs.numbers else ()] for it in lengths]
        pulls, ridge = np.diag(sizes) / np.sqrt(count), self.penalty
        whole = [triangle(np.vstack(self.folds))]
        trials = []
        for rows in _PULLS:
            own = np.vstack([np.sqrt(_FAINTEST) * pulls[keys], np.sqrt(rows) * pulls[polynomial.shared :]])
            self.penalty = np.vstack([ridge, own])
            self.solution = self._solve(whole)
            parameters = len(self.solution.kept) - float(((own @ self.solution.spread) ** 2).sum())
            error = self.squared_error().sum() / max(count - _CAUTION * parameters, 1e-9) ** 2
            trials.append((error, self.penalty, self.solution, parameters))
        _, self.penalty, solution, parameters = min(trials, key=lambda trial: trial[0])
        return solution, parameters

    def polished(self, x: Floats, y: Floats, weight: Floats) -> NDArray[np.longdouble]:
        """The weights, refined by the residuals of all the rows in extended precision (Björck, 1967)."""
        weights = self.solution.weights.astype(np.longdouble)
        spread = self.solution.spread
        wide = x.astype(np.longdouble)
        for _ in range(2):
            slope = wide.T @ (weight[:, None] * (y - wide @ weights))
            slope -= self.penalty.T @ (self.penalty @ weights)
            weights += spread @ (spread.T @ slope)
        return weights

    def spread(self) -> Floats:
        """Times its own transpose, the covariance of the weights under noise of variance 1."""
        spread = self.solution.spread
        return spread @ triangle(self.x @ spread).T if len(self.penalty) else spread

    def squared_error(self) -> Floats:
        return ((self.y - self.x @ self.solution.weights) ** 2).sum(axis=0)

    def label_size(self) -> float:
        return float(np.linalg.norm(self.y) / np.linalg.norm(self.x[:, 0]))

    def cross_validate(self) -> float:
        """The RMSE on each fold of the fit to the others."""
        error = 0.0
        for k, fold in enumerate(self.folds):
            self._progress(f"cross-validating, fold {k + 1} of {len(self.folds)}")
            weights = self._solve(self.folds[:k] + self.folds[k + 1 :]).weights
            error += ((fold[:, self.width :] - fold[:, : self.width] @ weights) ** 2).sum(axis=0).mean()
        return float(np.sqrt(error) / np.linalg.norm(self.x[:, 0]))

    def collinear(self) -> dict[str, list[str]]:
        """Each term that was left out, with the terms that explain it. A reference level is no news."""
        polynomial = self.polynomial
        spread = self.solution.spread
        names = [
            "intercept",
            *(m[0] if len(m) == 1 else str(polynomial.raw(m)) for m in polynomial.monomials[1:]),
        ]
        references = polynomial.inputs.references()
        lengths = np.linalg.norm(self.x, axis=0)
        unused = np.setdiff1d(np.arange(1, polynomial.shared), self.solution.kept)
        left_out = [j for j in unused.tolist() if names[j] not in references]
        shares = lengths * np.abs((self.x[:, left_out].T @ self.x @ spread) @ spread.T)
        return {
            names[j]: [names[i] for i in np.flatnonzero(own > 1e-6 * lengths[j])]
            for j, own in zip(left_out, shares, strict=True)
        }

    def _solve(self, folds: list[Floats]) -> Solution:
        penalty = np.pad(self.penalty, [(0, 0), (0, self.y.shape[1])])
        x, y = np.hsplit(np.vstack([*folds, penalty]), [self.width])
        centres = [
            self.polynomial.centres.get(m[0], 0) if len(m) == 1 else 0 for m in self.polynomial.monomials
        ]
        rounding = np.finfo(float).eps * np.abs(centres) * np.linalg.norm(x[:, 0])  # of the raw values
        if not self.intercept:
            rounding[0] = np.inf
        return solve(x, y, rounding)
