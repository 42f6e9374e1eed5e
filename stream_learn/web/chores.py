"""Long work, kept off the event loop. It is done in steps, and those of all requests take turns."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import HTTPException, Request

T = TypeVar("T")

EXPLAINED = 100  # what a row with its reasons costs, in plain rows
ROOM = 500_000  # plain rows that may wait: five of the largest requests for reasons
_LEAST = 1000  # that a request counts for


class Chores:
    """One thread, so that short requests always keep their share of the interpreter."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "chores")
        self.waiting = 0

    async def do(self, request: Request, steps: Iterator[list[T]], rows: int) -> list[T]:
        """All that the steps give. No further one is taken once the caller has gone."""
        cost, done = max(rows, _LEAST), list[T]()
        if self.waiting + cost > ROOM:
            raise HTTPException(503, "Too many long requests are waiting. Try again.", {"Retry-After": "1"})
        self.waiting += cost
        try:
            while (part := await asyncio.wrap_future(self._thread.submit(next, steps, None))) is not None:
                done += part
                if await request.is_disconnected():
                    raise HTTPException(499, "The caller has gone.")
        finally:
            self.waiting -= cost
        return done
