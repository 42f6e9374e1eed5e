"""The fast way through a long, clean table: polars reads its columns of fractions straight into floats.

That takes half the time of text and a cast. Whole numbers stay text, since they may be codes such as 007.
"""

import numpy as np
import pyarrow as pa

from stream_learn.data.batch import Batch, Places
from stream_learn.data.styles import mark_of


def fractions_in(batch: Batch) -> frozenset[str]:
    """The columns that plainly hold numbers with a decimal point."""
    return frozenset(name for name, cells in batch.columns.items() if mark_of(cells[:200]) == ".")


def parse_typed(block: bytes, delimiter: str, names: list[str], fractions: frozenset[str]) -> Batch | None:
    """The records of a block without quotes, or None if any line or number in it is unusual."""
    import polars as pl

    schema = {f"c{i}": pl.Float64 if name in fractions else pl.String for i, name in enumerate(names)}
    try:
        frame = pl.read_csv(block, has_header=False, schema=schema, separator=delimiter, quote_char=None)
    except pl.exceptions.PolarsError:
        return None
    delimiters = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(delimiter))
    if delimiters != len(frame) * (len(names) - 1):  # polars pads a short line without a word
        return None
    columns = {name: series.rechunk().to_arrow() for name, series in zip(names, frame, strict=True)}
    for name in columns.keys() - fractions:
        columns[name] = columns[name].cast(pa.string())
    return Batch(Places.counted(0, len(frame)), columns)
