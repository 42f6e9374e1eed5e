"""What is usual for one *view* of a column: a number that each row gives, such as a running mean.

Rows are taken in blocks, and a view keeps the extremes of its latest blocks. Its bounds are those that
several blocks have reached. So one spike moves no bound, however high it is, and a fault is usual once it has
filled that many blocks.
"""

import numpy as np

from stream_learn.base.arrays import Floats, Rec, rec_dtype
from stream_learn.base.kernel import inlined

KEPT = 24  # blocks. More remember a longer cycle, and are slower to narrow again
REACHED_BY = 5  # of those. More keep a fault strange for longer, and a rare habit too
READY = 4  # blocks, before which nothing is strange
FARTHEST = 1e30  # which single precision holds

_DEVIATIONS = 3.4  # of its noise, within which nothing is strange, however few rows have been seen
_MOST_LIFT = 1.5  # so that spikes which have become usual still score above other rows
_YOUTH = 3.0  # over its blocks, by which a young view is wider
_RECORD_FADING = 0.015  # a block
_NARROW_SIDE = 0.25  # of the whole width. On the side where a skewed column ends, its bound is no surprise

VIEW = rec_dtype(
    top="f8",  # of the block that is being gathered
    bottom="f8",
    total="f8",
    steps="f8",  # its moves from row to row, added up
    sizes="f8",  # likewise its distances from the centre
    latest="f8",
    rows="i4",
    blocks="i4",
    centre="f8",
    step="f8",  # the usual one
    size="f8",
    lift="f8",  # of a score, where the bounds lie far beyond most rows
    above="f8",  # from the centre to the upper bound
    below="f8",
    highest="f8",  # of single rows, fading
    lowest="f8",
)


@inlined
def strangeness(view: Rec, value: float) -> float:
    """0 at the centre, and 1 at a bound."""
    if view.blocks < READY or np.isnan(value):
        return 0.0
    off = value - view.centre
    return max(off / view.above, -off / view.below)


@inlined
def novelty(view: Rec, value: float) -> float:
    """Likewise, with 1 at the farthest that any row has been."""
    if view.blocks < READY or np.isnan(value):
        return 0.0
    off = value - view.centre
    above, below = max(view.highest - view.centre, view.above), max(view.centre - view.lowest, view.below)
    return max(off / above, -off / below)


@inlined
def held_within(view: Rec, value: float, most: float) -> float:
    """The value, or the nearest whose strangeness is at `most`."""
    if view.blocks < READY:
        return value
    return min(max(value, view.centre - most * view.below), view.centre + most * view.above)


@inlined
def add(view: Rec, value: float, is_alert: bool) -> None:
    """An alert counts only towards the farthest, so spikes that are far apart stay strange."""
    if np.isnan(value):
        return
    if is_alert:
        view.highest, view.lowest = max(view.highest, value), min(view.lowest, value)
        return
    if not view.rows:
        view.top = view.bottom = value
    view.top, view.bottom = max(view.top, value), min(view.bottom, value)
    view.total += value
    farthest = view.above + view.below if view.blocks >= READY else np.inf
    view.steps += min(abs(value - view.latest), farthest) if view.rows else 0.0
    view.sizes += min(abs(value - view.centre), farthest)
    view.latest = value
    view.rows += 1


@inlined
def end_block(view: Rec, extremes: Floats, weight: float, memory: float, narrowest: float) -> None:
    """`extremes` has rings of the blocks' tops, of their bottoms with the sign changed, and of their weights.

    A view that is a running mean has a `memory` of so many rows, from which its noise follows by its steps.
    """
    if not view.rows:
        return
    extremes[0, view.blocks % KEPT] = min(max(view.top, -FARTHEST), FARTHEST)
    extremes[1, view.blocks % KEPT] = min(max(-view.bottom, -FARTHEST), FARTHEST)
    extremes[2, view.blocks % KEPT] = weight
    if not view.blocks:
        view.highest, view.lowest = view.top, view.bottom
    view.blocks += 1
    kept = min(view.blocks, KEPT)
    weights, share = extremes[2, :kept], (reached_by(kept) - 0.5) / kept
    high, low = _largest(extremes[0, :kept], weights, share), -_largest(extremes[1, :kept], weights, share)
    view.centre += (min(max(view.total / view.rows, low), high) - view.centre) / min(view.blocks, KEPT / 2)
    view.centre = min(max(view.centre, low), high)
    view.step += (min(view.steps / view.rows, high - low) - view.step) / min(view.blocks, KEPT / 2)
    noise = view.step * np.sqrt(np.pi / 4 * memory)
    least = max(_NARROW_SIDE * (high - low), _DEVIATIONS * noise, 1e-6 * abs(view.centre), narrowest)
    youth = 1 + _YOUTH / view.blocks
    view.above, view.below = youth * max(high - view.centre, least), youth * max(view.centre - low, least)
    view.size += (min(view.sizes / view.rows, high - low) - view.size) / min(view.blocks, KEPT / 2)
    bulk = max(_DEVIATIONS * np.sqrt(np.pi / 2) * view.size, narrowest)
    view.lift = min(max(max(high - view.centre, view.centre - low) / bulk, 1.0), _MOST_LIFT)
    view.highest = max(view.highest + (high - view.highest) * _RECORD_FADING, view.top)
    view.lowest = min(view.lowest + (low - view.lowest) * _RECORD_FADING, view.bottom)
    view.total, view.steps, view.sizes, view.rows = 0.0, 0.0, 0.0, 0


@inlined
def reached_by(blocks: int) -> int:
    """How many of so many blocks must reach a bound."""
    return 1 + (REACHED_BY - 1) * min(blocks, KEPT) // KEPT


@inlined
def _largest(values: Floats, weights: Floats, share: float) -> float:
    """The largest that such a share of the values reach, by weight."""
    found, needed = -np.inf, 0.0
    for weight in weights:
        needed += share * weight
    for value in values:
        if value <= found:
            continue
        reaching = 0.0
        for other in range(len(values)):
            reaching += weights[other] * (values[other] >= value)
        if reaching >= needed:
            found = value
    return found
