"""Derived columns: expressions, crosses of categories, lags, windows and forecasts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_learn.base.arrays import Arrays, Bools, Floats, nested, section
from stream_learn.base.durations import seconds
from stream_learn.data.rows import Levels, Rows
from stream_learn.features.expression import Expression, parse_many
from stream_learn.features.forecasts.horizon import Horizon
from stream_learn.features.keys import KeyIndexes, Keys
from stream_learn.features.lags import Lags
from stream_learn.features.reach import BEYOND, Reach
from stream_learn.features.windows.windows import Windows
from stream_learn.schema import Schema
from stream_learn.timeline import clock
from stream_learn.timeline.events import Advance, Events, Outlook

if TYPE_CHECKING:
    from stream_learn.features.forecasts.forecasts import Forecasts

_NO_FORECAST = (
    "it lies further beyond the last known label than the model's lags reach. "
    "To forecast, learn a run with --horizon"
)


class Features:
    """Adds a column for each expression, named by its text, and takes the `hidden` columns away.

    It also gives each `--by` key its index.
    """

    def __init__(
        self,
        schema: Schema,
        expressions: Sequence[str],
        hidden: Sequence[str] = (),
        max_keys: int = 1,
        horizon: Horizon | None = None,
        delay: int | float = 0,
    ) -> None:
        self.expressions = [expression for text in expressions for expression in parse_many(text)]
        self._hidden = hidden
        self._restated = [
            it
            for it in self.expressions
            if not (it.lags or it.windows or any(name.partition("=")[0] in hidden for name in it.columns))
        ]
        self.categories = schema.categories()
        lags = list(dict.fromkeys(lag for expression in self.expressions for lag in expression.lags))
        self.lags = Lags(lags, schema.target, self.categories) if lags else None
        self._of_target = [lag for lag in lags if lag.column == schema.target]
        self._reach = Reach(self._of_target, delay) if self._of_target else None
        self.forecasts = _forecasts_for(horizon) if horizon else None
        self.keys = Keys(min([max_keys, *(it.most_keys for it in (self.lags, self.forecasts) if it)]))
        self.categories |= {str(lag) for lag in lags if lag.column in self.categories}
        windows = list(dict.fromkeys(it for expression in self.expressions for it in expression.windows))
        self.windows = Windows(windows, schema.target) if windows else None
        spans = [*(lag.by for lag in lags), *(window.span for window in windows)]
        self.timed = bool(horizon) or not all(isinstance(span, int) for span in spans)
        self.clock = clock.started()  # of `--time`. It serves rows without one, and tells which keys are idle
        self._longest = max((seconds(span) for span in spans if isinstance(span, str)), default=0.0)
        self.pasts = [past for past in (self.lags, self.windows, self.forecasts) if past]
        self.bringable = list(map(str, [*lags, *windows]))  # by a row that is asked about
        self.of_the_past = [*self.bringable, *(self.forecasts.names if self.forecasts else ())]
        self.of_the_past += [BEYOND] if self._reach else []

    def advance(self, rows: Rows, advance: Advance) -> Rows:
        """The rows that have just arrived, with their features. They then become part of the past."""
        keys = KeyIndexes.of_one_key(len(rows)) if rows.keys is None else self.keys.use(rows.keys)
        rows = self._with_keys(rows, keys)
        if self.pasts:
            readings = clock.read(self.clock, rows.times(), self._longest)
            usual_times = readings["now"] - readings["offset"]
            if self.lags:
                self.lags.add_columns(rows, keys, advance.held_back, usual_times)
            if self.windows:
                self.windows.advance(rows, advance.events, readings["now"].copy(), usual_times)
            if self._reach:
                rows.numbers[BEYOND] = self._reach.beyond(rows, keys, advance=True)
            if self.forecasts:
                rows.numbers.update(self.forecasts.advance(rows, keys))
        return self._finished(rows)

    def ask(self, rows: Rows, outlook: Outlook | None) -> Rows:
        """The rows with their features. Each is taken as the next one, and nothing is remembered.

        Only lags and windows need an `outlook`.
        """
        keys = self._find(rows)
        rows = self._with_keys(rows, keys)
        if self._reach:
            rows.numbers[BEYOND] = self._reach.beyond(rows, keys, advance=False)
        if self.lags and outlook:
            self.lags.add_columns(rows, keys, outlook.held_back, None)
        if self.windows and outlook:
            self.windows.ask(rows, outlook, self._time)
        if self.forecasts:
            rows.numbers.update(self.forecasts.ask(rows, keys))
        return self._finished(rows)

    def with_past(self, rows: Rows, past: Mapping[str, Floats | Levels]) -> Rows:
        """The rows with their features, where their lags and windows are known to be these."""
        rows = self._with_keys(rows, self.keys.find(rows.keys) if rows.keys else KeyIndexes.of_one_key(0))
        for name, column in past.items():
            if isinstance(column, Levels):
                rows.categories[name] = column
            else:
                rows.numbers[name] = column
        return self._finished(rows)

    def brings_labels(self, rows: Rows) -> Bools:
        """Whether each row that is asked about has its own value for a lag of the target."""
        return np.any([~rows.lack(str(lag)) for lag in self._of_target], axis=0)

    def unreached(self, derived: Rows) -> tuple[Bools, str] | None:
        """The rows that can get no answer, since the last known label does not reach them, and why."""
        if self.forecasts:
            return self.forecasts.unreached(derived)
        if not isinstance(beyond := derived.past.get(BEYOND), np.ndarray):
            return None
        return beyond == 1, _NO_FORECAST

    def overlaps(self, rows: Rows) -> bool:
        """Whether these rows begin before the kept past ends, and so do not follow on from it."""
        if self.forecasts:  # each series has its own end
            return bool(((rows.times() <= self.latest_times(rows)) & (rows.weight > 0)).any())
        return bool((rows.times() < self._time).any())

    def latest_times(self, rows: Rows) -> Floats:
        """Of the last label in each row's series, or NaN. It needs a horizon."""
        assert self.forecasts
        return self.forecasts.latest_times(self._find(rows))

    def _find(self, rows: Rows) -> KeyIndexes:
        return KeyIndexes.of_one_key(len(rows)) if rows.keys is None else self.keys.find(rows.keys)

    @property
    def _time(self) -> float:
        """The time that most rows have of late."""
        return float(self.clock["clock"][0] - self.clock["offset"][0])

    def tell(self, events: Events) -> None:
        """Events in which no row arrives."""
        if self.windows:
            self.windows.advance(Rows(np.zeros(0), np.zeros(0)), events, np.zeros(0), np.zeros(0))

    def _finished(self, rows: Rows) -> Rows:
        if not (self.expressions or self.forecasts):
            return rows
        columns = rows.numbers | rows.categories
        rows = replace(rows, past={name: columns[name] for name in self.of_the_past})
        self._add(self.expressions, rows)
        for name in {*self._hidden, *self.bringable, BEYOND} - set(self.names):
            rows.numbers.pop(name, None)
            rows.categories.pop(name, None)
        return rows

    def credited(self, schema: Schema) -> dict[str, str]:
        """For each field of a derived row that `restate` does not give, the column that it stands for."""
        credited = {
            field: name
            for name in schema.kinds()
            if name not in self._hidden
            for field in (name, *(f"{name}.{part}" for part in schema.columns[name].parts))
        }
        for it in self.expressions:
            if it not in self._restated:
                alone = len(it.columns) == 1 and not (it.lags or it.windows)
                credited[str(it)] = min(it.columns).partition("=")[0] if alone else str(it)
        return credited

    def restate(self, rows: Rows) -> None:
        """Work out again, in place, the features that follow from what a derived row still holds."""
        self._add(self._restated, rows)

    def _add(self, expressions: Sequence[Expression], rows: Rows) -> None:
        for expression in expressions:
            factors = [factor.heading for factor in expression.factors()]
            if not self.categories.issuperset(factors):
                rows.numbers[str(expression)] = expression.evaluate(rows.numbers, len(rows), rows.categories)
            elif len(factors) > 1 and rows.categories.keys() >= set(factors):
                texts = (rows.categories[name].text() for name in factors)
                rows.categories[str(expression)] = Levels.of(pc.binary_join_element_wise(*texts, "*"))

    def keyed(self, rows: Rows) -> Rows:
        """The rows with the indexes that their keys hold now."""
        return rows if rows.keys is None else self._with_keys(rows, self.keys.find(rows.keys))

    def _with_keys(self, rows: Rows, keys: KeyIndexes) -> Rows:
        """A copy to which columns may be added."""
        rows = replace(rows, numbers=dict(rows.numbers), categories=dict(rows.categories))
        if rows.keys is None:
            return rows
        used, codes = np.unique(keys.indexes, return_inverse=True)
        names = [self.keys.first_keys[index] if index >= 0 else "" for index in used.tolist()]
        key_names = Levels(np.where(keys.indexes < 0, -1, codes), pa.array(names, pa.string()))
        return replace(rows, key_names=key_names, key_indexes=keys.indexes, generations=keys.generations)

    @property
    def names(self) -> list[str]:
        return [str(expression) for expression in self.expressions]

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        levels, arrays = self.lags.dump() if self.lags else ({}, {})
        names = self.keys.dump() | {"levels": levels, "lagged": self.lags and self.lags.columns}
        if self.windows:
            names["windows"], own = self.windows.dump()
            arrays = arrays | nested(windows=own)
        if self._reach:
            arrays = arrays | nested(reach=self._reach.dump())
        if self.forecasts:
            arrays = arrays | nested(forecasts=self.forecasts.dump())
        return names, arrays | ({"clock": self.clock} if self.pasts else {})

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        """Take up a `dump`, which may be of other expressions."""
        self.keys.restore(names)
        self.clock[:] = arrays.get("clock", self.clock)
        if self.lags and "rings" in arrays:
            self.lags.restore(names["levels"], arrays, names["lagged"])
        if self.windows and "windows" in names:
            self.windows.restore(names["windows"], section(arrays, "windows"))
        if self._reach and (reach := section(arrays, "reach")):
            self._reach.restore(reach)
        if self.forecasts:
            self.forecasts.restore(section(arrays, "forecasts"))


def _forecasts_for(horizon: Horizon) -> "Forecasts":
    from stream_learn.features.forecasts.forecasts import Forecasts

    return Forecasts(horizon)
