"""`POST /rows` and `/labels`, which write to the run's topics."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from functools import lru_cache, partial
from typing import Any

import msgspec
from fastapi import HTTPException, Request

from stream_learn.base.errors import StreamLearnError, Unavailable
from stream_learn.commands.predict.opening import AnswerOptions
from stream_learn.commands.predict.stored import StoredModel
from stream_learn.commands.serve.receipt import Receipt
from stream_learn.commands.serve.stream import (
    Disagreement,
    NewLabel,
    NewRow,
    RowUnknown,
    Stream,
    checked,
    without_tables,
)
from stream_learn.data.rows import Rows
from stream_learn.engine.past import Sighting
from stream_learn.runs import files
from stream_learn.runs.places import Place
from stream_learn.runs.store import Store
from stream_learn.web.answering import Answers, Desk, answering, shape_of, signature
from stream_learn.web.bodies import body_of, explains, parsed
from stream_learn.web.chores import EXPLAINED
from stream_learn.web.following import Serving
from stream_learn.web.gathering import Gatherer
from stream_learn.web.openapi import Question
from stream_learn.web.refusals import refusing

PATIENCE = 5.0  # seconds for which a write waits for Kafka
_ROUND = 0.018  # seconds between writes while requests overlap. Every reader pays for each, whatever its size


class Writes:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.rounds, self._returned = Gatherer(_ROUND), Gatherer()

    async def add_row(self, request: Request) -> bytes:
        """Write a row to the run's topic, and answer it with every earlier request in its windows."""
        self._check_writes()
        new: NewRow = parsed(await body_of(request), NewRow, '{"id": ..., "x": {...}}')
        explain, serving = explains(request), self._desk.ready()
        assert serving.stream
        with refusing():
            kind = serving.model, shape_of(new.x)
            read = await self.rounds.together(kind, partial(checked, serving.model), new)
            sighting = await _written(serving.stream, serving.model, new, read)
            if sighting.answer and not explain:
                return sighting.answer
            question = Question(new.x, read.ids and read.ids[0].as_py())
            answer = await self._answer_of(request, serving, question, sighting, explain)
        self._desk.metrics.count([answer])
        content = msgspec.json.encode(answer)
        if not explain:
            sighting.answer = content
        return content

    async def add_label(self, request: Request) -> bytes:
        """Write a row's label to the run's topic of labels."""
        self._check_writes()
        new: NewLabel = parsed(await body_of(request), NewLabel, '{"id": ..., "y": ...}')
        model, stream = self._desk.follower.serving or self._desk.ready()
        assert stream
        with refusing():
            async with _in_time():
                await asyncio.wrap_future(await self._label_sent(stream, model, new))
        return msgspec.json.encode(new)

    async def _label_sent(self, stream: Stream, model: StoredModel, new: NewLabel) -> Future[None]:
        try:
            return stream.write_label(model, new)
        except RowUnknown:  # another server may just have taken it
            self._desk.ready()
            await asyncio.to_thread(stream.tail.catch_up, PATIENCE)
            return stream.write_label(model, new)

    def _check_writes(self) -> None:
        if not self._desk.follower.writes:
            raise HTTPException(404, "This server only reads. Start it with --write.")

    async def _answer_of(
        self, request: Request, serving: Serving, row: Question, sighting: Sighting, explain: bool
    ) -> dict[str, Any]:
        """By the model that the row names, if that is still to be had."""
        model, past = serving.model, serving.past
        common = {"behind_seconds": 0.0, "partition": sighting.partition, "offset": sighting.offset}
        receipt = Receipt.parse(sighting.served, model.runs[0].cursor.id)
        is_own = receipt in (None, Receipt.of(model))
        if is_own and not explain:
            return await self._own_answer(serving, row) | common

        def steps() -> Iterator[Answers]:
            named = None if is_own or not receipt else _model_of(receipt, self._desk.follower.path, model)
            yield from answering(named or model.twin, [row], explain, past, common)

        return (await self._desk.chores.do(request, steps(), EXPLAINED))[0]

    async def _own_answer(self, serving: Serving, row: Question) -> dict[str, Any]:
        """From the features that the tail has just worked out, where those are at hand."""
        model, stream = serving
        arrival = stream and stream.tail.arrival(str(row.id))
        if not (arrival and model.reads_alike(arrival.schema, arrival.prepared.batch)):
            return await self._desk.answer_one(serving, row)
        kind, answers = (model, id(arrival.prepared)), partial(model.answers_within, arrival.prepared)
        return await self._returned.together(kind, answers, arrival.row) | signature(model)


async def _written(stream: Stream, model: StoredModel, new: NewRow, rows: Rows) -> Sighting:
    """The row once it has come back from the topic. One that is there already is not written again."""
    assert rows.ids is not None
    id = rows.ids[0].as_py()
    if sighting := stream.tail.sighted(id):
        stream.check_retry(new, sighting)
    else:
        async with _in_time():
            await asyncio.wrap_future(stream.write_row(model, rows, new))
            sighting = stream.tail.sighted(id) or await asyncio.wrap_future(stream.tail.sighting(id))
    if sighting.values is None:
        raise Disagreement("This row came too long ago to be answered again. It counts once.")
    return sighting


def _model_of(receipt: Receipt, path: Place, served: StoredModel) -> StoredModel | None:
    store = Store(path) if Store(path).exists() else Store.holding(path)
    with suppress(StreamLearnError, OSError):
        if store:
            paths = tuple(
                it.snapshot_after(count) if count else it.origin for it, count in receipt.stores(store)
            )
            return _loaded(receipt.run, paths, receipt.choice(served.choice.allow_pickle))
    return None


@lru_cache(maxsize=1)
def _loaded(run: str, paths: tuple[Place, ...], choice: AnswerOptions) -> StoredModel:
    """Another `run` may come to have the same paths."""
    return StoredModel([without_tables((path, files.read(path))) for path in paths], choice)


@asynccontextmanager
async def _in_time() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(PATIENCE):
            yield
    except (TimeoutError, Unavailable) as error:
        cause = str(error).rstrip(".") or f"Kafka has not confirmed it within {PATIENCE:.0f} seconds"
        raise Unavailable(f"{cause}. Send it again with the same id: it will count once.") from None
