"""The test for a lasting shift in one column, which knows nothing of its cycles but their range.

A sample of the rows is summed up in *blocks*. A *track* follows one statistic of those, such as their mean.
It keeps the range of the values that have lasted for `LASTING` blocks, and a shift is a run of blocks well
beyond that range. A cycle widens the range little by little as it first comes, and then stays within it.

Each statistic has a track at several *scales*, whose blocks are ever longer. The shortest notices a large
shift soon. The longest, in which noise and cycles cancel out, notices a small one.
"""

import numpy as np

from stream_learn.alarms.week import DAY, SATURDAY, WEEK, is_weekend
from stream_learn.base.arrays import LARGEST, Floats, Rec, RecArray, rec_dtype
from stream_learn.base.kernel import inlined, kernel

BLOCK_ROWS, BLOCK_SAMPLES = 56, 14
LASTING = 4  # blocks
SCALES, SCALE_RATIO = 4, 6
WARM_UP = 12  # blocks. Against `LASTING` it is more than a working week is against its weekend

_MEMORY = 20_000.0  # blocks. Fewer forget a wild past sooner, and a slow cycle too
_MARGIN = 0.25  # of the range. Less notices smaller shifts, and an unusually warm day too
_JITTERS = 0.7  # more, in mean steps between blocks
_YOUTH = 20.0  # blocks, up to which the margin is far wider, since a cycle may be in its first rise
_EVIDENCE = 18.0  # the negative log of the chance that a run is luck
_SMALLEST_SHARE, _SMALLEST_LEVEL, _SMALLEST_SPREAD = 0.05, 0.2, 0.2  # the last two are in spreads
_FRIDAY_EVENING, _SATURDAY_NOON = SATURDAY - 8, SATURDAY + 12

MISSING, LEVEL, SPREAD = range(3)
"""A number's statistics. A category's are `MISSING`, and then the share of each level."""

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
    stray_low="f8",  # the range of the runs that came to nothing,
    stray_high="f8",
    run="f8",  # how many blocks in a row have been above the range; negative for below
    run_peak="f8",
    run_farthest="f8",  # of the values that lasted
    run_began="f8",  # hours
    strays="f8",  # and their blocks
    former_floor="f8",  # before the last shift
    former_ceiling="f8",
)

COLUMN = rec_dtype(
    samples="i8",  # since its first value
    blocks="i8",
    origin="f8",  # the block's first number, which keeps its sums exact
    began="f8",  # hours
    shifts="i8",
    returned="i8",  # whether the last shift went back to what had been before
)

SHIFT = rec_dtype(column="i8", sample="i8", statistic="i8", was="f8", now="f8")


@kernel
def watch(
    columns: RecArray,
    tracks: RecArray,
    samples: Floats,
    hours: Floats,
    of_levels: bool,
    found: RecArray,
) -> int:
    """Take in `samples[column]`: numbers, or the statistics that levels count towards.

    `tracks` is `[column, scale, statistic]`. Write each shift to `found`, and return how many there are.
    """
    count = 0
    for i in range(len(samples)):
        column, own = columns[i], tracks[i]
        start = 0
        while column.samples == 0 and start < len(hours) and np.isnan(samples[i, start]):
            start += 1
        while start < len(hours):
            stop = min(start + BLOCK_SAMPLES - column.samples % BLOCK_SAMPLES, len(hours))
            if of_levels:
                _count(own[0], samples[i, start:stop])
            else:
                _add(column, own[0], samples[i, start:stop])
            column.samples += stop - start
            start = stop
            if column.samples % BLOCK_SAMPLES:
                continue
            if not of_levels:
                _sum_up(column, own[0])
            if _end_block(column, own, hours[stop - 1], of_levels, found[count]):
                found[count].column, found[count].sample = i, stop - 1
                count += 1
    return count


@inlined
def _count(tracks: RecArray, statistics: Floats) -> None:
    known = 0
    for statistic in statistics:
        if np.isnan(statistic):
            tracks[MISSING].total += 1
        else:
            tracks[int(statistic)].total += 1
            known += 1
    tracks[MISSING].parts += len(statistics)
    for track in tracks[1:]:
        track.parts += known


@inlined
def _add(column: Rec, tracks: RecArray, numbers: Floats) -> None:
    known, total, squares = tracks[LEVEL].parts, tracks[LEVEL].total, tracks[SPREAD].total
    origin = column.origin
    for number in numbers:
        if np.isnan(number):
            continue
        number = min(max(number, -LARGEST), LARGEST)
        if known == 0:
            origin = number
        known += 1
        total += number - origin
        squares += (number - origin) ** 2
    column.origin = origin
    tracks[LEVEL].parts, tracks[LEVEL].total, tracks[SPREAD].total = known, total, squares


@inlined
def _sum_up(column: Rec, tracks: RecArray) -> None:
    """Turn a block's sums into totals whose means are its statistics."""
    missing, level, spread = tracks[MISSING], tracks[LEVEL], tracks[SPREAD]
    known = level.parts
    missing.total, missing.parts = BLOCK_SAMPLES - known, BLOCK_SAMPLES
    if known > 1:
        spread.total, spread.parts = np.sqrt(max(spread.total - level.total**2 / known, 0.0) / (known - 1)), 1
    level.total += known * column.origin


@inlined
def _end_block(column: Rec, tracks: RecArray, hours: float, of_levels: bool, shift: Rec) -> bool:
    """Judge the shortest block, and each longer one that ends with it. Return whether there is a `shift`."""
    if column.samples == BLOCK_SAMPLES or np.isnan(column.began):
        column.began = hours
    column.blocks += 1
    blocks = column.blocks
    for scale in range(SCALES):
        own, shifted = tracks[scale], False
        for statistic in range(len(own)):
            track = own[statistic]
            if not track.parts:
                continue
            value = track.total / track.parts
            track.total = track.parts = 0.0
            if scale + 1 < SCALES:
                tracks[scale + 1, statistic].total += value
                tracks[scale + 1, statistic].parts += 1
            smallest = _smallest(own, statistic, of_levels)
            if not (_runs_on(track, value, smallest, hours) and _is_shift(column, track, hours)):
                continue
            if column.returned and _is_former(tracks[0, statistic], _now(track)):  # a cycle with sharp edges
                _end_run(track)
            else:
                shifted = True
        if shifted:
            chief = _chief(own, of_levels)
            shift.statistic, shift.was, shift.now = chief, own[chief].usual, _now(own[chief])
            column.returned = column.shifts > 0 and _is_former(tracks[0, chief], shift.now)
            _start_again(column, tracks)
            return True
        if blocks % SCALE_RATIO:
            break
        blocks //= SCALE_RATIO
    return False


@inlined
def _smallest(tracks: RecArray, statistic: int, of_levels: bool) -> float:
    """The least shift that is worth telling of."""
    if of_levels or statistic == MISSING:
        return _SMALLEST_SHARE
    share = _SMALLEST_LEVEL if statistic == LEVEL else _SMALLEST_SPREAD
    return share * tracks[SPREAD].usual + 1e-12 * abs(tracks[LEVEL].usual)


@inlined
def _runs_on(track: Rec, value: float, smallest: float, hours: float) -> bool:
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
        _end_run(track)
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
def _end_run(track: Rec) -> None:
    """It was no shift. If it lasted, it was a cycle."""
    track.low, track.high = min(track.low, track.run_farthest), max(track.high, track.run_farthest)
    track.stray_low, track.stray_high = (
        min(track.stray_low, track.run_peak),
        max(track.stray_high, track.run_peak),
    )
    track.strays = min(track.strays + min(abs(track.run), LASTING), _MEMORY / 10)
    track.run = 0.0


@inlined
def _is_shift(column: Rec, track: Rec, hours: float) -> bool:
    """Whether a run is too long for luck, and is not what the first day or weekend has brought."""
    is_known = track.stray_low <= track.run_farthest <= track.stray_high
    luck = (is_known * track.strays + 0.1) / (track.blocks + track.strays)
    if abs(track.run) < LASTING or -np.log(luck) * abs(track.run) < _EVIDENCE:
        return False
    age = hours - column.began
    first_weekend = age < WEEK + DAY and hours - track.run_began < 3 * DAY
    if first_weekend and _FRIDAY_EVENING <= track.run_began % WEEK <= _SATURDAY_NOON:
        return False
    beyond = max(track.run_farthest - track.high, track.low - track.run_farthest)
    is_slight = beyond < track.high - track.low
    is_new_time = age < DAY or (first_weekend and is_weekend(track.run_began))
    return not (is_slight and is_new_time)


@inlined
def _is_former(track: Rec, value: float) -> bool:
    return track.former_floor <= value <= track.former_ceiling


@inlined
def _now(track: Rec) -> float:
    """Without the oldest block, which may be partly of before."""
    total = 0.0
    for age in range(LASTING - 1):
        total += track.latest[age]
    return total / (LASTING - 1)


@inlined
def _chief(tracks: RecArray, of_levels: bool) -> int:
    """Of the statistics that have shifted or nearly so, the first, or the level that has moved most."""
    chief, farthest = 0, 0.0
    for statistic, track in enumerate(tracks):
        if abs(track.run) < LASTING - 1:
            continue
        if statistic == MISSING or not of_levels:
            return statistic
        if abs(_now(track) - track.usual) > farthest:
            chief, farthest = statistic, abs(_now(track) - track.usual)
    return chief


@inlined
def _start_again(column: Rec, tracks: RecArray) -> None:
    """All statistics at all scales, so that one shift is told of once."""
    column.shifts += 1
    column.blocks = 0
    for scale in range(SCALES):
        for track in tracks[scale]:
            track.former_floor = track.floor if track.blocks >= WARM_UP else np.nan
            track.former_ceiling = track.ceiling
            track.total = track.parts = track.blocks = track.usual = track.jitter = track.run = (
                track.strays
            ) = 0.0
