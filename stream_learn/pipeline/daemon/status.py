"""A worker's status, for the terminal and, through a small file in the run, for the live page."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from stream_learn.pipeline.daemon.worker import Worker
    from stream_learn.runs.store import Store

SECONDS = 1.0


class Status(msgspec.Struct):
    time: float
    rows: int
    rejected: int
    clipped: int
    lag: int
    rate: float  # records a second
    losses: dict[str, tuple[float, float]]  # recent and overall
    trouble: str | None = None

    @classmethod
    def of(cls, worker: "Worker", rate: float) -> "Status":
        engine = worker.run.engine
        counts = engine.rows, engine.counts.rejected, engine.clipped
        blocked = (
            worker.source.blocked
            and not rate
            and f"{worker.source.blocked:,} offsets wait behind an open transaction"
        )
        return cls(
            time.time(),
            *counts,
            worker.lag(),
            rate,
            engine.board.losses(),
            worker.trouble() or blocked or None,
        )

    @classmethod
    def read(cls, store: "Store") -> "Status | None":
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(store.status() or b"", type=cls)
        return None


class StatusFile:
    """An observer that rewrites each worker's status file every second. Nothing depends on it arriving."""

    def __init__(self) -> None:
        self._last: dict[Path, tuple[float, int]] = {}

    def __call__(self, worker: "Worker", _: object) -> None:
        folder, now, records = worker.store.folder, time.monotonic(), worker.run.cursor.records
        then, before = self._last.get(folder, (-math.inf, records))
        if now - then < SECONDS:
            return
        self._last[folder] = now, records
        worker.store.post_status(msgspec.json.encode(Status.of(worker, (records - before) / (now - then))))
