"""Which of a run's rows a comparison covers, and the kept snapshot that its replay starts from."""

from dataclasses import dataclass

from stream_learn.base.errors import InputError
from stream_learn.data.batch import Position
from stream_learn.engine.engine import Engine
from stream_learn.runs.format import Snapshot
from stream_learn.runs.run import Run, cursor_in
from stream_learn.runs.store import Store


class TooFewRows(InputError):
    """The run has not yet learnt enough to compare."""


@dataclass
class ComparedRows:
    start: Run  # the state that the replay starts from
    end: Run
    first: int  # the `progress` at which the window opens
    rows: int  # the most that it may cover
    shortened: bool  # by Kafka's retention
    complete: bool  # whether the log still has all that the run read after `start`


def window_of(end: Run, rows: int, earliest: Position) -> ComparedRows:
    """The last `rows` of a run, or as many as the log, which now begins at `earliest`, still has."""
    store = end.path and Store.holding(end.path)
    assert store
    last = end.engine.decided
    first, chosen, shortened = max(last - rows, 0), None, False
    for path, snapshot in store.newest_first(before=end.path):
        position, at = cursor_in(snapshot).position, _progress_in(snapshot, end.engine)
        if any(position.get(number, (0, 0)) < earliest.get(number, (0, 0)) for number in end.cursor.position):
            shortened = True
            break
        if at >= last and path != store.origin:
            continue
        if at < first - rows and chosen and chosen[0] <= first + rows // 2:
            break  # a shorter window spares replaying a long way
        chosen = at, path, snapshot
        if at <= first:
            break
    if chosen is None:
        return _what_is_left(store, end, rows, earliest)
    start = Run.restore(*chosen[1:], allow_pickle=True)
    return ComparedRows(_reading_as(start, end), end, max(first, chosen[0]), rows, shortened, complete=True)


def _what_is_left(store: Store, end: Run, rows: int, earliest: Position) -> ComparedRows:
    """No snapshot is left to replay from, so the learners start from the origin's state again."""
    left = {
        number: max(earliest.get(number, (0, 0)), end.cursor.start.get(number, (0, 0)))
        for number in end.cursor.position
    }
    *_, (path, origin) = store.newest_first()
    if path != store.origin:
        raise InputError(f"{store.origin} is missing, so the run cannot be replayed.")
    if all(left[number] >= at for number, at in end.cursor.position.items()):
        raise TooFewRows(
            f"Kafka no longer has any of the rows that {store.folder} has learnt. Let it learn some more."
        )
    start = _reading_as(Run.restore(path, origin, allow_pickle=True), end)
    start.cursor.position = left
    return ComparedRows(start, end, start.engine.progress, rows, shortened=True, complete=False)


def _reading_as(start: Run, end: Run) -> Run:
    start.engine.schema.guessed = False
    start.engine.intake.joins.learn_history(end.engine.intake.joins)
    start.cursor.position = {
        number: at for number, at in start.cursor.position.items() if number in end.cursor.position
    }
    return start


def _progress_in(snapshot: Snapshot, like: Engine) -> int:
    return snapshot.manifest["state"]["arrived"] if like.late else snapshot.manifest["rows"]
