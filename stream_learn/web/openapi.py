"""What `POST /predict` takes and answers."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

MAX_ROWS, MAX_EXPLAINED = 10_000, 1000


class Question(Struct):
    """A row's features, by name or as a list."""

    x: dict[str, Any] | list[Any]


class Answer(Struct):
    """A number or a class; null before the model has seen a label. The bounds are a 90% interval."""

    prediction: float | str | bool | None
    snapshot: str
    model: str
    probabilities: dict[str, float] = {}
    lower: float | None = None
    upper: float | None = None
    quantiles: Annotated[dict[str, float | None], Meta(description="Those of `learn --quantiles`.")] = {}
    base: Annotated[float | None, Meta(description="The answer for typical rows, with `explain`.")] = None
    effects: Annotated[dict[str, float], Meta(description="By column. With `base` they add up.")] = {}
    probability: Annotated[float | None, Meta(description="For classes, what they add up to.")] = None
    clipped: Annotated[bool, Meta(description="A number lay far outside all that was learnt.")] = False
    unknown_fields: Annotated[list[str], Meta(description="Fields of the request that are new to it.")] = []
    unknown_levels: Annotated[dict[str, str], Meta(description="The row's levels that it has not met.")] = {}


Questions = Question | Annotated[list[Question], Meta(max_length=MAX_ROWS)]


def describe(max_bytes: int, *, guarded: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The operation, and the components that it refers to."""
    (questions, answers), schemas = msgspec.json.schema_components(
        [Questions, Answer | list[Answer]], ref_template="#/components/schemas/{name}"
    )
    operation = {
        "parameters": [{"name": "explain", "in": "query", "schema": {"type": "boolean", "default": False}}],
        "requestBody": {"required": True, "content": {"application/json": {"schema": questions}}},
        "responses": {
            "200": {"description": "One for each row", "content": {"application/json": {"schema": answers}}},
            "401": {"description": "The bearer token is missing or wrong"},
            "413": {"description": f"The body is over {max_bytes} bytes, or has too many rows to explain"},
            "422": {"description": "The body cannot be used; `detail` names the field"},
            "503": {"description": "There is no model yet"},
        },
        "security": [{"token": []}] if guarded else [],
    }
    return operation, {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
