"""What is usual for one *view* of a column: a number that each row gives, such as a running mean.

Rows are taken in blocks, and a view keeps the extremes of its latest blocks. Its bounds are those that
several blocks have reached. So one spike moves no bound, however high it is, and a fault is usual once it has
filled that many blocks.

A `view` is its fields: those of a group where they are `Packed`, and else of one column.
"""

import numpy as np

from stream_learn.alarms.anomaly import normals as at
from stream_learn.alarms.anomaly.normals import BOUNDLESS, FARTHEST, KEPT
from stream_learn.base.arrays import Floats
from stream_learn.base.kernel import inlined
from stream_learn.base.lanes import Lanes, Packed

REACHED_BY = 5  # of the blocks that are kept. More keep a fault strange for longer, and a rare habit too

_READY = 4  # blocks, before which nothing is strange
_CLIP = 1.5  # the strangeness at which a value goes into a mean, so that a spike leaves little trace
_STRANGEST = 1e6
_DEVIATIONS = 3.4  # of its noise, within which nothing is strange, however few rows have been seen
_MOST_LIFT = 2.5  # so that spikes which have become usual still score above other rows
_YOUTH = 3.0  # over its blocks, by which a young view is wider
_RECORD_FADING = 0.015  # a block
_NARROW_SIDE = 0.25  # of the whole width. On the side where a skewed column ends, its bound is no surprise


@inlined
def strangeness(view: Packed, value: Lanes, known: Lanes) -> Lanes:
    """0 at the centre, and 1 at a bound."""
    off = (value - view[at.CENTRE]) * known
    return np.minimum(np.maximum(off * view[at.PER_ABOVE], (0.0 - off) * view[at.PER_BELOW]), _STRANGEST)


@inlined
def novelty(view: Floats, value: float) -> float:
    """Likewise, with 1 at the farthest that any row has been."""
    centre = view[at.CENTRE]
    above = max(view[at.HIGHEST] - centre, view[at.ABOVE])
    below = max(centre - view[at.LOWEST], view[at.BELOW])
    return max((value - centre) / above, (centre - value) / below)


@inlined
def clipped(view: Packed, value: Lanes) -> Lanes:
    return np.minimum(np.maximum(value, view[at.FLOOR]), view[at.CEILING])


@inlined
def add(view: Packed, value: Lanes, known: Lanes) -> None:
    """All is read before anything is written, since a read after a write waits on many processors."""
    unknown, step = (1.0 - known) * BOUNDLESS, (value - view[at.LATEST]) * known
    top, bottom = np.maximum(view[at.TOP], value - unknown), np.minimum(view[at.BOTTOM], value + unknown)
    steps = view[at.STEPS] + np.minimum(np.abs(step), view[at.SPAN])
    sizes = view[at.SIZES] + np.minimum(np.abs(value - view[at.CENTRE]), view[at.SPAN]) * known
    total, rows, latest = view[at.TOTAL] + value * known, view[at.ROWS] + known, view[at.LATEST] + step
    view[at.TOP], view[at.BOTTOM], view[at.LATEST] = top, bottom, latest
    view[at.TOTAL], view[at.STEPS], view[at.SIZES], view[at.ROWS] = total, steps, sizes, rows


@inlined
def add_spike(view: Packed, value: Lanes, known: Lanes) -> None:
    """It counts only towards the farthest, so the next one is strange too."""
    unknown = (1.0 - known) * BOUNDLESS
    view[at.HIGHEST] = np.maximum(view[at.HIGHEST], value - unknown)
    view[at.LOWEST] = np.minimum(view[at.LOWEST], value + unknown)


@inlined
def end_block(view: Floats, extremes: Floats, weight: float, memory: float, narrowest: float) -> None:
    """`extremes` has rings of the blocks' tops, of their bottoms with the sign changed, and of their weights.

    A view that is a running mean has a `memory` of so many rows, from which its noise follows by its steps.
    """
    rows, top, bottom, blocks = view[at.ROWS], view[at.TOP], view[at.BOTTOM], int(view[at.BLOCKS]) + 1
    if not rows:
        return
    newest, kept = (blocks - 1) % KEPT, min(blocks, KEPT)
    extremes[0, newest] = min(max(top, -FARTHEST), FARTHEST)
    extremes[1, newest] = min(max(-bottom, -FARTHEST), FARTHEST)
    extremes[2, newest] = weight
    weights, share = extremes[2, :kept], (reached_by(kept) - 0.5) / kept
    high, low = _largest(extremes[0, :kept], weights, share), -_largest(extremes[1, :kept], weights, share)

    rate = 1 / min(blocks, KEPT / 2)
    view[at.CENTRE] += (min(max(view[at.TOTAL] / rows, low), high) - view[at.CENTRE]) * rate
    view[at.CENTRE] = min(max(view[at.CENTRE], low), high)
    view[at.USUAL_STEP] += (min(view[at.STEPS] / rows, high - low) - view[at.USUAL_STEP]) * rate
    view[at.USUAL_SIZE] += (min(view[at.SIZES] / rows, high - low) - view[at.USUAL_SIZE]) * rate
    fading = _RECORD_FADING if blocks > 1 else 1.0
    view[at.HIGHEST] = max(view[at.HIGHEST] + (high - view[at.HIGHEST]) * fading, top)
    view[at.LOWEST] = min(view[at.LOWEST] + (low - view[at.LOWEST]) * fading, bottom)

    view[at.BLOCKS], view[at.TOP], view[at.BOTTOM] = blocks, -BOUNDLESS, BOUNDLESS
    view[at.TOTAL] = view[at.STEPS] = view[at.SIZES] = view[at.ROWS] = 0.0
    if blocks >= _READY:
        _set_bounds(view, low, high, memory, narrowest)


@inlined
def _set_bounds(view: Floats, low: float, high: float, memory: float, narrowest: float) -> None:
    centre, noise = view[at.CENTRE], view[at.USUAL_STEP] * np.sqrt(np.pi / 4 * memory)
    least = max(_NARROW_SIDE * (high - low), _DEVIATIONS * noise, 1e-6 * abs(centre), narrowest)
    youth = 1 + _YOUTH / view[at.BLOCKS]
    above, below = youth * max(high - centre, least), youth * max(centre - low, least)
    view[at.ABOVE], view[at.BELOW], view[at.SPAN] = above, below, above + below
    view[at.PER_ABOVE], view[at.PER_BELOW] = 1 / above, 1 / below
    view[at.FLOOR], view[at.CEILING] = centre - _CLIP * below, centre + _CLIP * above
    bulk = max(_DEVIATIONS * np.sqrt(np.pi / 2) * view[at.USUAL_SIZE], narrowest)
    view[at.LIFT] = min(max(max(high - centre, centre - low) / bulk, 1.0), _MOST_LIFT)


@inlined
def forget(view: Floats) -> None:
    view[at.BLOCKS] = view[at.PER_ABOVE] = view[at.PER_BELOW] = 0.0
    view[at.FLOOR], view[at.CEILING], view[at.SPAN] = -BOUNDLESS, BOUNDLESS, BOUNDLESS


@inlined
def reached_by(blocks: int) -> int:
    """How many of so many blocks must reach a bound."""
    return 1 + (REACHED_BY - 1) * min(blocks, KEPT) // KEPT


@inlined
def _largest(values: Floats, weights: Floats, share: float) -> float:
    """The largest that such a share of the values reach, by weight."""
    needed = share * _weight_from(values, weights, np.float32(-np.inf))
    found, too_large = -np.inf, np.inf
    for value in values:
        if not found < value < too_large:
            continue
        if _weight_from(values, weights, value) >= needed:
            found = value
        else:
            too_large = value
    return found


@inlined
def _weight_from(values: Floats, weights: Floats, least: np.float32) -> int:
    """A sum of whole numbers is vectorised."""
    total = 0
    for block in range(len(values)):
        total += np.int32(weights[block]) * (values[block] >= least)
    return total
