"""1 and `true` are one level, and so are 0 and `false`. A column keeps the spelling that it showed first.

Debezium sends MySQL's BOOLEAN as digits in its snapshot, and as words afterwards.
"""

from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_learn.data.cells import flags
from stream_learn.data.rows import Levels

Spelling: TypeAlias = Literal["digits", "words"]

_SPELLINGS: dict[str, Spelling] = {"0": "digits", "1": "digits", "false": "words", "true": "words"}
_INTO = {"digits": {"false": "0", "true": "1"}, "words": {"0": "false", "1": "true"}}
_ALL = pa.array(list(_SPELLINGS))
_OTHERS = {spelling: pa.array(list(others)) for spelling, others in _INTO.items()}


def spelling_of(level: str | None) -> Spelling | None:
    return _SPELLINGS.get(level or "")


def first_spelling(column: Levels) -> Spelling | None:
    """That of the first row which holds one of the four."""
    among = pc.is_in(column.names, _ALL)
    if not among.true_count:
        return None
    codes = np.flatnonzero(flags(among))
    found = column.codes[np.isin(column.codes, codes)]
    return spelling_of(column.names[found[0]].as_py()) if len(found) else None


def spelt(level: str, spelling: Spelling | None) -> str:
    return _INTO[spelling].get(level, level) if spelling else level


def in_spelling(column: Levels, spelling: Spelling | None) -> Levels:
    if spelling is None or not len(column.names) or not pc.is_in(column.names, _OTHERS[spelling]).true_count:
        return column
    merged = Levels.of([spelt(level, spelling) for level in column.names.to_pylist()])
    return Levels(np.append(merged.codes, -1)[column.codes], merged.names)
