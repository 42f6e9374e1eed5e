"""Which run a command means: the one in its folder, or a new one."""

import logging
import threading
import uuid
from collections.abc import Iterator
from copy import copy
from functools import cache
from typing import Any

from stream_learn.base.errors import InputError, StreamLearnError
from stream_learn.commands.learn import layout
from stream_learn.data.batch import Batch, Position
from stream_learn.data.times import instant
from stream_learn.features.joins.joins import Joins
from stream_learn.pipeline import joining
from stream_learn.pipeline.foresight import looking_ahead
from stream_learn.pipeline.reading import Skip, skipping, with_head
from stream_learn.pipeline.settings import Options
from stream_learn.pipeline.starting import agreement, create, inherit, parents
from stream_learn.pipeline.starting.horizon import flags, settling
from stream_learn.pipeline.starting.task import are_classes, has_classifier
from stream_learn.pipeline.vetting import vetted
from stream_learn.runs.places import place
from stream_learn.runs.run import Cursor, Run, cursor_in, recipe_in
from stream_learn.runs.store import Store
from stream_learn.schema import HEAD
from stream_learn.schema.head import rows_in
from stream_learn.streams.source import Source

log = logging.getLogger(__name__)


def topic_arguments(options: Options) -> dict[str, Any]:
    return {"until_end": options.run.until_end, "allow_gaps": options.run.allow_gaps}


def resume(store: Store, source: Source, options: Options) -> Run | None:
    """The run in the store. One that has saved nothing yet makes way for a command that differs."""
    if (found := next(store.newest_first(set_aside=True), None)) is None:
        return None
    path, snapshot = found
    cursor, differences = cursor_in(snapshot), agreement.differences(snapshot.manifest, options)
    if source.address != cursor.source and not (cursor.identity and source.identity() == cursor.identity):
        differences.insert(0, f"the source was {cursor.source}")
    if cursor.grouped != bool(options.run.group):
        differences.append(f"--group was {'given' if cursor.grouped else 'not set'}")
    alone = not (cursor.grouped or options.run.group)
    if path == store.origin and alone and (differences or not cursor.start):
        return None
    if differences:
        raise InputError(
            f"{store.folder} holds a run with other settings: {'; '.join(differences)}. "
            "Repeat its settings, or choose another --out (--from carries its state over)."
        )
    if store.take_over() and store.paths()[-1:] not in ([], [path]):  # the last writer was still at work
        return resume(store, source, options)
    if half_read := source.completed(cursor.identity):
        log.info("The file's last line was half written, so the run goes back to the snapshot before it.")
        if path != store.origin:
            store.discard(path)
            path, snapshot = next(store.newest_first())
    run = Run.restore(path, snapshot, allow_pickle=options.run.allow_pickle)
    run.cursor.source = source.address
    run.cursor.identity = source.identity() if half_read else cursor.identity
    run.cursor.schemas = cursor.schemas | options.kafka.schemas()
    run.engine.schema.guessed &= options.columns.task is None
    return run


def begin(
    store: Store, source: Source, options: Options, stop: threading.Event
) -> tuple[Run, Iterator[Batch] | None]:
    """A new run, saved as the store's origin, and its batches if reading has begun.

    A run that has no records to settle its columns from is not saved, and has no `path`.
    """
    grouped = bool(options.run.group)
    partitions = source.locate("earliest") if options.start.skip else {}
    for text in options.start.skip:
        if Skip.parse(text).partition not in (None, 0, *partitions):
            raise InputError(f"--skip {text} names a partition that {source.address} does not have.")
    cursor = Cursor(
        id=uuid.uuid4().hex,
        source=source.address,
        identity=source.identity(),
        repeatable=source.repeatable,
        start={},
        position={},
        skips=options.start.skip,
        grouped=grouped,
        schemas=options.kafka.schemas(),
    )
    if named := options.start.from_:
        each: dict[int | None, str] = parents.of_partitions(named) if grouped else {None: named}
        for number in (it for it in each if it is not None):
            _roll_back(each[number], number, store.partition(number), source, options, copy(cursor), stop)
        run, batches = _warm(each[None], store, source, options, cursor, stop)
    else:
        run, batches = _cold(store, source, options, cursor, stop)
        if batches is None:
            return run, None
    if grouped:
        layout.labels_meet_rows(run, options)
        if run.engine.schema.options.by and (fault := layout.partial_past(run, options)):
            raise InputError(fault)
    run.path = store.save_origin(run.snapshot(), overwrite=not grouped)
    return run, batches


def _cold(
    store: Store, source: Source, options: Options, cursor: Cursor, stop: threading.Event
) -> tuple[Run, Iterator[Batch] | None]:
    """A run that the first records settle, and its batches unless there are no records."""
    cursor.start = cursor.position = _first_position(store, source, options)

    def unread() -> Iterator[Batch]:
        return skipping(source.batches(cursor.start), cursor.skips, options.columns)

    patient = options.columns.task is None or options.run.until_end
    head, batches = with_head(unread(), patient=patient, stop=stop, lag=source.lag, again=unread)
    ahead = None
    if options.models.horizon:
        ahead, options, batches = settling.settled(head, batches, options, source, stop)
        head = head if ahead else head.slice(0, 0)
    joins = joining.begin(head, options, stop) if len(head) else Joins()
    head = joins.sampled(head)
    classes = are_classes(source.address, cursor.start, head, options, stop)
    if not (classes or has_classifier(options)):
        options, batches = looking_ahead(head, batches, options, source)
    if stop.is_set() and source.repeatable and (rows_in(head) < HEAD or options.late.labels):
        head = head.slice(0, 0)  # the next start will read them again, with more to go on
    if stop.is_set() and joins:  # their tables may not be whole
        head = head.slice(0, 0)
    run = create.cold(head, options, cursor, classes=classes, horizon=ahead)
    if not len(head):
        return run, None
    run.engine.intake.joins, batches = joins, joining.joined(batches, joins, source)
    return run, vetted(run.engine.recipe.inputs, options.late, batches, source, cursor.start)


def _roll_back(
    named: str,
    number: int,
    part: Store,
    source: Source,
    options: Options,
    cursor: Cursor,
    stop: threading.Event,
) -> None:
    """Give a partition an origin of its own, from the same partition of another group's run."""
    parent = cursor_in(parents.starting_point(named)[1])
    if not _is_same(source, parent):
        raise InputError(
            f"A group's run goes on as a whole only on its own topic. Name one partition: {named}."
        )
    cursor.common = parent.common_rows
    run, _ = _warm(named, part, source, options, cursor, stop)
    run.cursor.narrow(number, source.locate("earliest"))
    part.save_origin(run.snapshot(), overwrite=False)


def _warm(
    named: str, store: Store, source: Source, options: Options, cursor: Cursor, stop: threading.Event
) -> tuple[Run, Iterator[Batch] | None]:
    path, snapshot = parents.starting_point(named)
    parent = cursor_in(snapshot)
    same = _is_same(source, parent)
    if same and "offset" not in options.given:
        path, snapshot = parents.before(options.start.skip, path, snapshot, pinned=place(named).is_file())
        parent = cursor_in(snapshot)
        cursor.start, cursor.record_time = parent.position, parent.record_time
    else:
        cursor.start = _first_position(store, source, options)
    cursor.position = cursor.start
    if same:
        cursor.skips = tuple(dict.fromkeys(parent.skips + cursor.skips))
        cursor.schemas = parent.schemas | cursor.schemas
    begun: list[Iterator[Batch]] = []

    @cache
    def head() -> Batch:
        """A topic's latest records, since those have the columns that it has now."""
        first, ends = source.locate("earliest"), source.locate("latest")
        start = {number: max(first[number], (end - HEAD, 0)) for number, (end, _) in ends.items()}
        found, batches = with_head(
            source.batches(start if source.repeatable else cursor.start, ends or None), stop=stop
        )
        begun.extend([] if source.repeatable else [skipping(batches, cursor.skips, options.columns)])
        return found

    if recipe_in(snapshot).inputs.horizon:
        flags.check_flags(options)
    run = inherit.warm(path, snapshot, options, cursor, head, same_source=same)
    if same and run.engine.recipe.late.labels == recipe_in(snapshot).late.labels:
        cursor.identity = parent.identity
    return run, joining.joined(begun[0], run.engine.intake.joins, source) if begun else None


def _is_same(source: Source, parent: Cursor) -> bool:
    if source.address != parent.source:
        return bool(parent.identity) and source.identity() == parent.identity
    try:
        source.verify(parent.identity)
    except StreamLearnError:
        log.warning(f"{source.address} is not what that run read, so it is taken as a new source.")
        return False
    return True


def _first_position(store: Store, source: Source, options: Options) -> Position:
    """Where a new run begins. `latest` is stored at once, as it would have moved on by the next start."""
    offset, earlier = options.start.offset, store.start()
    noted = earlier is not None and earlier["identity"] == source.identity()
    if offset != "latest" and ("offset" in options.given or not noted):
        return source.locate(
            "earliest" if offset == "earliest" else instant(offset, options.columns.timezone)
        )
    if not noted:
        store.save_start(
            {"identity": source.identity(), "position": source.locate("latest")}, overwrite=bool(earlier)
        )
    note = store.start()  # another worker's may have come first
    assert note
    return {int(number): tuple(at) for number, at in note["position"].items()}
