"""A file or standard input as a source."""

import contextlib
import io
import lzma
import re
import sys
import zlib
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch, Places, Position
from stream_learn.data.hints import Hints, hinted, hints_of
from stream_learn.data.limits import BATCH_ROWS
from stream_learn.data.records import Unusable
from stream_learn.schema.options import FileReading
from stream_learn.schema.styles import with_styles
from stream_learn.streams.files.ahead import ahead
from stream_learn.streams.files.formats import COMPRESSIONS, read_file
from stream_learn.streams.files.pinned import PinnedFile
from stream_learn.streams.source import Source

STDIN = "-"
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException, UnicodeError, Unusable)


class FileSource(Source):
    """The records of a file in any format that is read, counted from 0.

    Standard input and other pipes cannot be read again: their offsets count on from where a run stood.
    """

    def __init__(self, path: str, options: FileReading) -> None:
        self.options = options
        self._path = None if path == STDIN else Path(path).expanduser().absolute()
        self._reading: list[Generator[Batch, None, None]] = []
        self._file: PinnedFile | None = None  # unless it is a pipe
        self._identity: dict[str, Any] = {}
        if self._path is None:
            self.address, self.name, self.repeatable = STDIN, "stdin", False
            return
        with self._explained():
            if self._path.is_dir():
                raise InputError(f"{path} is a folder. Name one file in it.")
            if not self._path.exists():
                like_topic = re.search(r":\d+/", path)
                hint = f"If it is a topic, write kafka://{path}" if like_topic else "Check the path"
                raise InputError(f"There is no file {path}. {hint}.")
            self.repeatable = self._path.is_file()
            self._file = PinnedFile(self._path) if self.repeatable else None
        self.address = str(self._path.resolve() if self.repeatable else self._path)
        stem = re.sub(r"\.(gz|zst|zstd|bz2|xz)$", "", self._path.name, flags=re.IGNORECASE)
        self.name = re.sub(r"[^\w.-]+", "_", Path(stem).stem).strip(".")[:100] or "file"

    def batches(self, start: Position, stop: Position | None = None) -> Iterator[Batch]:
        first = start.get(0, (0, 0))[0]
        idle = None if self.repeatable else Batch(Places.counted(first, 0))
        self._reading.append(ahead(self._between(start, stop, 0 if self.repeatable else first), idle))
        yield from self._reading[-1]

    def _between(self, start: Position, stop: Position | None, at: int) -> Iterator[Batch]:
        with self._explained(), self._open() as file:
            yield from between(read_file(file, self.options, live=not self.repeatable), start, stop, at)

    def _open(self) -> contextlib.AbstractContextManager[io.BufferedReader]:
        if self._file:
            return self._file.reader()
        # A pipe is left open: closing it would wait for a thread that may be blocked reading from it.
        stdin: Any = sys.stdin.buffer
        pipe = self._path.open("rb", buffering=0) if self._path else getattr(stdin, "raw", stdin)
        return contextlib.nullcontext(io.BufferedReader(pipe))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _UNREADABLE as error:
            cause = getattr(error, "strerror", None) or str(error).strip().rstrip(".")[:200]
            where = self._path or "standard input"
            raise InputError(f"Cannot read {where}: {cause}. Check that it is whole and readable.") from None

    def identity(self) -> dict[str, Any]:
        """The size and checksum of the content."""
        if self._file and not self._identity:
            self._identity = {"size": self._file.size, "crc32c": self._checksum(self._file.size)}
        return self._identity

    def verify(self, identity: dict[str, Any]) -> None:
        """Accept the same content, or the same with records appended."""
        if not self.repeatable or not identity or identity == self.identity():
            return
        if self.completed(identity):
            raise InputError(
                f"The last line of {self.address} was half written when the run read it, and has grown "
                "since. Resume the run first."
            )
        if not self._begins_with(identity):
            raise InputError(
                f"{self.address} has changed since the run read it, so its rows cannot be read again. "
                "Restore the file, or start a new run with --out."
            )

    def completed(self, identity: dict[str, Any]) -> bool:
        grown = self._file and 0 < identity.get("size", 0) < self._file.size
        return bool(grown) and self._splits_line(identity["size"]) and self._begins_with(identity)

    def _begins_with(self, identity: dict[str, Any]) -> bool:
        size = identity["size"]
        return bool(self.identity()["size"] >= size and self._checksum(size) == identity["crc32c"])

    def _checksum(self, size: int) -> int:
        import crc32c

        checksum = 0
        with self._explained(), self._open() as file:
            while piece := file.read(min(2**20, size - file.tell())):
                checksum = crc32c.crc32c(piece, checksum)
        return checksum

    def _splits_line(self, size: int) -> bool:
        """Whether the last line of that many bytes has grown since, and so was read unfinished."""
        with self._open() as file:
            if file.read(8).startswith((*COMPRESSIONS, b"\xff\xfe")):
                return False
            file.seek(size - 1)
            return not set(file.read(2)) & set(b"\r\n")

    def close(self) -> None:
        while self._reading:
            self._reading.pop().close()
        if self._file:
            self._file.close()


def between(batches: Iterator[Batch], start: Position, stop: Position | None, at: int = 0) -> Iterator[Batch]:
    """Some of a table's records, which count from `at`, with the hints of its first batch."""
    first = start.get(0, (0, 0))[0]
    last = sys.maxsize if stop is None else stop.get(0, (0, 0))[0]
    if first >= last:
        return
    hints: Hints | None = None
    for batch in filter(len, batches):
        hints = hints or with_styles(hints_of(batch), batch.columns)
        batch = hinted(replace(batch, places=Places.counted(at, len(batch))), hints)
        for row in range(max(first - at, 0), min(len(batch), last - at), BATCH_ROWS):
            yield batch.slice(row, min(row + BATCH_ROWS, last - at))
        at += len(batch)
        if at >= last:
            return
