"""Tells a row that is delivered again. It has the id and the cells of one of the last `REMEMBERED` rows.

A table's row is told by its id alone, which is its key. Where labels may come apart from their rows, the
label is no part of a row, so that one which comes again may bring it.
"""

from functools import lru_cache

import numpy as np

from stream_learn.base import hash_table
from stream_learn.base.arrays import Arrays, Bools, Ints, grown
from stream_learn.base.hash_table import ABSENT
from stream_learn.base.hashing import hash_names, mix
from stream_learn.base.kernel import kernel
from stream_learn.data.cells import present
from stream_learn.data.rows import Levels, Rows

REMEMBERED = 1_000_000  # rows, at 8 bytes each in a snapshot


class Repeats:
    _seen: Ints
    _used: int
    _table: Ints

    def __init__(self, *, by_id_alone: bool, with_labels: bool) -> None:
        self._by_id_alone, self._with_labels = by_id_alone, with_labels
        self.restore({"fingerprints": np.zeros(0, np.uint64)})

    def among(self, read: Rows, is_row: Bools) -> Bools:
        """Which of these rows have come before. The others are remembered."""
        repeated = np.zeros(len(read), np.bool_)
        if read.ids is None:
            return repeated
        named = is_row & present(read.ids)
        fingerprints = self.fingerprints(read)[named]
        if self._used + len(fingerprints) > len(self._seen):
            self._rebuild(self.dump()["fingerprints"], len(fingerprints))
        found = np.empty(len(fingerprints), np.bool_)
        self._used = _look_up(self._table, self._seen, self._used, REMEMBERED, fingerprints, found)
        repeated[named] = found
        return repeated

    def fingerprints(self, read: Rows) -> Ints:
        """A missing cell adds nothing, so that it is all one whether a batch has its column."""
        ids = hash_names(read.ids)
        if self._by_id_alone:
            return ids
        beside = {"\0time": read.time, "\0key": read.keys, "\0y": read.y if self._with_labels else None}
        total = np.zeros(len(read), np.uint64)
        _add(total, ids, np.ones(len(read), np.bool_), _code("\0id"))
        for name, column in (read.numbers | read.categories | read.groups | beside).items():
            if isinstance(column, Levels):
                _add(total, _hashes(column), column.codes >= 0, _code(name))
            elif column is not None:
                _add(total, (column + 0.0).view(np.uint64), ~np.isnan(column), _code(name))  # -0 is 0
        for name, bags in read.bags.items():
            words = np.zeros(1 + len(bags.words), np.uint64)
            _add(words[1:], _hashes(bags.words), bags.words.codes >= 0, _code(name))
            total += np.diff(np.cumsum(words)[bags.bounds])
        return total

    def _rebuild(self, kept: Ints, room: int) -> None:
        self._seen, self._used = grown(kept.copy(), (len(kept) + room) * 5 // 4), len(kept)
        self._table = hash_table.of(kept, len(self._seen))

    def dump(self) -> Arrays:
        return {"fingerprints": self._seen[max(self._used - REMEMBERED, 0) : self._used]}

    def restore(self, arrays: Arrays) -> None:
        """The table is built when it is first needed."""
        self._seen, self._used = arrays["fingerprints"], len(arrays["fingerprints"])
        self._table = np.zeros(2, np.int32)


@lru_cache(maxsize=4096)
def _code(name: str) -> np.uint64:
    return np.uint64(hash_names([name])[0])


def _hashes(column: Levels) -> Ints:
    return np.append(hash_names(column.names), np.uint64(0))[column.codes]


@kernel
def _add(total: Ints, cells: Ints, present: Bools, code: np.uint64) -> None:
    for i in range(len(total)):
        if present[i]:
            total[i] += mix(cells[i] ^ code)


@kernel
def _look_up(table: Ints, seen: Ints, used: int, remembered: int, fingerprints: Ints, found: Bools) -> int:
    for i, fingerprint in enumerate(fingerprints):
        at = hash_table.find(table, seen, fingerprint)
        found[i] = at != ABSENT and at >= used - remembered
        if not found[i]:
            seen[used] = fingerprint
            hash_table.insert(table, seen, used)
            used += 1
    return used
