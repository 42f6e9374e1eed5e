"""A table with its history: for a key and a time, the cells that it had then.

A *version* is what a key holds from some time on, or its deletion. Versions lie in *layers*, each sorted by
key and time. New ones make a layer of their own, and layers of a like size are merged, so there are few.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stream_learn.base.arrays import Bools, Floats, Ints
from stream_learn.base.kernel import kernel
from stream_learn.data.cells import either, unify

_NONE = -1
_FEW = 100_000  # versions, which are not worth sweeping


class VersionLayer(NamedTuple):
    keys: Ints  # their hashes
    times: Floats
    deleted: Bools
    cells: dict[str, pa.Array]

    def only(self, chosen: Ints) -> "VersionLayer":
        cells = {name: self.cells[name].take(chosen) for name in sorted(self.cells)}
        return VersionLayer(self.keys[chosen], self.times[chosen], self.deleted[chosen], cells)

    def cells_at(self, places: Ints, blank: Bools) -> dict[str, pa.Array]:
        if len(places) == 1 and not blank[0]:  # as for most requests. This copy takes a fraction of a `take`
            return {name: pa.concat_arrays([it.slice(places[0], 1)]) for name, it in self.cells.items()}
        own = pa.array(places, mask=blank if blank.any() else None)
        return {name: column.take(own) for name, column in self.cells.items()}


class Versions:
    """One thread may add to it while others look up."""

    def __init__(self, packed: Ints | None = None) -> None:
        """A `dump` is unpacked only when it is needed."""
        self._packed = packed
        self._unpacked: list[VersionLayer] | None = [] if packed is None else None
        self._swept = 0  # how many it had then

    @property
    def _layers(self) -> list[VersionLayer]:
        if self._unpacked is None:
            self._unpacked = _unpacked(self._packed)
        return self._unpacked

    def unpack(self) -> None:
        """Now, and for good, where there will be no `dump`."""
        self._unpacked, self._packed = self._layers, None

    def __len__(self) -> int:
        return sum(len(layer.keys) for layer in self._layers)

    @property
    def bytes(self) -> int:
        arrays = (it for layer in self._layers for it in (*layer[:3], *layer.cells.values()))
        return sum(it.nbytes for it in arrays)

    def add(self, new: VersionLayer, horizon: float) -> None:
        """Of two at one time, the later stands. What had been replaced by `horizon` may be forgotten."""
        layers = [*self._layers, _merged([new])]
        while len(layers) > 1 and len(layers[-2].keys) <= 2 * len(layers[-1].keys):
            layers[-2:] = [_merged(layers[-2:])]
        if horizon > -np.inf and len(self) > max(2 * self._swept, _FEW):
            layers = [_since(_merged(layers), horizon)]
            self._swept = len(layers[0].keys)
        self._unpacked, self._packed = [it for it in layers if len(it.keys)], None
        if len(layers[-1].keys) > _FEW:
            pa.default_memory_pool().release_unused()

    def find(self, keys: Ints, times: Floats) -> tuple[Bools, dict[str, pa.Array]]:
        """Which of these keys it held at these times, and their cells."""
        layers = self._layers
        owners, places = np.full(len(keys), _NONE), np.zeros(len(keys), np.int64)
        latest, held = np.full(len(keys), -np.inf), np.zeros(len(keys), np.bool_)
        for number, layer in enumerate(layers):
            found = np.empty(len(keys), np.int64)
            _search(layer.keys, layer.times, keys, times, found)
            newer = np.flatnonzero((found != _NONE) & (layer.times[found] >= latest))
            at = found[newer]
            owners[newer], places[newer] = number, at
            latest[newer], held[newer] = layer.times[at], ~layer.deleted[at]
        cells: dict[str, pa.Array] = {}
        for number in set(owners[held].tolist()):
            for name, column in layers[number].cells_at(places, ~held | (owners != number)).items():
                cells[name] = either(cells.get(name), column)
        return held, cells

    def whole(self) -> VersionLayer | None:
        """All in one layer, which does not depend on how they came."""
        if len(self._layers) > 1:
            self._unpacked = [_merged(self._layers)]
        return next(iter(self._layers), None)

    def dump(self) -> Ints:
        """A compressed Arrow stream, which is made again only after a change."""
        if self._packed is None:
            self._packed = _packed(self.whole())
        return self._packed


def _merged(layers: Sequence[VersionLayer]) -> VersionLayer:
    """A column at a time, to spare memory."""
    keys, times, deleted = (np.concatenate([layer[field] for layer in layers]) for field in range(3))
    order = np.lexsort((times, keys))
    this, following = order[:-1], order[1:]
    replaced = (keys[this] == keys[following]) & (times[this] == times[following])
    order, cells = np.delete(order, np.flatnonzero(replaced)), {}
    for name in sorted({name for layer in layers for name in layer.cells}):
        parts = [it.cells[name] if name in it.cells else pa.nulls(len(it.keys)) for it in layers]
        cells[name] = pa.concat_arrays(unify(parts)).take(order)
    return VersionLayer(keys[order], times[order], deleted[order], cells)


def _since(layer: VersionLayer, horizon: float) -> VersionLayer:
    old = layer.times <= horizon
    replaced = np.append((layer.keys[:-1] == layer.keys[1:]) & old[1:], False)
    return layer.only(np.flatnonzero(~(replaced | (old & layer.deleted))))


def _packed(layer: VersionLayer | None) -> Ints:
    if layer is None:
        return np.zeros(0, np.uint8)
    table = pa.record_batch([*layer[:3], *layer.cells.values()], [*layer._fields[:3], *layer.cells])
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_batch(table)
    pa.default_memory_pool().release_unused()
    return np.frombuffer(sink.getvalue(), np.uint8)


def _unpacked(packed: Ints | None) -> list[VersionLayer]:
    if packed is None or not len(packed):
        return []
    table = pa.ipc.open_stream(pa.py_buffer(packed)).read_next_batch()
    keys, times, deleted = (it.to_numpy(zero_copy_only=False, writable=True) for it in table.columns[:3])
    cells = dict(zip(table.schema.names[3:], table.columns[3:], strict=True))
    return [VersionLayer(keys, times, deleted, cells)]


@kernel
def _search(keys: Ints, times: Floats, asked: Ints, moments: Floats, found: Ints) -> None:
    """For each asked key, its last version that is not after its moment."""
    for row in range(len(asked)):
        key, low, high = asked[row], 0, len(keys)
        while low < high:
            middle = (low + high) // 2
            if keys[middle] < key or (keys[middle] == key and times[middle] <= moments[row]):
                low = middle + 1
            else:
                high = middle
        found[row] = low - 1 if low and keys[low - 1] == key else _NONE
