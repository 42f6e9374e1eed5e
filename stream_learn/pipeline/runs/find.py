"""From what a user has named to the snapshots that it means."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from stream_learn.data.errors import InputError
from stream_learn.pipeline.reading import Skip
from stream_learn.pipeline.runs.run import Run, trail_in
from stream_learn.pipeline.settings import instant
from stream_learn.snapshots import format
from stream_learn.snapshots.format import Snapshot
from stream_learn.snapshots.store import Store

log = logging.getLogger(__name__)

Found: TypeAlias = tuple[Path, Snapshot]


def newest(path: Path) -> list[Found]:
    """A file itself, a run's newest whole snapshot, or that of each of a group's partitions."""
    if not path.is_dir():
        return [(path, format.read_named(path))]
    stores = [store for store in Store(path).partitions().values() if store.paths()] or [Store(path)]
    if not (found := [it for store in stores if (it := next(store.newest_first(), None))]):
        raise InputError(f"{path} holds no run. Name a folder that learn has written to.")
    return found


def of_run(path: Path, snapshot: Snapshot) -> Found:
    if snapshot.manifest["kind"] != "run":
        raise InputError(f"{path} is no snapshot of a run. A fitted model is for predict and serve.")
    return path, snapshot


def runs_at(path: Path, *, allow_pickle: bool) -> list[Run]:
    return [Run.restore(*of_run(*found), allow_pickle=allow_pickle) for found in newest(path)]


def starting_point(text: str) -> Found:
    """What `--from SNAPSHOT|RUN[@TIME]` means."""
    folder, _, when = text.rpartition("@")
    path = Path(text if Path(text).exists() or not folder else folder)
    if Store(path).partitions():
        raise InputError(
            f"{path} is a group's run, with a model for each partition. Name one: {path}/partitions/N."
        )
    found = of_run(*newest(path)[0])
    return found if path == Path(text) else _as_of(Store(path), instant(when))


def before(skips: Sequence[str], path: Path, snapshot: Snapshot, *, pinned: bool) -> Found:
    """This snapshot or, unless it is `pinned`, its run's last one from which these ranges can be left out."""
    if not (read := _already_read(skips, snapshot)):
        return path, snapshot
    if not pinned and path.parent.name == "snapshots":
        for found in Store(path.parent.parent).newest_first():
            if not _already_read(skips, found[1]):
                return found
    raise InputError(
        f"{path} has already read past the start of --skip {read[0]}. Name an earlier snapshot or run."
    )


def _already_read(skips: Sequence[str], snapshot: Snapshot) -> list[str]:
    trail = trail_in(snapshot)
    return [
        text
        for text in skips
        if (trail.records or trail.parent)
        and text not in trail.skips
        and Skip.parse(text).begins_before(trail.position, trail.record_time)
    ]


def _as_of(store: Store, moment: float) -> Found:
    """The last snapshot written by then. A time before the run began can only mean that of its records."""
    if not store.folder.is_dir():
        raise InputError(f"{store.folder} is one snapshot, so it takes no @TIME. Name its run instead.")
    by_records = format.read_named(store.origin).manifest["time"] > moment
    for path, snapshot in store.newest_first():
        at = trail_in(snapshot).record_time if by_records else snapshot.manifest["time"]
        if at is not None and at <= moment:
            return path, snapshot
    log.warning(f"{store.folder} has kept no snapshot from before that time, so its origin is taken.")
    return store.origin, format.read(store.origin)
