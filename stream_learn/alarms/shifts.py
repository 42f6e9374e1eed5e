"""The compiled pass that looks for a lasting shift in each column.

A sample of the rows is summed up in *blocks*. Each of their statistics, such as the mean, has one of the
`tracks` at several *scales*, whose blocks are ever longer. The shortest notices a large shift soon. The
longest, in which noise and cycles cancel out, notices a small one.
"""

import numpy as np

from stream_learn.alarms.tracks import LASTING, end_run, is_former, is_no_luck, present, runs_on, start_again
from stream_learn.alarms.week import DAY, SATURDAY, WEEK, is_weekend
from stream_learn.base.arrays import LARGEST, Floats, Rec, RecArray, rec_dtype
from stream_learn.base.kernel import inlined, kernel

BLOCK_ROWS, BLOCK_SAMPLES = 56, 14
SCALES, SCALE_RATIO = 4, 6

_SMALLEST_SHARE, _SMALLEST_LEVEL, _SMALLEST_SPREAD = 0.05, 0.2, 0.2  # the last two are in spreads
_RESTLESS = 2  # shifts, such as a fault and its repair, after which more may be the steps of a cycle
_OTHER_UNITS = 1.8  # times a level, which a weekend seldom brings. It is the least that °F are of °C
_FRIDAY_EVENING, _SATURDAY_NOON = SATURDAY - 8, SATURDAY + 12

MISSING, LEVEL, SPREAD = range(3)
"""A number's statistics. A category's are `MISSING`, and then the share of each level."""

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
        squares = max(spread.total - level.total**2 / known, 0.0)
        spread.total, spread.parts = np.sqrt(squares / (known - 1)), 1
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
            if not (runs_on(track, value, smallest, hours) and is_no_luck(track)):
                continue
            is_level = statistic == LEVEL and not of_levels
            if _may_be_first_cycle(column, track, hours) and not (is_level and _is_in_other_units(track)):
                continue
            if column.returned and is_former(tracks[0, statistic], present(track)):
                end_run(track)  # it is a cycle with sharp edges
            else:
                shifted = True
        if shifted:
            chief = _chief(own, of_levels)
            shift.statistic, shift.was, shift.now = chief, own[chief].usual, present(own[chief])
            column.returned = column.shifts > 0 and is_former(tracks[0, chief], shift.now)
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
def _may_be_first_cycle(column: Rec, track: Rec, hours: float) -> bool:
    """Whether a run may be what the first day or weekend has brought."""
    age = hours - column.began
    first_weekend = age < WEEK + DAY and hours - track.run_began < 3 * DAY
    if first_weekend and _FRIDAY_EVENING <= track.run_began % WEEK <= _SATURDAY_NOON:
        return True
    beyond = max(track.run_farthest - track.high, track.low - track.run_farthest)
    is_slight = beyond < track.high - track.low
    is_new_time = age < DAY or (first_weekend and is_weekend(track.run_began))
    return is_slight and is_new_time


@inlined
def _is_in_other_units(track: Rec) -> bool:
    return track.low > 0 and track.run_farthest > max(_OTHER_UNITS * track.usual, 2 * track.high - track.low)


@inlined
def _chief(tracks: RecArray, of_levels: bool) -> int:
    """Of the statistics that have shifted or nearly so, the first, or the level that has moved most."""
    chief, farthest = 0, 0.0
    for statistic, track in enumerate(tracks):
        if abs(track.run) < LASTING - 1:
            continue
        if statistic == MISSING or not of_levels:
            return statistic
        if abs(present(track) - track.usual) > farthest:
            chief, farthest = statistic, abs(present(track) - track.usual)
    return chief


@inlined
def _start_again(column: Rec, tracks: RecArray) -> None:
    """All statistics at all scales, so that one shift is told of once."""
    for scale in range(SCALES):
        for track in tracks[scale]:
            start_again(track, column.shifts >= _RESTLESS)
    column.shifts += 1
    column.blocks = 0
