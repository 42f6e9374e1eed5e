"""The job: search for terms, then fit them and say how far the formula can be trusted."""

import itertools
import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from stream_learn.data.expression import Column
from stream_learn.offline.equation import Equation, spelt_out
from stream_learn.offline.gmdh.search import Search
from stream_learn.offline.gmdh.selection import EXACT
from stream_learn.offline.gmdh.terms import Algebra, Term
from stream_learn.offline.job import Count, Fit, Method, Request
from stream_learn.offline.least_squares import regress
from stream_learn.offline.models import Guard, WeightedSum
from stream_learn.offline.table import Table


class Gmdh(Method, frozen=True, kw_only=True):
    terms: Annotated[int, Meta(ge=1, le=200)] = 40  # the most in the formula
    rounds: Count = 15

    def fit(self, table: Table, request: Request) -> Fit:
        algebra = Algebra(table)
        level = np.average(table.y, axis=0, weights=table.weight)
        variance = float(np.average((table.y - level) ** 2, axis=0, weights=table.weight).mean())
        chosen: list[Term] = []
        unexplained = 1.0
        if table.names and np.ptp(table.y, axis=0).any():
            with np.errstate(all="ignore"):  # a candidate that overflows or is constant just scores badly
                for k, choice in enumerate(
                    itertools.islice(Search(table, algebra, self.terms).rounds(), self.rounds + 1)
                ):
                    chosen, unexplained = (
                        sorted(choice.terms, key=lambda t: (algebra.price(t), t)),
                        choice.error,
                    )
                    request.progress(
                        f"round {k}: {len(chosen)} terms, cv_rmse {math.sqrt(unexplained * variance):.4g}"
                    )

        terms = [algebra.expression(term) for term in chosen]
        added = [
            term
            for term in terms
            if not isinstance(term, Column) and term not in algebra.atoms[: algebra.inputs]
        ]
        used = sorted(set().union(*(term.columns for term in terms)))
        fills = {name: table.fills[name] for name in used if name in table.fills}
        weights = regress(algebra.matrix(chosen), table.y, table.weight).weights
        weights[0, np.abs(weights[0]) < 1e-12 * math.sqrt(variance)] = 0  # the rounding left by an exact law
        guard = _guard(table, algebra, used, unexplained) if added else None
        facts = {
            "cv_rmse": math.sqrt(unexplained * variance),
            "terms": [str(spelt_out(term, request.derived)) for term in added],
            "missing_as": fills,
        }
        return Fit(
            WeightedSum(tuple(map(str, terms)), weights, fills, guard=guard), facts, Equation(terms, weights)
        )


def _guard(table: Table, algebra: Algebra, used: list[str], unexplained: float) -> Guard:
    """The closer the fit, the likelier it is a law, and the further past the labels it is trusted."""
    margin = np.ptp(table.y) / 2 / math.sqrt(max(unexplained, EXACT))
    ranges = {name: (float(algebra.columns[name].min()), float(algebra.columns[name].max())) for name in used}
    return Guard((float(table.y.min() - margin), float(table.y.max() + margin)), ranges)
