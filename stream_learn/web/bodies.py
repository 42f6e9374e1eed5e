"""A request's body, up to a limit."""

from typing import Any

import msgspec
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

MAX_BYTES = 4 << 20


async def body_of(request: Request) -> bytearray:
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > MAX_BYTES:
                raise HTTPException(413, f"The body is over {MAX_BYTES:,} bytes. Send fewer rows at once.")
    except ClientDisconnect:
        raise HTTPException(400, "The request was cut short.") from None
    return body


def explains(request: Request) -> bool:
    try:
        return bool(request.scope["query_string"]) and msgspec.convert(
            request.query_params.get("explain", False), bool, strict=False
        )
    except msgspec.ValidationError:
        raise HTTPException(422, "`explain` is true or false.") from None


def parsed(body: bytearray, kind: Any, form: str) -> Any:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(422, f"{error}. Send {form}.") from None
