"""The forecasts of all series, as columns of the rows that they are for."""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, grown
from stream_learn.data.rows import Levels, Rows
from stream_learn.features.forecasts import rounds
from stream_learn.features.forecasts.design import SEEN, design_for
from stream_learn.features.forecasts.horizon import Horizon
from stream_learn.features.forecasts.state import FACTS, Bank, Commons, Scratch
from stream_learn.features.keys import KeyIndexes

MOST_BYTES = 1 << 32  # of all series together
_GROWTH = 4


class Recent(NamedTuple):
    """A series' last labels, the oldest first, with NaN in its gaps."""

    labels: Floats
    time: float  # of the last


def column(fact: str, of: str = "") -> str:
    """The name under which rows hold one of the `FACTS`, or what is said `of` a column."""
    return f"{of}@{fact}"


class Forecasts:
    disordered = False  # as lags and windows tell it. Here such rows are rejected

    def __init__(self, horizon: Horizon) -> None:
        self.horizon, self._design = horizon, design_for(horizon)
        channels = 1 + len(horizon.columns)
        self._bank, self._commons = Bank.empty(self._design, channels), Commons.empty(self._design)
        self._scratch = Scratch.of(self._design, channels)
        self.names = [column(fact) for fact in FACTS]
        self.names += [column(fact, name) for name in horizon.columns for fact in ("expected", "surprise")]

    @property
    def most_keys(self) -> int:
        return max(MOST_BYTES // sum(it.itemsize * int(np.prod(it.shape[1:])) for it in self._bank), 1)

    def count(self, total: str) -> int:
        """One of the `TOTALS`."""
        return int(self._commons.totals[total][0])

    def advance(self, rows: Rows, keys: KeyIndexes) -> dict[str, Floats]:
        """The columns of rows that have just arrived. Those with labels join their series."""
        assert not isinstance(rows.y, Levels)
        return self._run(rows, keys, rows.y, np.arange(len(rows)))

    def ask(self, rows: Rows, keys: KeyIndexes) -> dict[str, Floats]:
        """The columns of rows that are forecast from their series' latest labels. Nothing changes."""
        return self._run(rows, keys, np.full(len(rows), np.nan), np.argsort(keys.indexes, kind="stable"))

    def _run(self, rows: Rows, keys: KeyIndexes, labels: Floats, order: Ints) -> dict[str, Floats]:
        self._make_room(int(keys.indexes.max(initial=-1)) + 1)
        values = np.column_stack([labels, *(self._channel(rows, name) for name in self.horizon.columns)])
        times = np.ascontiguousarray(rows.times())
        new = rounds.NewRows(
            keys.indexes.copy(), keys.generations.copy(), times, self.horizon.ticks(times), values
        )
        facts = np.full((len(rows), len(self.names)), np.nan)
        rounds.run(self._design, self._bank, self._commons, self._scratch, new, order, facts)
        return dict(zip(self.names, facts.T.copy(), strict=True))

    def _make_room(self, series: int) -> None:
        """Unused room takes no memory, and growing holds an array twice. So they grow rarely, and in turn."""
        if series > len(self._bank.heads):
            room = max(series, min(_GROWTH * series, self.most_keys // 2))
            for name in Bank._fields:
                self._bank = self._bank._replace(**{name: grown(getattr(self._bank, name), room)})

    def _channel(self, rows: Rows, name: str) -> Floats:
        """How far a column is from its usual value. A category's other levels are all 1 away."""
        usual = self.horizon.columns[name]
        if isinstance(usual, float):
            return rows.numbers.get(name, np.full(len(rows), np.nan)) - usual
        blank = 0.0 if usual is None else np.nan
        if (levels := rows.categories.get(name)) is None:
            return np.full(len(rows), blank)
        return np.array([*(level != usual for level in levels.names.to_pylist()), blank])[levels.codes]

    def unreached(self, derived: Rows) -> tuple[Bools, str]:
        """The rows that have no forecast, and why."""
        length = self.horizon.spelt(self.horizon.steps)
        reason = (
            f"its series is unknown, or its time is not within the --horizon of {length} after its last label"
        )
        return np.isnan(derived.numbers[column("forecast")]), reason

    def latest_times(self, keys: KeyIndexes) -> Floats:
        """Of these series' last labels. It is NaN for one that has had none."""
        heads = grown(self._bank.heads, int(keys.indexes.max(initial=0)) + 1)[keys.indexes]
        is_known = (keys.indexes >= 0) & (heads["steps"] > 0) & (heads["generation"] == keys.generations)
        return np.where(is_known, heads["time"], np.nan)

    def recent(self, index: int) -> Recent:
        head, trace = self._bank.heads[index], self._design.traces[SEEN]
        ages = np.arange(max(head["steps"] - trace["depth"], 0), head["steps"])
        return Recent(self._bank.rings[index, 0, trace["start"] + ages % trace["depth"]], float(head["time"]))

    def dump(self) -> Arrays:
        used = {name: array[: self.count("series")] for name, array in self._bank._asdict().items()}
        return used | self._commons._asdict()

    def restore(self, arrays: Arrays) -> None:
        own = {name: arrays[name].view(empty.dtype) for name, empty in self._bank._asdict().items()}
        shared = {name: arrays[name].view(empty.dtype) for name, empty in self._commons._asdict().items()}
        self._bank, self._commons = Bank(**own), Commons(**shared)
