"""`serve`: predictions over HTTP."""

import logging
import secrets
import socket
import threading
from importlib.metadata import version
from typing import Annotated, Any

import msgspec
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, HTMLResponse, Response
from msgspec import Meta, Struct

from stream_learn.data.errors import InputError, StreamLearnError
from stream_learn.data.frames import from_records
from stream_learn.data.limits import MESSAGE_CELLS
from stream_learn.web import live
from stream_learn.web.following import Follower
from stream_learn.web.pages import render
from stream_learn.web.report import REPORT

log = logging.getLogger(__name__)

MAX_BYTES = 4 << 20
MAX_ROWS = 10_000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'"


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


Questions = Question | Annotated[list[Question], Meta(max_length=MAX_ROWS)]


def application(follower: Follower, token: str | None) -> FastAPI:
    app = FastAPI(
        title="stream-learn", version=version("stream-learn-pipeline"), docs_url=None, redoc_url=None
    )
    (questions, answers), schemas = msgspec.json.schema_components(
        [Questions, Answer | list[Answer]], ref_template="#/components/schemas/{name}"
    )
    described = {
        "requestBody": {"required": True, "content": {"application/json": {"schema": questions}}},
        "responses": {
            "200": {
                "description": "An answer for each row",
                "content": {"application/json": {"schema": answers}},
            },
            "401": {"description": "The bearer token is missing or wrong"},
            "413": {"description": f"The body is over {MAX_BYTES} bytes"},
            "422": {"description": "The body cannot be used; `detail` names the field"},
        },
        "security": [{"token": []}] if token else [],
    }

    def admit(request: Request) -> None:
        scheme, _, shown = request.headers.get("authorization", "").partition(" ")
        if token and not (
            scheme.lower() == "bearer" and secrets.compare_digest(shown.encode("latin-1"), token.encode())
        ):
            raise HTTPException(
                401, "Send the token as `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"}
            )

    @app.post("/predict", openapi_extra=described)
    async def predict(request: Request) -> Response:
        """Predict one row, or a list of them."""
        admit(request)
        asked, predictor = _parsed(await _body(request)), follower.predictor
        rows = asked if isinstance(asked, list) else [asked]
        try:
            found = (
                predictor.answers(from_records([{"x": row.x} for row in rows]), strict=True) if rows else []
            )
        except StreamLearnError as error:
            raise HTTPException(422, str(error)) from None
        found = [answer | {"snapshot": predictor.snapshot, "model": predictor.label} for answer in found]
        return Response(
            msgspec.json.encode(found if rows is asked else found[0]), media_type="application/json"
        )

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once a model is loaded."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    def page() -> HTMLResponse:
        """With a token, the page comes empty, and asks for the token to fetch its content."""
        nonce = secrets.token_urlsafe()
        html = render(
            "live.html",
            nonce=nonce,
            content=None if token else live.content(follower.path, follower.predictor),
        )
        return HTMLResponse(
            html, headers={"Content-Security-Policy": f"{_POLICY}; script-src 'nonce-{nonce}'"}
        )

    @app.get("/content", include_in_schema=False)
    def content(request: Request) -> HTMLResponse:
        admit(request)
        return HTMLResponse(live.content(follower.path, follower.predictor))

    @app.get("/report", include_in_schema=False)
    def report(request: Request) -> FileResponse:
        admit(request)
        if not (follower.path / REPORT).is_file():
            raise HTTPException(404, "There is no report yet. `stream-learn compare` writes one.")
        return FileResponse(follower.path / REPORT)

    schemes = {"token": {"type": "http", "scheme": "bearer"}}
    app.openapi()["components"] = {"schemas": schemas, "securitySchemes": schemes}
    return app


async def _body(request: Request) -> bytearray:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BYTES:
            raise HTTPException(413, f"The body is over {MAX_BYTES:,} bytes. Send fewer rows at once.")
    return body


def _parsed(body: bytearray) -> Question | list[Question]:
    try:
        asked: Question | list[Question] = msgspec.json.decode(body, type=Questions)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(422, f'{error}. Send {{"x": {{...}}}}, or a list of them.') from None
    if (
        isinstance(asked, list)
        and len(asked) * len({key for row in asked if isinstance(row.x, dict) for key in row.x})
        > MESSAGE_CELLS
    ):
        raise HTTPException(413, f"The rows make more than {MESSAGE_CELLS:,} cells. Send fewer at once.")
    return asked


def serve(follower: Follower, host: str, port: int, token: str | None, stop: threading.Event) -> None:
    """Answer until `stop` is set, and then finish the requests under way."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        application(follower, token), log_level="warning", access_log=False, timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http")
    thread.start()
    log.info(
        f"Serving {follower.predictor.label} from {follower.path} at http://{host}:{listener.getsockname()[1]}/"
    )
    try:
        follower.follow(stop)
        stop.wait()
    finally:
        server.should_exit = True
        thread.join()
