"""The job: search for terms, then fit them and say how far the formula can be trusted."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, structs

from stream_learn.offline.equation import Equation, spelt_out
from stream_learn.offline.gmdh.extrapolation import guard
from stream_learn.offline.gmdh.search import Choice, Search
from stream_learn.offline.gmdh.terms import Algebra
from stream_learn.offline.job import Count, Fit, Method, Request
from stream_learn.offline.least_squares import regress
from stream_learn.offline.limits import limits
from stream_learn.offline.models import WeightedSum
from stream_learn.offline.table import TrainingTable


class Gmdh(Method, frozen=True, kw_only=True):
    terms: Annotated[int, Meta(ge=1, le=200)] = 40  # the most in the formula
    rounds: Count = 15  # the most that grow the formula

    def fit(self, table: TrainingTable, request: Request) -> Fit:
        algebra = Algebra(table)
        deviation = table.rmse(np.average(table.y, axis=0, weights=table.weight))
        best = Choice(0.0, 1.0, [])
        if table.names and np.ptp(table.y, axis=0).any():
            with np.errstate(all="ignore"):  # a candidate that overflows or is constant just scores badly
                for k, best in enumerate(Search(table, algebra, self.terms).rounds(self.rounds)):
                    error = deviation * math.sqrt(best.error)
                    request.progress(f"round {k}: {len(best.terms)} terms, cv_rmse {error:.4g}")

        chosen = sorted(best.terms, key=lambda term: (algebra.price(term), term))
        terms = [algebra.expression(term) for term in chosen]
        added = [term for term in terms if term not in algebra.atoms[: algebra.inputs]]
        used = sorted(set().union(*(term.columns for term in terms)))
        fills = {name: table.fills[name] for name in used if name in table.fills}
        weights = regress(algebra.matrix(chosen), table.y, table.weight).weights
        weights[0, np.abs(weights[0]) < 1e-12 * deviation] = 0  # the rounding left by an exact law
        model = WeightedSum(tuple(map(str, terms)), weights, fills)
        model = structs.replace(
            model, guard=guard(model, table, best.error), limits=limits(table, best.error)
        )
        facts = {
            "cv_rmse": deviation * math.sqrt(best.error),
            "terms": [str(spelt_out(term, request.derived)) for term in added],
            "held_within": model.guard.ranges if model.guard else {},
        }
        return Fit(model, facts, Equation(terms, weights))
