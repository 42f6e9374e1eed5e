"""A request's body, up to a limit."""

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
