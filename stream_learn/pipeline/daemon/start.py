"""Which run a command means: the one in its folder, or a new one."""

import logging
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stream_learn.data.batch import Batch, Position
from stream_learn.data.errors import InputError, StreamLearnError
from stream_learn.data.schema import HEAD
from stream_learn.pipeline.late.task import are_classes
from stream_learn.pipeline.reading import Skip, skipping, with_head
from stream_learn.pipeline.runs import agreement, create, find
from stream_learn.pipeline.runs.run import Run, Trail, recipe_in, trail_in
from stream_learn.pipeline.settings import Options, instant
from stream_learn.snapshots import format
from stream_learn.snapshots.format import Snapshot
from stream_learn.snapshots.store import Store
from stream_learn.streams.source import Source

log = logging.getLogger(__name__)


def topic_arguments(options: Options) -> dict[str, Any]:
    return {"until_end": options.run.until_end, "allow_gaps": options.run.allow_gaps}


def resume(store: Store, source: Source, options: Options) -> Run | None:
    """The run in the store. One that has saved nothing yet makes way for a command that differs."""
    if (found := next(store.newest_first(set_aside=True), None)) is None:
        return None
    path, snapshot = found
    trail, differences = trail_in(snapshot), agreement.differences(snapshot.manifest, options)
    if source.address != trail.source and not (trail.identity and source.identity() == trail.identity):
        differences.insert(0, f"the source was {trail.source}")
    if trail.grouped != bool(options.run.group):
        differences.append(f"--group was {'given' if trail.grouped else 'not set'}")
    alone = not (trail.grouped or options.run.group)
    if path == store.origin and alone and (differences or not trail.start):
        return None
    if differences:
        raise InputError(
            f"{store.folder} holds a run with other settings: {'; '.join(differences)}. "
            "Repeat its settings, or choose another --out (--from carries its state over)."
        )
    run = Run.restore(path, snapshot, allow_pickle=options.run.allow_pickle)
    run.trail.source = source.address
    run.engine.schema.guessed &= options.columns.task is None
    return run


def begin(
    store: Store, source: Source, options: Options, stop: threading.Event
) -> tuple[Run, Iterator[Batch] | None]:
    """A new run, saved as the store's origin, and its batches if reading has begun.

    A run that has no records to settle its columns from is not saved, and has no `path`.
    """
    grouped, batches = bool(options.run.group), None
    partitions = source.locate("earliest") if options.start.skip else {}
    for text in options.start.skip:
        if Skip.parse(text).partition not in (None, 0, *partitions):
            raise InputError(f"--skip {text} names a partition that {source.address} does not have.")
    trail = Trail(
        source=source.address,
        identity=source.identity(),
        repeatable=source.repeatable,
        start={},
        position={},
        skips=options.start.skip,
        grouped=grouped,
    )
    if options.start.from_:
        run = _warm(options.start.from_, store, source, options, trail)
    else:
        trail.start = trail.position = _first_position(store, source, options)
        batches = skipping(source.batches(trail.start), trail.skips, options.columns)
        patient = options.columns.task is None or options.run.until_end
        head, batches = with_head(batches, patient=patient, stop=stop, lag=source.lag)
        classes = are_classes(source.address, trail.start, head, options, stop)
        if stop.is_set() and source.repeatable and (len(head) < HEAD or options.late.labels):
            head = head.slice(0, 0)  # the next start will read them again, with more to go on
        run = create.cold(head, options, trail, classes=classes)
        if not len(head):
            return run, None
    format.write(store.origin, run.snapshot(), overwrite=not grouped)
    run.path = store.origin
    return run, batches


def _warm(named: str, store: Store, source: Source, options: Options, trail: Trail) -> Run:
    path, snapshot = find.starting_point(named)
    parent = trail_in(snapshot)
    same = _is_same(source, parent)
    if same and "offset" not in options.given:
        path, snapshot = find.before(options.start.skip, path, snapshot, pinned=Path(named).is_file())
        parent = trail_in(snapshot)
        trail.start, trail.record_time = parent.position, parent.record_time
    else:
        trail.start = _first_position(store, source, options)
    trail.position = trail.start
    if same:
        trail.skips = tuple(dict.fromkeys(parent.skips + trail.skips))
    run = create.warm(path, snapshot, options, trail, same_source=same)
    if same and run.engine.recipe.late.labels == recipe_in(snapshot).late.labels:
        trail.identity = parent.identity
    return run


def _is_same(source: Source, parent: Trail) -> bool:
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
    path, offset = store.folder / "start.npz", options.start.offset
    earlier = path.exists() and format.read(path).manifest["identity"]
    noted = earlier == source.identity()
    if offset != "latest" and ("offset" in options.given or not noted):
        return source.locate("earliest" if offset == "earliest" else instant(offset))
    if not noted:
        note = {"kind": "start", "identity": source.identity(), "position": source.locate("latest")}
        format.write(path, Snapshot(note, {}), overwrite=bool(earlier))
    return {int(number): tuple(at) for number, at in format.read(path).manifest["position"].items()}
