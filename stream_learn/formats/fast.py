"""The fast path for JSON: messages shaped like a sample are decoded straight into structs."""

import functools
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter
from types import GenericAlias
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import astuple

from stream_learn.data.batch import Batch, Places
from stream_learn.data.cells import array_of, float_columns
from stream_learn.data.records import Unusable, record_of
from stream_learn.formats.text import is_plain_key, parse

Names: TypeAlias = tuple[str, ...]

_SCALAR = int | float | str | bool | None


class FastDecoder:
    """Flat objects, or pairs whose `x` is a flat object or a list, with no keys but these."""

    def __init__(self, names: Names, envelope: Names | None, listed: bool = False) -> None:
        self.names, self.envelope, self.listed = names, envelope, listed
        x = GenericAlias(tuple, (_SCALAR,) * len(names)) if listed else _struct(names)
        self._decode = msgspec.json.Decoder(x if envelope is None else _struct(envelope, ("x", x))).decode

    def decode(self, messages: Sequence[bytes | None]) -> tuple[list[Any], list[int]]:
        """A struct for each message, and the indices of those that have another shape and so hold None."""
        structs: list[Any] = []
        misfits = []
        rest: Iterator[Any] = iter(messages)
        while len(structs) < len(messages):
            try:
                structs.extend(map(self._decode, rest))  # keeps what came before an error
            except (ValueError, TypeError, msgspec.DecodeError):
                misfits.append(len(structs))
                structs.append(None)
        return structs, misfits

    def batch(self, structs: Sequence[Any]) -> Batch:
        """The structs in columns."""
        places = Places.counted(0, len(structs))
        if self.envelope is None:
            return Batch(places, self._columns(structs))
        columns = self._columns(list(map(attrgetter("x"), structs)))
        envelope = {
            role: array_of(list(map(attrgetter(f"f{i}"), structs))) for i, role in enumerate(self.envelope)
        }
        return Batch(places, columns, envelope, np.ones(len(structs), np.bool_))

    def _columns(self, rows: Sequence[Any]) -> dict[str, pa.Array]:
        """Each row is a struct, or if `listed` a tuple, with a cell for each name."""
        if not self.listed and (floats := float_columns(rows, self.names)):
            return dict(zip(self.names, floats, strict=True))
        cells = list(chain.from_iterable(rows if self.listed else map(astuple, rows)))
        return {name: array_of(cells[i :: len(self.names)]) for i, name in enumerate(self.names)}


_decoder = functools.lru_cache(maxsize=16)(FastDecoder)


def decoder_for(message: bytes) -> FastDecoder | None:
    """The shape of a sample, if it has a simple one."""
    try:
        sample = parse(message)
        cells, envelope = record_of(sample)
    except Unusable:
        return None
    x = sample if envelope is None else sample.get("x")
    if isinstance(x, list):
        simple = not any(isinstance(value, dict | list) for value in x)
    else:
        simple = isinstance(x, dict) and x.keys() == cells.keys() and all(map(is_plain_key, x))
    simple &= envelope is None or sample.keys() <= {"x", *envelope}
    roles = None if envelope is None else tuple(envelope)
    return _decoder(tuple(cells), roles, isinstance(x, list)) if simple else None


def _struct(names: Names, *required: tuple[str, Any]) -> Any:
    rename = {f"f{i}": name for i, name in enumerate(names)}
    fields: list[Any] = [*required, *((field, _SCALAR, None) for field in rename)]
    return msgspec.defstruct("FastDecoder", fields, rename=rename, forbid_unknown_fields=True, gc=False)
