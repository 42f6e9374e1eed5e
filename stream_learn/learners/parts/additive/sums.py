"""All that is kept of the rows: the normal equations, and what the next basis is chosen by.

With φ a row's basis functions, η its score, and g and h the loss's gradient and curvature there:

    products += h φ φᵀ        moments += (h η + g) φ

For squared error these are XᵀX and Xᵀy. For classes, their solution is a Newton step.

The products cost the square of a row's functions, so a row that adds little to them is taken only by
chance, and then counts for more. Every row's g φ is taken, so little accuracy is lost.
"""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, Rec, RecArray, rec_dtype
from stream_learn.base.kernel import inlined, kernel
from stream_learn.encoding.encoded import INTERCEPT
from stream_learn.learners.parts.additive.basis import COARSE, MOST_COARSE, MOST_COLUMNS, PAIRED, Basis
from stream_learn.learners.parts.boosting.forest import draw

MOST_FUNCTIONS = 768  # the products take their square in memory, and a solution their cube in time
FUNCTIONS_PER_SLOT = 48
THOROUGHNESS = 16.0  # a row's chance over its leverage. Higher is nearer the exact sums, and slower
SAMPLE = 256  # values of each number, for its quantiles. Each number keeps them in an order of its own
_CHANCES = 1 << 20
WORDS = -1  # in place of the code of a column with several levels in one row

SEEN = rec_dtype(
    rows="f8",
    code="i4",  # of a level's column
    sample="i4",  # a number's line in `samples` plus 1, or 0
)
TREND = rec_dtype(  # of the label over the date
    rows="f8",
    first="f8",  # day
    last="f8",
    day="f8",  # means
    label="f8",
    days="f8",  # sums of squares and products around those
    labels="f8",
    both="f8",
)
ERRORS, SQUARES, CURVATURES = range(3)


class Sums(NamedTuple):
    products: Floats  # the lower triangle, line by line
    moments: Floats  # [function, unit]
    seen: RecArray  # [slot]
    samples: Floats  # [number, place]
    extremes: Floats  # [number, least or most]
    trend: RecArray
    sampled: Ints  # [number]: the values in its sample. The last counts the numbers
    cells: Floats  # [column, earlier column, knot, knot, ERRORS...]: what the score has left unexplained
    chance: Ints  # the state of the pseudo-random numbers


def room(slots: int) -> int:
    """The most functions that so many slots can have."""
    return min(FUNCTIONS_PER_SLOT * slots, MOST_FUNCTIONS)


def init(slots: int, units: int) -> Arrays:
    size, paired = room(slots), min(slots, PAIRED)
    return {
        "products": np.zeros(size * (size + 1) // 2),
        "moments": np.zeros((size, units)),
        "seen": np.zeros(slots, SEEN),
        "samples": np.zeros((min(slots, MOST_COLUMNS), SAMPLE)),
        "extremes": np.zeros((MOST_COLUMNS, 2)),
        "trend": np.zeros(1, TREND),
        "sampled": np.zeros(MOST_COLUMNS + 1, np.int64),
        "cells": np.zeros((paired, paired, MOST_COARSE, MOST_COARSE, 3)),
        "chance": np.ones(1, np.int64),
    }


def bind(state: Arrays) -> Sums:
    sums = Sums(*(state[name] for name in Sums._fields))
    return sums._replace(seen=sums.seen.view(SEEN), trend=sums.trend.view(TREND))


@inlined
def _line(function: int) -> np.uint64:
    """Where its products begin."""
    return np.uint64(function * (np.int64(function) + 1) >> 1)


@kernel
def observe(sums: Sums, x: RecArray, memory: int) -> None:
    """Count the row's slots, and sample its numbers from about the last `memory` rows."""
    last = x[0]  # the latest level
    sums.seen[INTERCEPT].rows += 1
    lucky = draw(sums.chance, memory) < SAMPLE
    for entry in x[1:]:
        if entry.to_shared:
            continue
        seen = sums.seen[entry.slot]
        seen.rows += 1
        if entry.level:
            if entry.raw == last.raw:
                seen.code = sums.seen[last.slot].code = WORDS
            elif seen.code != WORDS:
                seen.code = int(entry.raw)
            last = entry
            continue
        if not seen.sample and sums.sampled[-1] < MOST_COLUMNS:
            sums.sampled[-1] += 1
            seen.sample = sums.sampled[-1]
        if not seen.sample:
            continue
        held, extremes = sums.sampled[seen.sample - 1], sums.extremes[seen.sample - 1]
        extremes[0] = min(extremes[0], entry.raw) if held else entry.raw
        extremes[1] = max(extremes[1], entry.raw) if held else entry.raw
        if lucky or held < SAMPLE:
            _sample(sums, seen.sample - 1, entry.raw)


@inlined
def observe_date(trend: Rec, day: float, label: float) -> None:
    trend.first = min(trend.first, day) if trend.rows else day
    trend.last = max(trend.last, day) if trend.rows else day
    trend.rows += 1
    later, higher = day - trend.day, label - trend.label
    trend.day += later / trend.rows
    trend.label += higher / trend.rows
    trend.days += later * (day - trend.day)
    trend.labels += higher * (label - trend.label)
    trend.both += later * (label - trend.label)


@inlined
def _sample(sums: Sums, number: int, value: float) -> None:
    """Until the sample is full, the value that makes way moves to its end."""
    sample, held = sums.samples[number], sums.sampled[number]
    place = draw(sums.chance, min(held + 1, SAMPLE))
    if held < SAMPLE:
        sample[held] = sample[place]
        sums.sampled[number] += 1
    sample[place] = value


@kernel
def add(sums: Sums, basis: Basis, count: int, scores: Floats, errors: Floats, curvature: float) -> None:
    """Take in the row that was last expanded, with each unit's score and weighted error."""
    functions, values, products = basis.functions, basis.values, sums.products
    leverage = 0.0
    for i in range(count):
        own = curvature * values[i] * values[i]
        leverage += own / (own + products[_line(functions[i]) + functions[i]])
    share = min(THOROUGHNESS * leverage, 1.0)
    counted = curvature / share if draw(sums.chance, _CHANCES) + 0.5 < share * _CHANCES else 0.0
    for k in range(len(errors)):
        pull = counted * scores[k] + errors[k]
        for i in range(count):
            sums.moments[functions[i], k] += pull * values[i]
    if counted:
        for i in range(count):
            line, value = _line(functions[i]), counted * values[i]
            for j in range(i + 1):
                products[line + functions[j]] += value * values[j]


@kernel
def fade(sums: Sums, kept: float) -> None:
    """Make every row so far count for less."""
    for i in range(len(sums.products)):
        sums.products[i] *= kept
    for function in range(len(sums.moments)):
        for k in range(sums.moments.shape[1]):
            sums.moments[function, k] *= kept


@kernel
def screen(sums: Sums, basis: Basis, errors: Floats, curvature: float) -> None:
    """For each pair of columns, note the error at the nearest coarse knots."""
    error = 0.0  # of every other class against the rest
    for k in range(0, len(errors), 2):
        error += errors[k]
    paired = min(basis.shape[0].columns, PAIRED)
    for at in range(paired):
        spot = basis.spots[at, COARSE]
        if spot.to_low + spot.to_high == 0:
            spot.low = -1
            continue
        spot.low = spot.high if spot.to_high > spot.to_low else spot.low
        for earlier in range(at):
            knot = basis.spots[earlier, COARSE].low
            if knot >= 0:
                cell = sums.cells[at, earlier, np.uint64(spot.low), np.uint64(knot)]
                cell[ERRORS] += error
                cell[SQUARES] += error * error
                cell[CURVATURES] += curvature
