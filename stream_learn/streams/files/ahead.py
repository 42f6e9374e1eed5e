"""Reading ahead on a thread."""

import atexit
import contextlib
import queue
import threading
from collections.abc import Generator, Iterable
from typing import TypeVar

T = TypeVar("T")

_PATIENCE = 0.2  # seconds


def ahead(items: Iterable[T], idle: T | None = None) -> Generator[T, None, None]:
    """The same items, each made while the one before is used. `idle`, if given, comes while there is none."""
    ready: queue.Queue[tuple[T] | BaseException | None] = queue.Queue(maxsize=2)
    stopping = threading.Event()

    def work() -> None:
        try:
            for item in items:
                ready.put((item,))
                if stopping.is_set():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    def stop() -> None:
        stopping.set()
        with contextlib.suppress(queue.Empty):
            while True:
                ready.get_nowait()
        worker.join(_PATIENCE if idle is not None else 10 * _PATIENCE)  # it may be waiting on a pipe for ever

    worker = threading.Thread(target=work, name="read-ahead", daemon=True)
    worker.start()
    atexit.register(stop)  # Arrow aborts if the interpreter ends under it
    try:
        while True:
            try:
                found = ready.get(timeout=_PATIENCE)
            except queue.Empty:
                if idle is not None:
                    yield idle
                continue
            if found is None:
                return
            if isinstance(found, BaseException):
                raise found
            yield found[0]
    finally:
        atexit.unregister(stop)
        stop()
