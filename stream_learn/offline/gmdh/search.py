"""The rounds of the search: propose terms near the model, then choose among them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stream_learn.offline.gmdh import functions
from stream_learn.offline.gmdh.screen import Screen
from stream_learn.offline.gmdh.selection import Criterion, Pool
from stream_learn.offline.gmdh.terms import Algebra, Term
from stream_learn.offline.table import Table

FOCUS = 12  # inputs whose functions and triples are tried in one round
COMPOUND_FOCUS = 5  # inputs that are combined inside a function
PLAIN = 100  # inputs that are tried as they are
PARENTS = 120
PROPOSALS = 40
LEAN_TERMS = 4  # the largest model that is built again when the search stalls
MEMORY = 100  # earlier choices that stay in the pool


@dataclass(frozen=True)
class Choice:
    score: float
    error: float  # cross-validated, as a share of the label's variance
    terms: list[Term]

    def beats(self, other: "Choice") -> bool:
        return self.score < other.score - 1


class Search:
    def __init__(self, table: Table, algebra: Algebra, most: int) -> None:
        self.table, self.algebra = table, algebra
        self.criterion = Criterion(table)
        self.most = min(most, len(table) // 2 + 1)
        self.memory: list[Term] = []

    def rounds(self) -> Iterator[Choice]:
        """The best model after each round, from linear regression until nothing helps."""
        inputs: list[Term] = [((i, 1.0),) for i in range(self.algebra.inputs)]
        if len(inputs) > 5 * PLAIN:
            inputs = [inputs[i] for i in self._ranked(Screen(self.algebra, self.criterion, []))[: 5 * PLAIN]]
        pool = Pool(self.algebra, self.criterion, inputs)
        best = _choice(pool, pool.improve((), self.most))
        yield best
        best = self._round(best.terms, self._room(best), compounds=False)
        while True:
            yield best
            found = self._round(best.terms, self._room(best), compounds=True)
            if not found.beats(best):
                found = self._rebuilt(best)
            if not found.beats(best):
                return
            best = found

    def _room(self, choice: Choice) -> int:
        """A model grows by half at most, so that a true term is met before many others stand in for it."""
        return min(self.most, len(choice.terms) + max(2, len(choice.terms) // 2))

    def _rebuilt(self, best: Choice) -> Choice:
        """Build again from one term up, perfecting each size first. Several terms may be posing as one."""
        lean = Choice(math.inf, 1.0, [])
        for size in range(1, min(len(best.terms), LEAN_TERMS + 1)):
            while (found := self._round(lean.terms, size, compounds=False)).beats(lean):
                lean = found
        return self._round(best.terms, self._room(best), compounds=False) if lean.terms else best

    def _round(self, model: list[Term], most: int, compounds: bool) -> Choice:
        terms = _distinct(model, self._propose(model, compounds), self.memory)
        pool = Pool(self.algebra, self.criterion, terms)
        found = [pool.improve(pool.subset(model), most)]
        found += [pool.improve(subset, len(subset)) for subset in pool.afresh(most)]
        chosen = [pool.terms[i] for subset in found for i in subset]
        self.memory = _distinct(chosen, self.memory)[:MEMORY]
        return _choice(pool, min(found, key=pool.score))

    def _propose(self, model: list[Term], compounds: bool) -> list[Term]:
        algebra, screen = self.algebra, Screen(self.algebra, self.criterion, model)
        ranked = self._ranked(screen)
        plain: list[Term] = [((i, 1.0),) for i in ranked[:PLAIN]]
        factors = _distinct(plain, *(functions.of_input(algebra, i) for i in ranked[:FOCUS]))
        strongest = [model[j] for j in np.argsort(-(screen.earned**2).sum(axis=1))]
        family = _family(strongest)[:PARENTS]
        pairs = [tuple(sorted(a + b)) for a, b in itertools.combinations(plain[:FOCUS], 2)]

        found = screen.best(_distinct([()], family, plain[:FOCUS]), factors, PROPOSALS)
        found += screen.best(_distinct(plain, pairs), plain, PROPOSALS // 2)
        if compounds:
            inner = functions.of_compounds(algebra, sorted(ranked[:COMPOUND_FOCUS]), family[:20])
            found += screen.best(_distinct([()], plain[:FOCUS], family[:30]), inner, PROPOSALS)
        ahead = screen.best(_family(found[:15])[:PARENTS], factors, PROPOSALS)
        return found + ahead + family + plain

    def _ranked(self, screen: Screen) -> list[int]:
        """The inputs, by their bearing on the model's terms, on the residual and on the residual's size."""
        x = self.table.x
        z = (x - x.mean(axis=0)) / x.std(axis=0)
        signals = np.column_stack([screen.residual, np.linalg.norm(screen.residual, axis=1)])
        signals = (signals - signals.mean(axis=0)) / signals.std(axis=0)
        bend = np.abs(z) - np.abs(z).mean(axis=0)
        bearing = np.nan_to_num(((z.T @ signals) ** 2 + (bend.T @ signals) ** 2).sum(axis=1)) / len(z) ** 2
        error = (screen.residual**2).sum()
        for term, earned in zip(screen.model, screen.earned, strict=True):
            names = self.algebra.expression(term).columns
            bearing[[name in names for name in self.table.names]] += (
                earned @ earned / (error + earned @ earned)
            )
        return np.argsort(-bearing, kind="stable").tolist()


def _family(terms: Sequence[Term]) -> list[Term]:
    """Each term, and what is left of it without one of its atoms."""
    return _distinct(
        *([term, *(term[:i] + term[i + 1 :] for i in range(len(term)) if len(term) > 1)] for term in terms)
    )


def _distinct(*groups: Sequence[Term]) -> list[Term]:
    return list(dict.fromkeys(itertools.chain(*groups)))


def _choice(pool: Pool, subset: tuple[int, ...]) -> Choice:
    return Choice(pool.score(subset), pool.error(subset), [pool.terms[i] for i in subset])
