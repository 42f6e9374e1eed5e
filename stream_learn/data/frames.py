"""Batches from what a Python program holds: dicts, arrays, data frames and Arrow tables."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stream_learn.base.errors import InputError
from stream_learn.data import limits
from stream_learn.data.batch import Batch, Places, Reject
from stream_learn.data.cells import array_of, either, plain
from stream_learn.data.records import Record, Unusable, batch_of, flatten, record_of, reject


def from_records(records: Sequence[Mapping[Any, Any]], first: int = 0) -> Batch:
    """A batch of dicts in any message form, with places counted from `first`."""
    return batch_of([_record(record) for record in records], first)


def _record(message: object) -> Record | Reject:
    try:
        return record_of(message)
    except Unusable as reason:
        return reject(reason, repr(message).encode(errors="replace"))


def from_frame(X: Any, y: Any = None, w: Any = None) -> Batch:
    """A batch of (x, y) pairs. `X` is a data frame, or a 2-D array whose columns are named x1, x2, ..."""
    size = len(X)
    envelope = {name: _column(cells) for name, cells in (("y", y), ("weight", w)) if cells is not None}
    for name, cells in envelope.items():
        if len(cells) != size:
            raise InputError(f"X has {size} rows but {name} has {len(cells)}. Pass one for each row.")
    if w is not None and envelope["weight"].null_count:  # a lost weight is refused, not taken for 1
        envelope["weight"] = either(envelope["weight"], pa.array(np.full(size, np.nan)))
    return Batch(Places.counted(0, size), _frame_columns(X), envelope, np.ones(size, np.bool_))


def table_columns(table: pa.Table | pa.RecordBatch) -> dict[str, pa.Array]:
    """An Arrow table's columns, flattened as a JSON message's are."""
    return _flat_columns(zip(distinct(table.schema.names), table.columns, strict=True), limits.NESTING)


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a repeated one numbered as pandas does it.

    >>> distinct(["a", "b", "a"])
    ['a', 'b', 'a.1']
    """
    taken: dict[str, int] = {}
    for name in names:
        unique = name
        while unique in taken:
            taken[name] += 1
            unique = f"{name}.{taken[name]}"
        taken[unique] = 0
    return list(taken)


def _flat_columns(named: Iterable[tuple[str, Any]], depth: int) -> dict[str, pa.Array]:
    if depth == 0:
        raise Unusable(f"nested more than {limits.NESTING} deep")
    columns: dict[str, pa.Array] = {}
    for name, cells in named:
        cells = whole(cells)
        if pa.types.is_struct(cells.type):
            inner = [f"{name}.{field.name}" for field in cells.type]
            columns |= _flat_columns(zip(inner, cells.flatten(), strict=True), depth - 1)
        elif pa.types.is_nested(cells.type):
            items = cells.to_pylist(maps_as_pydicts="lossy")
            records = [Record(flatten({name: item}) if item is not None else {}) for item in items]
            if len(items) * len({key for record in records for key in record.cells}) > limits.MESSAGE_CELLS:
                raise Unusable(f"the lists in {name} make more than {limits.MESSAGE_CELLS:,} cells")
            columns |= batch_of(records).columns
        else:
            columns[name] = plain(cells)
    return columns


def _frame_columns(X: Any) -> dict[str, pa.Array]:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(X, pandas.DataFrame):
        names = distinct(map(str, X.columns))
        return {name: _column(cells) for name, (_, cells) in zip(names, X.items(), strict=True)}
    if hasattr(X, "__arrow_c_stream__"):
        return table_columns(pa.table(X))
    matrix = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    if matrix.ndim != 2:
        raise InputError(f"X must be a data frame or a 2-D array of rows, not of shape {matrix.shape}.")
    return {f"x{i}": _column(cells) for i, cells in enumerate(_transposed(matrix), 1)}


def _transposed(matrix: Any, block: int = 1024) -> Any:
    """Contiguous columns. Copying a few rows at a time stays in the cache, which is several times faster."""
    if matrix.flags.f_contiguous:
        return matrix.T
    columns = np.empty(matrix.shape[::-1], matrix.dtype)
    for start in range(0, len(matrix), block):
        columns[:, start : start + block] = matrix[start : start + block].T
    return columns


def _column(cells: Any) -> pa.Array:
    if isinstance(cells, np.ndarray) and cells.shape[1:] == (1,):
        cells = cells[:, 0]
    if getattr(cells, "ndim", 1) != 1:
        raise InputError(f"Labels and weights must be one value a row, not of shape {cells.shape}.")
    if isinstance(cells, list | tuple) or str(getattr(cells, "dtype", "")) == "object":
        return array_of(list(cells))
    return plain(whole(cells if isinstance(cells, pa.Array | pa.ChunkedArray) else pa.array(cells)))


def whole(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column in one piece."""
    if isinstance(cells, pa.Array):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
