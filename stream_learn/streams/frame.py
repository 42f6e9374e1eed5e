"""A pandas, Polars or Arrow frame as a source."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch, Position
from stream_learn.data.frames import category_names, collected, frame_columns, index_columns, is_frame
from stream_learn.data.hints import Hints, hinted
from stream_learn.data.records import Unusable
from stream_learn.formats.arrow import table_batches
from stream_learn.streams.files.source import between
from stream_learn.streams.source import FRAME, Source


class FrameSource(Source):
    """Its rows, counted from 0, and read as those of a Parquet file are."""

    address, name = FRAME, "frame"

    def __init__(self, frame: Any) -> None:
        self._frame = collected(frame)
        if not is_frame(self._frame):
            raise InputError(
                "A source is a path, a URL, or a pandas, Polars or Arrow frame, "
                f"not this {type(frame).__name__}."
            )
        self.columns = frame_columns(self._frame) | index_columns(self._frame)

    def batches(self, start: Position, stop: Position | None = None) -> Iterator[Batch]:
        hints = Hints(typed_categories=frozenset(category_names(self._frame)))
        try:
            for batch in between(table_batches(pa.table(self.columns)), start, stop):
                yield hinted(batch, hints)
        except Unusable as reason:
            raise InputError(f"Cannot read {FRAME}: {reason}.") from None

    def identity(self) -> dict[str, Any]:
        """The number of rows, and a checksum of their cells."""
        return self._identity

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return {"rows": len(self._frame), "crc32c": _checksum(self.columns)}

    def verify(self, identity: dict[str, Any]) -> None:
        """Accept the same rows, or the same with more after them."""
        if identity == self.identity():
            return
        first_rows = getattr(self._frame, "iloc", self._frame)[: identity["rows"]]
        if FrameSource(first_rows).identity() != identity:
            raise InputError(
                f"The data frame does not begin with the {identity['rows']:,} rows that the run has read. "
                "Put those first, or start a new run with out=, to which from_= carries the state over."
            )


def joined_frame(frame: Any) -> FrameSource:
    """A table for `join`. Its address tells its content, so that a run notices when it is given another."""
    source = FrameSource(frame)
    source.address = f"{FRAME} {source.identity()['crc32c']:08x}"
    return source


def _checksum(columns: Mapping[str, pa.Array]) -> int:
    """Blind to what appending rows may change: whole numbers turn to floats, and empty columns appear."""
    checksum = 0
    for name, cells in sorted(columns.items()):
        if cells.is_null(nan_is_null=True).false_count:
            for piece in (name.encode(), *_content(cells)):
                checksum = crc32c.crc32c(piece, checksum)
    return checksum


def _content(cells: pa.Array) -> tuple[Any, ...]:
    if cells.type == pa.int64():
        cells = cells.cast(pa.float64() if _fits_floats(cells) else pa.string())
    if cells.type == pa.float64():
        numbers = cells.to_numpy(zero_copy_only=False)
        return (np.where(np.isnan(numbers), np.nan, numbers).data,)  # NaN has many bit patterns
    texts = cells.cast(pa.string()).fill_null("")
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "")
    return pc.binary_length(texts).to_numpy().data, joined[0].as_buffer()


def _fits_floats(integers: pa.Array) -> bool:
    return all(abs(end) <= 2**53 for end in pc.min_max(integers).as_py().values())
