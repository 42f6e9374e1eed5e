"""Weka's ARFF, dense or sparse."""

import itertools
import re
from collections.abc import Iterator

from stream_learn.base.errors import InputError
from stream_learn.data import limits
from stream_learn.data.batch import Batch
from stream_learn.data.frames import distinct
from stream_learn.data.hints import Hints, hinted
from stream_learn.streams.files.delimited import Dialect, TableParser

_WORD = r"""'(?:[^'\\]|\\.)*'|"[^"]*"|[^\s,{}]+"""
_ATTRIBUTE = re.compile(rf"(?im)^\s*@attribute\s+({_WORD})\s*(\{{\s*({_WORD})|\w+)")
_SPARSE_ROW = re.compile(rb"(?m)^[ \t]*\{(.*)\}[ \t]*$")
_SPARSE_CELL = re.compile(rf"(\d{{1,9}})\s+({_WORD})".encode())


def is_arff(first: bytes) -> bool:
    return bool(re.match(rb"(?i)(?:[ \t]*(?:%[^\n]*)?\n)*+[ \t]*@relation\b", first))


def read_arff(first: bytes, blocks: Iterator[bytes]) -> Iterator[Batch]:
    """The records. Nominal attributes are categories, and the target is `class` or else the last."""
    data = re.search(rb"(?im)^[ \t]*@data\b.*\n", first)
    attributes = _ATTRIBUTE.findall(first[: data.start() if data else 0].decode(errors="replace"))
    if data is None or not attributes:
        raise InputError("The ARFF header has no @attribute or no @data line. Check that the file is whole.")
    body = first[data.end() :]
    names = distinct(name.strip("'\"") for name, _, _ in attributes)
    hints = Hints(
        target=next((name for name in names if name.lower() == "class"), names[-1]),
        categorical=frozenset(name for name, (_, _, level) in zip(names, attributes, strict=True) if level),
        delimiter=",",
    )
    absent = [(level or "0").encode() for _, _, level in attributes]

    def dense(row: re.Match[bytes]) -> bytes:
        given = {int(index): cell for index, cell in _SPARSE_CELL.findall(row[1])}
        if max(given, default=0) >= len(absent):
            return row[0]
        return b",".join(given.get(i, cell) for i, cell in enumerate(absent))

    def filled(blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in blocks:
            lines = block.splitlines(keepends=True) if b"{" in block else [block]
            step = max(1, limits.BATCH_CELLS // len(names))
            for start in range(0, len(lines), step):
                yield _SPARSE_ROW.sub(dense, b"".join(lines[start : start + step]))

    quote = '"' if body.count(b'"') > body.count(b"'") else "'"
    parser = TableParser(Dialect(",", quote, "\\", comment="%"), names)
    for batch in parser.batches(filled(itertools.chain([body], blocks))):
        yield hinted(batch, hints)
