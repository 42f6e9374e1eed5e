"""Least squares from a triangular factor, which stands for any number of rows."""

from dataclasses import dataclass

import numpy as np

from stream_learn.base.arrays import Floats, Ints

COLLINEAR = 1e-11
"""A column is collinear when those before it leave less than this share of its length."""


def absorb(factor: Floats, rows: Floats) -> Floats:
    """The R of the QR decomposition of an upper triangular `factor` stacked on more rows."""
    from scipy.linalg.lapack import dtpqrt

    block = min(max(8, len(factor) // 32), len(factor))  # of columns. Wider is faster on wide rows alone
    return dtpqrt(0, block, factor, rows)[0] if rows.size else factor


def triangle(rows: Floats) -> Floats:
    """The square R of the QR decomposition."""
    return absorb(np.zeros((rows.shape[1], rows.shape[1])), rows)


@dataclass(frozen=True)
class Solution:
    """The weights of a left-out column, and its row of `spread`, are 0."""

    weights: Floats  # [column, output]
    spread: Floats  # [column, kept column]: `spread @ spread.T` is (XᵀX)⁻¹
    kept: Ints


def solve(x: Floats, y: Floats, rounding: Floats | float = 0.0) -> Solution:
    """Minimise |xw - y|, leaving out each column that the earlier ones explain to within its `rounding`.

    >>> solve(np.array([[1.0, 2.0], [2.0, 4.0]]), np.array([[3.0], [6.0]])).weights.round(9).tolist()
    [[3.0], [0.0]]
    """
    from scipy.linalg import qr_delete, solve_triangular

    width = x.shape[1]
    negligible = np.maximum(COLLINEAR * np.linalg.norm(x, axis=0), rounding)
    r = triangle(np.hstack([x, y]))
    kept = np.arange(width)
    unused_q = np.eye(len(r))
    while True:
        weak = np.flatnonzero(np.abs(r.diagonal()[: len(kept)]) <= negligible[kept])
        if not len(weak):
            break
        first = weak[0]  # the columns before it may explain a whole run, as when they are as many as the rows
        unexplained = np.linalg.norm(r[first:, first : len(kept)], axis=0) > negligible[kept[first:]]
        run = max(np.append(unexplained, True).argmax(), 1)
        r = qr_delete(unused_q, r, first, run, which="col", overwrite_qr=True, check_finite=False)[1]
        kept = np.delete(kept, slice(first, first + run))
    rank = len(kept)
    weights = np.zeros((width, y.shape[1]))
    spread = np.zeros((width, rank))
    weights[kept] = solve_triangular(r[:rank, :rank], r[:rank, rank:])
    spread[kept] = solve_triangular(r[:rank, :rank], np.eye(rank))
    return Solution(weights, spread, kept)


def regress(x: Floats, y: Floats, weight: Floats) -> Solution:
    """Weighted least squares with an intercept, which comes first."""
    root = np.sqrt(weight)[:, None]
    centre, level = np.average(x, axis=0, weights=weight), np.median(y, axis=0)
    centred = solve(root * with_constant(x - centre), root * (y - level))
    back = np.eye(len(centre) + 1)
    back[0, 1:] = -centre
    weights = back @ centred.weights
    weights[0] += level
    return Solution(weights, back @ centred.spread, centred.kept)


def shrink(x: Floats, y: Floats, weight: Floats) -> tuple[Floats, float]:
    """Ridge regression, with the penalty by generalised cross-validation (Golub, Heath and Wahba, 1979).

    Gives the weights, intercept first, and that estimate of the mean squared error.
    """
    root = np.sqrt(weight)[:, None]
    centre, level = np.average(x, axis=0, weights=weight), np.average(y, axis=0, weights=weight)
    x, y = root * (x - centre), root * (y - level)
    strengths, axes = np.linalg.eigh(x.T @ x)
    strengths = strengths.clip(min=0)
    along = axes.T @ (x.T @ y)
    penalties = np.logspace(-10, 1, 23)[:, None] * (strengths.max(initial=0) or 1.0)
    explained = ((strengths + 2 * penalties) / (strengths + penalties) ** 2) @ (along**2).sum(axis=1)
    freedom = len(x) - 1 - (strengths / (strengths + penalties)).sum(axis=1)
    errors = len(x) * ((y**2).sum() - explained).clip(min=0) / freedom.clip(min=1e-9) ** 2
    slopes = axes @ (along / (strengths + penalties[errors.argmin()])[:, None])
    return np.vstack([level - centre @ slopes, slopes]), float(errors.min())


def with_constant(x: Floats) -> Floats:
    return np.column_stack([np.ones(len(x)), x])
