"""The quantiles around a model's prediction μ, learnt from its errors and the row's features x.

    quantile α = μ + s (z + c),   s = exp(w·x),   z = v·x

The *spread* s is the mean absolute error, by gamma regression. Each z is the α-quantile of the errors in
spreads, by pinball loss (Koenker and Bassett 1978), which is what skews a band. They are the lanes of one
linear learner: see `lms.py`. Its x also holds μ itself, through a broken line.

A *correction* c follows the misses of the quantiles that were really given (Gibbs and Candès 2021):

    c += η (α - miss)

So over time a share α of the labels lies below, whatever the rest does. The later that labels come, the
smaller η and the drifts are, or they would overshoot.

A stored model serves in one stretch of time, and not on average over many. So its band is widened by how much
the errors of a stretch have *swung* above their spread, and more while the stretches are short.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, Rec, RecArray
from stream_learn.base.kernel import inlined, kernel
from stream_learn.base.lanes import Packed, aligned, packed
from stream_learn.encoding.encoded import ENTRY
from stream_learn.learners.parts.descent import Lane, Rule, dot, step

SPREAD = Lane(start=0.01, numbers=1e-8, levels=1e-6, intercept=1e-6)
SHAPE = Lane(start=0.006, numbers=1e-8, levels=1e-7, intercept=1e-6)
_IDLE = Lane(start=0.0, numbers=0.0, levels=0.0, intercept=0.0)
WANDER = 3e-4  # more drift of the spread, with prompt labels. Higher follows storms sooner, and noise too
MEMORY = 1000.0  # rows, of a correction. Fewer hold coverage closer through drift, at some pinball loss
WAITS = 4.0  # and at least so many times the rows that a label waits
STALE = 0.25  # a stored model is taken to serve for this share of its rows
STRETCH = 0.2  # of the rows so far, and also the newest stretch's share of the swing
CHANCE = 1.2  # times the root of its rows is what a stretch's surprises may well add up to
UNSURE = 7.0  # over a stretch's rows, widens a young band
MOST_WIDER = 0.25
SAFETY = 4.0  # swings by which a stored band is wider. Higher covers a bad stretch, and too much of others
SURPRISE = 4.0  # spreads that one error counts for at most. Higher lets a heavy tail widen the band
OWN_GAIN = 3.0  # how much sooner μ is believed than a feature
FEWEST_ROWS = 5  # before which a band's misses say nothing about it, and a constant label gets none
FEWEST_SAMPLED = 1 / 64
MAX_SLOTS = 32_768  # later ones are left out, which bounds the memory
_MAX_ENTRIES = 4096  # of a row
_KNOTS = 15
_LOGARITHM, _FIRST_KNOT, OWN_SLOTS = 1, 2, 2 + _KNOTS  # behind the intercept; the row's slots follow
_OWN_ENTRIES = 4
_SPREAD_LANE = 0
_PROBABILITY, _USUAL, _DENSITY = range(3)
_SEEN, _ALL_SAMPLED = range(2)  # in `sample`
# In `swings`: the open stretch's surprises, the closed ones' mean square, and the share that this adds.
_TOTAL, _COUNT, _SWING, _WIDER = range(4)
CENTRE, LEARNT = -2, -1  # behind a row's quantiles: μ, and how many rows the band had learnt


class BandArrays(NamedTuple):
    """One band for each model."""

    weights: Packed  # [model, slot]
    gains: Packed
    corrections: Floats  # [model, quantile]
    learnt: Floats  # [model]
    swings: Floats  # [model]
    sample: Floats  # the rows that have come, and how many of the first all get quantiles
    levels: Floats  # [quantile, (α, its z under normal errors, about their density there)]
    staleness: float  # the least share of the learnt rows that a label counts as having waited
    widened: bool
    wander: Packed  # [0]: `WANDER`, in the spread's lane
    x: RecArray  # scratch, as are the rest
    lanes: Packed  # [(scores, errors, curvatures)]
    flat: Floats  # the same, unpacked


def _table(quantiles: int) -> Floats:
    """`[field of a Lane, lane]`. The lanes are a multiple of four, so that few widths are ever compiled."""
    lanes = [SPREAD] + [SHAPE] * quantiles
    while len(lanes) % 4:
        lanes.append(_IDLE)
    return aligned(np.array(lanes).T)


def init(models: int, slots: int, quantiles: int) -> Arrays:
    start = _table(quantiles)[0]
    weights = np.zeros((models, OWN_SLOTS + min(slots, MAX_SLOTS), len(start)))
    gains = weights + start
    gains[:, :OWN_SLOTS] *= OWN_GAIN
    counts = {"corrections": np.zeros((models, quantiles)), "learnt": np.zeros(models)}
    return {"weights": aligned(weights), "gains": aligned(gains), "swings": np.zeros((models, 4))} | counts


def bind(
    state: Arrays, sample: Floats, levels: Sequence[float], *, stale: bool, widened: bool
) -> tuple[BandArrays, Rule]:
    table = _table(len(levels))
    usual = NormalDist(sigma=np.sqrt(np.pi / 2))
    facts = np.array([(level, usual.inv_cdf(level), 2 * min(level, 1 - level)) for level in levels])
    wander = aligned(np.zeros((1, table.shape[1])))
    flat = aligned(np.zeros((3, table.shape[1])))
    wander[0, _SPREAD_LANE] = WANDER
    learnt = packed(state["weights"]), packed(state["gains"]), state["corrections"], state["learnt"]
    scratch = np.zeros(_OWN_ENTRIES + _MAX_ENTRIES, ENTRY), packed(flat), flat
    rule = Rule(packed(table), adaptive=True, damped=True, l2=0.0)
    return BandArrays(
        *learnt, state["swings"], sample, facts, STALE * stale, widened, packed(wander), *scratch
    ), rule


@inlined
def _fraction(value: float) -> float:
    """`value % 1` would call the C library."""
    return float(value - np.floor(value))


@inlined
def _take(bands: BandArrays, rule: Rule, entries: RecArray) -> int:
    """Put the row's entries in `x`, behind room for the band's own, and return where they end."""
    count = _OWN_ENTRIES
    for entry in entries[1:_MAX_ENTRIES]:
        slot = OWN_SLOTS + entry.slot
        if slot < len(bands.gains[0]):
            own = bands.x[count]
            count += 1
            own.slot = slot
            own.level = entry.level
            own.value = min(max(entry.value, -3.0), 3.0)
            if entry.renewed:
                for model in range(len(bands.weights)):
                    bands.weights[model, slot] = 0.0
                    bands.gains[model, slot] = rule.lanes[0] * 1.0
    return count


@inlined
def _score(bands: BandArrays, model: int, x: RecArray, row: Rec, centre: float) -> float:
    """Work out the lanes for a prediction of `centre`, and return the spread."""
    size = row.centre - row.leap
    place = (centre - row.centre) / row.scale
    place = (place / (1.0 + abs(place)) + 1.0) * (0.4999 * (_KNOTS - 1))
    logarithm, lower_knot, upper_knot = x[1], x[2], x[3]
    logarithm.slot = _LOGARITHM
    logarithm.value = 0.0
    if row.nonnegative and size > 0:
        logarithm.value = np.log(min(max(centre / size, 0.0), 100.0) + 0.01)
    lower_knot.slot = _FIRST_KNOT + int(place)
    lower_knot.value = 1.0 - _fraction(place)
    upper_knot.slot = lower_knot.slot + 1
    upper_knot.value = _fraction(place)
    bands.lanes[0] = dot(bands.weights[model], x)
    return float(row.scale * np.exp(min(max(bands.flat[0, _SPREAD_LANE], -30.0), 5.0)))


@inlined
def _say(bands: BandArrays, model: int, row: Rec, centre: float, spread: float, said: Floats) -> None:
    """Where two would cross, the outer gives way. Sorting them would hand each the other's misses."""
    middle = 0
    for j, level in enumerate(bands.levels):
        value = centre + spread * (level[_USUAL] + bands.flat[0, 1 + j] + bands.corrections[model, j])
        value = max(value, 0.0) if row.nonnegative else value
        if level[_PROBABILITY] > 0.5:
            said[j] = max(value, said[j - 1])
        else:
            said[j] = value
            middle = j
    for j in range(middle - 1, -1, -1):
        said[j] = min(said[j], said[j + 1])


@inlined
def _miss(probability: float, quantile: float, row: Rec) -> float:
    """The pinball loss's slope. A label at the floor is at a quantile that is there too."""
    tie = row.y == (max(quantile, 0.0) if row.nonnegative else quantile)
    return 0.0 if tie else probability - (row.y < quantile)


@inlined
def _note_swing(swing: Floats, surprise: float, learnt: float) -> None:
    swing[_TOTAL] += surprise
    swing[_COUNT] += 1
    if swing[_COUNT] >= min(max(STRETCH * learnt, FEWEST_ROWS), MEMORY):
        beyond_chance = max(swing[_TOTAL] - CHANCE * np.sqrt(swing[_COUNT]), 0.0) / swing[_COUNT]
        swing[_SWING] += STRETCH * (beyond_chance**2 - swing[_SWING])
        swing[_WIDER] = min(SAFETY * np.sqrt(swing[_SWING]) + UNSURE / swing[_COUNT], MOST_WIDER)
        swing[_TOTAL] = swing[_COUNT] = 0.0


@inlined
def _learn(
    bands: BandArrays, rule: Rule, model: int, x: RecArray, row: Rec, spread: float, given: Floats
) -> None:
    weight = min(row.weight, 10.0) if row.weight > 0 else 1.0
    wait = max(bands.learnt[model] - given[LEARNT], bands.staleness * bands.learnt[model])
    scores, errors, curvatures = bands.flat[0], bands.flat[1], bands.flat[2]
    surprise = min(abs(row.y - given[CENTRE]) / spread, SURPRISE) - 1.0
    beyond = surprise * scores[_SPREAD_LANE] > 0 and not -30.0 < scores[_SPREAD_LANE] < 5.0
    errors[_SPREAD_LANE] = 0.0 if beyond else weight * surprise
    curvatures[_SPREAD_LANE] = weight
    if bands.widened:
        _note_swing(bands.swings[model], surprise, bands.learnt[model])
    memory = max(min(MEMORY, 20 + bands.learnt[model]), WAITS * wait)
    for j, level in enumerate(bands.levels):
        probability = level[_PROBABILITY]
        density = level[_DENSITY]
        precision = weight * density / (probability * (1 - probability))
        uncorrected = given[CENTRE] + spread * (level[_USUAL] + scores[1 + j])
        errors[1 + j] = precision * _miss(probability, uncorrected, row)
        curvatures[1 + j] = precision * density
        if given[LEARNT] >= FEWEST_ROWS:
            bands.corrections[model, j] += weight * _miss(probability, given[j], row) / (density * memory)
    step(bands.weights[model], bands.gains[model], x, bands.lanes[1] * 1.0, bands.lanes[2] * 1.0, rule)
    bands.gains[model, 0] += bands.wander[0] * (1.0 / (1.0 + wait / 10) ** 2)


@inlined
def _is_sampled(sample: Floats) -> bool:
    """By the golden ratio, which keeps step with no period in the rows."""
    sample[_SEEN] += 1
    share = max(sample[_ALL_SAMPLED] / sample[_SEEN], FEWEST_SAMPLED)
    return bool(_fraction(sample[_SEEN] * 0.6180339887498949) < share)


@kernel
def run(
    bands: BandArrays,
    rule: Rule,
    rows: RecArray,
    entries: RecArray,
    centres: Floats,
    origins: Ints,
    said: Floats,
) -> None:
    """Write `said[row, model]` around `centres[model, row]`, then learn from the row if it has a label.

    `said` comes filled with NaN. But a row whose origin is not -1 has waited, and that line has its answer.
    """
    for i, row in enumerate(rows):
        origin = origins[i] if len(origins) else -1
        if origin >= 0:
            if np.isnan(said[origin, 0, LEARNT]):  # it was not sampled when it came
                continue
        elif not _is_sampled(bands.sample):
            continue
        x = bands.x[: _take(bands, rule, entries[row.start : row.stop])]
        for model, own in enumerate(said[i]):
            if origin >= 0:
                for j in range(len(own)):
                    own[j] = said[origin, model, j]
            else:
                own[CENTRE] = centres[model, i]
                own[LEARNT] = bands.learnt[model]
            if not np.isfinite(own[CENTRE]):
                continue
            spread = _score(bands, model, x, row, own[CENTRE]) if row.scale > 0 else 0.0
            if origin < 0 and (spread > 0 or bands.learnt[model] >= FEWEST_ROWS):
                widening = 1.0 if row.given else 1.0 + bands.swings[model, _WIDER]
                _say(bands, model, row, own[CENTRE], spread * widening, own)
            if row.given > 0 and spread > 0:
                _learn(bands, rule, model, x, row, spread, own)
            bands.learnt[model] += row.given > 0
