"""One row at a time, without building a batch for it.

A row whose columns and levels have all been seen needs no normaliser and adds no slot. So its values
go straight into a prepared row, and through the same kernels as any batch.
"""

from collections.abc import Callable, Mapping
from math import isfinite
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from stream_learn.base.arrays import Floats, Ints, RecArray
from stream_learn.base.kernel import bound
from stream_learn.base.lanes import packed
from stream_learn.data import values
from stream_learn.data.schema import Schema
from stream_learn.encoding.encoded import ENTRY, ROW
from stream_learn.encoding.scaling import scale_rows
from stream_learn.encoding.slots import column_code
from stream_learn.engine.models import Models
from stream_learn.learners.parts.mixer import BOTH

_MOST_LAYOUTS = 1000
_MOST_LEVELS = 100_000
_LABEL_OFFSET = dict(ROW.fields or ())["y"][1]


class _Layout(NamedTuple):
    """A prepared row for one set of keys, and views of the fields that change."""

    numbers: Callable[[Mapping[Any, Any]], Any]
    categories: list[Any]
    rows: RecArray
    entries: RecArray
    raw: Floats
    level_slots: Ints
    label: "memoryview[Any]"  # the row's `y` and `given`


class Shortcut:
    """Good until a class is added or the encoder's scales move: then make another."""

    def __init__(self, schema: Schema, models: Models) -> None:
        self._schema, self._encoder, [self._model] = schema, models.encoder, models.by_name.values()
        self._layouts: dict[tuple[Any, ...], _Layout | None] = {}
        self._levels: dict[tuple[Any, type, Any], int] = {}
        self._scale = bound(scale_rows, *models.encoder.scaling)
        self._forecasts = packed(np.zeros((1, models.outputs, self._model.lanes)))
        self._out = np.zeros((1, models.outputs))
        self._said = self._out[0].data

    def run(self, x: Mapping[Any, Any], y: float, weight: float) -> memoryview | None:
        """Predict the row, and learn it if it has a weight. None if it must go the long way."""
        if type(x) is not dict and not isinstance(x, Mapping):
            return None
        keys = tuple(x)
        if not (layout := self._layouts.get(keys) or self._lay_out(keys)):
            return None
        numbers, categories, rows, entries, raw, level_slots, label = layout
        try:
            found = numbers(x)
            if not isfinite(sum(found, 0.0)):  # which fails for text, decimals and durations
                return None
            raw[:] = found
            for i, name in enumerate(categories):
                key = name, type(x[name]), x[name]
                level_slots[i] = self._levels.get(key) or self._level(key)
        except (TypeError, ValueError, OverflowError, LookupError):
            return None
        label[0], label[1] = y, weight
        model, restarts = self._model, self._scale(rows, entries)
        model.forecast(rows, entries, self._forecasts)
        model.mix.fresh.mix(BOTH, rows, self._forecasts, self._out)
        if restarts:
            model.reset()
        return self._said

    def _level(self, key: tuple[Any, type, Any]) -> int:
        level = values.level(key[2]) if isinstance(key[2], str | int | np.integer) else None
        if level is None or (slot := self._encoder.slots.find(f"{key[0]}={level}")) is None:
            raise LookupError(key)
        if len(self._levels) < _MOST_LEVELS:
            self._levels[key] = slot
        return slot

    def _lay_out(self, keys: tuple[Any, ...]) -> _Layout | None:
        """Numbers come first and then categories, each in name order, as in a batch."""
        columns, ordered = self._schema.columns, sorted(keys, key=str)
        kinds = {key: columns[str(key)].kind if str(key) in columns else None for key in ordered}
        numeric, categories = (
            [key for key in ordered if kinds[key] == kind] for kind in ("number", "category")
        )
        slots = [self._encoder.slots.find(str(key)) for key in numeric]
        if self._model.learner.raw or len(numeric) + len(categories) < len(keys) or None in slots:
            return None
        rows, entries = np.zeros(1, ROW), np.zeros(1 + len(keys), ENTRY)
        among_numbers = slice(1, 1 + len(numeric))
        rows["stop"], entries["level"], entries["raw"] = len(entries), True, 1.0
        entries["level"][among_numbers], entries["slot"][among_numbers] = False, slots
        entries["raw"][among_numbers.stop :] = [column_code(str(key)) for key in categories]
        numbers = itemgetter(*numeric) if len(numeric) > 1 else lambda x: [x[key] for key in numeric]
        label = np.ndarray(2, np.float64, rows, offset=_LABEL_OFFSET).data
        if len(self._layouts) >= _MOST_LAYOUTS:
            self._layouts.clear()
        views = entries["raw"][among_numbers], entries["slot"][among_numbers.stop :], label
        return self._layouts.setdefault(keys, _Layout(numbers, categories, rows, entries, *views))
