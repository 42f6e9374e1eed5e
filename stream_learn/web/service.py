"""`serve`: predictions over HTTP."""

import logging
import os
import socket
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, nullcontext
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_learn.base.errors import InputError
from stream_learn.pipeline.settings import Options, ServeOptions, filled
from stream_learn.pipeline.signals import stop_on_signals
from stream_learn.runs.places import place
from stream_learn.web import openapi, site
from stream_learn.web.access import Gate, check_exposure
from stream_learn.web.answering import Desk
from stream_learn.web.bodies import MAX_BYTES
from stream_learn.web.following import Follower
from stream_learn.web.gathering import Gatherer
from stream_learn.web.metrics import ServerMetrics
from stream_learn.web.writes import Writes

log = logging.getLogger(__name__)


def serve(
    path: str | os.PathLike[str],
    model: str | None = None,
    *,
    stop: threading.Event | None = None,
    **options: Any,
) -> None:
    """Answer over HTTP from a run, a snapshot or a fitted model, as `stream-learn serve` does.

    The options are that command's flags, with `_` for `-`. It returns once `stop` is set; without one, at
    SIGTERM or Ctrl-C.
    """
    with nullcontext(stop) if stop else stop_on_signals() as stopping:
        Service(path, options | {"model": model}).run(stopping)


class Service:
    """Its options are checked and its model is loaded, before anything is bound."""

    def __init__(self, path: str | os.PathLike[str], given: Mapping[str, Any]) -> None:
        own = given.keys() & ServeOptions.__struct_fields__
        options = filled(ServeOptions, {key: given[key] for key in own})
        kafka = Options.of({key: given[key] for key in given.keys() - own}, ("kafka",)).kafka.parsed()
        self._address = options.host, options.port
        self._token = options.token or os.environ.get("STREAM_LEARN_TOKEN")
        check_exposure(options.host, self._token, no_token=options.no_token)
        choice = options.model, options.threshold, options.allow_pickle, options.fresh
        self._follower = Follower(
            place(path), *choice, no_follow=options.no_follow, write=options.write, kafka=kafka
        )

    def run(self, stop: threading.Event) -> None:
        with closing(self._follower):
            listen(self._follower, *self._address, self._token, stop)


def application(follower: Follower, token: str | None) -> FastAPI:
    app = FastAPI(
        title="stream-learn", version=version("stream-learn-pipeline"), docs_url=None, redoc_url=None
    )
    described, components = openapi.describe(MAX_BYTES, guarded=bool(token), writes=follower.writes)
    gate = Gate(token)
    metrics = ServerMetrics(follower)
    desk = Desk(follower, metrics)
    writes = Writes(desk)
    posts: dict[str, Callable[[Request], Awaitable[Response]]] = {}

    def add_post(path: str, answer: Callable[[Request], Awaitable[bytes]], gatherer: Gatherer) -> None:
        async def post(request: Request) -> Response:
            with metrics.request(writes=path != "/predict"), gatherer.expecting():
                gate.check(request)
                return Response(await answer(request), media_type="application/json")

        posts[path] = post
        about: dict[str, Any] = {"name": answer.__name__, "description": answer.__doc__}
        app.post(path, include_in_schema=path in described, openapi_extra=described.get(path), **about)(post)

    add_post("/predict", desk.predict, desk.gatherer)
    add_post("/rows", writes.add_row, writes.rounds)
    add_post("/labels", writes.add_label, writes.rounds)

    @app.get("/forecast", response_class=Response, responses=openapi.FORECASTS)
    async def forecast(request: Request, key: str | None = None) -> Response:
        """Every step of every series, or of the one with this `key`, for a run with a horizon."""
        with metrics.request():
            gate.check(request)
            return await desk.forecast(request, key)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Status 503 until a model is loaded, and while the server is far behind the stream."""
        desk.ready()
        return {"status": "ok"}

    @app.get("/metrics", response_class=PlainTextResponse)
    def figures(request: Request) -> Response:
        """For Prometheus."""
        gate.check(request)
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    def straight_to_posts(app: ASGIApp) -> ASGIApp:
        """Past the framework's routing, which takes longer than a prediction."""

        async def route(scope: Scope, receive: Receive, send: Send) -> None:
            if scope.get("method") != "POST" or scope["path"] not in posts:
                return await app(scope, receive, send)
            try:
                request = Request(scope, receive)
                response = await posts[scope["path"]](request)
            except HTTPException as error:
                response = await http_exception_handler(request, error)
            return await response(scope, receive, send)

        return route

    app.add_middleware(straight_to_posts)
    app.include_router(site.routes(follower, gate, desk))
    app.openapi()["components"] = components
    return app


def listen(follower: Follower, host: str, port: int, token: str | None, stop: threading.Event) -> None:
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
        application(follower, token),
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http")
    thread.start()
    port = listener.getsockname()[1]
    url = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    name = follower.predictor.name if follower.predictor else "a model"
    log.info(f"Serving {name} from {follower.path} at {url}")
    if not follower.predictor:
        log.warning(f"{follower.trouble} The service is not ready until there is.")
    try:
        follower.follow(stop)
    finally:
        server.should_exit = True
        thread.join()
