"""A worker's status, for the terminal and, through a small file in the run, for the live page."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import msgspec

from stream_learn.engine.scoring.standings import Standings
from stream_learn.runs.store import STATUS, Store

if TYPE_CHECKING:
    from stream_learn.commands.learn.worker import Worker
    from stream_learn.engine.engine import Engine
    from stream_learn.engine.step import Step

_EVENTS = 20  # the latest drift events


class Event(msgspec.Struct):
    """The rise of a model's error, or the shift of a column."""

    row: int
    model: str | None = None
    column: str | None = None
    time: float | None = None  # when it was noticed. A run's state holds no clock, so only this file does

    @classmethod
    def of(cls, event: Mapping[str, Any], time: float | None = None) -> "Event":
        return cls(event["row"], event.get("model"), event.get("column"), time)


class Status(msgspec.Struct):
    time: float
    rows: int
    rejected: int
    clipped: int
    lag: int
    rate: float  # records a second
    standings: Standings = Standings()
    trouble: str | None = None
    scores: dict[str, dict[str, float | None]] = {}
    drifts: int = 0
    events: list[Event] = []
    alerts: int | None = None
    labels: dict[str, int] = {}  # late ones, by what became of them
    silence: str | None = None  # why none is learnt
    overrun: str | None = None  # that rows outlast --label-wait
    repeated: int = 0
    missing_keys: dict[str, int] = {}
    pulse: float = 1.0  # seconds until the next

    @classmethod
    def at_rest(cls, engine: "Engine", when: float) -> "Status":
        board = engine.board
        return cls(
            when,
            engine.rows,
            engine.counts.rejected,
            engine.clipped,
            lag=0,
            rate=0.0,
            standings=board.standings(),
            scores=board.scores(None),
            drifts=sum(board.alarms.values()) + sum(engine.watch.counts.values()),
            alerts=engine.alert_count,
            labels=dict(engine.waiting),
            silence=engine.timeline.trouble(),
            overrun=engine.timeline.overrun(),
            repeated=engine.counts.repeated,
            missing_keys=dict(engine.counts.missing_keys),
            events=[Event.of(it) for it in (*board.events[-_EVENTS:], *engine.watch.events[-_EVENTS:])],
        )

    @classmethod
    def of(cls, worker: "Worker", rate: float) -> "Status":
        status = cls.at_rest(worker.run.engine, time.time())
        status.lag, status.rate, status.trouble = worker.lag(), rate, worker.trouble()
        if (blocked := worker.source.blocked) and not rate and not status.trouble:
            status.trouble = f"{blocked:,} offsets wait behind an open transaction"
        status.pulse = worker.writer.pulse
        return status

    @classmethod
    def read(cls, store: Store) -> "Status | None":
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(store.read(STATUS) or b"", type=cls)
        return None

    def date_events(self, known: list[Event]) -> None:
        times = {(event.row, event.model, event.column): event.time for event in known}
        for event in self.events:
            event.time = times.get((event.row, event.model, event.column))


class StatusFile:
    """An observer that rewrites each worker's status file at its `pulse`, and at a drift event.

    Nothing depends on it arriving.
    """

    def __init__(self) -> None:
        self._last: WeakKeyDictionary[Worker, tuple[float, int, list[Event]]] = WeakKeyDictionary()

    def __call__(self, worker: "Worker", step: "Step | None") -> None:
        now, records = time.monotonic(), worker.run.cursor.records
        if worker not in self._last:
            earlier = Status.read(worker.store)
            self._last[worker] = -math.inf, records, earlier.events if earlier else []
        then, before, known = self._last[worker]
        drifts = [*step.drifts, *step.shifts] if step else []
        if now - then < worker.writer.pulse and not drifts:
            return
        status = Status.of(worker, (records - before) / (now - then))
        status.date_events([*known, *(Event.of(event, status.time) for event in drifts)])
        self._last[worker] = now, records, status.events
        worker.writer.post_status(msgspec.json.encode(status))
