"""Requests that come at the same moment are worked on together, since a batch costs little more than a row.

So a server that has been held up catches up at once, and one that is asked more gets cheaper.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


_FEW = 2  # requests, which keep up without gathering
_LONGEST_REST = 0.01  # seconds


class Gatherer:
    """While several requests are under way, it rests for as long as it has worked, so that they gather."""

    def __init__(self, least_rest: float = 0.0) -> None:
        self._least_rest = least_rest
        self._gathered: dict[Hashable, tuple[Any, list[tuple[Any, asyncio.Future[Any]]]]] = {}
        self._under_way, self._rested_at = 0, 0.0

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Around a request."""
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1

    async def together(self, kind: Hashable, work: Callable[[list[T]], Sequence[R]], item: T) -> R:
        """The item's result. The first one's `work` gets all of its `kind`."""
        loop = asyncio.get_running_loop()
        if not self._gathered:
            loop.call_at(self._rested_at if self._under_way > _FEW else 0, self._work, loop)
        future: asyncio.Future[R] = loop.create_future()
        self._gathered.setdefault(kind, (work, []))[1].append((item, future))
        return await future

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        began, gathered, self._gathered = loop.time(), self._gathered, {}
        for work, items in gathered.values():
            _settle(work, items)
        self._rested_at = loop.time() + max(min(loop.time() - began, _LONGEST_REST), self._least_rest)


def _settle(work: Callable[[list[T]], Sequence[R]], gathered: list[tuple[T, asyncio.Future[R]]]) -> None:
    """If they fail together, each is tried alone, so that no request fails for another's fault."""
    try:
        results = work([item for item, _ in gathered])
    except Exception as error:
        if len(gathered) > 1:
            for one in gathered:
                _settle(work, [one])
        elif not gathered[0][1].done():
            gathered[0][1].set_exception(error)
        return
    for (_, future), result in zip(gathered, results, strict=True):
        if not future.done():
            future.set_result(result)
