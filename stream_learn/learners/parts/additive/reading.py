"""What the solution says of each column."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stream_learn.base.arrays import Arrays, Floats
from stream_learn.learners.parts.additive.algebra import product
from stream_learn.learners.parts.additive.basis import ALONE, FINE, NUMBER, Basis, bind, tabulate
from stream_learn.learners.parts.learner import ColumnCurve

STRONG = 0.1  # of the strongest curve's deviation


def variances(state: Arrays, lane: int, columns: Floats) -> dict[float, float]:
    """For each column, about the variance of all that it adds to a lane's score. A pair's is shared."""
    basis, found = bind(state), defaultdict[float, float](float)
    for term in basis.terms[: basis.shape[0].terms]:
        members = [term.first] if term.second == ALONE else [term.first, term.second]
        for at in members:
            found[float(basis.columns[at].key)] += term.variance / len(members)
    rows = state["seen"]["rows"][: len(columns)]
    present = rows / max(rows[0], 1.0)
    squares = (state["weights"][: len(columns), :, lane] ** 2).sum(axis=1)
    for column, variance in zip(
        columns, squares * present * np.where(columns > 0, 1 - present, 1), strict=True
    ):
        if column:
            found[column] += variance
    return {float(column): float(variance) for column, variance in found.items()}


def curves(state: Arrays, names: Sequence[str]) -> list[ColumnCurve]:
    """A number's is given at its knots, and is straight between them. Each has a mean of 0."""
    basis, found = bind(state), []
    for at in range(basis.shape[0].columns):
        slots = np.flatnonzero(basis.places["column"] == at + 1).tolist()
        if not slots:
            continue  # it has just started again
        if basis.columns[at].kind == NUMBER:
            curve, rows = _of_number(state, basis, at, names[slots[0]])
        else:
            curve, rows = _of_levels(state, basis, at, slots, names)
        shares = rows[:, None] / max(rows.sum(), 1e-300)
        centred = curve.effects - (shares * curve.effects).sum(axis=0)
        found.append(((shares * centred**2).sum(), curve._replace(effects=centred)))
    found.sort(key=lambda it: -it[0])
    return [curve for variance, curve in found if variance > STRONG**2 * found[0][0]]


def _of_number(state: Arrays, basis: Basis, at: int, name: str) -> tuple[ColumnCurve, Floats]:
    """With the rows that each knot has had."""
    functions = np.arange(basis.terms[at].start, basis.terms[at].stop)
    rows = np.maximum(state["products"][functions * (functions + 1) // 2], 0.0)
    knots = basis.knots[at, FINE, : len(functions)]
    return ColumnCurve(name, knots.tolist(), state["solution"][functions]), rows


def _of_levels(
    state: Arrays, basis: Basis, at: int, slots: list[int], names: Sequence[str]
) -> tuple[ColumnCurve, Floats]:
    """With the rows that each level has had. Its own weight holds what it learnt before it had a function."""
    column, term, values = basis.columns[at], basis.terms[at], basis.places["value"]
    slots = sorted(slots, key=lambda slot: values[slot])
    functions = np.zeros((column.fine, len(slots)))
    tabulate(column.kind, basis.knots[at, FINE, : column.fine], values[slots], functions)
    each = product(functions.T, state["solution"][term.start : term.stop]) + state["weights"][slots, :, 0]
    levels = [names[slot].partition("=")[2] for slot in slots]
    return ColumnCurve(names[slots[0]].partition("=")[0], levels, each), state["seen"]["rows"][slots]
