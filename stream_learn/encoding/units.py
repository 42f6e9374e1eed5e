"""Where `--by` keys differ much in size, each key's labels are learnt in units of its own.

    label as learnt = (y - the key's centre) / the key's spread

Or else the noise of the large keys would swamp the small ones. A key's unit follows the mean and deviation of
its first labels, and then stands still, so that the key's own weights have something to settle on. It moves
again when that deviation has changed threefold, and those weights then start again.

Keys that are alike do better without, since so few labels tell a mean badly. So units are taken up only once
the keys' sizes are found to differ, and the learners then start again.
"""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import LARGEST, Arrays, Floats, Rec, RecArray, grown, rec_dtype
from stream_learn.base.kernel import inlined, kernel
from stream_learn.encoding.encoded import Encoded

YOUNG = 16  # labels, which tell a key's unit and its size. More tell them better, and later
MEMORY = 256.0  # labels, of a key's mean and deviation
FARTHEST = 10.0  # units, at which a label is clipped for those
MOVED = 3.0  # times its unit that a key's deviation must be, or the reverse
UNLIKE = 3.0  # the keys' mean size over their harmonic mean size, as of two that differ tenfold

KEY = rec_dtype(
    generation="i8",
    count="f8",
    average="f8",
    variance="f8",
    centre="f8",
    spread="f8",
    last="f8",  # label
    steps="f8",  # from one label to another that differs, up to `YOUNG`
    size="f8",  # the sum of their logarithms, which one large label hardly moves
)
ALL_KEYS = rec_dtype(
    in_use="i8",
    negative="i8",  # whether any label has been
    sized="f8",  # keys
    sizes="f8",
    inverses="f8",  # of those
    count="f8",  # of the labels, over which the next two are means. They are the unit of a row without a key
    centre="f8",
    spread="f8",
)
_CENTRE, _SPREAD, _FLOOR, _LABEL = range(4)


class Conversion(NamedTuple):
    """From what models say of some rows, to the data's own units."""

    table: Floats  # [row, field]

    def restore(self, rows: RecArray) -> None:
        rows["y"] = self.table[:, _LABEL]

    def applied(self, said: Floats, part: slice = slice(None)) -> Floats:
        """The other way, for `[row, 1]` of these rows. A key that has never varied has only its centre."""
        centres, spreads = self.table[part, [_CENTRE]], self.table[part, [_SPREAD]]
        return (said - centres) / np.where(spreads > 0, spreads, np.inf)

    def undo(self, said: Floats, *, floored: bool = True) -> None:
        """In place, for `[row, ...]`."""
        centres, spreads, floors, _ = np.expand_dims(self.table.T, tuple(range(2, said.ndim + 1)))
        said[...] = np.maximum(centres + spreads * said, floors if floored else -np.inf)


class Units:
    _keys: RecArray
    _all: RecArray

    def __init__(self) -> None:
        self.restore({"keys": np.zeros(1, KEY), "all": np.zeros(1, ALL_KEYS)})

    def convert(self, encoded: Encoded) -> Conversion:
        """Put the labels in their keys' units, and mark a row after which the learners must start again."""
        rows = encoded.rows
        self._keys = grown(self._keys, rows["key"][rows["given"] > 0].max(initial=0) + 1)
        table = np.empty((len(rows), 4))
        _convert(self._keys, self._all, rows, table)
        return Conversion(table)

    def of(self, key: int) -> tuple[float, float]:
        """The centre and the spread for the key with this index plus 1."""
        if not self._all["in_use"][0]:
            return 0.0, 1.0
        unit = self._keys[key] if key < len(self._keys) and self._keys["count"][key] else self._all[0]
        return float(unit.centre), float(unit.spread)

    def dump(self) -> Arrays:
        return {"keys": self._keys, "all": self._all}

    def restore(self, arrays: Arrays) -> None:
        self._keys, self._all = arrays["keys"].view(KEY), arrays["all"].view(ALL_KEYS)


@inlined
def _take(key: Rec, y: float) -> bool:
    """Return whether the key's unit has moved."""
    key.count += 1
    young = key.count <= YOUNG or key.variance == 0
    distance = y - key.average
    if not young:
        distance = min(max(distance, -FARTHEST * key.spread), FARTHEST * key.spread)
    share = 1.0 / min(key.count, MEMORY)
    key.average += share * distance
    key.variance = (1 - share) * (key.variance + share * distance * distance)
    deviation = np.sqrt(key.variance)
    if not young and key.spread / MOVED < deviation < key.spread * MOVED:
        return False
    key.centre = key.average
    key.spread = deviation if deviation > 0 or key.count > 1 else abs(y) / 2
    return True


@inlined
def _size_up(key: Rec, keys: Rec, y: float) -> bool:
    """Return whether the keys have just turned out to be unlike."""
    step = abs(y - key.last)
    key.last = y
    if key.count == 1 or step == 0 or key.steps == YOUNG:
        return False
    key.steps += 1
    key.size += np.log(step)
    if key.steps < YOUNG:
        return False
    size = np.exp(key.size / YOUNG)
    keys.sized += 1
    keys.sizes += size
    keys.inverses += 1.0 / size
    return bool(keys.sizes * keys.inverses > UNLIKE * keys.sized**2)


@kernel
def _convert(table: RecArray, all_keys: RecArray, rows: RecArray, out: Floats) -> None:
    keys = all_keys[0]
    for i, row in enumerate(rows):
        key = table[row.key if row.key < len(table) else 0]
        known = row.key < len(table) and key.generation == row.generation and key.count > 0
        out[i, _CENTRE], out[i, _SPREAD], out[i, _FLOOR], out[i, _LABEL] = 0.0, 1.0, -np.inf, row.y
        if keys.in_use:
            out[i, _CENTRE] = key.centre if known else keys.centre
            out[i, _SPREAD] = key.spread if known else keys.spread
            out[i, _FLOOR] = -np.inf if keys.negative else 0.0
        if row.given == 0:
            continue

        y = min(max(row.y, -LARGEST), LARGEST)
        if not known:
            key.generation = row.generation
            key.count = key.average = key.variance = key.steps = key.size = 0.0
        moved = _take(key, y)
        keys.negative |= y < 0
        keys.count += 1
        keys.centre += (key.centre - keys.centre) / keys.count
        keys.spread += (key.spread - keys.spread) / keys.count
        if not keys.in_use and _size_up(key, keys, y):
            keys.in_use = row.restarts = True
        if keys.in_use:
            row.y = (y - key.centre) / key.spread if key.spread > 0 else 0.0
            row.new_unit = moved
