"""Where predictions and rejected records go. Each is flushed before the snapshot that covers it."""

import logging
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

import msgspec
import pyarrow as pa

from stream_learn.base.errors import InputError, StreamLearnError
from stream_learn.data.batch import Batch, Reject
from stream_learn.engine.engine import Engine
from stream_learn.engine.step import Step
from stream_learn.pipeline import tables
from stream_learn.runs.run import Run
from stream_learn.runs.store import Store

log = logging.getLogger(__name__)

REJECTS_BYTES = 8 << 20  # in each of two files
_CHECKED_BYTES = 4096


class Output(Protocol):
    def write(self, batch: Batch, step: Step) -> None: ...
    def flush(self) -> None: ...
    def close(self) -> None: ...

    def tick(self) -> None:
        """The cursor has moved past what was written, or a moment has passed."""
        return

    def trouble(self) -> str | None:
        """What it is waiting for."""
        return None


class _RewoundFile:
    """A file that is wound back to the size that the snapshot knows, so nothing is in it twice.

    It is written at that place and not appended to, so a stale worker only repeats the same bytes.
    A `shared` one is never cut short, as such a worker may yet save a snapshot that covers them.
    """

    def __init__(self, path: Path, size: int, *, shared: bool) -> None:
        self.path, self.size = path, 0
        self._file: BinaryIO | None = None
        with self._explained():
            self._is_pipe = path.exists() and not path.is_file()  # or a device: neither can be wound back
            if self._is_pipe:
                self._file = path.open("wb")
                return
            found = path.stat().st_size if path.exists() else 0
            if found < size:
                log.warning(f"{path} has lost rows that this run wrote to it. Going on from its end.")
            self.size = min(size, found)
            if found > size and not shared:
                os.truncate(path, size)

    def write(self, content: bytes) -> None:
        with self._explained():
            if self._file is None:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch()
                self._file = self.path.open("r+b")
                self._file.seek(self.size)
            self._file.write(content)
            self._file.flush()
        self.size += len(content)

    def sync(self) -> None:
        if self._file and not self._is_pipe:
            with self._explained():
                os.fsync(self._file.fileno())

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # whatever is unwritten lies past the last snapshot
                self._file.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StreamLearnError(
                f"Cannot write {self.path}: {error.strerror}. The last snapshot is whole; "
                "put this right and run the same command again."
            ) from None


class PredictionsFile(Output):
    """A snapshot knows its size, the checksum of its last bytes, and how many records it covers."""

    def __init__(self, path: Path, run: Run, store: Store) -> None:
        self._run, self._key = run, str(path.resolve())
        own = self._key in run.cursor.written or store.claims(path.resolve())
        if not own and path.is_file() and path.stat().st_size:
            raise InputError(
                f"{path} exists, and is not this run's. Remove it, or name another --predictions."
            )
        store.claim(path.resolve())
        size, checksum, records = run.cursor.written.get(self._key, (0, 0, run.cursor.records))
        if _checksum_before(path, size) not in (checksum, None):
            raise InputError(f"{path} no longer holds this run's predictions. Move it, or name another file.")
        if gap := run.cursor.records - records:
            log.warning(f"{path} will lack the {gap:,} records that were read without --predictions.")
        self._out = _RewoundFile(path, size, shared=run.cursor.grouped and self._key in run.cursor.written)

    def write(self, batch: Batch, step: Step) -> None:
        columns = predictions_of(self._run.engine, batch, step)
        self._out.write(tables.to_csv(columns, header=self._out.size == 0))

    def flush(self) -> None:
        self._out.sync()
        cursor, size = self._run.cursor, self._out.size
        cursor.written[self._key] = [size, _checksum_before(self._out.path, size) or 0, cursor.records]

    def close(self) -> None:
        self._out.close()


def _checksum_before(path: Path, size: int) -> int | None:
    """None if this is no file, or a shorter one."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size >= size:
            with path.open("rb") as file:
                return zlib.crc32(file.read(size - file.seek(max(size - _CHECKED_BYTES, 0))))
    return None


class RejectsFile(Output):
    """`rejected.jsonl` has the latest rejects. When full, it takes a number and replaces the one before."""

    def __init__(self, path: Path, run: Run, address: str) -> None:
        """The `address` is where a user finds it."""
        self._run, self._path, self._address = run, path, address
        size, self._number = run.cursor.written.get(self._path.name, (0, 0))
        if self._older(self._number).exists():
            self._older(self._number).replace(self._path)
        numbered = set(path.parent.glob(f"{path.stem}.[0-9]*{path.suffix}"))
        for older in numbered - {self._older(self._number - 1)}:
            if int(older.suffixes[0][1:]) > self._number:  # the snapshot's file has been replaced since
                self._path.unlink(missing_ok=True)
            older.unlink(missing_ok=True)
        self._out = _RewoundFile(self._path, size, shared=run.cursor.grouped)

    def write(self, batch: Batch, step: Step) -> None:
        for place, reject in rejects_of(batch, step):
            if self._out.size == self._number == 0:
                log.warning(
                    f"Rejected the record at offset {place['offset']}: {reject.reason}. See {self._address}."
                )
            if self._out.size >= REJECTS_BYTES:
                self._turn_over()
            record = reject.record.decode(errors="backslashreplace")
            self._out.write(msgspec.json.encode(place | {"reason": reject.reason, "record": record}) + b"\n")

    def flush(self) -> None:
        self._out.sync()
        self._run.cursor.written[self._path.name] = [self._out.size, self._number]

    def close(self) -> None:
        self._out.close()

    def _older(self, number: int) -> Path:
        return self._path.with_suffix(f".{number}.jsonl")

    def _turn_over(self) -> None:
        self._out.sync()
        self._out.close()
        if not self._older(self._number).exists():  # or another worker was here first
            self._path.replace(self._older(self._number))
        self._older(self._number - 1).unlink(missing_ok=True)
        self._out = _RewoundFile(self._path, 0, shared=self._run.cursor.grouped)
        self._number += 1


def rejects_of(batch: Batch, step: Step) -> Iterator[tuple[dict[str, int], Reject]]:
    at = batch.places
    for i, reject in step.prepared.rejects.items():
        yield {"partition": int(at.partition[i]), "offset": int(at.offset[i]), "row": int(at.row[i])}, reject


def predictions_of(engine: Engine, batch: Batch, step: Step) -> dict[str, pa.Array]:
    """Each usable row's position, id and label, and what every model said before it learnt the row."""
    rows, at = step.prepared.rows, batch.places[step.prepared.kept]
    from_topic = at.timestamp is not None
    places = ("partition", "offset", "row") if from_topic else ("offset",)
    columns = {name: pa.array(getattr(at, name)) for name in places}
    if from_topic or engine.recipe.inputs.identified:
        columns["id"] = pa.nulls(len(rows), pa.string()) if rows.ids is None else rows.ids
    return columns | engine.written(step)
