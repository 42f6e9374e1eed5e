"""Lagged values: the only past that a run keeps, and only as deep as its lags reach."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, Rec, RecArray, capacity, grown, rec_dtype
from stream_learn.base.durations import seconds
from stream_learn.base.errors import InputError
from stream_learn.base.kernel import inlined, kernel
from stream_learn.data.rows import Levels, Rows
from stream_learn.data.vocabulary import Vocabulary
from stream_learn.features.expression import Lag
from stream_learn.features.keys import KeyIndexes

MAX_CELLS = 1 << 27
"""Values kept over all keys. Lags that need more are refused."""

_MAX_LEVELS = 10_000
_TIME, _NUMBER, _VALUES = range(3)  # of a line in a ring. Its number is among the rows of all keys
_TAP = rec_dtype(column="i8", rows="i8", seconds="f8", of_label="?")


class _NewRows(NamedTuple):
    keys: Ints
    takes_over: Bools
    times: Floats
    usual_times: Floats
    held_back: Ints
    values: Floats  # [column, row]


class Lags:
    """A ring of recent rows for each key.

    A lag by duration is the value in the key's latest row that is at least that old. Where that row had
    no value, the last one before it stands in. A key's clock runs backwards only to undo rows that
    leapt ahead of most others. A label that the timeline still holds back is missing.
    """

    def __init__(self, lags: Sequence[Lag], target: str, categories: set[str]) -> None:
        self.lags, self._target = list(lags), target
        self.columns = sorted({lag.column for lag in lags})
        self.levels = {name: Vocabulary(_MAX_LEVELS) for name in self.columns if name in categories}
        self._taps = np.zeros(len(lags), _TAP)
        for tap, lag in zip(self._taps, lags, strict=True):
            tap["column"], tap["of_label"] = self.columns.index(lag.column), lag.column == target
            if isinstance(lag.by, int):
                tap["rows"] = lag.by
            else:
                tap["seconds"] = seconds(lag.by)
        depth = int(self._taps["rows"].max(initial=1))
        self.most_keys = _most_keys(depth * (_VALUES + len(self.columns)))
        if not self.most_keys:
            raise InputError(f"A lag of {depth:,} rows needs too much memory. Shorten it.")
        self._behind = np.zeros(1)  # the most seconds that a row has lain behind its key's clock
        self.rings = np.zeros((1, depth, _VALUES + len(self.columns)))
        self.counts = np.zeros(1, np.int64)  # the rows of each key,
        self.seen = np.zeros(1, np.int64)  # and of all

    @property
    def disordered(self) -> bool:
        """Whether this process has met a row so late that a lag by duration read its future."""
        durations = self._taps["seconds"]
        return bool((self._behind > durations[durations > 0]).any())

    def add_columns(self, rows: Rows, keys: KeyIndexes, held_back: Ints, usual_times: Floats | None) -> None:
        """Give the rows a column for each lag. A key without an index has no past.

        `usual_times` are those of most rows, as each of these arrives. Without them, nothing is remembered.
        """
        advance = usual_times is not None
        values = np.array([self._values(rows, name, advance) for name in self.columns])
        found = np.full((len(self.lags), len(rows)), np.nan)
        room = capacity(max(int(keys.indexes.max(initial=0)) + 1, len(self.rings)))
        self._check_room(room * self.rings[0].size)
        self.rings, self.counts = grown(self.rings, room), grown(self.counts, room)
        usual = np.full(len(rows), np.inf) if usual_times is None else usual_times
        new, done = _NewRows(keys.indexes, keys.takes_over, rows.times(), usual, held_back, values), 0
        while done < len(rows):
            state = self.rings, self.counts, self.seen, self._behind
            done = _look_back(*state, self._taps, new, found, done, advance)
            if done < len(rows):
                self._check_room(2 * self.rings.size)
                self.rings = self._refitted(self.rings, self.columns, 2 * self.rings.shape[1])
        for lag, column in zip(self.lags, found, strict=True):
            if lag.column in self.levels:
                names = pa.array(self.levels[lag.column].names, pa.string())
                rows.categories[str(lag)] = Levels(np.nan_to_num(column, nan=-1).astype(np.int32), names)
            else:
                rows.numbers[str(lag)] = column

    def _check_room(self, cells: int) -> None:
        if cells > MAX_CELLS:
            raise InputError(
                f"{self.lags[self._taps['seconds'].argmax()]} spans over {self.rings.shape[1] // 2:,} rows "
                "of one key, which needs too much memory. Shorten it, lag by rows, or lower --max-keys."
            )

    def _values(self, rows: Rows, name: str, advance: bool) -> Floats:
        column = rows.y if name == self._target else rows.numbers.get(name, rows.categories.get(name))
        if isinstance(column, Levels):
            numbers = self.levels[name].number(column, np.full(len(rows), advance))
            return np.where(numbers < 0, np.nan, numbers)
        return np.full(len(rows), np.nan) if column is None else column

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        names = {name: vocabulary.names for name, vocabulary in self.levels.items()}
        return names, {"rings": self.rings, "counts": self.counts, "seen": self.seen}

    def restore(self, names: dict[str, Any], arrays: Arrays, columns: list[str]) -> None:
        """The dump is of these `columns`. What it lacks, of columns or of depth, is missing."""
        self.levels |= {
            name: Vocabulary(_MAX_LEVELS, names[name]) for name in names.keys() & self.levels.keys()
        }
        self.counts, self.seen = arrays["counts"], arrays["seen"]
        stored = arrays["rings"]
        fits = columns == self.columns and stored.shape[1] >= self.rings.shape[1]
        self.rings = stored if fits else self._refitted(stored, columns, self.rings.shape[1])

    def _refitted(self, old: Floats, columns: list[str], least_depth: int) -> Floats:
        """Row n of a key is at n modulo the depth. Lines that hold no row are older than any."""
        old_depth = old.shape[1]
        depth = max(least_depth, old_depth)
        rings = np.full((len(old), depth, self.rings.shape[2]), np.nan)
        rings[:, :, _TIME] = -np.inf
        fields = {_TIME: _TIME, _NUMBER: _NUMBER}
        for name in set(self.columns) & set(columns):
            fields[_VALUES + self.columns.index(name)] = _VALUES + columns.index(name)
        keys = np.arange(len(old))[:, None]
        numbers = self.counts[:, None] - np.arange(1, old_depth + 1)
        for field, old_field in fields.items():
            rings[keys, numbers % depth, field] = old[keys, numbers % old_depth, old_field]
        rings[self.counts == 0] = 0.0  # as if the room for those keys had yet to be made
        return rings


def _most_keys(cells_each: int) -> int:
    """A power of two, as the rings' room is."""
    return capacity(MAX_CELLS // cells_each + 1) // 2 if cells_each <= MAX_CELLS else 0


@inlined
def _row_for(tap: Rec, ring: Floats, count: int, now: float) -> int:
    """The number of the key's row that a lag reads, or -1."""
    oldest = max(count - len(ring), 0)
    if tap.rows:
        return int(count - tap.rows)
    low, high = oldest, count
    while low < high:
        middle = (low + high) // 2
        if ring[middle % len(ring), _TIME] <= now - tap.seconds:
            low = middle + 1
        else:
            high = middle
    return low - 1 if low > oldest else -1


@inlined
def _clock(ring: Floats, count: int, time: float, plausible: float, longest: float) -> float:
    """The time of the key's last row. A row of a `plausible` time first sets right those that leapt ahead."""
    depth = len(ring)
    last = ring[(count - 1) % depth, _TIME] if count else -np.inf
    if not (longest and time <= plausible < last and time < last - longest):
        return float(last)
    first, oldest = count - 1, max(count - depth, 0)
    while first > oldest and ring[(first - 1) % depth, _TIME] > plausible:
        first -= 1
    mended = max(time, ring[(first - 1) % depth, _TIME]) if first > oldest else time
    for number in range(first, count):
        ring[number % depth, _TIME] = mended
    return float(mended)


@inlined
def _remember(ring: Floats, count: int, now: float, number: int, values: Floats, row: int) -> None:
    line, previous = ring[count % len(ring)], ring[(count - 1) % len(ring)]
    line[_TIME], line[_NUMBER] = now, number
    for column in range(len(values)):
        value = values[column, row]
        line[_VALUES + column] = previous[_VALUES + column] if count and np.isnan(value) else value


@kernel
def _look_back(
    rings: Floats,
    counts: Ints,
    seen: Ints,
    behind: Floats,
    taps: RecArray,
    new: _NewRows,
    found: Floats,
    first: int,
    advance: bool,
) -> int:
    """Return how many rows are done, which is fewer than all if the rings must be deepened first."""
    depth, longest = rings.shape[1], 0.0
    for tap in taps:
        longest = max(longest, tap.seconds)
    for i in range(first, len(new.keys)):
        key, time = new.keys[i], new.times[i]
        if key < 0:
            seen[0] += advance
            continue
        if new.takes_over[i]:
            counts[key] = 0
        ring, count = rings[key], counts[key]
        last = _clock(ring, count, time, new.usual_times[i] + longest, longest)
        now = time if time > last else last
        if last - time > behind[0]:
            behind[0] = last - time
        still_needed = depth == 1 or ring[(count + 1) % depth, _TIME] > last - longest
        if advance and longest and count >= depth and still_needed:
            return i
        for t, tap in enumerate(taps):
            number = _row_for(tap, ring, count, now)
            if number < 0:
                continue
            past = ring[number % depth]
            if not (tap.of_label and past[_NUMBER] >= seen[0] - new.held_back[i]):
                found[t, i] = past[_VALUES + tap.column]
        if advance:
            _remember(ring, count, now, seen[0], new.values, i)
            counts[key] += 1
            seen[0] += 1
    return len(new.keys)
