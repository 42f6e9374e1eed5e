"""Turning SIGTERM and Ctrl-C into a request to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """An event that the first signal sets. A second one has its usual effect."""
    stop = threading.Event()
    usual: dict[signal.Signals, Any] = {}

    def put_back() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        put_back()
        threading.Thread(target=stop.set).start()  # this thread may be holding the event's lock

    if threading.current_thread() is threading.main_thread():
        usual |= {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        put_back()
