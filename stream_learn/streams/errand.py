"""Work that may wait for a server for ever, while its caller stays free to stop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def errand(name: str, work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, its thread does not keep the program from ending."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future
