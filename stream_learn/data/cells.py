"""Arrow columns of raw cells: making them, and joining two types without changing a meaning."""

import contextlib
from collections.abc import Sequence
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_learn.base.arrays import Bools, Floats
from stream_learn.data.values import spell

_TYPES = {float: pa.float64(), int: pa.int64(), str: pa.string(), bool: pa.bool_()}
_PLAIN = {kind.id for kind in (pa.null(), *_TYPES.values())}
_PACKED_FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])
_FLOAT_TAG = 0xCB
_MANY = 100  # values or rows, from which MessagePack is worth its start
_NUMERIC = {pa.int64(), pa.float64()}


def array_of(values: Sequence[Any]) -> pa.Array:
    """A column of Python values. Where no one type holds them all exactly, it holds their spellings."""
    if (floats := _all_floats(values)) is not None:  # the usual column, without the fixed cost of `pa.array`
        return _float_array(floats)
    types = set(map(type, values)) - {NoneType}
    if not types:
        return pa.nulls(len(values))
    if types == {int, float}:
        types = {float}
    if len(types) == 1 and (common := _TYPES.get(types.pop())) is not None:
        with contextlib.suppress(pa.ArrowInvalid, OverflowError, UnicodeError):
            return pa.array(values, common)
    spelt = (spell(value) for value in values)
    return pa.array([text and text.encode(errors="replace") for text in spelt], pa.string())


def float_columns(rows: Sequence[Any], keys: Sequence[str]) -> list[pa.Array] | None:
    """The columns of structs whose fields have these keys, if there are many and all hold floats."""
    if len(rows) < _MANY or set(map(type, msgspec.structs.astuple(rows[0]))) != {float}:
        return None
    gaps = [len(msgspec.msgpack.encode(key)) for key in keys]
    gaps[0] += len(msgspec.msgpack.encode(rows[0])) - sum(gaps) - len(keys) * _PACKED_FLOAT.itemsize
    columns = _through_msgpack(rows, gaps)
    return columns and list(map(_float_array, columns))


def _float_array(floats: Floats) -> pa.Array:
    return pa.Array.from_buffers(pa.float64(), len(floats), [None, pa.py_buffer(floats)])


def _all_floats(values: Sequence[Any]) -> Floats | None:
    if len(values) < _MANY or type(values[0]) is not float:
        return np.fromiter(values, np.float64, len(values)) if set(map(type, values)) == {float} else None
    columns = _through_msgpack(values, [0])
    return columns[0] if columns else None


def _through_msgpack(items: Sequence[Any], gaps: Sequence[int]) -> list[Floats] | None:
    """Each item's floats in columns, if MessagePack writes every item as these gaps with a float after each.

    It checks and copies many floats seven times as fast as numpy does.
    """
    try:
        packed = msgspec.msgpack.encode(items)
    except (TypeError, ValueError, OverflowError):
        return None
    header, ends = 3 if len(items) < 2**16 else 5, np.cumsum(np.add(gaps, _PACKED_FLOAT.itemsize))
    if len(packed) != header + len(items) * ends[-1]:
        return None
    starts = header + ends - _PACKED_FLOAT.itemsize
    columns = [np.ndarray(len(items), _PACKED_FLOAT, packed, start, ends[-1:]) for start in starts]
    if not all((column["tag"] == _FLOAT_TAG).all() for column in columns):
        return None
    return [column["value"].astype(np.float64) for column in columns]


def plain(cells: pa.Array) -> pa.Array:
    """The column as null, bool, int64, float64 or string, which are all that the normaliser knows."""
    kind = cells.type
    if kind.id in _PLAIN:
        return cells
    if pa.types.is_dictionary(kind):
        return plain(cells.dictionary).take(cells.indices)
    if pa.types.is_floating(kind):
        return cells.cast(pa.float64())
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return cells.cast(pa.int64())
    if pa.types.is_duration(kind):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pc.divide(cells.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        naive = cells.cast(pa.timestamp(kind.unit)) if pa.types.is_timestamp(kind) else cells
        text = pc.replace_substring_regex(naive.cast(pa.string()), r"\.0+$", "")
        return pc.binary_join_element_wise(text, "Z", "") if getattr(kind, "tz", None) else text
    if not pa.types.is_decimal(kind):
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return cells.cast(pa.string())
    return array_of(cells.to_pylist())


def unify(columns: Sequence[pa.Array]) -> list[pa.Array]:
    """The columns in one type."""
    if len({cells.type for cells in columns}) == 1:
        return list(columns)
    columns = [plain(cells) for cells in columns]
    types = {cells.type for cells in columns} - {pa.null()}
    if len(types) <= 1 or types == _NUMERIC:
        common = types.pop() if len(types) == 1 else pa.float64()
        with contextlib.suppress(pa.ArrowInvalid):  # an integer too long for a float
            return [cells.cast(common) for cells in columns]
    return [_spelt(cells) for cells in columns]


def _spelt(cells: pa.Array) -> pa.Array:
    if cells.type == pa.float64():
        return pa.array(map(spell, cells.to_pylist()), pa.string())
    return cells.cast(pa.string())


def either(first: pa.Array | None, second: pa.Array | None) -> pa.Array | None:
    """Each row's cell of `first`, or where that is null, of `second`."""
    if first is None or first.null_count == len(first):
        return first if second is None else second
    return first if second is None else pc.coalesce(*unify([plain(first), plain(second)]))


def only(cells: pa.Array, keep: Bools) -> pa.Array:
    """The column with null in every row that is not to be kept."""
    return cells if keep.all() else cells.take(pa.array(np.arange(len(keep)), mask=~keep))


def present(cells: pa.Array) -> Bools:
    """Which cells are not null."""
    return flags(cells.is_valid()) if cells.null_count else np.ones(len(cells), np.bool_)


def flags(mask: pa.BooleanArray) -> Bools:
    """A condition as a numpy array, in which null is false."""
    return (mask.fill_null(False) if mask.null_count else mask).to_numpy(zero_copy_only=False)
