"""Lays out one row at a time, without building a batch for it.

A *plain* row has only numbers and levels that have all been seen. It needs no normaliser and adds no slot, so
its values go straight into a prepared row, and then through the same kernels as any batch.
"""

import struct
from collections.abc import Callable, Collection, Mapping
from functools import partial
from math import isfinite
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from stream_learn.data import values
from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.encoded import ENTRY, ROW, Encoded
from stream_learn.encoding.encoder import Encoder
from stream_learn.encoding.slots import column_code
from stream_learn.schema import Schema

_MOST_LAYOUTS = 1000
_MOST_LEVELS = 100_000
_LABEL_OFFSET = dict(ROW.fields or ())["y"][1]
_ENTRY, _LEVEL = "Qd8x", 1 << 48  # as `struct` writes an `ENTRY`: its slot and flags, and its `raw`


class _Layout(NamedTuple):
    """A prepared row for one set of keys."""

    numbers: Callable[[Mapping[Any, Any]], Any]
    among_numbers: slice  # of the `fields`
    categories: list[tuple[int, Any]]  # each one's place there, and its key
    fields: list[Any]
    write: Callable[..., None]
    encoded: Encoded


class PlainRows:
    """All that it gives share one row, so each is good until the next."""

    def __init__(self, encoder: Encoder, needed: Collection[str] = ()) -> None:
        """A row that lacks one of the `needed` columns is not plain."""
        self._encoder, self._needed, self._rows = encoder, set(needed), np.zeros(1, ROW)
        self._label: Any = np.ndarray(2, np.float64, self._rows, offset=_LABEL_OFFSET).data  # `y` and `given`
        self.clipped = self._rows["clipped"]  # once it has been scaled
        self._stop: Any = self._rows["stop"].data
        self._layouts: dict[tuple[Any, ...], _Layout] = {}
        self._levels: dict[tuple[Any, type, Any], int] = {}

    def lay_out(self, x: Mapping[Any, Any], y: float, weight: float) -> Encoded | None:
        """None if the row is not plain."""
        if type(x) is not dict and not isinstance(x, Mapping):
            return None
        keys = tuple(x)
        if not (layout := self._layouts.get(keys) or self._prepare(keys)):
            return None
        numbers, among_numbers, categories, fields, write, encoded = layout
        try:
            fields[among_numbers] = found = numbers(x)
            if not isfinite(sum(found, 0.0)):  # which fails for text, decimals and durations
                return None
            for at, name in categories:
                key = name, type(x[name]), x[name]
                fields[at] = self._levels.get(key) or self._level(key)
            write(*fields)
        except (TypeError, ValueError, OverflowError, LookupError, struct.error):
            return None
        self._label[0], self._label[1], self._stop[0] = y, weight, len(keys) + 1
        return encoded

    def _level(self, key: tuple[Any, type, Any]) -> int:
        level = values.level(key[2]) if isinstance(key[2], str | int | np.integer) else None
        if level is None or (slot := self._encoder.slots.find(f"{key[0]}={level}")) is None:
            raise LookupError(key)
        if len(self._levels) < _MOST_LEVELS:
            self._levels[key] = slot | _LEVEL
        return slot | _LEVEL

    def _prepare(self, keys: tuple[Any, ...]) -> _Layout | None:
        """Numbers come first and then categories, each in name order, as in a batch."""
        schema, ordered = self._encoder.schema, sorted(keys, key=str)
        columns = {key: schema.columns.get(str(key)) for key in ordered if schema.is_feature(str(key))}
        numeric, categories = (
            [key for key, column in columns.items() if column and column.kind == kind and not column.parts]
            for kind in ("number", "category")
        )
        slots = [self._encoder.slots.find(str(key)) for key in numeric]
        if len(numeric) + len(categories) < len(keys) or None in slots or self._needed - set(map(str, keys)):
            return None
        fields: list[Any] = [_LEVEL, 1.0, *(it for slot in slots for it in (slot, 0.0))]
        among_numbers, places = slice(3, len(fields), 2), range(len(fields), 2 * len(keys) + 2, 2)
        fields += [it for key in categories for it in (0, column_code(str(key)))]
        entries = np.zeros(1 + len(keys), ENTRY)
        write = partial(struct.Struct(_ENTRY * len(entries)).pack_into, entries.view(np.uint8).data, 0)
        numbers = itemgetter(*numeric) if len(numeric) > 1 else lambda x: [x[key] for key in numeric]
        if len(self._layouts) >= _MOST_LAYOUTS:
            self._layouts.clear()
        placed = list(zip(places, categories, strict=True))
        layout = _Layout(numbers, among_numbers, placed, fields, write, Encoded(self._rows, entries))
        return self._layouts.setdefault(keys, layout)


def as_rows(x: Mapping[Any, Any], schema: Schema) -> Rows:
    """A row that is known to be plain, as the normaliser would give it."""
    rows = Rows(np.full(1, np.nan), np.zeros(1))
    for name, value in ((str(key), value) for key, value in x.items()):
        if schema.columns[name].kind == "number":
            rows.numbers[name] = np.array([value], np.float64)
        else:
            rows.categories[name] = Levels.of([values.level(value)])
    return rows
