"""All that a series keeps of its past: a ring for each trace. A step's `age` counts from the first."""

from stream_learn.base.arrays import Floats, Rec
from stream_learn.base.kernel import inlined, kernel
from stream_learn.features.forecasts.design import LEVEL, NONE, VALUES, Design


@inlined
def cell(trace: Rec, age: int) -> int:
    return int(trace.start + age % trace.depth)


@inlined
def _mean(design: Design, trace: Rec, rings: Floats, age: int, newest: int) -> float:
    """Early steps get the mean of the whole first period, as far as that is known."""
    source, period = design.traces[trace.source], trace.period
    if age >= period and age % period:
        change = rings[cell(source, age)] - rings[cell(source, age - period)]
        return float(rings[cell(trace, age - 1)] + change / period)
    last = age if age >= period or trace.source != VALUES else min(newest, period - 1)
    first, total = max(last - period + 1, 0), 0.0
    for other in range(first, last + 1):
        total += rings[cell(source, other)]
    return total / (last + 1 - first)


@inlined
def _smoothed(design: Design, trace: Rec, rings: Floats, age: int) -> float:
    """It begins as the plain mean, until its rate is the higher."""
    value = rings[cell(design.traces[trace.source], age)]
    if trace.less != NONE:
        value -= rings[cell(design.traces[trace.less], age - trace.lag if age >= trace.lag else age)]
    if age < trace.period or trace.rate == 1:
        return float(value)
    before = rings[cell(trace, age - trace.period)]
    return float(before + max(trace.rate, 1 / (age // trace.period + 1)) * (value - before))


@kernel
def update(design: Design, rings: Floats, changed: int, newest: int) -> None:
    """Work out the traces from the age at which a value has `changed`.

    Once the first season is whole, its level is known, and all is worked out again from that.
    """
    first_season = design.traces[LEVEL].period
    if changed < first_season <= newest + 1:
        changed = 0
    for age in range(changed, newest + 1):
        for trace in design.traces[LEVEL:]:
            if trace.rate == 0:
                rings[cell(trace, age)] = _mean(design, trace, rings, age, newest)
            else:
                rings[cell(trace, age)] = _smoothed(design, trace, rings, age)


@kernel
def read_terms(design: Design, rings: Floats, origin: int, step: int, terms: Floats) -> float:
    """Write the terms of a forecast from that age, so many steps ahead. Return the level."""
    lags = design.lags[step]
    for j, term in enumerate(design.terms):
        added, taken = origin - lags[j, 0], origin - lags[j, 1]
        if origin + 1 < term.age or min(added, taken) < 0:
            terms[j] = 0.0
            continue
        value = rings[cell(design.traces[term.added], added)]
        if term.taken != NONE:
            value -= rings[cell(design.traces[term.taken], taken)]
        terms[j] = value * step if term.is_slope else value
    return float(rings[cell(design.traces[LEVEL], origin)])


@inlined
def seasonal_naive(design: Design, rings: Floats, origin: int, step: int) -> float:
    """The value whole seasons before. Until there is one, it is the last."""
    age = origin - -step % design.season
    return float(rings[cell(design.traces[VALUES], age if age >= 0 else origin)])
