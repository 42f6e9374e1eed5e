"""Results on standard output, the log on standard error. A user's text is never markup or a control code."""

import io
import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from stream_learn.display.wording import figure, harmless
from stream_learn.engine.measure import Measure


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.capitalize()}: " if record.levelno >= logging.WARNING else ""
        print(prefix + harmless(record.getMessage()).replace("\n", r"\n"), file=sys.stderr, flush=True)


def prepare() -> None:
    """Show the log, and let no name fail for being outside the terminal's character set."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("stream_learn")
    log.handlers, log.propagate = [_Handler()], False
    log.setLevel(logging.INFO)


def say(*lines: str) -> None:
    print(*map(harmless, lines), sep="\n", flush=True)


def say_json(result: Mapping[str, Any]) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    sys.stdout.buffer.flush()


def say_csv(lines: bytes) -> None:
    """A file or a pipe gets the text exactly."""
    sys.stdout.buffer.write(harmless(lines.decode()).encode() if sys.stdout.isatty() else lines)
    sys.stdout.buffer.flush()


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Aligned columns, with numbers to the right.

    >>> print(table(["model", "rmse"], [["lms", 4.56789], ["baseline", None]]))
    model      rmse
    lms       4.568
    baseline      -
    """
    rows = list(rows)
    texts = [list(map(_cell, row)) for row in (header, *rows)]
    columns = [
        (max(len(row[i]) for row in texts), any(isinstance(row[i], str) for row in rows))
        for i in range(len(header))
    ]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if words else cell.rjust(width)
            for cell, (width, words) in zip(row, columns, strict=True)
        ).rstrip()
        for row in texts
    )


def _cell(value: str | float | None) -> str:
    return (
        harmless(value).replace("\n", r"\n").replace("\t", r"\t") if isinstance(value, str) else figure(value)
    )


def challenger_table(summary: Mapping[str, Any]) -> list[str]:
    """By the loss that decides."""
    if not (found := summary.get("challengers")):
        return []
    loss = Measure.of(summary).key
    keys = ["rows", loss, "champion", f"champion_{loss}"]
    return [
        table(["challenger", *keys], ([name, *map(figures.get, keys)] for name, figures in found.items()))
    ]


def score_table(scores: Mapping[str, Mapping[str, float | None]]) -> str:
    measures = list(dict.fromkeys(measure for figures in scores.values() for measure in figures))
    return table(
        ["model", *measures], ([name, *map(figures.get, measures)] for name, figures in scores.items())
    )
