"""`--horizon`: what a new run settles from its first rows, and the times that it refuses."""

import logging
import re
import threading
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from msgspec import structs

from stream_learn.base.arrays import Floats
from stream_learn.base.durations import rows_or_seconds
from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch
from stream_learn.data.cells import plain
from stream_learn.data.times import DAY
from stream_learn.features.forecasts.horizon import Horizon
from stream_learn.pipeline.settings import Options
from stream_learn.pipeline.starting.horizon import seasons
from stream_learn.pipeline.starting.horizon.flags import check_flags
from stream_learn.pipeline.starting.horizon.sample import SeriesSample
from stream_learn.schema import infer
from stream_learn.streams.source import Source

log = logging.getLogger(__name__)

_MOST_STEPS = 20_000
_FEWEST_GAPS = 5  # for which a topic is waited for
_MOST_ODD = 0.2  # of the gaps, that may lead backwards, nowhere, or between two steps
_FEWEST_SINGLE = 0.05  # of them, that must be of one step


def settled(
    head: Batch, batches: Iterator[Batch], options: Options, source: Source, stop: threading.Event
) -> tuple[Horizon | None, Options, Iterator[Batch]]:
    """The horizon, if there were rows to go by, the options that go with it, and the same batches."""
    check_flags(options)
    if options.columns.time is None:
        raise InputError("--horizon needs each row's time. Name its column with --time.")
    options = replace(options, columns=structs.replace(options.columns, task="regression"))
    if not len(head):
        return None, options, batches
    sample, taken, waiting = SeriesSample(infer(head, options.columns)), [], False
    for batch in batches:
        if len(batch) or batch.passed:
            taken.append(batch)
        if len(batch):
            sample.add(batch)
        idle = not (len(batch) or batch.passed or source.lag())
        if sample.is_full or stop.is_set() or (idle and sample.gaps >= _FEWEST_GAPS):
            break
        if idle and not waiting:
            log.info("Waiting for a series' next rows, whose times will tell the step.")
            waiting = True
    if stop.is_set() and not sample.is_full:
        return None, options, batches
    horizon = _horizon(sample, head, str(options.models.horizon), source.address)
    if not horizon.columns:  # there are no learners for any that come later
        options = replace(options, features=structs.replace(options.features, new_columns="ignore"))
    return horizon, options, chain(taken, batches)


def _horizon(sample: SeriesSample, head: Batch, asked: str, address: str) -> Horizon:
    schema = sample.schema
    name, clock = str(schema.options.time), schema.columns.get(str(schema.options.time))
    series = [np.array(rows).T for rows in sample.series.values()]
    if clock is None or not sample.rows:
        raise InputError(
            f"No row of {address} has both a time in {name!r} and a number in {schema.target!r}."
        )
    if not (clock.dated or clock.is_numeric):
        raise InputError(f"--horizon needs dates, and {name!r} holds only times of day.")
    gaps = np.concatenate([np.diff(times) for times, _ in series])
    _check_order(gaps, sample, address)
    step = seasons.step_of(gaps[gaps > 0], dated=clock.dated)
    horizon = Horizon(
        steps=_steps(asked, step),
        step=step,
        anchor=0.0,
        seasons=(),
        season=1,
        dated=clock.dated,
        zone=schema.options.timezone if clock.dated else None,
        unit=clock.unit,
        columns=sample.columns(head),
    )
    _check_spacing(gaps[gaps > 0] / step, name)
    horizon = _with_calendar(horizon, series, asked)
    if clock.is_numeric:
        return horizon
    written = plain(head.columns[name]).drop_null()[0].as_py()
    return structs.replace(horizon, form=_form(written, horizon, horizon.local(_times(series))))


def _times(series: list[Floats]) -> Floats:
    return np.concatenate([times for times, _ in series])


def _with_calendar(horizon: Horizon, series: list[Floats], asked: str) -> Horizon:
    """With the times on which its steps lie, its seasons and its days off."""
    step, local = horizon.step, horizon.local(_times(series))
    if horizon.months:
        next_days = (local // DAY).astype("datetime64[D]") + 1
        month_ends = bool((next_days.astype("datetime64[M]") == next_days).all())
        horizon = structs.replace(horizon, anchor=float(local[0]), month_ends=month_ends)
    else:
        horizon = structs.replace(horizon, anchor=seasons.anchor_of(local, step))

    found = seasons.of_calendar(step, horizon.steps) if horizon.dated else ()
    if not found and step < 300 * DAY:
        found = seasons.of_values([_on_grid(horizon.ticks(times), labels) for times, labels in series])
    naive = DAY / step if DAY / step in found else min(found, default=1)
    horizon = structs.replace(horizon, seasons=found, season=int(naive))

    if horizon.dated and step == DAY and (days_off := seasons.days_off(horizon.ticks(_times(series)))):
        return _in_working_days(horizon, days_off, counted=isinstance(rows_or_seconds(asked), int))
    return horizon


def _in_working_days(horizon: Horizon, days_off: tuple[int, ...], *, counted: bool) -> Horizon:
    """It reaches as many days ahead as hold its working days, whichever weekday a series ends on."""
    days = np.arange(7)[:, None] + np.arange(7 * horizon.steps)
    so_far = np.cumsum(~np.isin(days % 7, days_off), axis=1)  # [first weekday, day]
    working = horizon.steps if counted else int(so_far[:, horizon.steps - 1].max())
    steps = int((so_far < working).sum(axis=1).max()) + 1
    return structs.replace(horizon, steps=max(steps, horizon.steps), days_off=days_off, working_days=working)


def _check_order(gaps: Floats, sample: SeriesSample, address: str) -> None:
    time, by = sample.schema.options.time, sample.schema.options.by
    distinct = sum(len({time for time, _ in rows}) for rows in sample.series.values())
    series = f"each {by!r}" if by else "the series"
    several = "" if by else " If it holds several series, name their column with --by."
    if not len(gaps):
        raise InputError(f"--horizon tells the step from two rows of one series, and {address} has none yet.")
    if np.mean(gaps < 0) > 2 * _MOST_ODD:
        raise InputError(f"{address} is not in the order of {time!r}. Sort {series} oldest first.{several}")
    if sample.rows - distinct > _MOST_ODD * len(gaps) or not (gaps > 0).any():
        raise InputError(
            f"--horizon needs one row for each time of {series}, and many in {address} share their {time!r}."
            f"{several} If they are single events, sum or average them first."
        )


def _check_spacing(steps: Floats, time: str) -> None:
    """Of the gaps, in steps. Those of events at random times are as often between whole ones as near them."""
    whole = np.maximum(steps.round(), 1)
    if np.mean(abs(steps - whole) > 0.3) > _MOST_ODD or np.mean(whole == 1) < _FEWEST_SINGLE:
        raise InputError(
            f"The times in {time!r} are not evenly spaced, as --horizon needs. "
            "Sum or average the rows by minute, hour or day first, and keep the zeros."
        )


def _steps(asked: str, step: float) -> int:
    length = rows_or_seconds(asked)
    steps = length if isinstance(length, int) else round(length / step)
    if not 1 <= steps <= _MOST_STEPS:
        raise InputError(
            f"--horizon {asked} is {steps:,} steps of these series. Ask for 1 to {_MOST_STEPS:,}."
        )
    return steps


def _on_grid(ticks: Floats, labels: Floats) -> Floats:
    places = (ticks - ticks[0]).astype(np.int64)
    near = (places >= 0) & (places < 4 * len(labels))
    values = np.full(places[near].max() + 1, np.nan)
    values[places[near]] = labels[near]
    return values


def _form(written: object, horizon: Horizon, local: Floats) -> str:
    """The kind of ISO 8601 that is nearest to how the source writes its times."""
    text = str(written).strip()
    if re.fullmatch(r"\d{4}-\d\d", text):
        return "%Y-%m"
    if ":" not in text and horizon.step >= DAY and not (local % DAY).any():
        return "%Y-%m-%d"
    form = "%Y-%m-%dT%H:%M:%S" if re.search(r"\dT\d", text) else "%Y-%m-%d %H:%M:%S"
    if not re.search(r":\d\d(\.\d+)? ?([A-Za-z]{3,5}|Z|[+-]\d\d(:?\d\d)?)$", text):
        return form
    return form + ("Z" if text.endswith("Z") and not horizon.zone else "%Ez")
