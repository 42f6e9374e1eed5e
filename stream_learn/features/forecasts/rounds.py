"""The pass over rows: each is told the forecast that stood for its time, and then joins its series.

A forecast of every step is made at each *origin*, and stands until the next, so each row is judged by one
that was really made. All series have the same origins, so none has learnt the hours that another is asked.
"""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Floats, Ints, Rec
from stream_learn.base.kernel import inlined, kernel
from stream_learn.features.forecasts import lanes, regression, state, traces
from stream_learn.features.forecasts.design import LEVEL, SEEN, VALUES, Design
from stream_learn.features.forecasts.state import LANES, STEADY, Bank, Commons, Scratch

MEMORY = 2000  # steps of a series' own sums, or 12 seasons. Longer is steadier, and slower to follow change
SHARED_MEMORY = 4.0  # times that, of every series
LANE_MEMORY = 5.0  # rounds. Longer tells the lanes apart more surely, and is slower to favour a new leader
SPREAD_MEMORY = 100  # steps, or 4 seasons. Longer gives steadier bands, and ones that follow a calm later
CLIP = 4.0  # ranges of the recent labels, by which one may lie beyond them
_YOUNG = 0.05  # what a row counts for while its series has not had a whole season
_NO_SERIES = -1


class NewRows(NamedTuple):
    series: Ints
    generations: Ints
    times: Floats
    ticks: Floats
    values: Floats  # [row, channel]


@inlined
def _next_origin(design: Design, tick: int) -> int:
    """The first at or after this tick."""
    place = tick % design.period
    if place == 0:
        return tick
    return tick - place + (design.steps if place <= design.steps else design.period)


@inlined
def _memory(design: Design) -> float:
    return float(max(MEMORY, 12 * design.season))


@inlined
def _spread_memory(design: Design) -> float:
    return float(max(SPREAD_MEMORY, 4 * design.season))


@kernel
def _open_round(design: Design, bank: Bank, commons: Commons, scratch: Scratch, series: int) -> None:
    """Make the series' standing forecast, from its latest label."""
    head, totals = bank.heads[series], commons.totals[0]
    if totals.unsolved > min(totals.rows / 50, 2000):
        memory = SHARED_MEMORY * _memory(design) * totals.series
        for group, sums in enumerate(commons.shared_sums):
            regression.fade(sums, memory / (memory + totals.unsolved))
            penalty = lanes.penalty_at(design, group, lanes.SHARED_PENALTY)
            regression.solve(sums, scratch.prior, penalty, scratch.work, commons.shared_weights[group])
        totals.unsolved = 0
    passed = min(head.latest - head.origin, design.steps)
    for sums in bank.sums[series]:
        regression.fade(sums, _memory(design) / (_memory(design) + passed))
    lane_memory = LANE_MEMORY * max(design.steps, 20)
    regression.fade(bank.losses[series], lane_memory / (lane_memory + passed))
    head.judged *= lane_memory / (lane_memory + passed)

    lanes.weigh(design, bank, commons, scratch, series)
    for group, weights in enumerate(bank.weights[series]):
        for j in range(len(weights)):
            weights[j] = scratch.lanes[STEADY, group, j]
    for step in range(1, design.steps + 1):
        lanes.say(design, bank, scratch, series, step, bank.standing[series, step - 1])
    lanes.note_facts(design, bank, series, bank.facts[series])
    head.origin = head.latest


@inlined
def _clipped(design: Design, head: Rec, y: float) -> float:
    """A wild label would stay in the profiles for months. A true leap is followed within a few steps."""
    reach = CLIP * (head.most - head.least)
    if head.steps < max(design.traces[LEVEL].period, 20) or reach == 0:
        return y
    return float(min(max(y, head.least - reach), head.most + reach))


@kernel
def _guess(design: Design, bank: Bank, scratch: Scratch, series: int, channel: int, step: int) -> float:
    """What fills a gap so many steps after the last label: its forecast, or further on the naive one."""
    head, rings = bank.heads[series], bank.rings[series, channel]
    if head.steps == 0:
        return 0.0
    if step > design.steps:
        return traces.seasonal_naive(design, rings, head.steps - 1, 1)
    weights = bank.weights[series, np.searchsorted(design.groups, step, "right") - 1]
    guess = traces.read_terms(design, rings, head.steps - step, step, scratch.x)
    for j in range(len(weights)):
        guess += weights[j] * scratch.x[j]
    return guess if channel or head.negative else max(guess, 0.0)


@inlined
def _write(design: Design, rings: Floats, age: int, newest: int, seen: float, value: float) -> None:
    rings[traces.cell(design.traces[SEEN], age)] = seen
    rings[traces.cell(design.traces[VALUES], age)] = value
    traces.update(design, rings, age, newest)


@inlined
def _fill_gap(design: Design, bank: Bank, scratch: Scratch, series: int, missing: int) -> None:
    """Whole cycles of a long gap are left out."""
    head = bank.heads[series]
    if missing > design.steps:
        missing = design.steps + (missing - design.steps) % design.cycle
    for step in range(1, missing + 1):
        for channel, rings in enumerate(bank.rings[series]):
            guess = _guess(design, bank, scratch, series, channel, step)
            _write(design, rings, head.steps, head.steps, np.nan, guess)
        head.steps += 1


@inlined
def _learn(design: Design, bank: Bank, commons: Commons, scratch: Scratch, series: int, y: float) -> None:
    """From one step of each group, which the golden ratio picks, since that keeps step with no season."""
    age, rings, x = bank.heads[series].steps, bank.rings[series, 0], scratch.x
    place = (age * 0.6180339887498949 + series * 0.41421356237) % 1.0
    for group, errors in enumerate(bank.errors[series]):
        step = design.groups[group] + int(place * (design.groups[group + 1] - design.groups[group]))
        if step > age:
            break
        x[-1] = y - traces.read_terms(design, rings, age - step, step, x)
        has_season = age - step + 1 >= design.traces[LEVEL].period
        if has_season and not errors.has_season:  # the errors so far say little of those to come
            errors.count, errors.has_season = min(errors.count, 3.0), True
        share = 1.0 if has_season else _YOUNG
        memory = max(_spread_memory(design), 4 * step)
        sums, weights = bank.sums[series, group], bank.weights[series, group]
        regression.learn(sums, commons.shared_sums[group], errors, weights, memory, share, x)
    commons.totals[0].rows += 1
    commons.totals[0].unsolved += 1


@inlined
def _note_label(design: Design, head: Rec, rings: Floats, y: float) -> None:
    if head.steps == 0:
        head.mean = head.least = head.most = y
    head.mean += (y - head.mean) / min(head.steps / 2 + 1, _spread_memory(design))
    closing = (head.most - head.least) / (2 * _memory(design))
    head.least, head.most = min(head.least + closing, y), max(head.most - closing, y)
    head.negative |= y < 0
    if head.steps >= design.season:
        head.changes += 1
        change = abs(y - traces.seasonal_naive(design, rings, head.steps - 1, 1))
        head.change += (change - head.change) / min(head.changes, _memory(design))


@kernel
def _append(
    design: Design, bank: Bank, commons: Commons, scratch: Scratch, series: int, tick: int, values: Floats
) -> None:
    """Learn from a row that lies after all others of its series, and add it to the traces."""
    head, totals = bank.heads[series], commons.totals[0]
    if head.steps:
        _fill_gap(design, bank, scratch, series, tick - head.latest - 1)
    y = _clipped(design, head, values[0])
    totals.clipped += y != values[0]
    _learn(design, bank, commons, scratch, series, y)
    _note_label(design, head, bank.rings[series, 0], y)
    _write(design, bank.rings[series, 0], head.steps, head.steps, values[0], y)
    for channel in range(1, len(values)):
        rings, value = bank.rings[series, channel], values[channel]
        if np.isnan(value):
            value = _guess(design, bank, scratch, series, channel, 1)
        _write(design, rings, head.steps, head.steps, values[channel], value)
        square = (value - rings[traces.cell(design.traces[LEVEL], max(head.steps - 1, 0))]) ** 2
        variances = bank.variances[series]
        variances[channel] += (square - variances[channel]) / min(head.steps + 1, _memory(design))
    head.steps += 1
    head.latest = tick
    totals.latest = max(totals.latest, tick)


@inlined
def _put_back(design: Design, bank: Bank, commons: Commons, series: int, behind: int, values: Floats) -> None:
    """A late row fills its gap, and a second one for a time replaces the first. Neither is learnt from."""
    head = bank.heads[series]
    age = head.steps - 1 - behind
    commons.totals[0].replaced += not np.isnan(bank.rings[series, 0, traces.cell(design.traces[SEEN], age)])
    head.negative |= values[0] < 0
    for channel, value in enumerate(values):
        if not np.isnan(value):
            kept = value if channel else _clipped(design, head, value)
            _write(design, bank.rings[series, channel], age, head.steps - 1, value, kept)


@kernel
def _clear(bank: Bank, series: int) -> None:
    """For another key, or after a first row whose time was wrong."""
    head = bank.heads[series]
    head.steps = head.change = head.changes = head.judged = 0
    head.negative = head.doubted = False
    bank.sums[series].fill(0.0)
    bank.losses[series].fill(0.0)
    for errors in bank.errors[series]:
        errors.count, errors.has_season = 0.0, False
        errors.spread = errors.size = 0.0


@inlined
def _is_believed(
    design: Design, bank: Bank, commons: Commons, scratch: Scratch, series: int, tick: int, y: float
) -> bool:
    """A row far ahead of every series would make all that follow late. So the next must bear it out."""
    head, totals = bank.heads[series], commons.totals[0]
    if head.doubted and tick > head.doubted_tick:
        values = scratch.said[: bank.rings.shape[1]]
        values.fill(np.nan)
        values[0] = head.doubted_y
        _append(design, bank, commons, scratch, series, head.doubted_tick, values)
        head.doubted = False
        return True
    totals.ignored += head.doubted
    head.doubted = tick > totals.latest + design.leap
    head.doubted_tick, head.doubted_y = tick, y
    return not head.doubted


@inlined
def _judge(design: Design, bank: Bank, series: int, step: int, values: Floats, facts: Floats) -> None:
    """Tell a row the standing forecast, and charge each lane with its error."""
    head, said = bank.heads[series], bank.standing[series, step - 1]
    for fact in range(state.LAST, state.FORECAST):
        facts[fact] = bank.facts[series, fact]
    lanes.tell(said, step, bank.variances[series], values, facts)
    y = _clipped(design, head, values[0])
    for lane in range(LANES):
        bank.losses[series, lane] += (y - said[lane]) ** 2
    head.judged += 1


@inlined
def _take(
    design: Design, bank: Bank, commons: Commons, scratch: Scratch, new: NewRows, row: int, facts: Floats
) -> None:
    series, tick, values = new.series[row], int(new.ticks[row]), new.values[row]
    head, totals = bank.heads[series], commons.totals[0]
    if head.generation != new.generations[row] or (head.steps == 1 and tick < head.latest - design.leap):
        _clear(bank, series)
        head.generation = new.generations[row]
    totals.series = max(totals.series, series + 1)
    if head.steps == 0:
        head.origin = tick
    elif tick <= head.latest:
        if head.latest - tick < min(design.lateness, head.steps):
            _put_back(design, bank, commons, series, head.latest - tick, values)
        else:
            facts[state.FATE] = state.TOO_LATE
        return
    elif not _is_believed(design, bank, commons, scratch, series, tick, values[0]):
        return
    else:
        opens = tick > _next_origin(design, head.latest)
        if head.origin != head.latest and (opens or tick - head.origin > design.steps):  # it lay in a gap
            _open_round(design, bank, commons, scratch, series)
        if opens and head.round == totals.round:
            facts[state.OPENS] = 1.0
            totals.round += 1
        if tick - head.origin <= design.steps:
            _judge(design, bank, series, tick - head.origin, values, facts)
    _append(design, bank, commons, scratch, series, tick, values)
    head.time, head.round = new.times[row], totals.round
    if head.steps == 1 or tick == _next_origin(design, tick):
        _open_round(design, bank, commons, scratch, series)


@kernel
def run(
    design: Design, bank: Bank, commons: Commons, scratch: Scratch, new: NewRows, order: Ints, facts: Floats
) -> None:
    """Fill in `facts[row]`. A row without a label is forecast from its series' last, and changes nothing."""
    weighed = _NO_SERIES
    for row in order:
        series, own = new.series[row], facts[row]
        own[state.FATE], own[state.OPENS], own[state.SERIES] = state.USED, 0.0, commons.totals[0].series
        if series < 0 or np.isnan(new.ticks[row]):
            own[state.FATE] = state.NO_SERIES if series < 0 else state.NO_TIME
            continue
        if not np.isnan(new.values[row, 0]):
            _take(design, bank, commons, scratch, new, row, own)
            weighed = _NO_SERIES
            continue
        head = bank.heads[series]
        step = int(new.ticks[row]) - head.latest
        if head.steps and head.generation == new.generations[row] and 0 < step < len(design.lags):
            if weighed != series:
                lanes.weigh(design, bank, commons, scratch, series)
                weighed = series
            lanes.say(design, bank, scratch, series, step, scratch.said)
            lanes.note_facts(design, bank, series, own)
            lanes.tell(scratch.said, step, bank.variances[series], new.values[row], own)
