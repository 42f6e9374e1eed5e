"""A run's folder, on a disk or in a bucket. Nothing else knows its layout."""

import logging
import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from stream_learn.runs import files, locks
from stream_learn.runs.bucket import Undeleted
from stream_learn.runs.format import Damaged, Snapshot
from stream_learn.runs.places import Key, Place

log = logging.getLogger(__name__)

REPORT, COMPARISON, STATUS = "report.html", "comparison.json", "status.json"
_ORIGIN, _OUTPUTS = "origin.npz", "outputs"

ALWAYS_KEPT = 5
_ABANDONED = 600  # seconds after which a partial file has no writer


class Store:
    """Snapshots are named by how many records the run had read, so a stale writer can only repeat one."""

    def __init__(self, folder: Place) -> None:
        self.folder = folder
        self.rejects, self._start = folder / "rejected.jsonl", folder / "start.npz"
        self.frame = folder / "frame.parquet"  # the rows, if the source was a data frame
        self.poll_seconds = 5.0 if isinstance(folder, Key) else 0.25  # for whoever follows the run
        self._times: dict[tuple[Place, float], float] = {}
        self._claim: locks.Claim | None = None
        self._alone = False  # whether it is `locked`, as a group's partition never is
        self._give_way: Callable[[], None] = lambda: None  # raises if a living writer is to keep the run
        self._discarded: set[tuple[Place, object]] = set()  # with their versions: a bucket has kept them

    @classmethod
    def holding(cls, snapshot: Place) -> "Store | None":
        """The store that a snapshot is in, unless it has been copied out."""
        return cls(snapshot.parent.parent) if snapshot.parent.name == "snapshots" else None

    @cached_property
    def origin(self) -> Place:
        """The state before the first record. Partitions share one, unless they have their own."""
        shared = self.is_partition and not (self.folder / _ORIGIN).is_file()
        return (self.folder.parent.parent if shared else self.folder) / _ORIGIN

    @property
    def is_partition(self) -> bool:
        return self.folder.name.isdigit() and self.folder.parent.name == "partitions"

    def exists(self) -> bool:
        return self.folder.is_dir()

    def partition(self, number: int) -> "Store":
        return Store(self.folder / "partitions" / str(number))

    def partitions(self) -> dict[int, "Store"]:
        numbers = sorted(int(path.name) for path in self.folder.glob("partitions/*") if path.name.isdigit())
        return {number: self.partition(number) for number in numbers}

    def paths(self) -> list[Place]:
        """The snapshots, oldest first."""
        paths: list[Place] = list(self.folder.glob("snapshots/*.npz"))
        if self._discarded:
            paths = [path for path in paths if (path, path.stat()) not in self._discarded]
        return sorted(paths, key=str)

    def snapshot_after(self, records: int) -> Place:
        return self.folder / "snapshots" / f"{records:015d}.npz"

    def since(self, records: int) -> list[Place]:
        """The states that had read at least so many, oldest first. The origin had read none."""
        later = [path for path in self.paths() if str(path) >= str(self.snapshot_after(max(records, 0)))]
        return later if records > 0 else [self.origin, *later]

    def newest(self) -> dict[Place, float]:
        """The newest snapshot, or each partition's, with a version that changes if it is written again."""
        newest = {path.parent: path for path in self._all_paths()}
        return {path: path.stat().st_mtime for path in newest.values()}

    def listing(self) -> list[dict[str, Any]]:
        """All snapshots, with when they were made and their size. Of a file, that alone."""
        listed = []
        for path in self._all_paths() if self.exists() else [self.folder]:
            with suppress(FileNotFoundError):  # thinned meanwhile
                written = datetime.fromtimestamp(self._time_of(path), UTC).isoformat(timespec="seconds")
                listed.append({"path": str(path), "written": written, "bytes": path.stat().st_size})
        return listed

    def read(self, name: str) -> bytes | None:
        """One of the run's documents, such as `REPORT`, if it is there."""
        with suppress(OSError):
            return (self.folder / name).read_bytes()
        return None

    def write(self, name: str, content: bytes) -> None:
        files.write_atomically(self.folder / name, lambda file: file.write(content))

    def batch_model(self, name: str) -> Place:
        """Where `compare` saves a batch job's model."""
        return self.folder / "batch" / (re.sub(r"[^\w-]", "_", name) + ".npz")

    def start(self) -> dict[str, Any] | None:
        """The note of where the run begins, which is taken before it has an origin."""
        return files.read(self._start).manifest if self._start.is_file() else None

    def save_start(self, note: dict[str, Any], *, overwrite: bool) -> None:
        files.write(self._start, Snapshot({"kind": "start"} | note, {}), overwrite=overwrite)

    def save_origin(self, snapshot: Snapshot, *, overwrite: bool) -> Place:
        """A run that has a snapshot keeps its origin. On a disk, the lock sees to that."""
        origin = self.folder / _ORIGIN
        if overwrite and isinstance(origin, Key):
            self._give_way()
            version = origin.version()
            if self.paths() or not origin.swap(files.packed(snapshot), version):
                raise locks.busy(self.folder)
        else:
            files.write(origin, snapshot, overwrite=overwrite)
        return origin

    def newest_first(
        self, *, before: Place | None = None, set_aside: bool = False
    ) -> Iterator[tuple[Place, Snapshot]]:
        """Every snapshot that is whole, and last the origin."""
        earlier = [path for path in self.paths() if before is None or str(path) < str(before)]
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
                    with self._discarding(path):
                        path.replace(path.with_suffix(".damaged"))  # type: ignore[arg-type]

    def discard(self, snapshot: Place) -> None:
        with self._discarding(snapshot):
            snapshot.unlink()

    def claims(self, output: Path) -> bool:
        """Whether the run has begun to write this file, even if no snapshot covers that yet."""
        return os.fsencode(output) in (self.read(_OUTPUTS) or b"").split(b"\0")

    def claim(self, output: Path) -> None:
        if not self.claims(output):
            self.write(_OUTPUTS, (self.read(_OUTPUTS) or b"") + os.fsencode(output) + b"\0")

    def thin(self, keep: float) -> None:
        """Keep snapshots at gaps that grow with their age, so that their number is bounded."""
        now, last_kept = time.time(), -math.inf
        with suppress(FileNotFoundError, Undeleted):  # another worker is thinning too, or none may
            times = {path: self._time_of(path) for path in self.paths()[:-ALWAYS_KEPT]}
            self._times = {known: made for known, made in self._times.items() if known[0] in times}
            for path, made in sorted(times.items(), key=lambda it: it[1]):
                if now - made <= keep and made - last_kept > max(now - made, 0) / 2:
                    last_kept = made
                else:
                    path.unlink()
            self._sweep(now - _ABANDONED)

    @contextmanager
    def locked(self, stop: threading.Event | None = None, *, one_off: bool = False) -> Iterator[None]:
        """Be the only writer of a run. In a bucket that begins with `take_over`.

        There a daemon replaces any other writer, but a `one_off`, which will leave none, only a dead one.
        """
        if isinstance(self.folder, Path):
            with locks.locked(self.folder):
                self._sweep(math.inf)
                yield
            return
        if one_off:
            self._give_way = cache(partial(locks.refuse_if_alive, self.folder, stop or threading.Event()))
        self._alone = True
        try:
            yield
        finally:
            if self._claim:
                self._claim.release()

    def take_over(self) -> locks.Claim | None:
        """Be the only writer of a run in a bucket, from the first call on."""
        if isinstance(self.folder, Key) and not self._claim:
            self._give_way()
            self._claim = locks.Claim(self.folder, beating=self._alone)
        return self._claim

    @contextmanager
    def _discarding(self, snapshot: Place) -> Iterator[None]:
        """One that a bucket will not delete is passed over, until it is written again."""
        try:
            yield
        except Undeleted:
            listed = next(path for path in self.paths() if path == snapshot)
            self._discarded.add((listed, listed.stat()))

    def _all_paths(self) -> list[Place]:
        return self.paths() or sorted(self.folder.glob("partitions/*/snapshots/*.npz"), key=str)

    def _time_of(self, path: Place) -> float:
        """From its manifest, since a copy of a run has other modification times."""
        known = path, path.stat().st_mtime
        if known not in self._times:
            try:
                self._times[known] = files.manifest(path).get("time", known[1])
            except Damaged:
                self._times[known] = known[1]
        return self._times[known]

    def _sweep(self, before: float) -> None:
        """Remove what killed writers have left on a disk."""
        if not isinstance(self.folder, Path):
            return
        for path in self.folder.glob("snapshots/.*.partial"):
            if path.stat().st_mtime < before:
                path.unlink()
