"""The fast way through a long, clean table: polars reads its columns of numbers straight from the bytes.

That takes half the time of text and a cast. Whatever could mean something else as text stays text.
"""

import contextlib
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_learn.data.batch import Batch, Places
from stream_learn.data.styles import mark_of

Types = dict[str, type[int] | type[float]]


def number_types(columns: dict[str, pa.Array]) -> Types:
    """The columns of text that hold nothing but whole numbers, or numbers with a decimal point."""
    types: Types = {}
    for name, cells in columns.items():
        fractional = mark_of(cells[:200]) == "."
        with contextlib.suppress(pa.ArrowInvalid):
            for some in (cells[:64], cells):  # a cast that fails in many rows is slow to say so
                some.cast(pa.float64() if fractional else pa.int64())
            types[name] = float if fractional else int
    return types


def parse_typed(block: bytes, delimiter: str, names: list[str], types: Types) -> Batch | None:
    """The records of a block without quotes, or None if any line or number in it is unusual."""
    import polars as pl

    if int in types.values() and _has_codes(block, delimiter):
        types = {name: kind for name, kind in types.items() if kind is float}
    schema = pl.Schema({f"c{i}": types.get(name, str) for i, name in enumerate(names)})
    try:
        frame = pl.read_csv(block, has_header=False, schema=schema, separator=delimiter, quote_char=None)
    except pl.exceptions.PolarsError:
        return None
    delimiters = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(delimiter))
    if delimiters != len(frame) * (len(names) - 1):  # polars pads a short line without a word
        return None
    columns = {name: series.rechunk().to_arrow() for name, series in zip(names, frame, strict=True)}
    for name in columns.keys() - types:
        columns[name] = columns[name].cast(pa.string())
    return Batch(Places.counted(0, len(frame)), columns)


def _has_codes(block: bytes, delimiter: str) -> bool:
    """Whether a cell begins like 007, which as a category is not 7."""
    pattern = rf"(^|[\n{re.escape(delimiter)}])[ \t+-]*0\d"
    return bool(pc.match_substring_regex(pa.scalar(block), pattern).as_py())
