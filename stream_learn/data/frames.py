"""Batches from what a Python program holds: dicts, arrays, data frames and Arrow tables."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stream_learn.base.errors import InputError
from stream_learn.data import limits
from stream_learn.data.batch import Batch, Places, Reject
from stream_learn.data.cells import array_of, either, plain
from stream_learn.data.records import NESTED, Record, Unusable, batch_of, flatten, record_of, reject
from stream_learn.data.values import kind_of

_NOT_ARROW = ("Object", "Int128", "UInt128")  # types of Polars
_CATEGORIES = ("categor", "enum", "dictionary")  # how the types' names begin, in pandas, Polars and Arrow
_SPANS = ("period", "interval")  # types of pandas, which Arrow would turn to numbers or structs


def from_records(records: Sequence[Mapping[Any, Any]], first: int = 0) -> Batch:
    """A batch of dicts in any message form, with places counted from `first`."""
    return batch_of(list(map(judged, records)), first)


def judged(message: object) -> Record | Reject:
    """The record, or why it cannot be used."""
    try:
        return record_of(message)
    except Unusable as reason:
        return reject(reason, repr(message).encode(errors="replace"))


def from_frame(X: Any, y: Any = None, w: Any = None, names: Sequence[str] | None = None) -> Batch:
    """A batch of (x, y) pairs. `X` is a data frame or a 2-D array, whose columns may be given `names`."""
    X = dense(collected(X))
    size = len(X)
    envelope = {name: _column(cells) for name, cells in (("y", y), ("weight", w)) if cells is not None}
    for name, cells in envelope.items():
        if len(cells) != size:
            raise InputError(f"X has {size} rows but {name} has {len(cells)}. Pass one for each row.")
    if w is not None and envelope["weight"].null_count:  # a lost weight is refused, not taken for 1
        envelope["weight"] = either(envelope["weight"], pa.array(np.full(size, np.nan)))
    return Batch(Places.counted(0, size), frame_columns(X, names), envelope, np.ones(size, np.bool_))


def is_frame(X: Any) -> bool:
    """Whether it is one of those that `collected` gives."""
    return isinstance(X, pa.Table) or _is(X, "pandas", "DataFrame") or _is(X, "polars", "DataFrame")


def collected(X: Any) -> Any:
    """The rows of a lazy frame or of a stream of Arrow batches. Else `X` itself."""
    if _is(X, "polars", "LazyFrame"):
        return X.collect()
    is_column = isinstance(X, pa.ChunkedArray) or hasattr(X, "dtype")
    return pa.table(X) if hasattr(X, "__arrow_c_stream__") and not (is_frame(X) or is_column) else X


def _is(X: Any, library: str, kind: str) -> bool:
    """It cannot be of a library that nobody has imported."""
    return isinstance(X, getattr(sys.modules.get(library), kind, ()))


def frame_columns(X: Any, names: Sequence[str] | None = None) -> dict[str, pa.Array]:
    """The columns of a data frame or a 2-D array, flattened as a JSON message's are."""
    cells = list(map(_cells, _columns(X)))
    names = names or (column_names(X) if is_frame(X) else array_names(len(cells)))
    try:
        return _flat_columns(zip(names, cells, strict=True), limits.NESTING)
    except Unusable as reason:
        raise InputError(f"The rows cannot be used: {reason}.") from None


def has_names(X: Any) -> bool:
    """Whether it is a frame whose columns go by texts, and not by numbers as pandas' may."""
    return isinstance(X, pa.Table) or (is_frame(X) and all(isinstance(it, str) for it in X.columns))


def column_names(X: Any) -> list[str]:
    """A frame's, as distinct texts."""
    return distinct(X.column_names if isinstance(X, pa.Table) else map(str, X.columns))


def category_names(X: Any) -> list[str]:
    """Those of a frame's `column_names` whose type is a category."""
    kinds = X.schema.types if isinstance(X, pa.Table) else X.dtypes
    named = zip(column_names(X), kinds, strict=True)
    return [name for name, kind in named if str(kind).lower().startswith(_CATEGORIES)]


def array_names(width: int) -> list[str]:
    return [f"x{number}" for number in range(1, width + 1)]


def index_columns(X: Any) -> dict[str, pa.Array]:
    """The levels of a pandas index that have a name of their own or hold times, named as in Parquet."""
    if not _is(X, "pandas", "DataFrame"):
        return {}
    taken, columns = set(column_names(X)), {}
    for number, name in enumerate(X.index.names):
        level = X.index.get_level_values(number)
        if name is None and len(level) and kind_of(level[0]) == "time":
            name = f"__index_level_{number}__"
        if name is not None and str(name) not in taken:
            columns[str(name)] = _column(level)
    return columns


def dense(X: Any) -> Any:
    """A sparse matrix with its zeros written out, since they are values and not gaps. Else `X` itself."""
    if not hasattr(X, "toarray"):
        return X
    if math.prod(X.shape) > limits.DENSE_CELLS:
        raise InputError(f"A sparse matrix is taken up to {limits.DENSE_CELLS:,} cells. Pass it in slices.")
    return X.toarray()


def width_of(values: Any, axis: int = 0) -> int | None:
    """How many values a row has, or with `axis=1` an array's rows, unless they are named."""
    if isinstance(values, list | tuple):
        return width_of(values[0]) if axis and values else len(values) or None
    shape: Any = values.shape if isinstance(values, np.ndarray) or hasattr(values, "toarray") else ()
    return int(shape[-1]) if len(shape) == axis + 1 else None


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
        cells = cells if isinstance(cells, list) else whole(cells)
        if isinstance(cells, list):
            columns |= _flattened(name, cells)
        elif pa.types.is_struct(cells.type):
            inner = [f"{name}.{field.name}" for field in cells.type]
            columns |= _flat_columns(zip(inner, cells.flatten(), strict=True), depth - 1)
        elif pa.types.is_nested(cells.type):
            columns |= _flattened(name, cells.to_pylist(maps_as_pydicts="lossy"))
        else:
            columns[name] = plain(cells)
    return columns


def _flattened(name: str, items: list[Any]) -> dict[str, pa.Array]:
    if not any(issubclass(kind, NESTED) for kind in set(map(type, items))):
        return {name: array_of(items)}
    records = [Record(flatten({name: item}) if item is not None else {}) for item in items]
    if len(items) * len({key for record in records for key in record.cells}) > limits.MESSAGE_CELLS:
        raise Unusable(f"the lists in {name} make more than {limits.MESSAGE_CELLS:,} cells")
    return batch_of(records).columns


def _columns(X: Any) -> Iterable[Any]:
    if _is(X, "pandas", "DataFrame"):
        return (column for _, column in X.items())
    if _is(X, "polars", "DataFrame"):
        return (it.to_list() if str(it.dtype) in _NOT_ARROW else it.to_arrow() for it in X.iter_columns())
    return X.columns if isinstance(X, pa.Table) else _transposed(_matrix(X))


def _matrix(X: Any) -> Any:
    matrix = (
        np.asarray(X)
        if isinstance(X, np.ndarray) and not np.ma.is_masked(X)
        else np.array(X.tolist() if isinstance(X, np.ndarray) else X, dtype=object)
    )
    if matrix.ndim != 2:
        raise InputError(f"X must be a data frame or a 2-D array of rows, not of shape {matrix.shape}.")
    return matrix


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
    found = _cells(cells)
    return array_of(found) if isinstance(found, list) else plain(whole(found))


def _cells(column: Any) -> Any:
    """Arrow's form of a column, or a list if it holds Python's objects."""
    kind = str(getattr(column, "dtype", ""))
    if kind.startswith("Sparse"):
        return _cells(np.asarray(column))
    if kind == "category" and str(column.dtype.categories.dtype).startswith(_SPANS):
        # By the categories, since pandas lists (4, 8] as (4.0, 8.0] in a column that has a gap.
        spelt = [*map(str, column.dtype.categories), None]
        return [spelt[code] for code in getattr(column, "array", column).codes]
    if isinstance(column, list | tuple) or kind == "object" or kind.startswith(_SPANS):
        return list(column)
    try:
        return column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
    except pa.ArrowException:  # such as categories of mixed types
        return list(column)


def whole(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column in one piece."""
    if isinstance(cells, pa.Array):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
