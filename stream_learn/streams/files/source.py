"""A file as a source."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from stream_learn.data.batch import Batch, Places, Position
from stream_learn.data.errors import InputError
from stream_learn.data.options import FileOptions
from stream_learn.streams.source import Source


class FileSource(Source):
    """The records of a CSV file."""

    def __init__(self, path: str, options: FileOptions) -> None:
        if not Path(path).is_file():
            raise InputError(f"There is no file {path!r}. Check the path.")
        self.address, self.name = str(Path(path).resolve()), Path(path).name.partition(".")[0]

    def batches(self, start: Position, stop: Position | None = None) -> Iterator[Batch]:
        first, last = start.get(0, (0, 0))[0], 2**62 if stop is None else stop.get(0, (0, 0))[0]
        text = dict.fromkeys(csv.open_csv(self.address).schema.names, pa.string())
        at = 0
        for table in csv.open_csv(self.address, convert_options=csv.ConvertOptions(column_types=text)):
            batch = Batch(Places.counted(at, len(table)), dict(zip(text, table.columns, strict=True)))
            if at + len(batch) > first and at < last:
                yield batch.slice(max(first - at, 0), last - at)
            at += len(batch)
