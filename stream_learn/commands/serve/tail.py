"""Reads a run's topics on from a snapshot, so that a server's windows, lags and joins are the stream's.

The records go through `Engine.prepare`, as in the run itself, and nothing is learnt. A newer snapshot would
hold the same past, so a server takes only its models, and this goes on.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing
from itertools import repeat
from typing import NamedTuple

import numpy as np

from stream_learn.base.errors import StreamLearnError, Unavailable
from stream_learn.commands.serve.beginning import Beginning
from stream_learn.data.batch import LABEL_PARTITIONS, SERVED, Batch, Places, Position, has_reached
from stream_learn.engine.engine import Engine
from stream_learn.engine.past import Past, Sighting, values_of
from stream_learn.engine.step import Prepared
from stream_learn.pipeline.joining import TableReader
from stream_learn.pipeline.reading import cut, reopen, skipping
from stream_learn.pipeline.settings import is_topic
from stream_learn.runs.run import Run
from stream_learn.schema import Schema
from stream_learn.streams.source import Source

FAR_BEHIND = 5.0  # seconds, from which a server is not ready
_BATCH_ROWS = 2048  # for which a request may have to wait
_FEW_ROWS = 500  # whose cost is mostly that of any batch
_PAUSE = 1.0  # seconds before another try
_GATHERING = 0.03  # seconds for which records gather, unless a write waits. Lower leaves requests less time
_LOOK = 0.25  # seconds between looks at the tables, while no row comes
_AT_HAND = 16  # batches, whose rows need not be read again to be answered


class Arrival(NamedTuple):
    """A row in the batch that it came in."""

    schema: Schema
    prepared: Prepared
    row: int


class _NoRows(Source):
    """In place of a file, where only a run's tables are topics."""

    address = name = ""

    def batches(self, start: Position, stop: Position | None = None) -> Iterator[Batch]:
        while True:
            yield Batch(Places.counted(0, 0))
            time.sleep(_LOOK)


class Tail:
    """Any thread may ask it. After a failure it begins again, from the snapshots that there are by then."""

    def __init__(self, beginning: Beginning, kafka: Mapping[str, str]) -> None:
        self._beginning, self._kafka = beginning, dict(kafka)
        self.past: Past | None = None  # from when it has first caught up
        self._following = False
        self.runs: dict[int | None, Run] = {}  # by partition, under `--group`
        self.settled = threading.Event()  # whether it has caught up or failed
        self._source: Source | None = None
        self._tables: TableReader | None = None
        self._position: Position = {}
        self._failure: str | None = None
        self._current_at = beginning.time  # when it last knew all, for while it does not read
        self._moved, self._closed = threading.Condition(), threading.Event()
        self._awaited: dict[str, list[Future[Sighting]]] = {}
        self._hurry = threading.Event()
        self._arrivals = deque[dict[str, Arrival]](maxlen=_AT_HAND)  # by id
        self._thread = threading.Thread(target=self._run, name="tail", daemon=True)
        self._thread.start()

    def behind(self) -> float:
        """For how many seconds there have been records that it has not read, as far as it can know."""
        source = self._source
        if not (source and self._following):
            return max(time.time() - self._current_at, 0.0)
        return max(source.behind(self._position), self._tables.behind() if self._tables else 0.0)

    def trouble(self) -> str | None:
        """Why its past may be stale."""
        source, behind, cause = self._source, self.behind(), self._failure
        if source and self._tables and not cause:
            cause = source.away or source.held_up(FAR_BEHIND) or (behind > 0 and self._tables.away) or None
        if cause:
            return f"The server cannot follow the stream. {cause.rstrip('.')}."
        if not self._following or behind > FAR_BEHIND:
            left = f", with {source.lag(self._position):,} offsets to read" if source else ""
            return f"The server is {behind:,.0f} seconds behind the stream{left}."
        return None

    def catch_up(self, seconds: float) -> None:
        """Return once it has read all that Kafka has confirmed by now."""
        if not (source := self._source):
            raise Unavailable(self.trouble())
        if len(self._position) == 1:  # whatever is written next is read after that anyway
            return
        ends = source.ends()

        def has_all() -> bool:
            if not (reached := has_reached(self._position, ends)):
                self._hurry.set()
            return reached

        with self._moved:
            if not self._moved.wait_for(has_all, seconds):
                raise Unavailable(self.trouble() or "The server has not yet read the latest records.")

    def sighted(self, id: str) -> Sighting | None:
        return self.past.sightings.get(id) if self.past else None

    def arrival(self, id: str) -> Arrival | None:
        """Of a row that a server has written, if it has only just come."""
        return next((batch[id] for batch in reversed(self._arrivals.copy()) if id in batch), None)

    def sighting(self, id: str) -> Future[Sighting]:
        """Of a row that Kafka has confirmed, once it has been read. Cancel it to wait no longer."""
        future = Future[Sighting]()
        with self._moved:
            if found := self.sighted(id):
                future.set_result(found)
            else:
                self._awaited.setdefault(id, []).append(future)
                self._hurry.set()
        return future

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_PAUSE)

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                self._read()
            except Exception as error:  # whatever it is, the server must not go on as if it followed
                self._current_at = time.time() - self.behind()
                cause = str(error) if isinstance(error, StreamLearnError) else f"Unexpected {error!r:.300}"
                self._failure, self._source, self._following = cause, None, False
                self.settled.set()
                self._closed.wait(_PAUSE)

    def _read(self) -> None:
        newest = self._beginning.newest()
        joins, skips, columns = newest.engine.intake.joins, newest.cursor.skips, newest.engine.schema.options
        with ExitStack() as stack:
            source = stack.enter_context(self._opened(newest))
            tables = stack.enter_context(closing(TableReader(joins, newest.cursor.schemas | self._kafka)))
            self.runs = self._beginning.runs(source.locate("earliest")) if source.name else {None: newest}
            del newest
            for run in self.runs.values():
                run.engine.intake.joins = joins
            for table in joins.tables:
                table.versions.unpack()
            self._position = {it: at for run in self.runs.values() for it, at in run.cursor.position.items()}
            past, ends = Past([run.engine.intake for run in self.runs.values()], live=True), source.ends()
            self._source, self._tables = source, tables
            batches = tables.joined(skipping(source.batches(self._position), skips, columns))
            for batch in cut(batches, lambda: 0 if self._closed.is_set() else _BATCH_ROWS):
                self._take(batch, past)
                if not self._following and tables.current_at and has_reached(self._position, ends):
                    self.past, self._following, self._failure = past, True, None
                    self.settled.set()
                if self._following and batch.passed and not self._awaited:  # the last batch of a poll
                    self._hurry.wait(_GATHERING if len(batch) < _FEW_ROWS else 0)

    def _opened(self, run: Run) -> Source:
        if not is_topic(run.cursor.source):
            return _NoRows()
        return reopen(run, self._kafka, partitions=self._beginning.partitions(run))

    def _take(self, batch: Batch, past: Past) -> None:
        for run, own in self._shares(batch, past):
            with past.turn:
                prepared = run.engine.prepare(own)
                if SERVED in own.envelope and len(own) < _FEW_ROWS:
                    self._arrivals.append(_arrivals_in(prepared, run.engine.schema))
                _note(prepared, run.engine, past)
        with self._moved:
            self._position = self._position | batch.end()
            self._hurry.clear()
            self._moved.notify_all()
            for id, futures in list(self._awaited.items()):
                sighting = self.sighted(id)
                if sighting or all(it.cancelled() for it in futures):
                    del self._awaited[id]
                    for future in futures:
                        if future.set_running_or_notify_cancel() and sighting:
                            future.set_result(sighting)

    def _shares(self, batch: Batch, past: Past) -> Iterator[tuple[Run, Batch]]:
        """Each run's records."""
        if None in self.runs:
            if len(batch):
                yield self.runs[None], batch
            return
        numbers = batch.places.partition % LABEL_PARTITIONS
        for number in np.unique(numbers).tolist():
            if number not in self.runs:  # the topic has gained a partition
                self.runs = self.runs | {number: self._beginning.origin()}
                with past.turn:
                    self.runs[number].engine.intake.joins = past.joins
                    past.intakes.append(self.runs[number].engine.intake)
            yield self.runs[number], batch.take(np.flatnonzero(numbers == number))


def _arrivals_in(prepared: Prepared, schema: Schema) -> dict[str, Arrival]:
    ids = [] if prepared.rows.ids is None else prepared.rows.ids.to_pylist()
    return {id: Arrival(schema, prepared, row) for row, id in enumerate(ids)}


def _note(prepared: Prepared, engine: Engine, past: Past) -> None:
    """Remember the rows that have ids. A repeat stands in for a row that came too long ago."""
    read, batch = prepared.read, prepared.batch
    if read.ids is None:
        return
    values = dict(zip(prepared.kept.tolist(), values_of(prepared.rows), strict=True))
    at, served = batch.places, batch.envelope.get(SERVED)
    assert at.timestamp is not None
    fingerprints = engine.repeats.fingerprints(engine.intake.as_sent(read))
    columns = at.partition, at.offset, at.timestamp, read.times(), fingerprints
    facts = zip(*(column.tolist() for column in columns), strict=True)
    servers = repeat(None) if served is None else served.to_pylist()
    for row, (id, fact, server) in enumerate(zip(read.ids.to_pylist(), facts, servers, strict=False)):
        if id is not None and (row in values or (prepared.is_repeat[row] and id not in past.sightings)):
            past.note(id, Sighting(values.get(row), server, *fact))
