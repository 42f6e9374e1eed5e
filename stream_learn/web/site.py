"""The routes for a browser. Links between them are relative, so that they work under a proxy's prefix."""

import secrets
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs

import msgspec
from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from stream_learn.base.errors import Unavailable
from stream_learn.runs.store import REPORT
from stream_learn.web import form, live
from stream_learn.web.access import CHALLENGE, Gate
from stream_learn.web.answering import Desk
from stream_learn.web.bodies import body_of
from stream_learn.web.chores import EXPLAINED
from stream_learn.web.following import Follower
from stream_learn.web.pages import render

_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; form-action 'self'"
)
_NO_REPORT = "There is no report yet. `stream-learn compare` writes one."


def routes(follower: Follower, gate: Gate, desk: Desk) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def page(request: Request) -> Response:
        if not gate.admits(request, browsers=True):
            return _html(render("token.html", wrong=False))
        nonce = secrets.token_urlsafe()
        return _html(render("live.html", nonce=nonce, content=live.content(follower)), nonce=nonce)

    @router.get("/content")
    def content(request: Request, has: str | None = None) -> Response:
        gate.check(request, browsers=True)
        return _html(live.content(follower, has))

    @router.post("/try")
    async def try_out(request: Request) -> Response:
        gate.check(request, browsers=True)
        try:
            x = msgspec.json.decode(await body_of(request), type=dict[str, str])
        except (msgspec.DecodeError, UnicodeError) as error:
            raise HTTPException(422, f"{error}. Programs should ask /predict.") from None
        serving = desk.ready()

        def replying() -> Iterator[list[dict[str, Any]]]:
            yield [form.reply(serving.model.twin, x, serving.past)]

        [reply] = await desk.chores.do(request, replying(), EXPLAINED)
        return JSONResponse(reply | {"version": live.version_of(serving.model)})

    @router.get("/report")
    def report(request: Request) -> Response:
        in_browser = "text/html" in request.headers.get("accept", "")
        if in_browser and not gate.admits(request, browsers=True):
            return _html(render("token.html", wrong=False), 401)
        gate.check(request, browsers=True)
        try:
            if html := follower.store.read(REPORT):
                return _html(html)
        except Unavailable as error:
            raise HTTPException(503, str(error)) from None
        if in_browser:
            return _html(render("no_report.html"), 404)
        raise HTTPException(404, _NO_REPORT)

    @router.post("/")
    @router.post("/report")
    async def take_token(request: Request) -> Response:
        [typed, *_] = parse_qs((await body_of(request)).decode(errors="replace")).get("token", [""])
        if not gate.is_token(typed.strip().encode()):
            return _html(render("token.html", wrong=True), 401)
        back = RedirectResponse("?", 303)
        gate.let_in(request, back)
        return back

    return router


def _html(html: str | bytes, status: int = 200, nonce: str | None = None) -> Response:
    policy = f"{_POLICY}; script-src 'nonce-{nonce}'" if nonce else _POLICY
    headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
    return HTMLResponse(html, status, headers | (CHALLENGE if status == 401 else {}))
