"""CSV and its relatives, with the dialect and the header found from the first block."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator

from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch
from stream_learn.data.hints import Hints, hinted
from stream_learn.data.options import FileReading
from stream_learn.data.values import SHEET_ERRORS
from stream_learn.streams.files.delimited import SPACES, Dialect, TableParser
from stream_learn.streams.files.layout import SAMPLE_ROWS, find_layout

_DELIMITERS = [",", ";", "\t", "|", SPACES]
_PREAMBLE = re.compile(rf"(?i)(?:[ \t]*\n|(?!{'|'.join(map(re.escape, SHEET_ERRORS))})#[^\n]*\n)*".encode())
_NAMED = {"tab": "\t", "\\t": "\t", "space": SPACES}
_SNIFFED = 20_000  # characters


def read_table(first: bytes, blocks: Iterator[bytes], options: FileReading) -> Iterator[Batch]:
    """The records of a table whose text is `first` and then `blocks`."""
    delimiter = options.delimiter
    if declared := re.match(rb'"?sep=(.)"?\n', first):  # a line for Excel
        delimiter, first = delimiter or declared[1].decode(errors="replace"), first[declared.end() :]
    preamble = _PREAMBLE.match(first)
    comments = first[: preamble.end() if preamble else 0]
    body = first[len(comments) :]
    raw = list(itertools.islice(io.BytesIO(body), SAMPLE_ROWS))
    lines = [line.decode(errors="replace") for line in raw]
    dialect = _dialect(lines, delimiter)
    rows, starts = _sample(lines, dialect)
    if not any(cell.strip() for row in rows for cell in row):
        return
    comment = comments.decode(errors="replace").strip().rpartition("\n")[2]
    comment = comment if comment[1:2] == dialect.delimiter != SPACES else comment.lstrip("# ")
    layout = find_layout(rows, options.header, _sample([comment], dialect)[0][0])
    body = body[sum(map(len, raw[: starts[layout.start]])) :]
    hints = Hints(delimiter=dialect.delimiter)
    for batch in TableParser(dialect, layout.names, options.decimal).batches(itertools.chain([body], blocks)):
        yield hinted(layout.records(batch), hints)


def _dialect(lines: list[str], delimiter: str | None) -> Dialect:
    delimiter = _NAMED.get(delimiter or "", delimiter)
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\n\r\0'):
        raise InputError(f"--delimiter takes one character, tab or space, not {delimiter!r}.")
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    sample = "".join(re.sub(" +", " ", line.strip(" \n")[:_SNIFFED]) + "\n" for line in filled[-40:])
    sample = sample[: sample.find("\n", _SNIFFED) + 1 or None]
    sure = [delimiter] if delimiter else _steady_marks(filled)
    candidates = sure or [mark for mark in _DELIMITERS if mark in sample] or [","]
    if len(candidates) == 1 and "'" not in sample and "\\" not in sample:
        return Dialect(candidates[0])  # nothing to choose, and the detector is slow to import
    from clevercsv import Detector

    found = Detector().detect(sample.replace("\0", ""), delimiters=candidates)
    fallback = sure[0] if sure else ","
    if found is None:
        return Dialect(fallback)
    quote = "'" if found.quotechar == "'" else '"'
    return Dialect(found.delimiter or fallback, quote, "\\" if found.escapechar == "\\" else None)


def _steady_marks(lines: list[str]) -> list[str]:
    """The marks that part nearly all lines alike. Beside them, a space in a date or name is no delimiter."""
    bare = [re.sub('"[^"]*"', "", line) for line in lines]
    found = []
    for mark in ",;\t|" if bare else "":
        usual = Counter(line.count(mark) for line in bare).most_common(1)[0][0]
        alike = [line for line in bare if line.count(mark) == usual]
        decimal = mark == "," and not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in alike)
        if usual and len(alike) >= 0.8 * len(bare) and not decimal:
            found.append(mark)
    aligned = found == ["\t"] and all(re.search(r"\d  +-?\d", line) for line in bare[-5:])
    return [SPACES] if aligned else found


def _sample(lines: list[str], dialect: Dialect) -> tuple[list[list[str]], list[int]]:
    """The rows in these lines, and the line at which each begins, with one more for the end."""
    rows: list[list[str]] = []
    starts = [0]
    while starts[-1] < len(lines):
        reader = dialect.split(lines[starts[-1] :], strict=True)
        try:
            rows.append(next(reader))
            starts.append(starts[-1] + reader.line_num)
        except csv.Error:
            rows.append(lines[starts[-1]].replace(dialect.quote, "").split(dialect.delimiter))
            starts.append(starts[-1] + 1)
    return rows, starts
