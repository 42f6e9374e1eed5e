"""Requests to an S3 bucket: the client, what its failures mean, and waiting out an outage."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

from stream_learn.base.errors import InputError, Unavailable

if TYPE_CHECKING:
    from obstore.store import S3Store

log = logging.getLogger(__name__)

GRACE_SECONDS = 15.0  # for which a daemon that is asked to stop still tries to store its last snapshot
_QUICK_SECONDS, _UPLOAD_SECONDS = 15, 900  # of silence from the server
_PASSING = ("408", "429", "5")

Result = TypeVar("Result")


class Conflict(Exception):
    """The object is not as the request's condition says."""


class Bucket:
    """With a `stop`, a request waits out an outage until that is set. Without, it raises `Unavailable`."""

    def __init__(self, name: str, stop: threading.Event | None) -> None:
        self.name, self._stop = name, stop
        self.away: str | None = None

    def ask(self, request: Callable[["S3Store"], Result], *, upload: bool = False) -> Result:
        deadline = None
        while True:
            try:
                return self._try(request, _UPLOAD_SECONDS if upload else _QUICK_SECONDS)
            except Unavailable as error:
                if self._stop and self._stop.is_set():
                    deadline = deadline or time.monotonic() + GRACE_SECONDS
                if not self._stop or (deadline and time.monotonic() > deadline):
                    raise
                if not self.away:
                    log.warning(f"{error} Waiting for it to come back.")
                self.away = str(error)
                time.sleep(1.0)

    def _try(self, request: Callable[["S3Store"], Result], seconds: int) -> Result:
        from obstore import exceptions

        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        try:
            result = request(_client(self.name, seconds, settings))
        except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
            raise Conflict from None
        except (exceptions.BaseError, OSError) as error:
            raise self._meaning(error) from None
        if self.away:
            self.away = None
            log.info(f"The bucket {self.name!r} is back.")
        return result

    def _meaning(self, error: Exception) -> Exception:
        """The client's own words are left out, since a server's answer may quote the access key."""
        text, bucket = str(error), f"the bucket {self.name!r}"
        code, status = (_first(pattern, text) for pattern in (r"<Code>(\w+)<", r"status code: (\d+)"))
        if code == "NoSuchBucket":
            return InputError(f"There is no bucket {self.name!r}. Create it, or check AWS_ENDPOINT_URL.")
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(2, "No such object")
        if "redirect" in text:
            return InputError(f"Cannot use {bucket}: it lies in another region. Set AWS_REGION.")
        if status and not (status.startswith(_PASSING) and status != "501") and code != "RequestTimeout":
            return InputError(
                f"Access to {bucket} was refused ({code or status}). Check AWS_ACCESS_KEY_ID, "
                "AWS_SECRET_ACCESS_KEY and AWS_REGION, and that the key may list, read, write and delete."
            )
        if "/latest/api/token" in text:
            return Unavailable(
                f"There are no credentials for {bucket}. Set AWS_ACCESS_KEY_ID, or give it a role."
            )
        cause = code or status or "no answer"
        return Unavailable(f"Cannot reach {bucket} ({cause}). If this lasts, check AWS_ENDPOINT_URL.")


def _first(pattern: str, text: str) -> str | None:
    return (match := re.search(pattern, text)) and match[1]


@lru_cache(maxsize=8)
def _client(bucket: str, seconds: int, settings: frozenset[tuple[str, str]]) -> "S3Store":
    """It reads the `settings` itself, and is made anew when they change."""
    from obstore.store import S3Store

    endpoints = [value for name, value in settings if name.startswith("AWS_ENDPOINT")]
    if not all(re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", endpoint) for endpoint in endpoints):
        raise InputError("Write AWS_ENDPOINT_URL as https://HOST or http://HOST:PORT.")
    return S3Store(
        bucket,
        client_options={
            "allow_http": any(endpoint.startswith("http:") for endpoint in endpoints),
            "read_timeout": timedelta(seconds=seconds),
            "timeout": timedelta(seconds=_UPLOAD_SECONDS),
        },
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=_QUICK_SECONDS)},
    )
