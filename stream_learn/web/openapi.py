"""What `POST /predict`, `/rows` and `/labels` take and answer."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from stream_learn.commands.serve.stream import Id, NewLabel, NewRow

MAX_ROWS, MAX_EXPLAINED = 10_000, 1000

FORECASTS: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "A row for each series and step. It is CSV, unless the request accepts JSON.",
        "content": {"text/csv": {}, "application/json": {}},
    },
    422: {"description": "The run has no horizon, or no keys"},
}


class Question(Struct):
    """A row's features, by name or as a list. A row whose id has come by the topic does not count itself."""

    x: dict[str, Any] | list[Any]
    id: Id | float | None = None


class Answer(Struct):
    """A number or a class; null before the model has seen a label. The bounds are a 90% interval."""

    prediction: float | str | bool | None
    snapshot: str
    model: str
    probabilities: dict[str, float] = {}
    score: Annotated[float, Meta(description="Of `--task anomaly`: higher is stranger.")] = 0.0
    alert: bool = False
    column: Annotated[str | None, Meta(description="The one that is most to blame for the score.")] = None
    lower: float | None = None
    upper: float | None = None
    quantiles: Annotated[dict[str, float | None], Meta(description="Those of `learn --quantiles`.")] = {}
    base: Annotated[float | None, Meta(description="The answer for typical rows, with `explain`.")] = None
    effects: Annotated[dict[str, float], Meta(description="By column. With `base` they add up.")] = {}
    probability: Annotated[float | None, Meta(description="For classes, what they add up to.")] = None
    clipped: Annotated[bool, Meta(description="A number lay far outside all that was learnt.")] = False
    reason: Annotated[str | None, Meta(description="Why a row far ahead has no prediction.")] = None
    unknown_fields: Annotated[list[str], Meta(description="Fields of the request that are new to it.")] = []
    missing_fields: Annotated[list[str], Meta(description="That it lacks, and every learnt row had.")] = []
    unknown_levels: Annotated[dict[str, str], Meta(description="The row's levels that it has not met.")] = {}
    missing_keys: Annotated[dict[str, str], Meta(description="Its keys that a joined table lacks.")] = {}
    features: Annotated[dict[str, float | str | None], Meta(description="Derived ones, with `explain`.")] = {}
    behind_seconds: Annotated[float, Meta(description="Of its windows, lags and joins.")] = 0.0
    partition: Annotated[int | None, Meta(description="From /rows: where the row is, for `explain`.")] = None
    offset: int | None = None


Questions = Question | Annotated[list[Question], Meta(max_length=MAX_ROWS)]


def describe(max_bytes: int, *, guarded: bool, writes: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The operations by their paths, and the components that they refer to."""
    kinds: dict[str, tuple[Any, Any]] = {"/predict": (Questions, Answer | list[Answer])}
    if writes:
        kinds |= {"/rows": (NewRow, Answer), "/labels": (NewLabel, NewLabel)}
    bodies, schemas = msgspec.json.schema_components(
        [kind for pair in kinds.values() for kind in pair], ref_template="#/components/schemas/{name}"
    )
    explain = {"name": "explain", "in": "query", "schema": {"type": "boolean", "default": False}}
    operations: dict[str, Any] = {}
    for path, taken, given in zip(kinds, bodies[::2], bodies[1::2], strict=True):
        responses = {
            "200": {"description": "One for each row", "content": {"application/json": {"schema": given}}},
            "401": {"description": "The bearer token is missing or wrong"},
            "413": {"description": f"The body is over {max_bytes} bytes, or has too many rows to explain"},
            "422": {"description": "The body cannot be used; `detail` names the field"},
            "503": {
                "description": "The server is not ready or is busy, or Kafka is away; `detail` says which"
            },
        }
        if path != "/predict":
            responses["409"] = {"description": "It does not agree with what has come before"}
        operations[path] = {
            "parameters": [] if path == "/labels" else [explain],
            "requestBody": {"required": True, "content": {"application/json": {"schema": taken}}},
            "responses": responses,
            "security": [{"token": []}] if guarded else [],
        }
    return operations, {
        "schemas": schemas,
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
