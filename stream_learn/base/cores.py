"""Using the cores that there are. Kernels release the GIL, so threads will do."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_threads = ThreadPoolExecutor(max(CORES - 1, 1), "model")


def do_all(jobs: Sequence[Callable[[], None]], *, shared: bool) -> None:
    """This thread does the first job, and then those that no other has begun."""
    offered = [_threads.submit(job) if at and shared and CORES > 1 else None for at, job in enumerate(jobs)]
    for job, future in zip(jobs, offered, strict=True):
        if not future or future.cancel():
            job()
    for future in offered:
        if future and not future.cancelled():
            future.result()
