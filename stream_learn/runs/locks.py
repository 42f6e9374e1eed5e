"""One writer for each run. On a disk the first keeps it, and in a bucket the latest takes it over."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stream_learn.base.errors import InputError, StreamLearnError
from stream_learn.runs.places import Key

_LOCK = "lock"


class Superseded(StreamLearnError):
    """Another process has taken the run over."""


def busy(folder: object) -> InputError:
    return InputError(
        f"Another process is already learning into {folder}. "
        "Stop it, choose another --out, or share the topic with --group."
    )


def gone(folder: object) -> StreamLearnError:
    return StreamLearnError(
        f"{folder} was moved or deleted while the run was learning. "
        "Its last snapshot has gone with it: name the new place in --out to go on."
    )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The lock goes with the process, however that ends."""
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise busy(folder) from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None
    with lock:
        yield


class Claim:
    """A bucket cannot tell that a writer has died. So its successor does not wait, and it must check."""

    def __init__(self, folder: Key) -> None:
        self._folder, self._token = folder, uuid.uuid4().hex.encode()
        (folder / _LOCK).write_bytes(self._token)

    def check(self) -> None:
        try:
            token = (self._folder / _LOCK).read_bytes()
        except FileNotFoundError:
            raise gone(self._folder) from None
        if token != self._token:
            raise Superseded(
                f"Another process has taken over {self._folder}, so this one stops. "
                "Run one at a time, or share the topic with --group."
            )

    def write(self, key: Key, content: bytes) -> None:
        """Even if this process is frozen on the way, it replaces nothing that a successor has written."""
        while True:
            version = key.version()
            self.check()
            if key.swap(content, version):
                return
