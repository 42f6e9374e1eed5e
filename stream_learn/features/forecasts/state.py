"""The arrays of all series' forecasts."""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Floats, RecArray, rec_dtype
from stream_learn.features.forecasts import regression
from stream_learn.features.forecasts.design import Design

SHARED, STEADY, SUPPLE, NAIVE = range(4)
"""The lanes: the shared weights, a series' own under a high and a low penalty, and the seasonal naive."""
LANES = 4

# What is said of one step: each lane's forecast, the spread, and the mix for the label and each column.
SPREAD, MIXED = LANES, LANES + 1

# No field is shorter than another, since the padding would get into the digest.
HEAD = rec_dtype(
    generation="i8",  # of its key: see `keys.py`
    steps="i8",  # that it has had, gaps too
    latest="i8",  # the tick of its last label,
    time="f8",  # and that row's time
    origin="i8",  # the tick from which its standing forecast was made
    round="i8",  # the run's, at its last row
    mean="f8",  # of its recent labels
    least="f8",
    most="f8",
    negative="i8",  # whether any label has been
    change="f8",  # the mean absolute change in a season, which is the scale of the MASE
    changes="f8",
    judged="f8",  # the rows in its lanes' losses
    doubted="i8",  # whether a row is kept aside, since it lies far ahead
    doubted_tick="i8",
    doubted_y="f8",
)
TOTALS = rec_dtype(
    series="i8",
    rows="i8",
    unsolved="i8",  # of those, since the shared weights were last worked out
    latest="i8",  # tick
    round="i8",
    clipped="i8",
    replaced="i8",  # rows whose series had a label at that tick
    ignored="i8",  # doubted rows that were not borne out
)

# What a row is told. All but the first three are as of the origin, and NaN if there is no forecast.
FACTS = (
    "fate",
    "opens",
    "series",
    "step",
    "naive",
    "spread",
    "last",
    "mean",
    "change",
    "age",
    "floor",
    "forecast",
)
FATE, OPENS, SERIES, STEP, NAIVE_FORECAST, SPREAD_THEN = range(6)
LAST, MEAN, CHANGE, AGE, FLOOR, FORECAST = range(6, 12)
USED, NO_TIME, NO_SERIES, TOO_LATE = range(4)  # fates


class Bank(NamedTuple):
    """Each array's first axis is the series. A *channel* is the label, or a column that is known ahead."""

    heads: RecArray
    rings: Floats  # [series, channel, cell]
    variances: Floats  # [series, channel], of a column around its level
    sums: Floats  # [series, group, product], in single precision
    weights: Floats  # [series, group, term]: the steady lane's, as of the origin
    errors: RecArray  # [series, group]
    losses: Floats  # [series, lane]
    standing: Floats  # [series, step, what is said]
    facts: Floats  # [series, fact], as of the origin

    @classmethod
    def empty(cls, design: Design, channels: int) -> "Bank":
        groups, terms = len(design.groups) - 1, len(design.terms)
        return cls(
            np.zeros(0, HEAD),
            np.zeros((0, channels, design.traces["depth"].sum())),
            np.zeros((0, channels)),
            np.zeros((0, groups, regression.triangle(terms)), np.float32),
            np.zeros((0, groups, terms)),
            np.zeros((0, groups), regression.ERRORS),
            np.zeros((0, LANES)),
            np.zeros((0, design.steps, MIXED + channels)),
            np.zeros((0, len(FACTS))),
        )


class Commons(NamedTuple):
    """What all series share."""

    totals: RecArray
    shared_sums: Floats  # [group, product]
    shared_weights: Floats  # [group, term]

    @classmethod
    def empty(cls, design: Design) -> "Commons":
        groups, totals = len(design.groups) - 1, np.zeros(1, TOTALS)
        totals["latest"] = -(2**62)
        sums = np.zeros((groups, regression.triangle(len(design.terms))))
        return cls(totals, sums, np.tile(design.terms["prior"], (groups, 1)))


class Scratch(NamedTuple):
    prior: Floats
    x: Floats  # the terms, and room for a label
    work: Floats
    lanes: Floats  # [lane, group, term]: one series' weights,
    shares: Floats  # and each lane's share of its mix
    said: Floats

    @classmethod
    def of(cls, design: Design, channels: int) -> "Scratch":
        groups, terms = len(design.groups) - 1, len(design.terms)
        return cls(
            design.terms["prior"].copy(),
            np.zeros(terms + 1),
            np.zeros((terms, terms + 1)),
            np.zeros((NAIVE, groups, terms)),
            np.zeros(LANES),
            np.zeros(MIXED + channels),
        )
