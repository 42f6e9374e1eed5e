"""From a request to its answer: `POST /predict`, `/rows` and `/labels`, and `GET /forecast`."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import asynccontextmanager, suppress
from functools import lru_cache, partial
from typing import Any, TypeAlias

import msgspec
import pyarrow as pa
from fastapi import HTTPException, Request, Response

from stream_learn.base.errors import StreamLearnError, Unavailable
from stream_learn.commands.forecast import Forecaster, NoSuchSeries
from stream_learn.commands.predict.opening import AnswerOptions
from stream_learn.commands.predict.stored import MOST_UNKNOWN, StoredModel, TooLarge
from stream_learn.commands.serve.receipt import Receipt
from stream_learn.commands.serve.stream import (
    Conflict,
    NewLabel,
    NewRow,
    RowUnknown,
    Stream,
    checked,
    without_tables,
)
from stream_learn.data.rows import Rows
from stream_learn.engine.past import Past, Sighting
from stream_learn.pipeline.tables import to_csv
from stream_learn.runs import files
from stream_learn.runs.places import Place
from stream_learn.runs.store import Store
from stream_learn.web.bodies import body_of
from stream_learn.web.chores import EXPLAINED, ROOM, Chores
from stream_learn.web.following import Follower, Serving
from stream_learn.web.gathering import Gatherer
from stream_learn.web.metrics import ServerMetrics
from stream_learn.web.openapi import MAX_EXPLAINED, Question, Questions

Answers: TypeAlias = list[dict[str, Any]]

PATIENCE = 5.0  # seconds for which a write waits for Kafka
_FEW_ROWS, _FEW_BYTES = 100, 1 << 16  # that are answered at once, in a few milliseconds
_AGAIN = {"Retry-After": "1"}


class Desk:
    def __init__(self, follower: Follower, metrics: ServerMetrics) -> None:
        self._follower, self._metrics = follower, metrics
        self.chores, self.gatherer = Chores(), Gatherer()

    def ready(self) -> Serving:
        serving = self._follower.serving
        trouble = serving.stream and serving.stream.tail.trouble() if serving else self._follower.trouble
        if trouble or not serving:
            raise HTTPException(503, trouble, _AGAIN)
        return serving

    async def predict(self, request: Request) -> bytes:
        """Predict one row, or a list of them."""
        body = await body_of(request)
        asked = _parsed(body, Questions, '{"x": {...}}, or a list of them')
        rows: list[Question] = asked if isinstance(asked, list) else [asked]
        explain, serving = _explains(request), self.ready()
        if explain and len(rows) > MAX_EXPLAINED:
            raise HTTPException(413, f"At most {MAX_EXPLAINED:,} rows are explained at once. Send fewer.")
        model, past, behind = serving.model, serving.past, self._follower.behind(serving)
        common = {} if math.isnan(behind) else {"behind_seconds": round(behind, 3)}
        few = 1 if model.lags else _FEW_ROWS  # since several are worked out on a copy of the past
        async with _refusing():
            if explain or len(rows) > few or len(body) > _FEW_BYTES:
                steps = _asking(lambda: model.twin, rows, explain, past, common)
                answers = await self.chores.do(request, steps, len(rows) * (EXPLAINED if explain else 1))
            elif len(rows) == 1:
                answers = [await self._answer_one(serving, rows[0]) | common]
            else:
                answers = [it for step in _asking(lambda: model, rows, False, past, common) for it in step]
        self._metrics.count(answers)
        return msgspec.json.encode(answers if isinstance(asked, list) else answers[0])

    async def _answer_one(self, serving: Serving, row: Question) -> dict[str, Any]:
        model, past = serving.model, serving.past or serving.model.past
        if answer := model.plain_answer(row.x):
            return answer | {"snapshot": model.snapshot, "model": model.name}

        def answers(rows: list[Question]) -> Answers:
            with past.turn:  # throughout, or this and the tail would take the interpreter from each other
                return [it for step in _answering(model, rows, False, past.singly(), {}) for it in step]

        return await self.gatherer.together((model, past, _shape_of(row.x)), answers, row)

    async def forecast(self, request: Request, key: str | None) -> Response:
        serving = self.ready()
        as_json = "application/json" in request.headers.get("accept", "")

        def steps() -> Iterator[list[Any]]:
            forecaster = Forecaster(serving.model.twin, serving.past)
            for number, columns in enumerate(forecaster.tables(forecaster.series(key))):
                if as_json:
                    yield [msgspec.Raw(msgspec.json.encode(row)) for row in pa.table(columns).to_pylist()]
                else:
                    yield [to_csv(columns, header=number == 0)]

        async with _refusing():
            parts = await self.chores.do(request, steps(), ROOM // 10 if key is None else 1)
        if as_json:
            return Response(msgspec.json.encode(parts), media_type="application/json")
        return Response(b"".join(parts), media_type="text/csv")

    async def add_row(self, request: Request) -> bytes:
        """Write a row to the run's topic, and answer it with every earlier request in its windows."""
        self._check_writes()
        new: NewRow = _parsed(await body_of(request), NewRow, '{"id": ..., "x": {...}}')
        explain, serving = _explains(request), self.ready()
        assert serving.stream
        async with _refusing():
            kind = serving.model, _shape_of(new.x)
            read = await self.gatherer.together(kind, partial(checked, serving.model), new)
            sighting = await _written(serving.stream, serving.model, new, read)
            if sighting.answer and not explain:
                return sighting.answer
            answer = await self._answer_of(request, serving, Question(new.x, new.id), sighting, explain)
        self._metrics.count([answer])
        content = msgspec.json.encode(answer)
        if not explain:
            sighting.answer = content
        return content

    async def add_label(self, request: Request) -> bytes:
        """Write a row's label to the run's topic of labels."""
        self._check_writes()
        new: NewLabel = _parsed(await body_of(request), NewLabel, '{"id": ..., "y": ...}')
        model, stream = self._follower.serving or self.ready()
        assert stream
        async with _refusing(), _in_time():
            try:
                written = stream.write_label(model, new)
            except RowUnknown:  # another server may just have taken it
                self.ready()
                await asyncio.to_thread(stream.tail.catch_up, PATIENCE)
                written = stream.write_label(model, new)
            await asyncio.wrap_future(written)
        return msgspec.json.encode(new)

    def _check_writes(self) -> None:
        if not self._follower.writes:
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
            return await self._answer_one(serving, row) | common

        def steps() -> Iterator[Answers]:
            named = None if is_own or not receipt else _model_of(receipt, self._follower.path, model)
            yield from _answering(named or model.twin, [row], explain, past, common)

        return (await self.chores.do(request, steps(), EXPLAINED))[0]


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
        raise Conflict("This row came too long ago to be answered again. It counts once.")
    return sighting


def _shape_of(x: dict[str, Any] | list[Any]) -> Hashable:
    """Rows of one shape are read together just as each is alone."""
    kinds = tuple(map(type, x.values() if isinstance(x, dict) else x))
    if dict in kinds or list in kinds:
        return object()
    return tuple(x) if isinstance(x, dict) else None, kinds


def _asking(
    model: Callable[[], StoredModel], rows: list[Question], explain: bool, past: Past | None, common: Any
) -> Iterator[Answers]:
    """Nothing is done, not even finding the model, before the first step is asked for."""
    own = model()
    if len(rows) == 1 and (answer := own.plain_answer(rows[0].x, explain=explain)):
        yield [answer | {"snapshot": own.snapshot, "model": own.name} | common]
    elif rows:
        yield from _answering(own, rows, explain, past, common)


def _answering(
    model: StoredModel, rows: list[Question], explain: bool, past: Past | None, common: dict[str, Any]
) -> Iterator[Answers]:
    batch = model.batch_of([row.x for row in rows], [row.id for row in rows])
    common = {"snapshot": model.snapshot, "model": model.name} | common
    if unknown := model.unknown(batch)[:MOST_UNKNOWN]:
        common["unknown_fields"] = unknown
    for answers in model.answering(batch, strict=True, explain=explain, past=past):
        yield [answer | common for answer in answers]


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


@asynccontextmanager
async def _refusing() -> AsyncIterator[None]:
    try:
        yield
    except Unavailable as error:
        raise HTTPException(503, str(error), _AGAIN) from None
    except NoSuchSeries as error:
        raise HTTPException(404, str(error)) from None
    except StreamLearnError as error:
        status = 413 if isinstance(error, TooLarge) else 409 if isinstance(error, Conflict) else 422
        raise HTTPException(status, str(error)) from None


def _explains(request: Request) -> bool:
    try:
        return bool(request.scope["query_string"]) and msgspec.convert(
            request.query_params.get("explain", False), bool, strict=False
        )
    except msgspec.ValidationError:
        raise HTTPException(422, "`explain` is true or false.") from None


def _parsed(body: bytearray, kind: Any, form: str) -> Any:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(422, f"{error}. Send {form}.") from None
