"""Using the cores that there are. Kernels release the GIL, so threads will do."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_threads = ThreadPoolExecutor(max(CORES - 1, 1), "model")


def at_once(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Their results. This thread does the first, and then any that no other has begun."""
    others = [_threads.submit(job) for job in jobs[1:]]
    first = jobs[0]()
    return [first, *(job() if it.cancel() else it.result() for job, it in zip(jobs[1:], others, strict=True))]
