"""Chooses the columns, their knots and the pairs, within a number of functions.

Strong columns get more knots, which lie at the quantiles of a sample. A pair joins if the errors show a
pattern over its two columns, and stays for as long as it explains more than those that wait.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Floats, Ints, Rec
from stream_learn.encoding.encoded import INTERCEPT
from stream_learn.learners.parts.additive.basis import (
    CATEGORY,
    CYCLE,
    MOST_COARSE,
    MOST_COLUMNS,
    MOST_KNOTS,
    MOST_PAIRS,
    NUMBER,
    PAIRED,
    Basis,
)
from stream_learn.learners.parts.additive.sums import CURVATURES, ERRORS, SQUARES, Sums

SINGLES = 0.6  # of the functions, the most that single columns take. The rest is for pairs
FEWEST_ROWS = 3.0  # of a level that gets a function
FEWEST_KNOTS = 2
ENOUGH, PER_FREEDOM = 6, 8.0  # knots for a straight line, and for each degree of freedom. More are slower
EVEN = 1.0  # how far knots lean from the quantiles to even spacing. Higher serves tails, at the middle's cost
ALWAYS_PAIRED = 3  # the strongest columns, whose pairs need no evidence, and so start with more rows
EVIDENCE = 2.0  # deviations by which a new pair must beat chance. Lower finds pairs sooner, and false ones
REACH, MOVING_REACH = 0.5, 2.0  # spans for which a curve goes on. Higher follows a trend further, and a fluke
BEYOND = 0.1  # of recent values outside the old knots, from which a column is on the move
FEWEST_DAYS = 7.0  # for a trend. Fewer take part of a week's cycle for one
CLEAR = 0.1  # the share of the labels' variance that a trend must explain
_CYCLES = {"hour": 24, "month": 12}
_ON_CYCLE = re.compile(r"[^=]*\.(hour|month)=(\d+)")
_NONE = np.zeros(0)


class GamColumn(NamedTuple):
    key: int
    kind: int
    fine: Floats = _NONE
    coarse: Floats = _NONE
    slots: Ints = np.zeros(0, np.int64)
    values: Floats = _NONE  # of the slots, if they are levels
    reach: float = 0.0


class ChosenTerms(NamedTuple):
    """The columns in order of strength, and the pairs by their columns' keys."""

    columns: dict[int, GamColumn]
    pairs: list[tuple[int, int]]


def columns_of(basis: Basis) -> dict[int, GamColumn]:
    """Those in use, by key. A number that has started again has no knots."""
    found = {}
    for at, (key, kind, fine, coarse, _) in enumerate(basis.columns[: basis.shape[0].columns].tolist()):
        void = kind == NUMBER and not basis.places["column"][-key]
        knots = () if void else (basis.knots[at, 0, :fine].copy(), basis.knots[at, 1, :coarse].copy())
        found[key] = GamColumn(key, kind, *knots)
    return found


def choose(basis: Basis, sums: Sums, names: Sequence[str], functions: int, noise: float) -> ChosenTerms:
    before = columns_of(basis)
    variances = dict(zip(before, basis.terms["variance"].tolist(), strict=False))
    freedoms = dict(zip(before, basis.terms["freedom"].tolist(), strict=False))
    candidates = [*_numbers(sums, len(names)), *_categories(sums, names)]
    candidates.sort(key=lambda column: -variances.get(column.key, 0.0))
    left = int(SINGLES * functions)
    candidates = candidates[: min(MOST_COLUMNS, left // FEWEST_KNOTS)]
    claims = np.array([variances.get(column.key, 0.0) for column in candidates]) ** 0.25
    claims += 0.1 * claims.max(initial=0.0) or 1.0

    columns = {}
    for rank, column in enumerate(candidates):
        old = before.get(column.key, GamColumn(column.key, column.kind))
        spare = left - FEWEST_KNOTS * (len(candidates) - rank)
        fine = min(FEWEST_KNOTS + int(spare * claims[rank] / claims[rank:].sum()), MOST_KNOTS)
        if column.kind == NUMBER and len(old.fine) > 1:
            fine = min(fine, ENOUGH + int(PER_FREEDOM * freedoms[column.key]))
        column = _with_knots(column, old, fine)
        columns[column.key] = column if rank < PAIRED else column._replace(coarse=_NONE)
        left -= len(column.fine)

    if (trend := _trend(sums.trend[0])) and len(columns) < MOST_COLUMNS:
        columns[trend.key] = trend

    left = functions - 1 - sum(len(column.fine) for column in columns.values())
    pairs: list[tuple[int, int]] = []
    for pair in _promising(basis, sums, noise):
        sizes = [len(columns[key].coarse) if key in columns else 0 for key in pair]
        if min(sizes) > 1 and sizes[0] * sizes[1] <= left and len(pairs) < MOST_PAIRS:
            pairs.append(pair)
            left -= sizes[0] * sizes[1]
    return ChosenTerms(columns, pairs)


def _trend(trend: Rec) -> GamColumn | None:
    """A weak one is as likely to be part of a season, which must not be carried on."""
    if trend.last - trend.first < FEWEST_DAYS or trend.both**2 <= CLEAR * trend.days * trend.labels:
        return None
    ends = np.array([trend.first, trend.last])
    return GamColumn(INTERCEPT, NUMBER, ends, _NONE, np.array([INTERCEPT]), np.zeros(1), MOVING_REACH)


def _numbers(sums: Sums, named: int) -> list[GamColumn]:
    """With their extremes as knots and their sorted samples as `values`."""
    found = []
    for slot in np.flatnonzero(sums.seen["sample"][:named]).tolist():
        number = sums.seen["sample"][slot] - 1
        sample = np.sort(sums.samples[number, : sums.sampled[number]])
        extremes = sums.extremes[number]
        if len(sample):
            sample = sample if sample[0] < sample[-1] else extremes
            found.append(GamColumn(-slot, NUMBER, extremes, _NONE, np.array([slot]), sample))
    return found


def _categories(sums: Sums, names: Sequence[str]) -> list[GamColumn]:
    """With their slots, the commonest first. A hashed slot stands for many levels, and is left out."""
    seen, found = sums.seen[: len(names)], []
    levels = np.flatnonzero(seen["code"] > 0)
    levels = levels[np.argsort(-seen["rows"][levels], kind="stable")]
    codes = seen["code"][levels]
    for code in list(dict.fromkeys(codes.tolist()))[:MOST_COLUMNS]:
        slots = levels[codes == code]
        parts = [_ON_CYCLE.fullmatch(names[slot]) for slot in slots[:MOST_KNOTS]]
        turns = [int(part[2]) % _CYCLES[part[1]] / _CYCLES[part[1]] for part in parts if part]
        common = slots[seen["rows"][slots] >= FEWEST_ROWS]
        if parts[0] and len(turns) == len(slots):
            period = _CYCLES[parts[0][1]]
            found.append(GamColumn(code, CYCLE, np.arange(period) / period, _NONE, slots, np.array(turns)))
        elif len(common):
            found.append(GamColumn(code, CATEGORY, slots=common))
    return found


def _with_knots(column: GamColumn, old: GamColumn, fine: int) -> GamColumn:
    if column.kind == NUMBER:
        extremes, sample = column.fine, column.values
        inner = (
            _quantiles(sample, fine - 2, old.fine) if fine >= 6 else _quantiles(sample, fine, old.fine)[1:-1]
        )
        with_old_ends = np.sort(np.concatenate([sample, old.coarse[:1], old.coarse[-1:]]))
        coarse_knots = _quantiles(with_old_ends, MOST_COARSE, old.coarse)
        fine_knots = np.union1d(extremes, inner)
        moves = not len(old.fine) or np.mean((sample < old.fine[0]) | (sample > old.fine[-1])) > BEYOND
        reach = MOVING_REACH if moves else REACH
        return column._replace(fine=fine_knots, coarse=coarse_knots, values=np.zeros(1), reach=reach)
    if column.kind == CYCLE:
        fine = max(count for count in (2, 4, 12, len(column.fine)) if count <= fine)
        coarse = min(MOST_COARSE, len(column.fine) // 2)
        return column._replace(fine=np.arange(fine) / fine, coarse=np.arange(coarse) / coarse)
    slots = column.slots[:fine]
    values = slots.astype(np.float64)
    return column._replace(
        fine=np.sort(values), coarse=np.sort(values[:MOST_COARSE]), slots=slots, values=values
    )


def _quantiles(sample: Floats, count: int, old: Floats) -> Floats:
    """At most so many knots. An old knot stands in for a new one near it, since moving blurs the sums."""
    distinct = np.unique(sample)
    if len(distinct) <= count:
        return distinct
    # Ranks among the distinct values count too, or a common value would take most of the knots.
    ranks = np.searchsorted(sample, distinct) + np.arange(len(distinct)) * (len(sample) / len(distinct))
    ranks = ranks / ranks[-1] + EVEN * (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    ranks *= (count - 1) / ranks[-1]
    wanted = np.arange(count)
    knots = distinct[np.abs(ranks[:, None] - wanted).argmin(axis=0)]
    if len(old):
        distances = np.abs(np.interp(old, distinct, ranks)[:, None] - wanted[1:-1])
        knots[1:-1] = np.where(distances.min(axis=0) < 0.5, old[distances.argmin(axis=0)], knots[1:-1])
    return np.unique(knots)


def _promising(basis: Basis, sums: Sums, noise: float) -> list[tuple[int, int]]:
    """The pairs in use and those with evidence, by what each explains or would."""
    shape = basis.shape[0]
    paired = min(shape.columns, PAIRED)
    cells = sums.cells[:paired, :paired]
    gains = _gain(cells) - _gain(cells.sum(2, keepdims=True)) - _gain(cells.sum(3, keepdims=True))
    gains += _gain(cells.sum((2, 3), keepdims=True))
    chance = noise * np.sqrt(2 * np.count_nonzero(cells[..., CURVATURES], axis=(2, 3)))
    found = {}
    likely = np.tri(paired, k=-1, dtype=np.bool_) & (np.arange(paired) < ALWAYS_PAIRED)[:, None]
    for later, earlier in np.argwhere(likely | (gains > EVIDENCE * chance)).tolist():
        found[earlier, later] = gains[later, earlier]
    rows = cells[..., CURVATURES].sum(axis=(2, 3)).max(initial=0.0)
    for first, second, *_, variance in basis.terms[shape.columns : shape.terms].tolist():
        waiting = found.pop((min(first, second), max(first, second)), 0.0)
        gain = waiting + rows * variance
        if gain > noise or max(first, second) < ALWAYS_PAIRED:
            found[first, second] = gain
    keys = basis.columns["key"].tolist()
    return [(keys[one], keys[other]) for one, other in sorted(found, key=lambda pair: -found[pair])]


def _gain(cells: Floats) -> Floats:
    """For each pair, by how much a mean for each of these cells would lessen the errors to come."""
    return ((cells[..., ERRORS] ** 2 - cells[..., SQUARES]) / (cells[..., CURVATURES] + 1.0)).sum(axis=(2, 3))
