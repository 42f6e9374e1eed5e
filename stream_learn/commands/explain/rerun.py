"""A run once more, from one of its snapshots to the next, which shows whether that was exact."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch
from stream_learn.engine.step import Step
from stream_learn.pipeline.reading import reopen, unread
from stream_learn.pipeline.settings import is_topic
from stream_learn.runs import files, order
from stream_learn.runs.format import Damaged, Snapshot
from stream_learn.runs.places import Place
from stream_learn.runs.run import Cursor, Run, cursor_in
from stream_learn.runs.store import Store

_GAPS = "Kafka no longer has all the records from the snapshot before it on, so the replay lacks some."
_ORDER = "records that came live by several partitions or topics may have been taken in another order"
_UNCHECKED = f"No snapshot covers it yet, to check the replay by, and {_ORDER}."
_DIFFERS = "The replay does not reach the state of the next snapshot: "
_OTHERWISE = "the run may have been learnt by another version, or on another kind of processor"


class Rerun:
    """It begins at the newest snapshot that `is_early`, and ends at the next, or where the source does."""

    def __init__(
        self,
        store: Store,
        is_early: Callable[[Cursor], bool],
        kafka: Mapping[str, str],
        *,
        allow_pickle: bool,
    ) -> None:
        self.run, self._next = _around(store, is_early, allow_pickle)
        cursor = self.run.cursor
        if not cursor.repeatable:
            raise InputError("This run read standard input or a pipe, which cannot be read again.")
        self.run.engine.schema.guessed = False
        if self._next:
            self.run.engine.intake.joins.learn_history(self._next.engine.intake.joins)
        partitions = [int(store.folder.name)] if store.is_partition else None
        self._source = reopen(
            self._next or self.run, kafka, partitions=partitions, until_end=True, allow_gaps=True
        )
        if partitions:
            cursor.narrow(partitions[0], self._source.locate("earliest"))
        self._batches = unread(self.run, self._source, self._next.cursor.position if self._next else None)
        if self._next:
            self._batches = order.as_taken(self._batches, self._next.stragglers, cursor.records)
        self._held: Batch | None = None

    def until(self, find: Callable[[Batch], int | None]) -> Batch | None:
        """Learn up to the first record that is found in a batch, and return it."""
        for batch in self._coming():
            if (at := find(batch)) is not None:
                self.step(batch.slice(0, at))
                self._held = batch.slice(at + 1, len(batch))
                return batch.slice(at, at + 1)
            self.step(batch)
        return None

    def step(self, batch: Batch) -> Step | None:
        step = self.run.engine.step(batch) if len(batch) else None
        self.run.cursor.advance(batch)
        return step

    def doubt(self) -> str | None:
        """Go on to the end, and say why the replay may differ from the run, if it may."""
        if self._next:
            self.until(lambda _: None)
            if self.run.engine.digest() == self._next.engine.digest():
                return None
        if set(self._source.gaps) - set((self._next or self.run).cursor.gaps):
            return _GAPS
        tables = (table.facts.source for table in self.run.engine.intake.joins.tables)
        is_merged = len(self.run.cursor.position) > 1 or any(map(is_topic, tables))
        if self._next:
            return f"{_DIFFERS}{_ORDER if is_merged else _OTHERWISE}."
        return _UNCHECKED if is_merged else None

    def close(self) -> None:
        self._source.close()

    def _coming(self) -> Iterator[Batch]:
        if self._held is not None:
            held, self._held = self._held, None
            yield held
        for batch in self._batches:  # noqa: UP028 (`yield from` would close them when this is left)
            yield batch


def _around(store: Store, is_early: Callable[[Cursor], bool], allow_pickle: bool) -> tuple[Run, Run | None]:
    later: list[Place] = []
    for path in reversed(store.since(0)):
        with suppress(FileNotFoundError, Damaged):  # it was thinned meanwhile, or the one before will do
            if is_early(cursor_in(Snapshot(files.manifest(path), {}))):
                run = Run.restore(path, files.read(path), allow_pickle=allow_pickle)
                return run, _first_whole(later[::-1], allow_pickle)
            later.append(path)
    if not later:
        raise InputError(f"{store.folder} holds no run. Name a folder that learn has written to.")
    raise InputError(f"That record came before {store.folder} began.")


def _first_whole(paths: list[Place], allow_pickle: bool) -> Run | None:
    for path in paths:
        with suppress(FileNotFoundError, Damaged):
            return Run.restore(path, files.read(path), allow_pickle=allow_pickle)
    return None
