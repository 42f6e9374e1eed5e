"""A *track* follows one statistic of a column from block to block. Of cycles it knows only the range.

It keeps the range of the values that have lasted for `LASTING` blocks. A *run* is blocks in a row that lie
well beyond that. A cycle widens the range little by little as it first comes, and then stays within it.
"""

import numpy as np

from stream_learn.base.arrays import Rec, rec_dtype
from stream_learn.base.kernel import inlined

LASTING = 4  # blocks
WARM_UP = 12  # blocks. Against `LASTING` it is more than a working week is against its weekend

_MEMORY = 20_000.0  # blocks. Fewer forget a wild past sooner, and a slow cycle too
_MARGIN = 0.25  # of the range. Less notices smaller shifts, and an unusually warm day too
_JITTERS = 0.7  # more, in mean steps between blocks
_YOUTH = 20.0  # blocks, up to which the margin is far wider, since a cycle may be in its first rise
_EVIDENCE = 18.0  # the negative log of the chance that a run is luck

TRACK = rec_dtype(
    total="f8",  # of the block that is being gathered,
    parts="f8",  # and how many samples or shorter blocks are in it
    latest=("f8", LASTING),  # the newest first
    blocks="f8",  # that it has learnt
    usual="f8",
    jitter="f8",
    low="f8",
    high="f8",
    floor="f8",  # the range with its margin
    ceiling="f8",
    run="f8",  # how many blocks in a row have been above the range; negative for below
    run_peak="f8",
    run_farthest="f8",  # of the values that lasted
    run_began="f8",  # hours
    strays="f8",  # the blocks of the runs that came to nothing,
    stray_low="f8",  # and their range
    stray_high="f8",
    former_floor="f8",  # before the last shift
    former_ceiling="f8",
)


@inlined
def runs_on(track: Rec, value: float, smallest: float, hours: float) -> bool:
    """Take in a block's value. Return whether it lies beyond the bounds."""
    least = most = value
    for age in range(LASTING - 1, 0, -1):
        track.latest[age] = track.latest[age - 1]
        least, most = min(least, track.latest[age]), max(most, track.latest[age])
    track.latest[0] = value
    if not track.run:
        _set_bounds(track, smallest)
    side = int(value > track.ceiling) - int(value < track.floor) if track.blocks >= WARM_UP else 0
    if track.run and track.run * side <= 0:
        end_run(track)
    if not side:
        _learn(track, least, most)
        return False
    if not track.run:
        track.run_peak, track.run_farthest, track.run_began = value, track.usual, hours
    track.run += side
    track.run_peak = max(track.run_peak, value) if side > 0 else min(track.run_peak, value)
    track.run_farthest = max(track.run_farthest, least) if side > 0 else min(track.run_farthest, most)
    return True


@inlined
def _set_bounds(track: Rec, smallest: float) -> None:
    """They move with a gradual rise, by the block before last. The last may hold the start of a shift."""
    low, high = min(track.low, track.usual, track.latest[2]), max(track.high, track.usual, track.latest[2])
    youth = (_YOUTH / (track.blocks + 1)) ** 2
    margin = (high - low) * (_MARGIN + youth) + track.jitter * (_JITTERS + youth)
    track.floor, track.ceiling = low - max(margin, smallest), high + max(margin, smallest)


@inlined
def _learn(track: Rec, least: float, most: float) -> None:
    """Of the latest blocks, the least is a height that has lasted, and the most such a depth."""
    track.blocks = min(track.blocks + 1, _MEMORY)
    share = 1 / track.blocks
    track.usual += (track.latest[0] - track.usual) * share
    if track.blocks < LASTING:
        return
    if track.blocks == LASTING:
        track.low, track.high = most, least
        track.stray_low = track.stray_high = track.usual
    fading = (track.high - track.low) * (0.5 / _MEMORY)
    track.low, track.high = min(track.low + fading, most), max(track.high - fading, least)
    step = abs(track.latest[0] - track.latest[1])
    if track.blocks > WARM_UP:  # the step back from a stray block is no jitter
        step = min(step, max(4 * track.jitter, track.high - track.low))
    track.jitter += (step - track.jitter) * max(share, 0.01)


@inlined
def end_run(track: Rec) -> None:
    """It was no shift. If it lasted, it was a cycle."""
    track.low, track.high = min(track.low, track.run_farthest), max(track.high, track.run_farthest)
    track.stray_low = min(track.stray_low, track.run_peak)
    track.stray_high = max(track.stray_high, track.run_peak)
    track.strays = min(track.strays + min(abs(track.run), LASTING), _MEMORY / 10)
    track.run = 0.0


@inlined
def is_no_luck(track: Rec) -> bool:
    """Whether the run is too long for chance, by how often earlier runs came to nothing."""
    is_known = track.stray_low <= track.run_farthest <= track.stray_high
    luck = (is_known * track.strays + 0.1) / (track.blocks + track.strays)
    return abs(track.run) >= LASTING and -np.log(luck) * abs(track.run) >= _EVIDENCE


@inlined
def is_former(track: Rec, value: float) -> bool:
    return track.former_floor <= value <= track.former_ceiling


@inlined
def present(track: Rec) -> float:
    """The latest blocks' mean. It is without the oldest, which may be partly of before."""
    total = 0.0
    for age in range(LASTING - 1):
        total += track.latest[age]
    return total / (LASTING - 1)


@inlined
def start_again(track: Rec, is_restless: bool) -> None:
    """After a shift, only its former bounds are kept. A restless column's widen to all that it has been."""
    if not is_restless:
        track.former_floor, track.former_ceiling = np.inf, -np.inf
    if track.blocks >= WARM_UP:
        peak = track.run_peak if is_restless and track.run else track.usual
        track.former_floor = min(track.former_floor, track.floor, peak)
        track.former_ceiling = max(track.former_ceiling, track.ceiling, peak)
    track.total = track.parts = track.blocks = 0.0
    track.usual = track.jitter = track.run = track.strays = 0.0
