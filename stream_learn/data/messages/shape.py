"""The fast path for JSON: messages shaped like a sample are decoded straight into structs."""

import functools
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from stream_learn.data import limits
from stream_learn.data.batch import Batch, Places
from stream_learn.data.cells import array_of
from stream_learn.data.messages.text import is_plain_key, parse
from stream_learn.data.records import Unusable, record_of

_SCALAR = int | float | str | bool | None

Fields = tuple[str, ...]


class Shape:
    """Flat objects, or pairs with a flat `x`, that have no keys but these."""

    def __init__(self, features: Fields, envelope: Fields | None) -> None:
        self.names, self.envelope = features, envelope
        struct = _struct(features, [])
        if envelope is not None:
            struct = _struct(envelope, [("x", struct)])
        self._decode = msgspec.json.Decoder(struct).decode

    def decode(self, messages: Sequence[bytes | None]) -> tuple[list[Any], list[int]]:
        """A struct for each message, and the indices of those that have another shape and so hold None."""
        structs: list[Any] = []
        misfits = []
        rest: Any = iter(messages)
        while len(structs) < len(messages):
            try:
                structs.extend(map(self._decode, rest))  # keeps what came before an error
            except (ValueError, TypeError, msgspec.DecodeError):
                misfits.append(len(structs))
                structs.append(None)
        return structs, misfits

    def batch(self, structs: Sequence[Any]) -> Batch:
        """The structs in columns."""
        size = len(structs)
        x = structs if self.envelope is None else list(map(attrgetter("x"), structs))
        columns, envelope = _columns(self.names, x), _columns(self.envelope or (), structs)
        paired = None if self.envelope is None else np.ones(size, np.bool_)
        return Batch(Places.counted(0, size), columns, envelope, paired)


def shape_of(message: bytes | None) -> Shape | None:
    """The shape of a sample, if it has a simple one."""
    if not message or len(message) > limits.MESSAGE_BYTES:
        return None
    try:
        sample = parse(message)
        cells, envelope = record_of(sample)
    except Unusable:
        return None
    x = sample if envelope is None else sample.get("x")
    if not isinstance(x, dict) or x.keys() != cells.keys() or not all(map(is_plain_key, x)):
        return None
    return _shape(tuple(cells), None if envelope is None else tuple(envelope))


_shape = functools.lru_cache(maxsize=16)(Shape)


def _struct(fields: Fields, required: list[tuple[str, Any]]) -> Any:
    optional = [(f"f{i}", _SCALAR, None) for i in range(len(fields))]
    rename = {f"f{i}": name for i, name in enumerate(fields)}
    return msgspec.defstruct(
        "Shape", [*required, *optional], rename=rename, forbid_unknown_fields=True, gc=False
    )


def _columns(fields: Fields, structs: Sequence[Any]) -> dict[str, pa.Array]:
    return {name: array_of(list(map(attrgetter(f"f{i}"), structs))) for i, name in enumerate(fields)}
