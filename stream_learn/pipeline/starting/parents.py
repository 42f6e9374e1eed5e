"""Which snapshot `--from` means."""

import logging
from collections.abc import Sequence

from stream_learn.base.errors import InputError
from stream_learn.data.times import instant
from stream_learn.pipeline.reading import Skip
from stream_learn.runs import files
from stream_learn.runs.find import Found, newest, of_run
from stream_learn.runs.format import Snapshot
from stream_learn.runs.places import Place, place
from stream_learn.runs.run import cursor_in, recipe_in
from stream_learn.runs.store import Store

log = logging.getLogger(__name__)


def starting_point(text: str) -> Found:
    """What `--from SNAPSHOT|RUN[@TIME]` means."""
    path, when = _parsed(text)
    if Store(path).partitions():
        raise InputError(
            f"{path} is a group's run, with a model for each partition. "
            f"Pass --group to start from them all, or name one: {path}/partitions/N."
        )
    found = of_run(*newest(path)[0])
    return _as_of(Store(path), instant(when, _zone_of(found[1]))) if when else found


def of_partitions(text: str) -> dict[int | None, str]:
    """The `--from` of each partition, where it names a group's run. Last, under None, that of any others."""
    path, when = _parsed(text)
    parts = Store(path).partitions()
    named: dict[int | None, str] = {
        it: f"{part.folder}@{when}".removesuffix("@") for it, part in parts.items()
    }
    return named | {None: str(Store(path).origin) if parts else text}


def _parsed(text: str) -> tuple[Place, str]:
    folder, _, when = text.rpartition("@")
    return (place(text), "") if not folder or place(text).exists() else (place(folder), when)


def before(skips: Sequence[str], path: Place, snapshot: Snapshot, *, pinned: bool) -> Found:
    """This snapshot or, unless it is `pinned`, its run's last one from which these ranges can be left out."""
    if not (read := _already_read(skips, snapshot)):
        return path, snapshot
    if not pinned and (store := Store.holding(path)):
        for found in store.newest_first():
            if not _already_read(skips, found[1]):
                return found
    raise InputError(
        f"{path} has already read past the start of --skip {read[0]}. Name an earlier snapshot or run."
    )


def _already_read(skips: Sequence[str], snapshot: Snapshot) -> list[str]:
    cursor = cursor_in(snapshot)
    return [
        text
        for text in skips
        if (cursor.records or cursor.parent)
        and text not in cursor.skips
        and Skip.parse(text, _zone_of(snapshot)).begins_before(cursor.position, cursor.record_time)
    ]


def _zone_of(snapshot: Snapshot) -> str | None:
    return recipe_in(snapshot).inputs.schema.options.timezone


def _as_of(store: Store, moment: float) -> Found:
    """The last snapshot written by then. A time before the run began can only mean that of its records."""
    if not store.exists():
        raise InputError(f"{store.folder} is one snapshot, so it takes no @TIME. Name its run instead.")
    by_records = files.read_named(store.origin).manifest["time"] > moment
    for path, snapshot in store.newest_first():
        at = cursor_in(snapshot).record_time if by_records else snapshot.manifest["time"]
        if at is not None and at <= moment:
            return path, snapshot
    log.warning(f"{store.folder} has kept no snapshot from before that time, so its origin is taken.")
    return store.origin, files.read(store.origin)
