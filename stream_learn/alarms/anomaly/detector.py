"""Gives columns, levels and `--by` keys their places in the arrays, and runs the kernel on them."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_learn.alarms.anomaly import scoring
from stream_learn.alarms.anomaly.incidents import VERDICT
from stream_learn.alarms.anomaly.normals import LANES, MOST_RELATED, Normals, Sight, Workspace
from stream_learn.alarms.week import hours_of
from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, RecArray, capacity, copy_into, grown
from stream_learn.base.lanes import Packed, packed
from stream_learn.data.rows import Levels, Rows
from stream_learn.data.vocabulary import Vocabulary
from stream_learn.schema import Schema

MOST_BYTES = 1 << 29  # of all keys' normals. Further keys share one
MOST_LEVELS = 1022  # of a category. Further ones count as one level

_OTHER_LEVELS = 1  # their place among the counts, after that of all rows


class Judged(NamedTuple):
    verdicts: RecArray
    strange: Floats  # [row, column]


class WatchedColumn(NamedTuple):
    name: str
    is_category: bool


class Detector:
    """Columns are numbered as their first values come. The first normal is for rows without a key."""

    def __init__(self, schema: Schema, most_columns: int) -> None:
        self._schema, self._most_columns = schema, most_columns
        self.fields: list[WatchedColumn] = []
        self._levels: dict[str, Vocabulary] = {}
        self._keys, self._generations = Vocabulary(0), np.zeros(1, np.int64)
        self._normals = Normals.blank(1, 0, 0, 2)
        self._add([])

    @property
    def is_full(self) -> bool:
        return len(self._keys) >= self._keys.cap

    def knows(self, column: str, level: str) -> bool:
        return column in self._levels and level in self._levels[column].names

    def learn(self, rows: Rows, hours: Floats) -> RecArray:
        """Score each row, and then learn it. Return the verdicts."""
        verdicts, firsts = np.zeros(len(rows), VERDICT), self._first_rows(rows)
        for start, stop in pairwise(sorted({0, *firsts.values(), len(rows)})):
            if new := sorted(field for field, first in firsts.items() if first == start):
                self._add(new)
            part = slice(start, stop)
            key_names = None if rows.key_names is None else rows.key_names[part]
            generations = None if rows.generations is None else rows.generations[part]
            own = rows if stop - start == len(rows) else rows[part]
            verdicts[part] = self._learn(own, key_names, generations, hours[part])
        return verdicts

    def _learn(
        self, rows: Rows, key_names: Levels | None, generations: Ints | None, hours: Floats
    ) -> RecArray:
        """Rows that bring no column after their first. A key that takes another's place starts blank."""
        keys = self._places(key_names, len(rows), grows=True)
        cells, levels = self._cells(rows, grows=True)
        self._make_room()
        verdicts, space = np.zeros(len(rows), VERDICT), self._workspace(self._normals)
        renewals = set() if generations is None else self._renewals(keys, generations)
        for start, stop in pairwise(sorted({0, *renewals, len(rows)})):
            if start in renewals:
                blank = Normals.blank(1, len(self.fields), *self._normals.counts.shape[1:])
                for array, own in zip(self._normals, blank, strict=True):
                    array[keys[start]] = own[0]
            part = slice(start, stop)
            given = keys[part], hours[part], cells[part], _in_lanes(cells[part]), levels[part]
            scoring.score(space, scoring.LEARN, *given, verdicts[part], _in_lanes(cells[:0]))
        return verdicts

    def _renewals(self, keys: Ints, generations: Ints) -> set[int]:
        later = np.flatnonzero((keys > 0) & (generations > self._generations[keys]))
        np.maximum.at(self._generations, keys[later], generations[later])
        return set(later[np.unique(generations[later], return_index=True)[1]].tolist())

    def stored(self, *, fresh: bool) -> Workspace:
        """For `ask`, with its own copy of what the last rows have left. Unless `fresh`, that is nothing."""
        own = {name: getattr(self._normals, name) for name in ("recent", "incidents")}
        copies = {name: it.copy() if fresh else np.zeros(it.shape, it.dtype) for name, it in own.items()}
        return self._workspace(self._normals._replace(**copies))

    def ask(self, rows: Rows, stored: Workspace, *, in_turn: bool) -> Judged:
        """Score rows without learning them. If they come `in_turn`, each follows the one before."""
        keys = self._places(rows.key_names, len(rows), grows=False)
        cells, levels = self._cells(rows, grows=False)
        verdicts, strange = np.zeros(len(rows), VERDICT), np.zeros(cells.shape)
        given = keys, hours_of(rows, self._schema), cells, _in_lanes(cells), levels
        mode = scoring.FOLLOW if in_turn else scoring.ASK
        scoring.score(stored, mode, *given, verdicts, _in_lanes(strange))
        return Judged(verdicts, strange[:, : len(self.fields)])

    def _workspace(self, normals: Normals) -> Workspace:
        categories = np.array([at for at, field in enumerate(self.fields) if field.is_category], np.int64)
        related = sum(not field.is_category for field in self.fields[:MOST_RELATED])
        sight = Sight.of(len(self.fields), categories)
        return Workspace(normals, sight, normals.in_lanes(), sight.in_lanes(), categories, related)

    def _first_rows(self, rows: Rows) -> dict[WatchedColumn, int]:
        """Of each new column that has room, the first with a value. Times and their parts are left out."""
        known, schema = set(self.fields), self._schema
        times = {f"{name}.{part}" for name, column in schema.columns.items() for part in column.parts}
        given: dict[WatchedColumn, Bools] = {}
        for name, numbers in rows.numbers.items():
            if WatchedColumn(name, False) not in known and name != schema.options.time:
                given[WatchedColumn(name, False)] = ~np.isnan(numbers)
        for name, levels in rows.categories.items():
            if WatchedColumn(name, True) not in known and name not in times:
                given[WatchedColumn(name, True)] = levels.codes >= 0
        firsts = sorted((int(present.argmax()), field) for field, present in given.items() if present.any())
        return {field: first for first, field in firsts[: max(self._most_columns - len(known), 0)]}

    def _places(self, keys: Levels | None, count: int, *, grows: bool) -> Ints:
        if keys is None:
            return np.zeros(count, np.int64)
        return self._keys.number(keys, np.full(count, grows)) + 1

    def _cells(self, rows: Rows, *, grows: bool) -> tuple[Floats, Ints]:
        """As the kernel takes them."""
        cells = np.full((-(-len(self.fields) // LANES) * LANES, len(rows)), np.nan)
        for own, (name, is_category) in zip(cells, self.fields, strict=False):
            if not is_category:
                own[:] = rows.numbers.get(name, np.nan)
        levels = np.zeros((len(rows), len(self._levels)), np.int64)
        for own, (name, vocabulary) in zip(levels.T, self._levels.items(), strict=True):
            if (column := rows.categories.get(name)) is not None:
                numbers = vocabulary.number(column, np.full(len(rows), grows))
                own[:] = np.where(column.codes < 0, 0, numbers + 1 + _OTHER_LEVELS)
        return cells.T.copy(), levels

    def _add(self, fields: list[WatchedColumn]) -> None:
        self.fields += fields
        for name, is_category in fields:
            if is_category:
                self._levels[name] = Vocabulary(MOST_LEVELS)
        largest = Normals.blank(1, len(self.fields), len(self._levels), MOST_LEVELS)
        self._keys.cap = MOST_BYTES // sum(array.nbytes for array in largest)

    def _in_use(self) -> tuple[int, int]:
        """Of the places for keys, and for levels."""
        return len(self._keys) + 1, 1 + _OTHER_LEVELS + max(map(len, self._levels.values()), default=0)

    def _make_room(self) -> None:
        (keys, levels), (had_keys, _, had_levels) = self._in_use(), self._normals.counts.shape
        if keys > had_keys or levels > had_levels or len(self.fields) > self._normals.incidents.shape[1]:
            blank = Normals.blank(capacity(keys), len(self.fields), len(self._levels), capacity(levels))
            self._normals = Normals(**copy_into(blank._asdict(), self._normals._asdict()))
        self._generations = grown(self._generations, keys)

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        keys, levels = self._in_use()
        arrays = {name: array[:keys] for name, array in self._normals._asdict().items()}
        arrays |= {"counts": arrays["counts"][:, :, :levels], "generations": self._generations[:keys]}
        named = {name: vocabulary.names for name, vocabulary in self._levels.items()}
        return {"fields": self.fields, "levels": named, "keys": self._keys.names}, arrays

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        self._keys, self._generations = Vocabulary(0, names["keys"]), arrays["generations"]
        self._add([WatchedColumn(*field) for field in names["fields"]])
        self._levels = {name: Vocabulary(MOST_LEVELS, names["levels"][name]) for name in self._levels}
        self._make_room()
        copy_into(self._normals._asdict(), {name: arrays[name] for name in Normals._fields})


def _in_lanes(cells: Floats) -> Packed:
    return packed(cells.reshape(len(cells), cells.shape[1] // LANES, LANES))
