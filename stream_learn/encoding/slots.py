"""Gives every feature a slot: a place in the learners' arrays."""

import logging
import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_learn.base import hash_table, hashing
from stream_learn.base.arrays import Bools, Floats, Ints, RecArray, capacity
from stream_learn.base.hash_table import ABSENT
from stream_learn.base.kernel import inlined, kernel
from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.encoded import ENTRY, INTERCEPT, ROW, Encoded

log = logging.getLogger(__name__)

SPREAD = 4
"""Once `cap` slots are named, the table grows to this many times `cap`. Hashed features share the rest."""

_NONE = -1


class _Cells(NamedTuple):
    """A batch's values, with its features numbered: numeric columns first, then levels and words."""

    numbers: Floats  # [column, row]
    codes: Ints  # [column, row]: the level's feature, or negative
    columns: Floats  # [column]: its code
    keys: Ints  # [row]: the `--by` key's feature, or negative
    bounds: Ints  # [bag, row]: where its words begin
    words: Ints  # their features
    bags: Floats  # [bag]: its code
    hashes: Ints  # [feature]
    known: Ints  # [feature], scratch: its slot, once that has been looked up
    present: Ints  # scratch: the feature behind each entry of a row


class _Given(NamedTuple):
    """What each row has beside its values."""

    labels: Floats
    weights: Floats
    grows: Bools  # whether it may add slots


class Slots:
    """A number has one slot, and a category one for each level, and a text one for each word.

    A slot is added at the first learnt row that has it: numbers, then categories, each in name order.
    With `by`, every entry but the words gets a copy, whose slot belongs to the row's key alone.
    """

    def __init__(self, cap: int, by: str | None) -> None:
        self.cap, self.by = cap, by
        self.restore(["intercept"], np.zeros(1, np.uint64), np.zeros(0, np.bool_))

    def restore(self, names: list[str], hashes: Ints, taken: Bools) -> None:
        self.names = list(names)
        self.taken = taken  # which of the hashed slots a learnt row has had
        self._hashes = hashes.copy()
        self._found: dict[str, int] = {}  # a slot is for good
        self._reserve(len(names))

    @property
    def hashes(self) -> Ints:
        return self._hashes[: len(self.names)]

    def __len__(self) -> int:
        return self.cap * SPREAD if len(self.names) == self.cap else len(self.names)

    def find(self, name: str) -> int | None:
        """The slot of a feature that has one of its own."""
        if name not in self._found:
            slot = _slot_of(self._table, self._hashes, hashing.hash_names([name]))
            if slot == ABSENT:
                return None
            self._found[name] = slot
        return self._found[name]

    def assign(self, rows: Rows, labels: Floats, grows: Bools) -> Encoded:
        """Lay the rows out as entries. Those marked in `grows` may add slots."""
        cells, levels = self._gather(rows)
        width = (1 + len(cells.numbers) + len(cells.codes)) * (2 if self.by else 1)
        encoded = Encoded(np.zeros(len(rows), ROW), np.empty(len(rows) * width + len(cells.words), ENTRY))
        if rows.key_indexes is not None:
            encoded.rows["key"] = rows.key_indexes + 1
            encoded.rows["generation"] = rows.generations
        per_key = int(np.count_nonzero(cells.keys >= 0)) * width // 2
        most = min(self.cap - len(self.names), len(cells.hashes) + per_key)
        if len(self.names) + most > len(self._hashes):
            self._reserve(len(self.names) + most)
        added = np.empty((most, 2), np.int64)
        given = _Given(np.array(labels, np.float64), np.array(rows.weight, np.float64), grows)
        used = _assign(cells, given, self._table, self._hashes, len(self.names), self.cap, added, *encoded)

        def name(feature: int) -> str:
            first, prefix, names = next(column for column in reversed(levels) if column[0] <= feature)
            return f"{prefix}{names[feature - first]}"

        for features in added[: used - len(self.names)].tolist():
            self.names.append("*".join(name(feature) for feature in features if feature != _NONE))
            if len(self.names) == self.cap:
                self.taken = np.zeros(len(self) - self.cap, np.bool_)
                log.log(
                    logging.INFO if rows.bags else logging.WARNING,  # words always outgrow it
                    f"{self.cap:,} features have slots of their own, which is the cap (--max-features). "
                    f"Further ones share {self.cap * (SPREAD - 1):,} slots by hashing.",
                )
        encoded = Encoded(encoded.rows, encoded.entries[: encoded.rows["stop"][-1] if len(rows) else 0])
        if len(self.names) == self.cap:
            _mark(self.taken, self.cap, grows, *encoded)
        return encoded

    def _gather(self, rows: Rows) -> tuple[_Cells, list[tuple[int, str, list[str]]]]:
        """The batch in the kernel's form, and for each column its first feature, prefix and names."""
        numeric = sorted(rows.numbers)
        columns = [(name, _in_use(column)) for name, column in sorted(rows.categories.items())]
        if self.by and rows.key_names is not None:
            columns.append((self.by, _in_use(rows.key_names)))
        levels = [(0, "", numeric)]
        hashes = [_hashes_of(tuple(numeric))]
        codes = np.full((len(rows.categories) + 1, len(rows)), _NONE, np.int32)
        for (name, column), features in zip(columns, codes, strict=False):
            first = levels[-1][0] + len(hashes[-1])
            np.add(column.codes, first, out=features, where=column.codes >= 0)
            levels.append((first, f"{name}=", column.names))
            hashes.append(hashing.hash_names(column.names, f"{name}="))
        bounds = np.zeros((len(rows.bags), len(rows) + 1), np.int64)
        words = [np.zeros(0, np.int32)]
        for (name, bags), own_bounds in zip(sorted(rows.bags.items()), bounds, strict=True):
            first = levels[-1][0] + len(hashes[-1])
            column = _in_use(bags.words)
            own_bounds[:] = bags.bounds + sum(map(len, words))
            words.append((column.codes + first).astype(np.int32))
            levels.append((first, f"{name}=", column.names))
            hashes.append(hashing.hash_names(column.names, f"{name}="))
        numbers = np.array([rows.numbers[name] for name in numeric]).reshape(len(numeric), len(rows))
        features = np.concatenate(hashes)
        scratch = np.full(len(features), _NONE), np.full(len(numbers) + len(codes), _NONE)
        own, bag_codes = (
            np.array(list(map(column_code, sorted(it))), np.float64) for it in (rows.categories, rows.bags)
        )
        texts = bounds, np.concatenate(words), bag_codes
        return _Cells(numbers, codes[:-1], own, codes[-1], *texts, features, *scratch), levels

    def _reserve(self, slots: int) -> None:
        room = capacity(slots)
        self._table = hash_table.of(self.hashes if len(self.names) > 1 else self.hashes[:0], room)
        self._hashes = np.pad(self.hashes, (0, room - len(self.names)))


_hashes_of = lru_cache(maxsize=16)(hashing.hash_names)


@lru_cache(maxsize=4096)
def column_code(name: str) -> int:
    """What the levels of one column have in common: a number from 2 to 65,535. The intercept has 1."""
    return 2 + zlib.crc32(name.encode()) % 65_534


def _in_use(column: Levels) -> Levels:
    """A few rows cut from a long column still have all its names, which need not be hashed."""
    if len(column.names) <= 2 * len(column):
        return column
    present = column.codes >= 0
    return Levels(np.where(present, np.cumsum(present) - 1, _NONE), column.names.take(column.codes[present]))


@kernel
def _slot_of(table: Ints, hashes: Ints, keys: Ints) -> int:
    return hash_table.find(table, hashes, keys[0])


@kernel
def _mark(taken: Bools, cap: int, grows: Bools, rows: RecArray, entries: RecArray) -> None:
    for i, row in enumerate(rows):
        if not grows[i]:
            continue
        for entry in entries[row.start : row.stop]:
            if entry.slot >= cap:
                taken[entry.slot - cap] = True


@inlined
def _find(key: np.uint64, grows: bool, table: Ints, hashes: Ints, used: int, cap: int) -> int:
    """The key's slot, which is `used` if it has just been added."""
    slot = hash_table.find(table, hashes, key)
    if slot != ABSENT:
        return slot
    if used == cap:
        return cap + hashing.scatter(hashing.pair(key, key)) % (cap * (SPREAD - 1))
    if not grows:
        return _NONE
    hashes[used] = key
    hash_table.insert(table, hashes, used)
    return used


@inlined
def _look_up(
    feature: int,
    grows: bool,
    features: Ints,
    known: Ints,
    table: Ints,
    hashes: Ints,
    used: int,
    cap: int,
    added: Ints,
) -> int:
    """Find the feature's slot for `known`, and return how many slots are then used."""
    known[feature] = _find(features[feature], grows, table, hashes, used, cap)
    if known[feature] == used < cap:
        added[0, 0] = _NONE
        added[0, 1] = feature
        return used + 1
    return used


@inlined
def _put(entries: RecArray, at: int, slot: int, level: bool, raw: float, to_shared: int) -> int:
    entry = entries[np.uint64(at)]
    entry.slot = slot
    entry.level = level
    entry.raw = raw
    entry.to_shared = to_shared
    entry.renewed = False
    return at + 1


@kernel
def _assign(
    cells: _Cells,
    given: _Given,
    table: Ints,
    hashes: Ints,
    used: int,
    cap: int,
    added: Ints,
    rows: RecArray,
    entries: RecArray,
) -> int:
    numbers, codes, columns, keys, bounds, words, bags, features, known, present = cells
    labels, weights, grows = given
    first = used
    end = 0
    for i in range(len(rows)):
        start = end
        key = np.int64(keys[i])
        end = _put(entries, end, INTERCEPT, True, 1.0, 0)
        for feature in range(len(numbers)):
            raw = numbers[feature, i]
            if np.isnan(raw):
                continue
            if known[feature] == _NONE:
                used = _look_up(
                    feature, grows[i], features, known, table, hashes, used, cap, added[used - first :]
                )
            if known[feature] != _NONE:
                if key >= 0:
                    present[end - start] = feature
                end = _put(entries, end, known[feature], False, raw, 0)
        for column in range(len(codes)):
            level = codes[column, i]
            if level < 0:
                continue
            if known[level] == _NONE:
                used = _look_up(
                    level, grows[i], features, known, table, hashes, used, cap, added[used - first :]
                )
            if known[level] != _NONE:
                present[end - start] = level
                end = _put(entries, end, known[level], True, columns[column], 0)

        if key >= 0:
            for j in range(end - start):  # the key's own copy of each entry so far
                crossed = hashing.pair(features[key], features[present[j]]) if j else features[key]
                slot = _find(crossed, grows[i], table, hashes, used, cap)
                if slot == used < cap:
                    added[used - first, 0] = key
                    added[used - first, 1] = present[j]
                    used += 1
                if slot != _NONE:
                    shared = entries[start + j]
                    end = _put(entries, end, slot, shared.level, shared.raw, end - start - j)
        for bag in range(len(bags)):
            for word in words[bounds[bag, i] : bounds[bag, i + 1]]:
                if known[word] == _NONE:
                    used = _look_up(
                        word, grows[i], features, known, table, hashes, used, cap, added[used - first :]
                    )
                if known[word] != _NONE:
                    end = _put(entries, end, known[word], True, bags[bag], 0)
        row = rows[i]
        row.start, row.stop, row.y, row.given = start, end, labels[i], weights[i]
    return used
