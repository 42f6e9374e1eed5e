"""A run's folder. Nothing else knows its layout, or uses modification times, hard links or locks."""

import logging
import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from stream_learn.base.errors import InputError, StreamLearnError
from stream_learn.runs import files
from stream_learn.runs.format import Damaged, Snapshot

log = logging.getLogger(__name__)

REPORT, COMPARISON = "report.html", "comparison.json"
_STATUS, _OUTPUTS = "status.json", "outputs"

ALWAYS_KEPT = 5
_ABANDONED = 600  # seconds after which a partial file has no writer


class Store:
    """Snapshots are named by how many records the run had read, so a stale writer can only repeat one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        is_partition = folder.name.isdigit() and folder.parent.name == "partitions"
        top = folder.parent.parent if is_partition else folder
        self.origin = top / "origin.npz"  # the state before the first record; never thinned
        self.rejects, self._start = folder / "rejected.jsonl", folder / "start.npz"
        self._place: os.stat_result | None = None

    @classmethod
    def holding(cls, snapshot: Path) -> "Store | None":
        """The store that a snapshot is in, unless it has been copied out."""
        return cls(snapshot.parent.parent) if snapshot.parent.name == "snapshots" else None

    def exists(self) -> bool:
        return self.folder.is_dir()

    def partition(self, number: int) -> "Store":
        return Store(self.folder / "partitions" / str(number))

    def partitions(self) -> dict[int, "Store"]:
        numbers = sorted(int(path.name) for path in self.folder.glob("partitions/*") if path.name.isdigit())
        return {number: self.partition(number) for number in numbers}

    def paths(self) -> list[Path]:
        """The snapshots, oldest first."""
        return sorted(self.folder.glob("snapshots/*.npz"))

    def parts(self) -> list["Store"]:
        """This store and its partitions."""
        return [self, *self.partitions().values()]

    def newest(self) -> dict[Path, int]:
        """Each part's newest snapshot, with a version that changes if it is written again."""
        return {path: path.stat().st_mtime_ns for part in self.parts() for path in part.paths()[-1:]}

    def listing(self) -> list[dict[str, Any]]:
        """Every part's snapshots, with when they were written and their size. Of a file, that alone."""
        listed = []
        for path in (
            [path for part in self.parts() for path in part.paths()] if self.exists() else [self.folder]
        ):
            with suppress(FileNotFoundError):  # thinned meanwhile
                status = path.stat()
                written = datetime.fromtimestamp(status.st_mtime, UTC).isoformat(timespec="seconds")
                listed.append({"path": str(path), "written": written, "bytes": status.st_size})
        return listed

    def read(self, name: str) -> bytes | None:
        """One of the run's documents, such as `REPORT`, if it is there."""
        with suppress(OSError):
            return (self.folder / name).read_bytes()
        return None

    def write(self, name: str, content: bytes) -> None:
        files.write_atomically(self.folder / name, lambda file: file.write(content))

    def status(self) -> bytes | None:
        return self.read(_STATUS)

    def post_status(self, content: bytes) -> None:
        """It may be lost, so this does not wait for the disk."""
        with suppress(OSError):
            (partial := self.folder / f".{_STATUS}").write_bytes(content)
            partial.replace(self.folder / _STATUS)

    def batch_model(self, name: str) -> Path:
        """Where `compare` saves a batch job's model."""
        return self.folder / "batch" / (re.sub(r"[^\w-]", "_", name) + ".npz")

    def start(self) -> dict[str, Any] | None:
        """The note of where the run begins, which is taken before it has an origin."""
        return files.read(self._start).manifest if self._start.exists() else None

    def save_start(self, note: dict[str, Any], *, overwrite: bool) -> None:
        files.write(self._start, Snapshot({"kind": "start"} | note, {}), overwrite=overwrite)

    def save_origin(self, snapshot: Snapshot, *, overwrite: bool) -> Path:
        files.write(self.origin, snapshot, overwrite=overwrite)
        return self.origin

    def newest_first(
        self, *, before: Path | None = None, set_aside: bool = False
    ) -> Iterator[tuple[Path, Snapshot]]:
        """Every snapshot that is whole, and last the origin."""
        earlier = [path for path in self.paths() if before is None or path < before]
        for path in [*reversed(earlier), self.origin]:
            try:
                yield path, files.read(path)
            except FileNotFoundError:
                continue  # thinned meanwhile
            except Damaged as error:
                if path == self.origin:
                    raise
                log.warning(f"{error} Falling back to the snapshot before it.")
                if set_aside:
                    path.replace(path.with_suffix(".damaged"))

    def save(self, snapshot: Snapshot, records: int, keep: float) -> Path:
        path = self.folder / "snapshots" / f"{records:015d}.npz"
        files.write(path, snapshot)
        with suppress(FileNotFoundError):  # another worker is thinning too
            self.thin(keep)
        return path

    def discard(self, snapshot: Path) -> None:
        snapshot.unlink()

    def check_place(self) -> None:
        """Raise if the run is no longer where it was when this was first asked."""
        with suppress(FileNotFoundError):
            found = self.origin.stat()
            self._place = self._place or found
            if os.path.samestat(found, self._place):
                return
        raise StreamLearnError(
            f"{self.origin.parent} was moved or deleted while the run was learning. "
            "Its last snapshot has gone with it: name the new place in --out to go on."
        )

    def claims(self, output: Path) -> bool:
        """Whether the run has begun to write this file, even if no snapshot covers that yet."""
        return os.fsencode(output) in (self.read(_OUTPUTS) or b"").split(b"\0")

    def claim(self, output: Path) -> None:
        if not self.claims(output):
            self.write(_OUTPUTS, (self.read(_OUTPUTS) or b"") + os.fsencode(output) + b"\0")

    def thin(self, keep: float) -> None:
        """Keep snapshots at gaps that grow with their age, so that their number is bounded."""
        now, last_kept = time.time(), -math.inf
        for written, path in sorted((path.stat().st_mtime, path) for path in self.paths()[:-ALWAYS_KEPT]):
            if now - written <= keep and written - last_kept > max(now - written, 0) / 2:
                last_kept = written
            else:
                path.unlink()
        self._sweep(now - _ABANDONED)

    def _sweep(self, before: float) -> None:
        """Remove what killed writers have left."""
        for path in self.folder.glob("snapshots/.*.partial"):
            if path.stat().st_mtime < before:
                path.unlink()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the run's only writer. The lock goes with the process, however that ends."""
        from filelock import FileLock, Timeout

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.folder / "lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another process is already learning into {self.folder}. "
                "Stop it, choose another --out, or share the topic with --group."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.folder}: {error.strerror}. Choose another --out."
            ) from None
        with lock:
            self._sweep(math.inf)
            yield
