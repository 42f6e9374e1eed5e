"""Using the cores that there are. Kernels release the GIL, so threads will do."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_SHARED_ROWS = 256  # from which other threads are worth waking
_threads = ThreadPoolExecutor(max(CORES - 1, 1), "model")


def do_all(jobs: Sequence[Callable[[], Any]], rows: int) -> list[Any]:
    """The results of jobs on so many rows. This thread does the first, and those that no other has begun."""
    if CORES == 1 or rows < _SHARED_ROWS:
        return [job() for job in jobs]
    offered = {at: _threads.submit(job) for at, job in enumerate(jobs) if at}
    own = {at: job() for at, job in enumerate(jobs) if not at or offered[at].cancel()}
    return [own[at] if at in own else offered[at].result() for at in range(len(jobs))]


def prefetched(items: Generator[T], worth: Callable[[T], bool]) -> Generator[T]:
    """The same items. While one that is `worth` it is used, another thread makes the next."""
    with closing(items), ThreadPoolExecutor(1, "read-ahead") as thread:
        item = next(items, None)
        while item is not None:
            coming = thread.submit(next, items, None) if CORES > 1 and worth(item) else None
            yield item
            item = coming.result() if coming else next(items, None)
