"""Gives columns, levels and `--by` keys their places in the arrays, and runs the kernel on them."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_learn.alarms.anomaly import relations, scoring
from stream_learn.alarms.anomaly.bounds import FARTHEST
from stream_learn.alarms.anomaly.incidents import VERDICT
from stream_learn.alarms.anomaly.normals import Layout, Normals, Sight
from stream_learn.alarms.week import hours_of
from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, RecArray, capacity, copy_into, grown
from stream_learn.data.rows import Levels, Rows
from stream_learn.data.vocabulary import Vocabulary
from stream_learn.schema import Schema

MOST_BYTES = 1 << 29  # of all keys' normals. Further keys share one
MOST_LEVELS = 1022  # of a category. Further ones count as one level

_OTHER_LEVELS = 1  # their place among the counts, after that of all rows


class Judged(NamedTuple):
    verdicts: RecArray
    strange: Floats  # [row, column]


class Field(NamedTuple):
    name: str
    is_category: bool


class Detector:
    """Columns are numbered as their first values come. The first normal is for rows without a key."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.fields: list[Field] = []
        self._levels: dict[str, Vocabulary] = {}
        self._keys, self._generations = Vocabulary(0), np.zeros(1, np.int64)
        self.normals = Normals.blank(1, 0, 0, 0, 0)
        self._lay_out()

    @property
    def is_full(self) -> bool:
        return len(self._keys) >= self._keys.cap

    def learn(self, rows: Rows, hours: Floats) -> RecArray:
        """Score each row, and then learn it. Return the verdicts."""
        verdicts = np.zeros(len(rows), VERDICT)
        firsts = self._first_rows(rows)
        for start, stop in pairwise(sorted({0, *firsts.values(), len(rows)})):
            if new := sorted(field for field, first in firsts.items() if first == start):
                self.fields += new
                self._lay_out()
            part = rows if stop - start == len(rows) else rows[start:stop]
            keys = self._places(rows.key_names and rows.key_names[start:stop], len(part), grows=True)
            generations = None if rows.generations is None else rows.generations[start:stop]
            cells = self._cells(part, grows=True)
            self._make_room()
            self._learn(keys, generations, hours[start:stop], cells, verdicts[start:stop])
        return verdicts

    def _learn(
        self, keys: Ints, generations: Ints | None, hours: Floats, cells: Floats, verdicts: RecArray
    ) -> None:
        """A key that takes another's place begins with a blank normal."""
        renewals = set() if generations is None else self._renewals(keys, generations)
        for start, stop in pairwise(sorted({0, *renewals, len(keys)})):
            if start in renewals:
                for array in self.normals:
                    array[keys[start]] = 0
            part = slice(start, stop)
            verdicts[part] = self._run(
                self.normals, scoring.LEARN, keys[part], hours[part], cells[part]
            ).verdicts

    def _renewals(self, keys: Ints, generations: Ints) -> set[int]:
        later = np.flatnonzero((keys > 0) & (generations > self._generations[keys]))
        np.maximum.at(self._generations, keys[later], generations[later])
        return set(later[np.unique(generations[later], return_index=True)[1]].tolist())

    def ask(self, rows: Rows, recent: RecArray, *, in_turn: bool) -> Judged:
        """Score rows that come after what is `recent`. If they come `in_turn`, they move that on."""
        keys = self._places(rows.key_names, len(rows), grows=False)
        normals, mode = self.normals._replace(recent=recent), scoring.FOLLOW if in_turn else scoring.ASK
        return self._run(normals, mode, keys, hours_of(rows, self._schema), self._cells(rows, grows=False))

    def _run(self, normals: Normals, mode: int, keys: Ints, hours: Floats, cells: Floats) -> Judged:
        judged = Judged(np.zeros(len(keys), VERDICT), np.zeros(cells.shape))
        scoring.score(normals, self._layout, self._sight, mode, keys, hours, cells, *judged)
        return judged

    def _first_rows(self, rows: Rows) -> dict[Field, int]:
        """Of each new column, the first with a value. Times are no columns here, nor are their parts."""
        known, schema = set(self.fields), self._schema
        times = {f"{name}.{part}" for name, column in schema.columns.items() for part in column.parts}
        given: dict[Field, Bools] = {}
        for name, numbers in rows.numbers.items():
            if Field(name, False) not in known and name != schema.options.time:
                given[Field(name, False)] = ~np.isnan(numbers)
        for name, levels in rows.categories.items():
            if Field(name, True) not in known and name not in times:
                given[Field(name, True)] = levels.codes >= 0
        return {field: int(present.argmax()) for field, present in given.items() if present.any()}

    def _places(self, keys: Levels | None, count: int, *, grows: bool) -> Ints:
        if keys is None:
            return np.zeros(count, np.int64)
        return self._keys.number(keys, np.full(count, grows)) + 1

    def _cells(self, rows: Rows, *, grows: bool) -> Floats:
        cells = np.full((len(self.fields), len(rows)), np.nan)
        for own, (name, is_category) in zip(cells, self.fields, strict=True):
            if not is_category:
                own[:] = rows.numbers.get(name, np.nan)
            elif (levels := rows.categories.get(name)) is not None:
                numbers = self._levels[name].number(levels, np.full(len(rows), grows))
                own[:] = np.where(levels.codes < 0, np.nan, numbers + 1 + _OTHER_LEVELS)
        return np.ascontiguousarray(cells.T.clip(-FARTHEST, FARTHEST))

    def _lay_out(self) -> None:
        is_category = np.array([field.is_category for field in self.fields], np.bool_)
        places = np.where(is_category, np.cumsum(is_category) - 1, -1)
        self._layout = Layout(places, np.flatnonzero(~is_category)[: relations.MOST_COLUMNS].copy())
        self._sight = Sight.of(self._layout)
        for name, of_levels in self.fields:
            if of_levels:
                self._levels.setdefault(name, Vocabulary(MOST_LEVELS))
        largest = Normals.blank(1, *self._shape()[1:-1], MOST_LEVELS)
        self._keys.cap = MOST_BYTES // sum(array.nbytes for array in largest)

    def _shape(self) -> tuple[int, int, int, int, int]:
        """That is in use."""
        levels = 1 + _OTHER_LEVELS + max(map(len, self._levels.values()), default=0)
        return len(self._keys) + 1, len(self.fields), len(self._layout.related), len(self._levels), levels

    def _make_room(self) -> None:
        keys, columns, related, categories, levels = self._shape()
        had_keys, _, had_levels = self.normals.counts.shape
        if keys > had_keys or levels > had_levels or columns > self.normals.columns.shape[1]:
            blank = Normals.blank(capacity(keys), columns, related, categories, capacity(levels))
            self.normals = Normals(**copy_into(blank._asdict(), self.normals._asdict()))
        self._generations = grown(self._generations, keys)

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        keys, *_, levels = self._shape()
        arrays = {name: array[:keys] for name, array in self.normals._asdict().items()}
        arrays |= {"counts": arrays["counts"][:, :, :levels], "generations": self._generations[:keys]}
        named = {name: vocabulary.names for name, vocabulary in self._levels.items()}
        return {"fields": self.fields, "levels": named, "keys": self._keys.names}, arrays

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        self.fields = [Field(*field) for field in names["fields"]]
        self._levels = {name: Vocabulary(MOST_LEVELS, levels) for name, levels in names["levels"].items()}
        self._keys, self._generations = Vocabulary(0, names["keys"]), arrays["generations"]
        self._lay_out()
        blank = self.normals._asdict()
        self.normals = Normals(
            **{name: np.ascontiguousarray(arrays[name]).view(it.dtype) for name, it in blank.items()}
        )
