"""The snapshots from which a server reads on."""

from contextlib import suppress

from stream_learn.data.batch import LABEL_PARTITIONS, Position
from stream_learn.engine.past import REMEMBERED
from stream_learn.runs import files, find
from stream_learn.runs.format import Damaged, Snapshot
from stream_learn.runs.places import Place
from stream_learn.runs.run import Run, cursor_in
from stream_learn.runs.store import Store


class Beginning:
    """A little before the newest, so that it knows the ids of the latest rows as a server that ran all along.

    For one pinned snapshot, too, these are its run's latest, if it still lies in that.
    """

    def __init__(self, path: Place, served: Run, *, allow_pickle: bool) -> None:
        self._store = Store(path) if Store(path).exists() else Store.holding(path)
        self._path, self._allow_pickle = path, allow_pickle
        self._shared = bool(served.cursor.grouped and self._store and not self._store.is_partition)
        self.time = served.time or 0.0

    def newest(self) -> Run:
        """One of them, which says how the topics are read."""
        path = self._store.folder if self._store else self._path
        return next(find.each_run_at(path, allow_pickle=self._allow_pickle))

    def partitions(self, newest: Run) -> list[int] | None:
        """Those that are read, unless all are."""
        return list(newest.cursor.position) if newest.cursor.grouped and not self._shared else None

    def runs(self, earliest: Position) -> dict[int | None, Run]:
        """The one run, or each partition's. The topics now begin at `earliest`."""
        if not self._store:
            return {None: self.newest()}
        if not self._shared:
            return {None: self._recent(self._store, earliest, REMEMBERED)}
        numbers = [number for number in earliest if number < LABEL_PARTITIONS]
        runs: dict[int | None, Run] = {}
        for number in numbers:
            runs[number] = self._recent(self._store.partition(number), earliest, REMEMBERED // len(numbers))
            runs[number].cursor.narrow(number, earliest)
        return runs

    def origin(self) -> Run:
        """What a group's new partition starts from."""
        assert self._store
        return self._restored(self._store.origin, files.read(self._store.origin))

    def _recent(self, store: Store, earliest: Position, records: int) -> Run:
        """The oldest state within so many records of the newest, after which Kafka still has them all."""
        path, snapshot = next(store.newest_first())
        least = cursor_in(snapshot).records - records
        for older in store.since(least):
            with suppress(FileNotFoundError, Damaged):
                position = cursor_in(Snapshot(files.manifest(older), {})).position
                if all(at >= earliest.get(number, at) for number, at in position.items()):
                    return self._restored(older, files.read(older))
        return self._restored(path, snapshot)

    def _restored(self, path: Place, snapshot: Snapshot) -> Run:
        run = Run.restore(path, snapshot, allow_pickle=self._allow_pickle)
        run.engine.schema.guessed = False  # a label that stops the learner is no reason to stop answering
        return run
