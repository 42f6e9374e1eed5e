"""Requests that come at the same moment are worked on together, since a batch costs little more than a row.

So a server that has been held up catches up at once, and one that is asked more gets cheaper.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Gatherer:
    def __init__(self) -> None:
        self._gathered: dict[Hashable, list[tuple[Any, asyncio.Future[Any]]]] = {}

    async def together(self, kind: Hashable, work: Callable[[list[T]], Sequence[R]], item: T) -> R:
        """The item's result. The first one's `work` gets all of its `kind` from this turn of the loop."""
        loop = asyncio.get_running_loop()
        if kind not in self._gathered:
            self._gathered[kind] = []
            loop.call_soon(lambda: _settle(work, self._gathered.pop(kind)))
        future: asyncio.Future[R] = loop.create_future()
        self._gathered[kind].append((item, future))
        return await future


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
