"""From the names that a user types to the columns that they mean."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import TypeVar

from stream_learn.base.errors import InputError

T = TypeVar("T")

DEFAULT_TARGET = "y"
NO_TARGET = "@none"  # that of `--task anomaly`, where a column named y is a feature
KAFKA_KEY = "@key"
UNNAMED = "Unnamed: "
INDEXES = (UNNAMED + "0", "__index_level_0__")
"""What pandas calls its row index in the files that it saves."""


def fold(name: str) -> str:
    """What is left of a name when letter case and the spelling of spaces do not count."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def find(name: str, columns: Collection[str], *, numbered: bool = False) -> str | None:
    """The column with this name, else the only one spelt like it, else the one with this number."""
    if name in columns:
        return name
    alike = [column for column in columns if fold(column) == fold(name)]
    if len(alike) == 1:
        return alike[0]
    if numbered and re.fullmatch("[0-9]{1,9}", name) and 1 <= int(name) <= len(columns):
        return list(columns)[int(name) - 1]
    return None


def unknown(name: str, columns: Collection[str], flag: str = "") -> InputError:
    """The error for a name that `find` did not find."""
    purpose = f" for {flag}" if flag else ""
    return InputError(f"There is no column {name!r}{purpose}. The columns are: {listed(columns, 40)}.")


def listed(names: Collection[str], most: int = 8) -> str:
    """Some names for a message, on one line and free of control characters."""
    shown = [name if name.isprintable() else repr(name) for name in list(names)[:most]]
    return (", ".join(shown) or "none") + (f" and {len(names) - most:,} more" if len(names) > most else "")


def width(columns: Collection[str]) -> int:
    """How many columns an array needs to have these, or 0 if any is named otherwise than x1, x2, ..."""
    numbered = all(re.fullmatch("x[0-9]{1,9}", name) for name in columns)
    return max((int(name[1:]) for name in columns), default=0) if numbered else 0


def parts_of(name: str, columns: Mapping[str, T]) -> dict[str, T]:
    """The columns that a list or a map of this name was flattened into, by the rest of their names."""
    return {full[len(name) + 1 :]: cells for full, cells in columns.items() if full.startswith(f"{name}.")}


def wholes(columns: Collection[str]) -> list[str]:
    """What these columns may be parts of, the shortest name first."""
    found = {name[: dot.start()] for name in columns for dot in re.finditer(r"(?<=.)\.", name)}
    return sorted(found, key=lambda name: (len(name), name))
