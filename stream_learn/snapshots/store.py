"""A run's folder: its origin, its snapshots and, under `--group`, a folder for each partition."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stream_learn.data.errors import InputError
from stream_learn.snapshots import format
from stream_learn.snapshots.format import Damaged, Snapshot

log = logging.getLogger(__name__)

ALWAYS_KEPT = 5
_ABANDONED = 600  # seconds after which a partial file has no writer


class Store:
    """Snapshots are named by how many records the run had read, so a stale writer can only repeat one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        is_partition = folder.name.isdigit() and folder.parent.name == "partitions"
        top = folder.parent.parent if is_partition else folder
        self.origin = top / "origin.npz"  # the state before the first record; never thinned

    def partition(self, number: int) -> "Store":
        return Store(self.folder / "partitions" / str(number))

    def partitions(self) -> dict[int, "Store"]:
        numbers = sorted(int(path.name) for path in self.folder.glob("partitions/*") if path.name.isdigit())
        return {number: self.partition(number) for number in numbers}

    def paths(self) -> list[Path]:
        """The snapshots, oldest first."""
        return sorted(self.folder.glob("snapshots/*.npz"))

    def newest_first(self, *, set_aside: bool = False) -> Iterator[tuple[Path, Snapshot]]:
        """Every snapshot that is whole, and last the origin."""
        for path in [*reversed(self.paths()), self.origin]:
            try:
                yield path, format.read(path)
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
        format.write(path, snapshot)
        with suppress(FileNotFoundError):  # another worker is thinning too
            self.thin(keep)
        return path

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
