"""From a stream of bytes to blocks of whole lines, in UTF-8 and ended by line feeds."""

import codecs
import itertools
import logging
from collections.abc import Iterable, Iterator
from io import BufferedIOBase

from stream_learn.base.errors import InputError
from stream_learn.data import limits
from stream_learn.streams.files.ahead import ahead

BLOCK = 4 * 2**20
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]

log = logging.getLogger(__name__)


def blocks(stream: BufferedIOBase, encoding: str | None, *, live: bool) -> Iterator[bytes]:
    """The text in blocks. The first is large enough to tell the format by, unless a `live` stream pauses."""
    if live:
        pieces = _gathered(ahead(iter(lambda: stream.read1(BLOCK), b""), idle=b""))
    else:
        pieces = iter(lambda: stream.read(BLOCK), b"")
    first = next(pieces, b"")
    encoding = _checked(encoding) if encoding else _detected(first)
    pieces = itertools.chain([first], pieces)
    if not codecs.lookup(encoding).name.startswith("utf-8"):
        pieces = (text.encode() for text in codecs.iterdecode(pieces, encoding, errors="replace"))
    lines = _whole_lines(pieces)
    yield next(lines, b"").removeprefix(codecs.BOM_UTF8)
    yield from lines


def _gathered(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """A pipe's pieces, the first of them as large as it gets before a pause that follows some records."""
    first = bytearray()
    for piece in pieces:
        first += piece
        if len(first) >= BLOCK or (not piece and _shows_format(first)):
            break
    yield bytes(first)
    yield from filter(None, pieces)


def _shows_format(start: bytearray) -> bool:
    lines = [line for line in start.splitlines(keepends=True) if line.strip() and line[:1] not in b"#%@"]
    ended = [line for line in lines if line.endswith((b"\n", b"\r", b"\0"))]
    return len(ended) >= (1 if start.startswith(b"{") else 2)


def _checked(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    return encoding


def _is_utf8(start: bytes) -> bool:
    """UTF-16 decodes too, but has zeros. A whole block may end in half of a character."""
    try:
        return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(start, final=len(start) < BLOCK)
    except UnicodeDecodeError:
        return False


def _detected(start: bytes) -> str:
    if _is_utf8(start):
        return "utf-8"
    import chardet

    found = chardet.detect(start, max_bytes=len(start) + 1, include_encodings=_ENCODINGS)
    encoding = found["encoding"] or "utf-8"  # none is found for what is no text
    if codecs.lookup(encoding).name == "cp1252":
        log.warning("The text is not UTF-8, so it is read as Windows-1252. --encoding names another.")
    return encoding


def _whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Cut at line ends of any kind. An overlong line is kept only far enough to be refused."""
    rest, after_return = b"", False
    for piece in pieces:
        if after_return:
            piece = piece.removeprefix(b"\n")
        after_return = piece.endswith(b"\r")
        if b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if end := piece.rfind(b"\n") + 1:
            yield b"".join((rest, memoryview(piece)[:end]))
            rest = piece[end:]
        elif len(rest) <= limits.MESSAGE_BYTES:
            rest += piece
    if rest:
        yield rest + b"\n"
