"""From a question to its answer: `POST /predict` and `GET /forecast`."""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeAlias

import msgspec
import pyarrow as pa
from fastapi import HTTPException, Request, Response

from stream_learn.commands.forecast import Forecaster
from stream_learn.commands.predict.fields import MOST_UNKNOWN
from stream_learn.commands.predict.stored import StoredModel
from stream_learn.engine.past import Past
from stream_learn.pipeline.tables import to_csv
from stream_learn.web.bodies import body_of, explains, parsed
from stream_learn.web.chores import EXPLAINED, ROOM, Chores
from stream_learn.web.following import Follower, Serving
from stream_learn.web.gathering import Gatherer
from stream_learn.web.metrics import ServerMetrics
from stream_learn.web.openapi import MAX_EXPLAINED, Question, Questions
from stream_learn.web.refusals import AGAIN, refusing

Answers: TypeAlias = list[dict[str, Any]]

_FEW_ROWS, _FEW_BYTES = 100, 1 << 16  # that are answered at once, in a few milliseconds


class Desk:
    """What all routes share: the model that is served, and the two ways of getting work done."""

    def __init__(self, follower: Follower, metrics: ServerMetrics) -> None:
        self.follower, self.metrics = follower, metrics
        self.chores, self.gatherer = Chores(), Gatherer()

    def ready(self) -> Serving:
        serving = self.follower.serving
        trouble = serving.stream and serving.stream.tail.trouble() if serving else self.follower.trouble
        if trouble or not serving:
            raise HTTPException(503, trouble, AGAIN)
        return serving

    async def predict(self, request: Request) -> bytes:
        """Predict one row, or a list of them."""
        body = await body_of(request)
        asked = parsed(body, Questions, '{"x": {...}}, or a list of them')
        rows: list[Question] = asked if isinstance(asked, list) else [asked]
        explain, serving = explains(request), self.ready()
        if explain and len(rows) > MAX_EXPLAINED:
            raise HTTPException(413, f"At most {MAX_EXPLAINED:,} rows are explained at once. Send fewer.")
        model, past, behind = serving.model, serving.past, self.follower.behind(serving)
        common = {} if math.isnan(behind) else {"behind_seconds": round(behind, 3)}
        few = 1 if model.lags else _FEW_ROWS  # since several are worked out on a copy of the past
        with refusing():
            if explain or len(rows) > few or len(body) > _FEW_BYTES:
                steps = _asking(lambda: model.twin, rows, explain, past, common)
                answers = await self.chores.do(request, steps, len(rows) * (EXPLAINED if explain else 1))
            elif len(rows) == 1:
                answers = [await self.answer_one(serving, rows[0]) | common]
            else:
                answers = [it for step in _asking(lambda: model, rows, False, past, common) for it in step]
        self.metrics.count(answers)
        return msgspec.json.encode(answers if isinstance(asked, list) else answers[0])

    async def answer_one(self, serving: Serving, row: Question) -> dict[str, Any]:
        model, past = serving.model, serving.past or serving.model.past
        if answer := model.plain_answer(row.x):
            return answer | signature(model)

        def answers(rows: list[Question]) -> Answers:
            with past.turn:  # throughout, or this and the tail would take the interpreter from each other
                return [it for step in answering(model, rows, False, past.singly(), {}) for it in step]

        return await self.gatherer.together((model, past, shape_of(row.x)), answers, row)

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

        with refusing():
            parts = await self.chores.do(request, steps(), ROOM // 10 if key is None else 1)
        if as_json:
            return Response(msgspec.json.encode(parts), media_type="application/json")
        return Response(b"".join(parts), media_type="text/csv")


def signature(model: StoredModel) -> dict[str, Any]:
    return {"snapshot": model.snapshot, "model": model.name}


def shape_of(x: dict[str, Any] | list[Any]) -> Hashable:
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
        yield [answer | signature(own) | common]
    elif rows:
        yield from answering(own, rows, explain, past, common)


def answering(
    model: StoredModel, rows: list[Question], explain: bool, past: Past | None, common: dict[str, Any]
) -> Iterator[Answers]:
    batch = model.batch_of([row.x for row in rows], [row.id for row in rows])
    common = signature(model) | common
    if unknown := model.unknown(batch)[:MOST_UNKNOWN]:
        common["unknown_fields"] = unknown
    for answers in model.answering(batch, strict=True, explain=explain, past=past):
        yield [answer | common for answer in answers]
