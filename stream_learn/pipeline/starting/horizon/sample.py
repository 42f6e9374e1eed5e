"""The first labelled rows of each series, from which a new run settles its horizon."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from stream_learn.data.batch import Batch
from stream_learn.data.rows import Levels, Rows
from stream_learn.schema import Schema

_MOST_COLUMNS = 8  # whose past is kept. Others are used without it
_ENOUGH_GAPS, _ENOUGH_TIMES, _MOST_ROWS = 5000, 25, 500_000


class SeriesSample:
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

    def columns(self, head: Batch) -> dict[str, float | str | None]:
        """Those whose past is kept, with their usual values. One that has been blank may name holidays."""
        others = sorted(name for name in self.schema.feature_cells(head) if name != self.schema.options.time)
        varied_first = sorted(others, key=lambda name: len(set(self.cells[name])) == 1)
        return {name: self._usual(name) for name in sorted(varied_first[:_MOST_COLUMNS])}

    def _usual(self, name: str) -> float | str | None:
        """A number's median, or the commonest level. None if the column is mostly blank."""
        column, cells = self.schema.columns.get(name), self.cells[name]
        if column is None or 2 * len(cells) < self.rows:
            return None
        if column.kind == "number":
            return float(np.median([it for it in cells if isinstance(it, float)]))
        return str(Counter(cells).most_common(1)[0][0])
