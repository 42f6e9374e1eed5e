"""The loop: feeds one run, and checkpoints it."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypeAlias

from stream_learn.base.durations import rows_or_seconds, seconds
from stream_learn.base.errors import StreamLearnError
from stream_learn.commands.learn import outputs
from stream_learn.commands.learn.notices import Notices
from stream_learn.data.batch import Batch, Position
from stream_learn.engine.step import Step
from stream_learn.pipeline.reading import TRIAL_RECORDS, cut, mostly_rejected
from stream_learn.pipeline.settings import Options, is_topic
from stream_learn.runs.run import Run
from stream_learn.runs.store import Store
from stream_learn.runs.writer import writer_of
from stream_learn.streams.source import Source

log = logging.getLogger(__name__)

# A step costs much the same for a few rows as for one. So after a small poll, the next rows may gather,
# unless their predictions are awaited on a topic.
_FEW_ROWS, _RESTS, _LONGEST_REST = 50, 5.0, 0.02  # rows; times the step's own time; seconds
# Larger steps are cheaper by the row, but hold more memory and delay a stop. So only quick models get them.
_USUAL_ROWS, _STEP_SECONDS = 8192, 0.1
_MOST_PREDICTED = 1 << 18  # numbers in one step, which bounds its memory where models and classes are many

Observer: TypeAlias = Callable[["Worker", Step | None], None]
"""Called at the start, after each batch, and a few times a second while none comes."""


class Worker:
    def __init__(
        self,
        run: Run,
        store: Store,
        source: Source,
        options: Options,
        commit: Callable[[Position], None],
        partition: int | None = None,
    ) -> None:
        self.run, self.store, self.source, self.partition = run, store, source, partition
        self._options, self._commit = options, commit
        every = rows_or_seconds(options.run.snapshot_every)
        self._every_rows = every if isinstance(every, int) else 2**62
        self._every_seconds = math.inf if isinstance(every, int) else every
        self.working = False
        self._rows_in_time = 0  # that a step could take in `_STEP_SECONDS`, at the pace of the last
        self._may_rest = not is_topic(options.run.predictions or "")
        self._note_figures()
        self._outputs: list[outputs.Output] = []
        self._saved = run.path != store.origin and self._mark()
        self._saved_at = time.monotonic()
        self.writer = writer_of(store, seconds(options.run.keep))

    def work(self, batches: Iterable[Batch], stop: threading.Event, observers: Sequence[Observer]) -> None:
        """Learn until the source ends, the row limit is reached, or `stop` is set."""
        run, notices = self.run, Notices(self.run)
        with ExitStack() as stack:
            stack.callback(self.writer.close)
            self.working = True
            stack.callback(setattr, self, "working", False)
            self._outputs = [stack.enter_context(closing(output)) for output in self._open_outputs(stop)]
            if run.cursor.grouped or self._options.run.exactly_once:
                for observer in observers:  # which can then say what the checkpoint waits for
                    observer(self, None)
                self.checkpoint()  # tells the next worker that the files and transactions are the run's own
            run.engine.warm_up()
            for observer in observers:
                observer(self, None)
            for batch in cut(self._until_failure(batches), self._room):
                self._confirm(wait=False)
                began = time.monotonic()
                if step := run.engine.step(batch) if len(batch) else None:
                    for output in self._outputs:
                        output.write(batch, step)
                run.advance(batch)
                for output in self._outputs:
                    output.tick()
                self._note_figures()
                self._pace(batch, time.monotonic() - began)
                counted_out = step and run.cursor.records % self._every_rows == 0
                if counted_out or time.monotonic() - self._saved_at >= self._every_seconds:
                    self.checkpoint(wait=False)
                if step:
                    notices.after(step, run)
                for observer in observers:
                    observer(self, step)
                failing = mostly_rejected(run.rejected, run.cursor.records, TRIAL_RECORDS)
                if stop.is_set() or (step and step.prepared.rejects and failing):
                    break
            self.checkpoint()
        notices.check(run)
        notices.conclude(run.settled())

    def _pace(self, batch: Batch, seconds: float) -> None:
        """Settle the size and the start of the next step, after one that took so long."""
        if len(batch) >= _USUAL_ROWS:
            self._rows_in_time = int(len(batch) * _STEP_SECONDS / max(seconds, 1e-6))
        if self._may_rest and batch.passed and 0 < len(batch) < min(_FEW_ROWS, self._room()):
            time.sleep(min(_RESTS * seconds, _LONGEST_REST))

    def _note_figures(self) -> None:
        """Other threads read these, as of the last whole step."""
        engine = self.run.engine
        self.unlabelled = engine.unlabelled
        self.label_trouble, self.label_overrun = engine.timeline.trouble(), engine.timeline.overrun()

    def lag(self) -> int:
        """How many offsets are known to be unlearnt, whether or not they can be read yet."""
        return self.source.lag(self.run.cursor.position) + self.source.blocked

    def trouble(self) -> str | None:
        """Why rows cannot be read, learnt or written now. Any thread may ask."""
        return self.writer.trouble or self.kafka_trouble() or self.label_trouble

    def kafka_trouble(self) -> str | None:
        return next(filter(None, (self.source.away, *(output.trouble() for output in self._outputs))), None)

    def checkpoint(self, *, wait: bool = True) -> None:
        """Outputs first, then the snapshot that covers them, and last the offsets that lag tools see."""
        run, self._saved_at = self.run, time.monotonic()
        self._confirm(wait=False)
        for output in self._outputs:
            output.flush()
        if self._saved != self._mark():
            run.cursor.gaps += [gap for gap in self.source.gaps if gap not in run.cursor.gaps]
            run.cursor.identity = self.source.identity()
            self.writer.save(run.snapshot())
            self._saved = self._mark()
        self._confirm(wait=wait)

    def _confirm(self, *, wait: bool) -> None:
        if saved := self.writer.stored(wait=wait):
            self.run.path, self.run.time = saved.path, saved.time
            self._commit(saved.position)

    def _mark(self) -> object:
        """What differs whenever there is something new to save."""
        cursor = self.run.cursor
        return cursor.position, cursor.ended, set(cursor.written)

    def _room(self) -> int:
        """The most records that the next batch may hold."""
        options, engine = self._options.run, self.run.engine
        rows_left = (options.until_rows or 2**62) - engine.rows
        until_snapshot = self._every_rows - self.run.cursor.records % self._every_rows
        affordable = _MOST_PREDICTED // (max(len(engine.board.series), 1) * engine.task.outputs)
        return min(
            options.batch_size, rows_left, until_snapshot, affordable, max(self._rows_in_time, _USUAL_ROWS)
        )

    def _until_failure(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """A source fails between steps, when the state is whole and worth keeping."""
        try:
            yield from batches
        except StreamLearnError:
            self.checkpoint()
            raise
        self.run.cursor.ended = True

    def _open_outputs(self, stop: threading.Event) -> Iterator[outputs.Output]:
        options = self._options.run
        yield outputs.RejectsFile(self.writer.rejects, self.run, str(self.store.rejects))
        if options.dead_letters or is_topic(options.predictions or ""):
            from stream_learn.commands.learn.topics import Topics

            yield Topics(self.run, self.source, self._options, stop)
        if options.predictions and not is_topic(options.predictions):
            path = Path(options.predictions)
            own = path if self.partition is None else path.with_stem(f"{path.stem}-{self.partition}")
            yield outputs.PredictionsFile(own, self.run, self.store)
