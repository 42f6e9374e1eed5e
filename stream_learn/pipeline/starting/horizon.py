"""`--horizon`: what a new run settles from its first rows, and the flags that cannot go with it."""

import logging
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from msgspec import structs

from stream_learn.base.arrays import Floats
from stream_learn.base.durations import rows_or_seconds
from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch
from stream_learn.data.cells import plain
from stream_learn.data.rows import Levels, Rows
from stream_learn.data.times import DAY
from stream_learn.features.expression import parse_many
from stream_learn.features.forecasts.horizon import Horizon
from stream_learn.pipeline.settings import Options, flag_of
from stream_learn.pipeline.starting import seasons
from stream_learn.schema import Schema, infer, names
from stream_learn.streams.source import Source

log = logging.getLogger(__name__)

MOST_STEPS = 20_000
_MOST_COLUMNS = 8  # whose past is kept. Others are used without it
_ENOUGH_GAPS, _ENOUGH_TIMES, _MOST_ROWS = 5000, 12, 500_000  # that are looked at
_FEWEST_GAPS = 5  # for which a topic is waited for
_MOST_ODD = 0.2  # of the gaps, that may lead backwards, nowhere, or between two steps
_FEWEST_SINGLE = 0.05  # of them, that must be of one step
_LATE = "A forecast is judged as its rows come, each with its label"
_REFUSED = {
    "delay": "The horizon takes its place",
    **dict.fromkeys(("labels", "label_time", "label_wait", "default_label"), _LATE),
    **dict.fromkeys(("weight", "variance"), "Each series is weighed by its own errors"),
    **dict.fromkeys(("positive", "threshold", "alert_rate"), "Only numbers are forecast"),
    "join": "A table says nothing of the steps ahead, so put its columns in the rows and in FUTURE",
    "raw": "Series are always scaled",
}


def check_flags(options: Options) -> None:
    """Of a run that forecasts."""
    for key, reason in _REFUSED.items():
        if options.given.get(key):
            raise InputError(f"{flag_of(key)} cannot go with --horizon. {reason}.")
    if options.columns.task not in (None, "regression"):
        raise InputError(
            f"--task {options.columns.task} cannot go with --horizon. Only numbers are forecast."
        )
    for text in options.features.feature:
        if any(found.lags or found.windows for found in parse_many(text)):
            raise InputError(
                f"--feature {text} cannot go with --horizon, which chooses its own lags and windows. "
                "A feature may use only what is known ahead."
            )


def check_kept(horizon: Horizon, old: Schema, new: Schema) -> None:
    """Of a run that goes on `--from` one that forecasts."""
    before, after = old.kinds(), new.kinds()
    lost = [name for name in horizon.columns if name in before and after.get(name) != before[name]]
    if new.options.time != old.options.time:
        lost.append(str(old.options.time))
    if lost:
        raise InputError(
            f"--from cannot drop or change {names.listed(lost)}, which the forecasts of --horizon go by. "
            "Start a new run."
        )


class _Sample:
    """The first labelled rows of each series."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema.trial()
        self.series = defaultdict[str | None, list[tuple[float, float]]](list)  # times and labels
        self.cells = defaultdict[str, list[Any]](list)  # of the other columns
        self.gaps = self.rows = 0
        self._times: set[float] = set()

    @property
    def is_full(self) -> bool:
        return self.rows >= _MOST_ROWS or (self.gaps >= _ENOUGH_GAPS and len(self._times) >= _ENOUGH_TIMES)

    def add(self, batch: Batch) -> None:
        rows, taken = self.schema.read(batch), []
        assert not isinstance(rows.y, Levels)
        keys = [None] * len(rows) if rows.keys is None else rows.keys.text().to_pylist()
        times, labels = rows.times().tolist(), rows.y.tolist()
        for row in np.flatnonzero((rows.weight > 0) & ~np.isnan(rows.times())).tolist():
            if self.is_full:
                break
            self.gaps += keys[row] in self.series
            self.rows += 1
            self.series[keys[row]].append((times[row], labels[row]))
            self._times.add(times[row])
            taken.append(row)
        self._add_cells(rows[np.array(taken, np.int64)])

    def _add_cells(self, rows: Rows) -> None:
        for name, numbers in rows.numbers.items():
            self.cells[name] += numbers[~np.isnan(numbers)].tolist()
        for name, levels in rows.categories.items():
            self.cells[name] += levels.text().drop_null().to_pylist()

    def usual(self, name: str) -> float | str | None:
        """A number's median, or the commonest level. None if the column is mostly blank."""
        column, cells = self.schema.columns.get(name), self.cells[name]
        if column is None or 2 * len(cells) < self.rows:
            return None
        if column.kind == "number":
            return float(np.median([it for it in cells if isinstance(it, float)]))
        return str(Counter(cells).most_common(1)[0][0])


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
    sample, taken, waiting = _Sample(infer(head, options.columns)), [], False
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


def _horizon(sample: _Sample, head: Batch, asked: str, address: str) -> Horizon:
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
        columns=_columns(sample, head),
    )
    local = horizon.local(np.concatenate([times for times, _ in series]))
    horizon = structs.replace(
        horizon, anchor=float(local[0]) if horizon.months else seasons.anchor_of(local, step)
    )
    _check_spacing(gaps[gaps > 0] / step, name)
    found = seasons.of_calendar(step) if clock.dated else ()
    if not found and step < 300 * DAY:
        found = seasons.of_values([_on_grid(horizon.ticks(times), labels) for times, labels in series])
    days = (local // DAY).astype("datetime64[D]")
    return structs.replace(
        horizon,
        seasons=found,
        season=next((it for it in found if it * step == DAY), found[0] if found else 1),
        form=None
        if clock.is_numeric
        else _form(plain(head.columns[name]).drop_null()[0].as_py(), horizon, local),
        month_ends=bool(horizon.months and ((days + 1).astype("datetime64[M]") == days + 1).all()),
    )


def _check_order(gaps: Floats, sample: _Sample, address: str) -> None:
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
    if not 1 <= steps <= MOST_STEPS:
        raise InputError(
            f"--horizon {asked} is {steps:,} steps of these series. Ask for 1 to {MOST_STEPS:,}."
        )
    return steps


def _columns(sample: _Sample, head: Batch) -> dict[str, float | str | None]:
    """Those whose past is kept. One that has been blank so far may be a holiday's name."""
    schema = sample.schema
    others = [name for name in sorted(schema.feature_cells(head)) if name != schema.options.time]
    varied_first = sorted(others, key=lambda name: len(set(sample.cells[name])) == 1)
    return {name: sample.usual(name) for name in sorted(varied_first[:_MOST_COLUMNS])}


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
