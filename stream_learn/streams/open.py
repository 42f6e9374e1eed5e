"""From an address to its source. Each kind is imported only when it is asked for."""

import os
import re
from collections.abc import Mapping
from typing import Any

from stream_learn.base.errors import InputError
from stream_learn.schema.options import FileReading
from stream_learn.streams.source import FRAME, Source


def address_of(given: object) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else FRAME


def open_source(
    given: object,
    *,
    files: FileReading = FileReading(),  # noqa: B008 (it is frozen)
    kafka: Mapping[str, str] | None = None,
    **topic_arguments: Any,
) -> Source:
    """Open a file, `-`, a `kafka://` URL, a `synthetic:` generator or a data frame.

    `kafka` holds client options. Further arguments go to `KafkaSource`, and mean nothing to the others.
    """
    source = _opened(given, files, kafka, topic_arguments)
    source.kafka, source.allow_gaps = kafka or {}, topic_arguments.get("allow_gaps", False)
    return source


def _opened(
    given: object, files: FileReading, kafka: Mapping[str, str] | None, topic_arguments: Mapping[str, Any]
) -> Source:
    if not isinstance(given, str | os.PathLike):
        from stream_learn.streams.frame import FrameSource

        return FrameSource(given)
    address = os.fspath(given)
    if address.startswith("kafka:"):
        from stream_learn.streams.kafka.source import KafkaSource

        return KafkaSource(address, kafka, **topic_arguments)
    if address.startswith("synthetic:"):
        from stream_learn.streams.synthetic import SyntheticSource

        return SyntheticSource(address)
    if scheme := re.match(r"[A-Za-z]\w+://", address):  # the rest may hold a password
        raise InputError(f"Rows are not read from {scheme[0]} addresses. Pipe them in, with - as the source.")
    from stream_learn.streams.files import FileSource

    return FileSource(address, files)
