"""What a column of cells means. Arrow reads the usual spellings, and `values` each distinct other one."""

import contextlib
import hashlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_learn.base.arrays import Bools, Floats, Ints
from stream_learn.data import times, values
from stream_learn.data.cells import flags, only, plain, present
from stream_learn.data.rows import Levels
from stream_learn.data.times import DAY, Order, Part
from stream_learn.data.values import Mark

_USUAL_NUMBER = {".": r"^-?\d+(\.\d+)?([eE][+-]?\d+)?$", ",": r"^-?\d+(,\d+)?([eE][+-]?\d+)?$"}
_NO_ROWS: Ints = np.empty(0, np.intp)
_NO_NAMES = pa.nulls(0, pa.string())
_USUAL_BLANKS = ("", "NA", "N/A", "?", "null", "NULL")
_ISO_DATE, _ISO_CLOCK = r"[12]\d{3}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_NAIVE, _ZONED = rf"^{_ISO_DATE}({_ISO_CLOCK})?$", rf"^{_ISO_DATE}{_ISO_CLOCK}(Z|[+-]\d\d:\d\d)$"
_UNTIDY_LEVEL = r"[^ -~]|^[ +]| $|^-0|^-?\d*\.\d*([eE].*)?$|^-?\d+[eE][+-]"
_WORDS = [*values.MISSING, *values.BOOLEANS]
_FEW = 32  # cells, for which Python is quicker than Arrow, which compiles a pattern at every call
_LONGEST_LEVEL = 200  # bytes
PART_NAMES = {
    "hour": [str(hour) for hour in range(24)],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "month": [str(month) for month in range(1, 13)],
}


def numbers(cells: pa.Array, decimal: Mark | None = None, missing: Sequence[str] = ()) -> tuple[Floats, Ints]:
    """The column as finite numbers or NaN, and the rows that hold neither a number nor a blank."""
    cells = plain(cells)
    strays = _NO_ROWS
    if cells.type == pa.string():
        found = _usual_numbers(cells, decimal or ".")
        found, strays = _read_the_rest(found, cells, lambda text: values.number(text, decimal), missing)
    else:
        found = _floats(cells)
        if np.count_nonzero(np.isinf(found)):
            found = np.where(np.isinf(found), np.nan, found)
    if missing:
        found = np.where(np.isin(found, [values.number(token, decimal) for token in missing]), np.nan, found)
    return found, strays


def _usual_numbers(text: pa.StringArray, decimal: Mark) -> Floats:
    """The cells that are plainly numbers, by the cheapest of three ways that works."""
    if decimal == "." and (found := _all_numbers(text)) is not None:
        return found
    text = pc.ascii_trim_whitespace(text)
    text = only(text, ~flags(pc.is_in(text, pa.array(_USUAL_BLANKS))))
    if decimal == "." and (found := _all_numbers(text)) is not None:
        return found
    usual = only(text, flags(pc.match_substring_regex(text, _USUAL_NUMBER[decimal])))
    return _floats(pc.replace_substring(usual, ",", ".") if decimal == "," else usual)


def _all_numbers(text: pa.StringArray) -> Floats | None:
    try:
        _floats(text[:64])  # a cast that fails in many rows is slow to say so
        return _floats(text)
    except pa.ArrowInvalid:
        return None


def _floats(cells: pa.Array) -> Floats:
    if cells.type == pa.int64():  # Arrow's cast takes far longer to begin
        return cells.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    floats = cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False)
    return floats.to_numpy(zero_copy_only=False)


def _read_the_rest(
    found: Floats, text: pa.StringArray, read: Callable[[str], float], missing: Sequence[str]
) -> tuple[Floats, Ints]:
    finite = np.isfinite(found)
    if np.count_nonzero(finite) + text.null_count == len(text):
        return found, _NO_ROWS
    rest = np.flatnonzero(~finite & present(text))
    found = found.copy()
    found[rest] = _each_distinct(text.take(rest), read, np.float64)
    unread = rest[np.isnan(found[rest])]
    blank = _each_distinct(text.take(unread), lambda cell: values.is_blank(cell, missing), np.bool_)
    return found, unread[~blank]


def _each_distinct(text: pa.StringArray, function: Callable[[str], Any], dtype: type) -> NDArray[Any]:
    encoded = text.dictionary_encode()
    results: NDArray[Any] = np.array([function(cell) for cell in encoded.dictionary.to_pylist()], dtype)
    return results[encoded.indices.to_numpy()]


def seconds(
    cells: pa.Array,
    order: Order | None = None,
    missing: Sequence[str] = (),
    zone: str | None = None,
    *,
    dated: bool = True,
) -> tuple[Floats, Ints]:
    """Dates, or times of day, in seconds, and the rows that hold neither such nor a blank."""
    text = plain(cells).cast(pa.string())
    if missing:
        text = only(text, ~flags(pc.is_in(text, pa.array(missing, pa.string()))))
    found = _iso_seconds(text, zone) if dated else np.full(len(text), np.nan)
    return _read_the_rest(
        found, text, lambda cell: times.seconds(values.trim(cell), order, zone, dated=dated), missing
    )


def _iso_seconds(text: pa.StringArray, zone: str | None) -> Floats:
    """The cells that are plainly ISO 8601."""
    found = np.full(len(text), np.nan)
    for pattern, named in ((_NAIVE, None), (_ZONED, "UTC")):
        iso = flags(pc.match_substring_regex(text, pattern))
        with contextlib.suppress(pa.ArrowInvalid):  # such as 30 February
            micros = text.filter(iso).cast(pa.timestamp("us", named)).cast(pa.int64()).to_numpy()
            whole = micros // 10**6
            ahead = times.offsets(whole, None if named else zone, local=True)
            found[iso] = whole - ahead + micros % 10**6 / 1e6
        if iso.all():
            break
    return found


def calendar(moments: Floats, part: Part) -> Levels:
    """One part of each local time, as a category."""
    known: Bools = ~np.isnan(moments)
    whole = np.floor(np.where(known, moments, 0).clip(-times.FAR, times.FAR)).astype(np.int64)
    if part == "hour":
        codes = whole % DAY // 3600
    elif part == "weekday":
        codes = (whole // DAY + 3) % 7  # 1970 began on a Thursday
    else:
        codes = whole.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12
    return Levels(np.where(known, codes, -1), pa.array(PART_NAMES[part]))


def names(cells: pa.Array, missing: Sequence[str] = ()) -> pa.StringArray:
    """Each cell's level, or null."""
    cells = plain(cells)
    text = cells if cells.type == pa.string() else cells.cast(pa.string())
    if cells.type != pa.int64() and not _are_few_and_tidy(text):
        words = pc.is_in(pc.ascii_lower(text), pa.array(_WORDS))
        untidy = flags(pc.or_(words, pc.match_substring_regex(text, _UNTIDY_LEVEL)))
        if untidy.any():
            tidied = [values.level(cell) for cell in cells.filter(untidy).to_pylist()]
            text = pc.replace_with_mask(text, pa.array(untidy), pa.array(tidied, pa.string()))
    if missing:
        tokens = pa.array([values.level(token) for token in missing], pa.string())
        text = only(text, ~flags(pc.is_in(text, tokens)))
    return text


def _are_few_and_tidy(text: pa.StringArray) -> bool:
    if len(text) > _FEW:
        return False
    cells = [cell for cell in text.to_pylist() if cell is not None]
    return not any(cell.lower() in _WORDS or re.search(_UNTIDY_LEVEL, cell) for cell in cells)


def levels(cells: pa.Array, missing: Sequence[str] = ()) -> Levels:
    """The column as categories."""
    cells = plain(cells)
    if cells.null_count == len(cells):
        return Levels(np.full(len(cells), -1, np.int32), _NO_NAMES)
    if len(cells) == 1 and not (name := names(cells, missing)).null_count:  # as in most requests
        return Levels(np.zeros(1, np.int32), name)
    raw = cells.dictionary_encode()
    tidy = names(raw.dictionary, missing)
    codes = (raw.indices.fill_null(-1) if raw.null_count else raw.indices).to_numpy()
    if tidy.equals(raw.dictionary):
        return Levels(codes, tidy)
    merged = Levels.of(tidy)
    return Levels(np.append(merged.codes, -1)[codes], merged.names)


def shortened(column: Levels) -> Levels:
    """Each long name cut short and told apart by a hash, since a model keeps the names that it meets."""
    if column.names.get_total_buffer_size() <= _LONGEST_LEVEL:
        return column
    if not (long := flags(pc.greater(pc.binary_length(column.names), _LONGEST_LEVEL))).any():
        return column
    short = [
        f"{name[:40]}…{hashlib.sha256(name.encode()).hexdigest()[:16]}"
        for name in column.names.filter(long).to_pylist()
    ]
    return Levels(column.codes, pc.replace_with_mask(column.names, pa.array(long), pa.array(short)))
