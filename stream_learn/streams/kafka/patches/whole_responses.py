"""Makes kafka-python take a broker's response whole.

It reads 4 KiB a call, has to win back the GIL after each, and copies a fetch five times before decoding it.
Here its thread sleeps until all of a response has come.
"""

import io
import socket
import sys
from typing import Any, TypeAlias

from kafka.errors import KafkaConnectionError

Received: TypeAlias = tuple[bytes, Exception | None]

_PREFIX = 4  # bytes that give a response's size


def keep_responses_whole(connection: Any) -> None:
    """For a connection without TLS, between two responses."""
    receiver = _Receiver(connection.transport._sock, connection.parser)
    connection.transport._sock_recv, connection.parser.receive_bytes = receiver.receive, receiver.responses


class _Receiver:
    def __init__(self, connection: socket.socket, parser: Any) -> None:
        self._socket, self._parser = connection, parser
        self._pieces: list[bytes] = []
        self._missing, self._sized = _PREFIX, False

    def receive(self) -> Received:
        """What has come of the next size, or of the response that follows it."""
        try:
            received = self._socket.recv(self._missing)
        except BlockingIOError:
            return b"", None
        except OSError as error:
            return b"", KafkaConnectionError(error)
        return received, None if received else KafkaConnectionError("socket disconnected")

    def responses(self, received: bytes) -> list[Any]:
        """The response that these bytes complete, if any."""
        self._pieces.append(received)
        self._missing -= len(received)
        found = []
        while not self._missing:
            whole, self._pieces = b"".join(self._pieces), []
            if self._sized:
                found.append(self._parser._process_response(_Response(whole)))
                self._missing = _PREFIX
            else:
                self._parser._validate_frame_size(size := int.from_bytes(whole, signed=True))
                self._missing = size
            self._sized = not self._sized
        if sys.platform == "linux":  # which wakes a reader early if the buffer cannot hold that much
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, self._missing)
        return found


class _Response(io.BytesIO):
    def read(self, size: int | None = None) -> Any:
        """All the rest comes as a view."""
        return memoryview(self.getvalue())[self.tell() :] if size is None else super().read(size)
