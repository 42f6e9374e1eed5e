"""What the learners are told of a row, so that they can add the effect of columns that are known ahead.

Their label is the error of the forecast from the past, in spreads. That forecast has taken each column to go
on as it was, so beside a column they get its *surprise*: how far it is from that.
"""

from dataclasses import replace

import numpy as np

from stream_learn.base.arrays import Bools, Floats
from stream_learn.data.rows import Levels, Rows
from stream_learn.features.forecasts.forecasts import Forecasts, column

_LARGEST_ERROR = 20.0  # spreads
_MOST_KEYS = 500  # series that get effects of their own. With more, all share theirs, in far less memory
_LARGEST_SIZE = 4.0  # means


class KnownColumns:
    def __init__(self, forecasts: Forecasts, time: str) -> None:
        self._horizon, self._facts, self._time = forecasts.horizon, set(forecasts.names), time

    def errors(self, rows: Rows, y: Floats) -> Floats:
        """The learners' labels. They are NaN only where there is no label or no forecast."""
        forecast, spread = rows.numbers[column("forecast")], rows.numbers[column("spread")]
        return ((y - forecast) / np.where(spread > 0, spread, np.inf)).clip(-_LARGEST_ERROR, _LARGEST_ERROR)

    def corrected(self, rows: Rows, errors: Floats) -> Floats:
        """The inverse, for `errors[model, row]`. A row without any column keeps its forecast."""
        forecast, spread, floor = (rows.numbers[column(fact)] for fact in ("forecast", "spread", "floor"))
        return np.maximum(forecast + spread * np.where(self.given(rows), np.nan_to_num(errors), 0.0), floor)

    def given(self, rows: Rows) -> Bools:
        """Whether each row has any column."""
        own = self._own(rows)
        present = [~np.isnan(numbers) for numbers in own.numbers.values()]
        present += [levels.codes >= 0 for levels in own.categories.values()]
        present += [np.diff(bags.bounds) > 0 for bags in own.bags.values()]
        return np.any([np.zeros(len(rows), np.bool_), *present], axis=0)

    def complete(self, rows: Rows) -> Bools:
        """Whether each row has every column that is usually there."""
        complete = self.given(rows)
        for name, usual in self._horizon.columns.items():
            if name in rows.numbers and usual is not None:
                complete &= ~np.isnan(rows.numbers[name])
            elif name in rows.categories and usual is not None:
                complete &= rows.categories[name].codes >= 0
            elif usual is not None and name not in rows.bags:
                complete[:] = False
        return complete

    def features(self, rows: Rows) -> Rows:
        """A number that is missing is taken to be as expected."""
        own, facts = self._own(rows), rows.numbers
        forecast, mean = facts[column("forecast")], facts[column("mean")]
        is_amount = (facts[column("floor")] == 0) & (mean > 0)
        size = np.where(is_amount, forecast / np.where(is_amount, mean, 1.0), 1.0).clip(0, _LARGEST_SIZE)
        own.numbers[column("step")] = np.log(facts[column("step")])
        if (hours := rows.categories.get(f"{self._time}.hour")) is not None:
            own.numbers[column("hour")] = np.where(hours.codes < 0, np.nan, hours.codes)
        for name, usual in self._horizon.columns.items():
            surprise = facts[column("surprise", name)]
            own.numbers[column("surprise", name)] = surprise
            own.numbers[column("scaled surprise", name)] = surprise * size  # for an effect in per cent
            if isinstance(usual, float):
                value, expected = own.numbers.get(name, np.nan), usual + facts[column("expected", name)]
                own.numbers[name] = np.where(np.isnan(value), expected, value)
                own.numbers[column("expected", name)] = expected  # for an effect that is curved
        if keys := own.key_names:
            few = facts[column("series")] <= _MOST_KEYS
            own = replace(own, key_names=Levels(np.where(few, keys.codes, -1), keys.names))
        return replace(own, weight=np.ones(len(rows)))

    def _own(self, rows: Rows) -> Rows:
        """Without the forecast's facts and the row's time."""
        time = self._time
        return replace(
            rows,
            numbers={
                name: it for name, it in rows.numbers.items() if name not in self._facts and name != time
            },
            categories={name: it for name, it in rows.categories.items() if name.rpartition(".")[0] != time},
        )
