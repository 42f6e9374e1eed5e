"""Lays out one row at a time, without building a batch for it.

A *plain* row has only numbers and levels that have all been seen. It needs no normaliser and adds no slot, so
its values go straight into a prepared row, and then through the same kernels as any batch.
"""

import struct
from collections.abc import Collection, Mapping
from functools import partial
from math import isfinite
from operator import itemgetter
from typing import Any

import numpy as np

from stream_learn.data import values
from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.encoded import ENTRY
from stream_learn.encoding.encoder import Encoder
from stream_learn.encoding.slots import column_code
from stream_learn.schema import Schema

_MOST_LAYOUTS = 1000
_MOST_LEVELS = 100_000


class _Layout:
    """The entries of a row with these keys. Numbers come first and then categories, as in a batch."""

    def __init__(self, numbers: dict[Any, int], categories: list[Any]) -> None:
        """The `numbers` are keys, with their slots."""
        entries, of_numbers = np.zeros(1 + len(numbers) + len(categories), ENTRY), slice(1, 1 + len(numbers))
        entries["level"] = True
        entries["level"][of_numbers], entries["slot"][of_numbers] = False, list(numbers.values())
        entries["raw"][entries["level"]] = [1.0, *(column_code(str(key)) for key in categories)]
        self.entries = entries.view(np.uint8).data
        self.numbers = itemgetter(*numbers) if len(numbers) > 1 else lambda x: [x[key] for key in numbers]
        self.categories = list(enumerate(categories, of_numbers.stop))
        self.slots: Any = entries["slot"].data
        self.raws: Any = entries["raw"][of_numbers].data
        self.packed = np.zeros(len(numbers)).data  # `struct` cannot leave gaps between them as they are
        self.pack = partial(struct.Struct(f"{len(numbers)}d").pack_into, self.packed, 0)


class PlainRows:
    def __init__(self, encoder: Encoder, needed: Collection[str] = ()) -> None:
        """A row that lacks one of the `needed` columns is not plain."""
        self._encoder, self._needed = encoder, set(needed)
        self._layouts: dict[tuple[Any, ...], _Layout] = {}
        self._levels: dict[tuple[Any, type, Any], int] = {}
        self._keys: tuple[Any, ...] | None = None  # of the latest row
        self._layout: _Layout
        self._asked: Mapping[Any, Any] | None = None  # the latest row, unless that was to be learnt
        self._filled: dict[Any, Any] | None = None  # a copy of the row whose numbers the layout holds

    def lay_out(self, x: Mapping[Any, Any], to_learn: bool = False) -> memoryview | None:
        """The bytes of the row's entries, which are good until the next. None if it is not plain.

        A row is often learnt just after it was predicted, and then it is not read again. Another one that
        equals it is, since 0.0 equals -0.0.
        """
        if type(x) is not dict and not isinstance(x, Mapping):
            return None
        try:
            if not (to_learn and x is self._asked and x == self._filled):
                self._fill(x)
            self._asked = None if to_learn else x
            layout = self._layout
            for at, name in layout.categories:
                key = name, type(x[name]), x[name]
                layout.slots[at] = self._levels.get(key) or self._level(key)
        except (TypeError, ValueError, ArithmeticError, LookupError, struct.error):
            return None
        return layout.entries

    def _fill(self, x: Mapping[Any, Any]) -> None:
        self._filled = None
        if (keys := tuple(x)) != self._keys:
            self._layout = self._layouts.get(keys) or self._prepare(keys)
            self._keys = keys
        layout = self._layout
        numbers = layout.numbers(x)
        total = sum(numbers, 0.0)  # which fails for text, decimals and durations
        if not isfinite(total):
            raise ValueError(total)
        layout.pack(*numbers)
        layout.raws[:] = layout.packed
        if type(total) is float:  # else one may be an array, and change in place
            self._filled = {**x}

    def _level(self, key: tuple[Any, type, Any]) -> int:
        level = values.level(key[2]) if isinstance(key[2], str | int | np.integer) else None
        if level is None or (slot := self._encoder.slots.find(f"{key[0]}={level}")) is None:
            raise LookupError(key)
        if len(self._levels) < _MOST_LEVELS:
            self._levels[key] = slot
        return slot

    def _prepare(self, keys: tuple[Any, ...]) -> _Layout:
        schema, ordered = self._encoder.schema, sorted(keys, key=str)
        columns = {key: schema.columns.get(str(key)) for key in ordered if schema.is_feature(str(key))}
        numeric, categories = (
            [key for key, column in columns.items() if column and column.kind == kind and not column.parts]
            for kind in ("number", "category")
        )
        slots = {key: slot for key in numeric if (slot := self._encoder.slots.find(str(key))) is not None}
        names = set(map(str, keys))
        if min(len(slots) + len(categories), len(names)) < len(keys) or self._needed - names:
            raise LookupError(keys)
        if len(self._layouts) >= _MOST_LAYOUTS:
            self._layouts.clear()
        return self._layouts.setdefault(keys, _Layout(slots, categories))


def as_rows(x: Mapping[Any, Any], schema: Schema) -> Rows:
    """A row that is known to be plain, as the normaliser would give it."""
    rows = Rows(np.full(1, np.nan), np.zeros(1))
    for name, value in ((str(key), value) for key, value in x.items()):
        if schema.columns[name].kind == "number":
            rows.numbers[name] = np.array([value], np.float64)
        else:
            rows.categories[name] = Levels.of([values.level(value)])
    return rows
