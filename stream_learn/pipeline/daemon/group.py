"""`--group`: each partition is an ordinary run, fed by whichever worker Kafka gives it to."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from stream_learn.data.batch import Position
from stream_learn.pipeline.daemon import start
from stream_learn.pipeline.daemon.worker import Observer, Worker
from stream_learn.pipeline.reading import reopen, unread
from stream_learn.pipeline.settings import Options
from stream_learn.runs import find
from stream_learn.runs.run import Run, cursor_in
from stream_learn.runs.store import Store
from stream_learn.streams.kafka.client import Fenced
from stream_learn.streams.kafka.group import Membership
from stream_learn.streams.source import Source

log = logging.getLogger(__name__)

_MOST_PARTITIONS = 4096  # threads are only started as they are needed


def share(
    store: Store, source: Source, options: Options, stop: threading.Event, observers: Sequence[Observer]
) -> list[Run]:
    """Work on the partitions that come our way, then return every partition's run.

    With `--until-end`, a worker stays until all partitions are done, in case another dies first.
    """
    if not start.resume(store, source, options):
        run, _ = start.begin(store, source, options, stop)
        if run.path is None:
            return [run]
        start.resume(store, source, options)  # another worker's settings may have come first
    ends = source.locate("latest") if options.run.until_end else None
    source.close()
    assert options.run.group
    working: dict[int, tuple[threading.Event, Future[None]]] = {}

    def work(number: int, revoked: threading.Event) -> None:
        part = store.partition(number)
        run = start.resume(part, source, options)
        assert run
        log.info(f"Taking partition {number}, after {run.engine.rows:,} rows.")
        with reopen(
            run, options.kafka.parsed(), partitions=[number], **start.topic_arguments(options)
        ) as own:
            run.cursor.narrow(number, own.locate("earliest")[number])
            worker = Worker(run, part, own, options, member.commit, number)
            try:
                worker.work(unread(run, own), revoked, observers)
            except Fenced:  # if the partition is still ours, it is taken up again
                revoked.set()

    with (
        Membership(source.address, options.run.group, options.kafka.parsed()) as member,
        ThreadPoolExecutor(_MOST_PARTITIONS, "partition") as threads,
    ):
        try:
            while not stop.is_set():
                owned = member.poll()
                for number, (revoked, future) in list(working.items()):
                    if number not in owned:
                        revoked.set()
                    if future.done() and future.result() is None and revoked.is_set():
                        log.info(f"Partition {number} has gone to another worker.")
                        del working[number]
                for number in sorted(owned - working.keys()):
                    revoked = threading.Event()
                    working[number] = revoked, threads.submit(work, number, revoked)
                if ends and all(future.done() for _, future in working.values()) and _reached(store, ends):
                    break
        finally:
            for revoked, _ in working.values():
                revoked.set()
    for _, future in working.values():
        future.result()
    return find.runs_at(store.folder, allow_pickle=options.run.allow_pickle)


def _reached(store: Store, ends: Position) -> bool:
    for number, end in ends.items():
        _, snapshot = next(store.partition(number).newest_first())
        if cursor_in(snapshot).position.get(number, (0, 0)) < end:
            return False
    return True
