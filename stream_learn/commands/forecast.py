"""`forecast`: every step of every series, from its last label on."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_learn.base.arrays import Bools, Floats, Ints
from stream_learn.base.errors import InputError
from stream_learn.base.grammar import natural
from stream_learn.commands.predict.stored import StoredModel, load
from stream_learn.data import values
from stream_learn.data.batch import Batch, Places
from stream_learn.data.rows import Bags, Levels, Rows
from stream_learn.engine.past import Past
from stream_learn.features.forecasts.forecasts import Recent
from stream_learn.pipeline.settings import Options
from stream_learn.runs.places import Place
from stream_learn.schema import names

log = logging.getLogger(__name__)

_ROWS = 8192  # that are worked out at once


class NoSuchSeries(InputError):
    """The run has had no label with this key."""


class Timeplot(NamedTuple):
    """One series: its latest labels, with NaN in their gaps, and then its forecast."""

    times: NDArray[Any]  # of both, by the local clock
    labels: Floats
    forecast: Floats
    lower: Floats
    upper: Floats


def forecast(
    run: str | os.PathLike[str] | Place,
    future: Any = None,
    *,
    key: Any = None,
    model: str | None = None,
    allow_pickle: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """The rows that `stream-learn forecast` prints, for a run that was learnt with `horizon`.

    `future` is a source or a data frame of the columns that are known ahead. `key` chooses one series.
    The options are that command's flags.
    """
    tables = printed(run, future, key, model, allow_pickle, Options.of(options))
    return [row for columns in tables for row in pa.table(columns).to_pylist()]


def printed(
    run: str | os.PathLike[str] | Place,
    future: Any,
    key: Any,
    name: str | None,
    allow_pickle: bool,
    options: Options,
) -> Iterator[dict[str, pa.Array]]:
    forecaster = Forecaster(load(run, name, allow_pickle=allow_pickle))
    if future is not None:
        forecaster.know(future, options)
    elif forecaster.horizon.columns:
        log.info(
            f"Forecasting without {names.listed(forecaster.horizon.columns)}. Name a FUTURE that has them."
        )
    yield from forecaster.tables(forecaster.series(key))
    if forecaster.uncovered:
        log.warning(f"FUTURE has no row for {forecaster.uncovered:,} of these, which go by the past alone.")


class Forecaster:
    def __init__(self, model: StoredModel, past: Past | None = None) -> None:
        """A `past` takes the place of the snapshot's."""
        self._model, self._past = model, past or model.past
        if self._past.features.forecasts is None:
            raise InputError(
                "This model was learnt without --horizon, so it cannot forecast. Learn a run with it."
            )
        self.horizon = self._past.features.forecasts.horizon
        self._by, self._time = model.schema.options.by, str(model.schema.options.time)
        self._future: Rows | None = None
        self._places: dict[tuple[str | None, float], int] = {}  # of the future's rows, by key and tick
        self.uncovered = 0  # rows so far that the future lacked

    def series(self, key: Any = None) -> Sequence[str | None]:
        """The keys of those that have had a label, or just this one. Without `--by`, the key is None."""
        if key is not None and not self._by:
            raise InputError("A key chooses among the series of --by, and this run has only one.")
        keys: list[str | None] = [None if key is None else values.level(key)]
        if self._by and key is None:
            with self._past.turn:
                met = {name for intake in self._past.intakes for name in intake.features.keys.names}
            keys = [*sorted(met, key=natural)]
        elif self._by:
            keys = _keys_of(self._read(keys, np.zeros(1)))
        known = [it for it, time in zip(keys, self._latest(keys), strict=True) if not np.isnan(time)]
        if key is not None and not known:
            raise NoSuchSeries(f"The run has had no label for the {self._by} {str(key)!r}.")
        return known

    def know(self, future: Any, options: Options) -> None:
        """Take in the columns that are known ahead. Without the `--by` column, they hold for every series."""
        if isinstance(future, str | os.PathLike):
            rows = self._model.read_source(os.fspath(future), options)
        else:
            rows = self._model.read(self._model.batch_of_frame(future))
        ticks = self.horizon.ticks(rows.times())
        if np.isnan(ticks).all():
            raise InputError(f"FUTURE has no times in {self._time!r}, so its rows cannot be placed.")
        if not self.horizon.columns:
            log.warning("The run was learnt without other columns, so FUTURE changes nothing.")
            return
        given = {*rows.numbers, *rows.categories, *rows.bags}
        given |= {name.rpartition(".")[0] for name in rows.categories}
        absent = [name for name in self.horizon.columns if name not in given]
        if absent:
            log.warning(f"FUTURE lacks {names.listed(absent)}. Those are taken to go on as they were.")
        places = zip(_keys_of(rows), ticks.tolist(), strict=True)
        self._future, self._places = rows, {place: row for row, place in enumerate(places)}

    def tables(self, series: Sequence[str | None]) -> Iterator[dict[str, pa.Array]]:
        """At least one, with the columns of `forecast`."""
        at_once = max(_ROWS // self.horizon.steps, 1)
        for start in range(0, max(len(series), 1), at_once):
            yield self._table(series[start : start + at_once])

    def timeplot(self, key: str | None) -> Timeplot:
        horizon = self.horizon
        with self._past.turn:
            labels, last = self._recent(key)
            said, printed = self._table([key]), self._printed([key])[0]
        places = np.append(np.arange(1 - len(labels), 1), np.flatnonzero(printed) + 1)
        times = horizon.local(np.array([last])) + horizon.step * places
        ahead = (said[name].to_numpy(zero_copy_only=False) for name in ("prediction", "lower", "upper"))
        return Timeplot((times * 1000).astype("datetime64[ms]") if horizon.dated else times, labels, *ahead)

    def _recent(self, key: str | None) -> Recent:
        keys = Levels.of([key]) if self._by else None
        features = self._past.intakes[0 if keys is None else self._past.owners(keys)[0]].features
        assert features.forecasts
        return features.forecasts.recent(0 if keys is None else features.keys.find(keys).indexes[0])

    def _printed(self, series: Sequence[str | None]) -> Bools:
        """`[series, step]`: all but days off."""
        printed = np.ones((len(series), self.horizon.steps), np.bool_)
        if self.horizon.days_off:
            for row, key in enumerate(series):
                labels, last = self._recent(key)
                printed[row] = self.horizon.worked(last, labels)
        return printed

    def _table(self, series: Sequence[str | None]) -> dict[str, pa.Array]:
        with self._past.turn:  # or a row that comes meanwhile would move its series on
            printed = self._printed(series)
            keys = [series[row] for row in printed.nonzero()[0].tolist()]
            times = self.horizon.after(self._latest(series))[printed]
            rows = self._past.ask(self._with_future(self._read(keys, times), keys))
        said = {"step": pa.array(printed.cumsum(axis=1)[printed])}
        said |= self._model.columns(self._model.answer(rows))
        places = {self._by: pa.array(keys, pa.string())} if self._by else {}
        places[self._time] = self.horizon.written(times)
        return {name + "_" * (name in said): cells for name, cells in places.items()} | said

    def _latest(self, series: Sequence[str | None]) -> Floats:
        return self._past.latest_times(Levels.of(series) if self._by else None)[: len(series)]

    def _read(self, keys: Sequence[str | None], times: Floats) -> Rows:
        """As a caller's rows of these keys and times would be."""
        columns = {self._by: pa.array(keys, pa.string())} if self._by else {}
        columns[self._time] = self.horizon.written(times)
        return self._model.read(Batch(Places.counted(0, len(times)), columns))

    def _with_future(self, rows: Rows, keys: Sequence[str | None]) -> Rows:
        if self._future is None:
            return rows
        none, places = len(self._future), self._places
        ticks = self.horizon.ticks(rows.times()).tolist()
        found = [
            places.get((key, tick), places.get((None, tick), none))
            for key, tick in zip(keys, ticks, strict=True)
        ]
        self.uncovered += found.count(none)
        known = _taken(self._future, np.array(found, np.int64))
        return replace(
            rows,
            numbers=known.numbers | rows.numbers,
            categories=known.categories | rows.categories,
            bags=known.bags,
        )


def _keys_of(rows: Rows) -> list[str | None]:
    return [None] * len(rows) if rows.keys is None else rows.keys.text().to_pylist()


def _taken(rows: Rows, chosen: Ints) -> Rows:
    """These rows' features. The row past the last has none."""
    return replace(
        rows,
        numbers={name: np.append(it, np.nan)[chosen] for name, it in rows.numbers.items()},
        categories={
            name: Levels(np.append(it.codes, -1)[chosen], it.names) for name, it in rows.categories.items()
        },
        bags={
            name: Bags(np.append(it.bounds, it.bounds[-1]), it.words)[chosen]
            for name, it in rows.bags.items()
        },
    )
