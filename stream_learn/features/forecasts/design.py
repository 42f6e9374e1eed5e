"""What a forecast is made of, for given seasons. These tables are all that the kernels know of them.

A series keeps a few *traces*: its values, their level, and running profiles of each season, as in
Holt-Winters smoothing. A *term* is a trace at some lag, or the difference of two. A forecast is the level
plus a weighted sum of terms, so it depends neither on a series' units nor on its zero.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Ints, RecArray, rec_dtype
from stream_learn.features.forecasts.horizon import Horizon

NONE = -1
SEEN, VALUES, LEVEL = range(3)  # the first traces. In `VALUES` outliers are clipped, and gaps filled

TRACE = rec_dtype(
    source="i8",  # the trace that it follows,
    less="i8",  # after this one, if any, has been taken from that,
    lag="i8",  # as it was so many steps before
    period="i8",  # it goes on from its own value so many steps before,
    rate="f8",  # by this share. At 0 it is the mean of the last `period` values instead
    start="i8",  # its ring, among a series' cells
    depth="i8",
)
TERM = rec_dtype(
    added="i8",  # a trace,
    taken="i8",  # and another, or NONE
    prior="f8",  # its weight before anything is learnt
    age="i8",  # the steps that a series must have had. Until then the term is 0
    is_slope="?",
)

QUICK, SLOW, LONGER = 0.3, 0.04, 0.2  # by cycle. Higher follows a changing shape sooner, and noise too
GROWTH = 2.8  # of the steps from one group to the next. Lower fits each step better, in more time and memory
_MOST_GROUPS = 6
_LEAST_LATENESS = 8  # steps
_MOST_SHOWN = 400  # steps of the past, in a chart


class Design(NamedTuple):
    traces: RecArray
    terms: RecArray
    lags: Ints  # [step, term, (added, taken)], from the origin
    groups: Ints  # the first step of each group of steps that share their weights, and then the end
    steps: int
    season: int  # of the seasonal naive forecast
    cycle: int  # after which all seasons begin again together
    period: int  # of the origins: see `rounds.py`
    lateness: int  # a row that is fewer steps behind its series is still put in its place
    leap: int  # one that is more steps ahead is doubted


class _Tap(NamedTuple):
    """A trace, `shift` steps after the origin. With a `season`, it is the latest time like the target's."""

    trace: int
    shift: int = 0
    season: int = 0

    def lags(self, steps: Ints) -> Ints:
        if not self.season:
            return np.full(len(steps), -self.shift)
        return -(steps + self.shift) % self.season


_NOTHING = _Tap(NONE)


class _Tables:
    def __init__(self) -> None:
        self.traces = [(NONE, NONE, 0, 1, 1.0, 0, 0)] * 2
        self.terms: list[tuple[int, int, float, int, bool]] = []
        self.taps: list[tuple[_Tap, _Tap]] = []

    def smoothed(self, source: int, rate: float, period: int = 1, less: int = NONE, lag: int = 0) -> int:
        self.traces.append((source, less, lag, period, rate, 0, 0))
        return len(self.traces) - 1

    def mean(self, source: int, steps: int) -> int:
        return self.smoothed(source, 0.0, steps)

    def difference(self, source: int, less: int, lag: int = 0) -> int:
        return self.smoothed(source, 1.0, less=less, lag=lag)

    def term(
        self, added: _Tap, taken: _Tap = _NOTHING, prior: float = 0.0, age: int = 0, *, slope: bool = False
    ) -> None:
        self.terms.append((added.trace, taken.trace, prior, age, slope))
        self.taps.append((added, taken))


def design_for(horizon: Horizon) -> Design:
    first, *longer = horizon.seasons or [1]
    tables = _Tables()
    tables.mean(VALUES, first)
    swing = tables.difference(VALUES, LEVEL)
    profile = _first_season(tables, swing, first) if horizon.seasons else NONE
    _levels(tables, profile, first)
    for season in longer:
        _longer_season(tables, swing, profile, first, season)

    reach = horizon.steps + horizon.shift * bool(horizon.zone)
    steps = np.arange(reach + 1)
    lags = np.array([[tap.lags(steps) for tap in pair] for pair in tables.taps]).transpose(2, 0, 1).copy()
    traces, terms = np.array(tables.traces, TRACE), np.array(tables.terms, TERM)
    lateness = max(horizon.steps, horizon.shift + 1, _LEAST_LATENESS)
    _make_rings(traces, terms, lags, horizon, lateness)
    cycle = math.lcm(*horizon.seasons)
    leap = max(2 * horizon.steps, *(season // 2 for season in horizon.seasons), 2 * _LEAST_LATENESS)
    period = _period(horizon.steps, cycle)
    groups = _groups(horizon.steps)
    return Design(traces, terms, lags, groups, horizon.steps, horizon.season, cycle, period, lateness, leap)


def _first_season(tables: _Tables, swing: int, season: int) -> int:
    """How the values swing around their level. Return the steadiest profile of that."""
    quick, slow = tables.smoothed(swing, QUICK, season), tables.smoothed(swing, SLOW, season)
    width = max(season // 24 | 1, 3)
    blurred = tables.mean(slow, width)
    tables.term(_Tap(slow, 0, season), _NOTHING, 0.9, season)
    tables.term(_Tap(quick, 0, season), _Tap(slow, 0, season), 0.3, season)
    tables.term(_Tap(swing, 0, season), _Tap(quick, 0, season), 0.0, season)
    tables.term(_Tap(blurred, width // 2, season), _Tap(slow, 0, season), 0.0, season)
    tables.term(_Tap(quick, -season), _Tap(slow, -season), 0.0, season)
    tables.term(_Tap(swing, -season), _Tap(quick, -season), 0.0, season)
    return slow


def _levels(tables: _Tables, profile: int, season: int) -> None:
    """The seasonally adjusted values over ever longer pasts, and the level's slope likewise."""
    adjusted = tables.difference(VALUES, profile, season)
    tables.term(_Tap(adjusted), _Tap(LEVEL), 0.1)
    for number, span in enumerate(np.geomspace(1, max(30 * season, 100), 6)[1:]):
        tables.term(_Tap(tables.smoothed(adjusted, 1 / span)), _Tap(LEVEL), 0.1 * (number < 2))
    for span in (season, 4 * season + 8, 30 * season + 100):
        slope = tables.smoothed(LEVEL, 1 / span, less=LEVEL, lag=1)
        tables.term(_Tap(slope), age=season + 1, slope=True)


def _longer_season(tables: _Tables, swing: int, profile: int, first: int, season: int) -> None:
    """What it adds to the first season's swings, and how it moves the level."""
    whole = season // first * first  # a year of whole weeks
    swings = tables.smoothed(swing, LONGER, whole)
    tables.term(_Tap(swings, 0, whole), _Tap(profile, 0, first), 0.2, whole)
    tables.term(_Tap(swing, 0, whole), _Tap(swings, 0, whole), 0.0, whole)
    tables.term(_Tap(swings, -whole), _Tap(profile, -first), 0.0, whole)
    tables.term(_Tap(tables.smoothed(swing, SLOW, whole), 0, whole), _Tap(profile, 0, first), 0.0, 2 * whole)
    unusual = tables.difference(swing, swings, whole)  # of late, at each time of the first season
    lately = tables.smoothed(unusual, 0.5, first)
    tables.term(_Tap(lately, 0, first), age=whole + first)
    tables.term(_Tap(unusual, 0, first), _Tap(lately, 0, first), age=whole + first)

    levels, age = tables.smoothed(LEVEL, LONGER, season), season + first
    tables.term(_Tap(levels, 0, season), _Tap(levels, -season), 0.3, age)
    tables.term(_Tap(levels, first // 2, season), _Tap(levels, 0, season), 0.0, age)
    tables.term(_Tap(LEVEL, 0, season), _Tap(LEVEL, -season), 0.0, age)
    excess = tables.difference(LEVEL, levels, season)
    tables.term(_Tap(tables.smoothed(excess, 1 / (4 * first))), _Tap(excess), 0.0, age)


def _make_rings(traces: RecArray, terms: RecArray, lags: Ints, horizon: Horizon, lateness: int) -> None:
    """Each is as deep as it is read, from the oldest origin that is learnt from or row that is put right."""
    deepest = np.append(traces["period"], 0)  # the last is for NONE
    np.maximum.at(deepest, terms["added"], lags[:, :, 0].max(axis=0))
    np.maximum.at(deepest, terms["taken"], lags[:, :, 1].max(axis=0))
    np.maximum.at(deepest, traces["less"], traces["lag"])
    np.maximum.at(deepest, traces["source"], traces["period"] * (traces["rate"] == 0))
    deepest[VALUES] = max(deepest[VALUES], horizon.season)
    deepest[SEEN] = min(2 * max(horizon.steps, horizon.season), _MOST_SHOWN)
    traces["depth"] = deepest[:-1] + lateness + 1
    traces["start"] = np.cumsum(traces["depth"]) - traces["depth"]


def _groups(steps: int) -> Ints:
    count = min(math.ceil(math.log(steps + 1, GROWTH)), _MOST_GROUPS)
    return np.unique(np.geomspace(1, steps + 1, count + 1).round().astype(np.int64))


def _period(steps: int, cycle: int) -> int:
    """Of two rounds: a whole one and a shorter one, such that origins fall at every time of a season."""
    lengths = range(2 * steps - 1, steps, -1)
    return next((length for length in lengths if math.gcd(length, cycle) == 1), 2 * steps - 1)
