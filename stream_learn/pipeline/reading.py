"""Opening a source, and shaping its batches: the head that settles the schema, skips, and cuts."""

import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_learn.base.arrays import Bools, Floats
from stream_learn.base.errors import InputError
from stream_learn.data import times
from stream_learn.data.batch import LABEL_PARTITIONS, Batch, Position
from stream_learn.data.concat import concat
from stream_learn.data.hints import hinted, hints_of
from stream_learn.pipeline.joining import joined
from stream_learn.pipeline.settings import Options
from stream_learn.schema import HEAD, names, normalise
from stream_learn.schema.column import clock_of
from stream_learn.schema.head import head_of, rows_in
from stream_learn.schema.labels import is_label
from stream_learn.schema.options import ColumnOptions, FileReading
from stream_learn.streams.open import open_source
from stream_learn.streams.source import FRAME, Source

if TYPE_CHECKING:  # `produce` and `preview` read too, and need no learner
    from stream_learn.runs.run import Run

log = logging.getLogger(__name__)

_QUIET_TICKS = 4  # empty batches, after which a source is taken to be idle
_HELD_LABELS = 1_000_000
_ENOUGH_RECORDS = 10  # from which work that has ended with mostly rejects is an error
TRIAL_RECORDS = 1000  # and from which such work is stopped


def open_as_asked(given: object, options: Options, **topic: Any) -> Source:
    """The source, opened as the flags say."""
    topic = {"labels": options.late.labels, "keys": options.columns.by == names.KAFKA_KEY} | topic
    files = FileReading.of(options.files, options.columns)
    return open_source(given, files=files, kafka=options.kafka.parsed(), **topic)


def reopen(run: "Run", kafka: Mapping[str, str], **topic: Any) -> Source:
    """The run's source, checked to be what the run has read."""
    if run.cursor.source == FRAME:
        from stream_learn.pipeline.kept_frame import kept

        return open_source(kept(run), kafka=kafka, **topic)
    recipe, columns = run.engine.recipe, run.engine.schema.options
    topic |= {"labels": recipe.late.labels, "keys": columns.by == names.KAFKA_KEY}
    files, kafka = FileReading.of(recipe.inputs.files, columns), run.cursor.schemas | dict(kafka)
    with ExitStack() as failing:
        source = failing.enter_context(open_source(run.cursor.source, files=files, kafka=kafka, **topic))
        source.verify(run.cursor.identity)
        failing.pop_all()
    return source


def unread(run: "Run", source: Source, stop: Position | None = None) -> Iterator[Batch]:
    """What the run has yet to read, with the columns of its joins."""
    batches = skipping(source.batches(run.cursor.position, stop), run.cursor.skips, run.engine.schema.options)
    return joined(batches, run.engine.intake.joins, source)


def with_head(
    batches: Iterator[Batch],
    *,
    patient: bool = True,
    stop: threading.Event | None = None,
    lag: Callable[[], int] = lambda: 0,
    count: Callable[[Batch], int] = rows_in,
    again: Callable[[], Iterator[Batch]] | None = None,
) -> tuple[Batch, Iterator[Batch]]:
    """The first rows, with the first late labels among them, and the batches as if these had not been read.

    Unless `patient`, fewer than `HEAD` will do once the source falls idle, with no `lag`.
    If very many labels come first, they are not held, but read `again`.
    """
    taken: list[Batch] = []
    head: list[Batch] = []
    rows = records = idle = 0
    for batch in batches:
        if len(batch) or batch.passed:
            taken.append(batch)
        if count(batch) or (len(batch) and records < 2 * HEAD):
            head.append(head_of(batch))
        rows, records = rows + count(batch), records + len(batch)
        if again and records - rows > _HELD_LABELS:
            taken.clear()
        idle = 0 if len(batch) or batch.passed or lag() else idle + 1
        if rows >= HEAD or (stop and stop.is_set()) or (rows and idle and not patient):
            break
        if idle == _QUIET_TICKS and patient:
            log.info(
                f"Waiting for {HEAD} records to settle the task and columns: {rows} so far. "
                "--task starts at once."
            )
    if again and records - rows > _HELD_LABELS:
        return head_of(concat(head)), again()
    return head_of(concat(head)), chain(taken, batches)


def mostly_rejected(rejected: int, records: int, least: int) -> bool:
    return 2 * rejected > records >= least


def check_rejects(rejected: int, records: int, cause: str) -> None:
    """So many rejects are a wrong setting, and what was made of the rest cannot be trusted."""
    if mostly_rejected(rejected, records, _ENOUGH_RECORDS):
        raise InputError(
            f"{rejected:,} of {records:,} records were rejected. {cause}. Check the source and the flags."
        )


def cut(batches: Iterable[Batch], most: Callable[[], int]) -> Iterator[Batch]:
    """The same records, in batches no longer than `most` says as each is due. It ends them with 0."""
    if most() <= 0:
        return
    for batch in batches:
        start = 0
        while True:
            stop = start + most()
            yield batch.slice(start, stop)
            if most() <= 0:
                return
            if stop >= len(batch):
                break
            start = stop


@dataclass(frozen=True)
class Skip:
    """A range of offsets or times, with both ends.

    >>> Skip.parse("2:100..199")
    Skip(partition=2, first=100, last=199, timed=False)
    """

    partition: int | None
    first: float
    last: float
    timed: bool

    @classmethod
    def parse(cls, text: str, zone: str | None = None) -> "Skip":
        if not (match := re.fullmatch(r"(?:([0-9]{1,9}):)?(.+?)\.\.(.+)", text)):
            raise InputError(f"Write --skip as FIRST..LAST or PARTITION:FIRST..LAST, not {text!r}.")
        timed = not re.fullmatch(r"[0-9]{1,18} [0-9]{1,18}", f"{match[2]} {match[3]}")
        first, last = (times.instant(end, zone) if timed else int(end) for end in (match[2], match[3]))
        if first > last:
            raise InputError(f"--skip {text} ends before it begins.")
        return cls(int(match[1]) if match[1] else None, first, last, timed)

    def begins_before(self, position: Position, record_time: float | None) -> bool:
        if self.timed:
            return record_time is not None and self.first <= record_time
        numbers = (
            [p for p in position if p < LABEL_PARTITIONS] if self.partition is None else [self.partition]
        )
        return any((self.first, 0) < position.get(number, (0, 0)) for number in numbers)

    def covers(self, batch: Batch, options: ColumnOptions) -> Bools:
        at = _times(batch, options) if self.timed else batch.places.offset
        inside = (self.first <= at) & (at <= self.last)
        if self.partition is None and not self.timed:
            return inside & ~is_label(batch)
        return inside if self.partition is None else inside & (batch.places.partition == self.partition)


def skipping(batches: Iterable[Batch], skips: Sequence[str], options: ColumnOptions) -> Iterator[Batch]:
    """The batches without the records in these ranges."""
    ranges = [Skip.parse(text, options.timezone) for text in skips]
    for batch in batches:
        if not ranges or not len(batch):
            yield batch
            continue
        left_out = np.any([it.covers(batch, options) for it in ranges], axis=0)
        if left_out.any():
            rest = replace(batch.take(np.flatnonzero(~left_out)), passed=batch.end())
            yield hinted(rest, hints_of(batch))
        else:
            yield batch


def _times(batch: Batch, options: ColumnOptions) -> Floats:
    """Kafka's record times, or else those of the `--time` column."""
    if (stamps := batch.places.timestamp) is not None:
        if (stamps < 0).any():
            raise InputError(
                "--skip goes by record timestamps, and some records have none (-1). Skip offsets."
            )
        return stamps / 1000
    if options.time is None:
        raise InputError("To --skip times in a file, name its column of times with --time.")
    if (name := names.find(options.time, list(batch.columns))) is None:
        return np.full(len(batch), np.nan)
    cells = batch.columns[name]
    order = options.dates or hints_of(batch).orders.get(name)
    moments = normalise.seconds(cells, order, options.missing, options.timezone)[0]
    counted = times.in_seconds(normalise.numbers(cells)[0], clock_of(cells, options).unit)
    return np.where(np.isnan(moments), counted, moments)
