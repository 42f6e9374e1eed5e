"""Single records in any message form, and batches made of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from stream_learn.data import limits
from stream_learn.data.batch import SERVED, UPDATE, Batch, Places, Reject
from stream_learn.data.cells import array_of
from stream_learn.data.connect import change_in, is_connect, payload_of
from stream_learn.data.logical import MISFITS
from stream_learn.data.values import duration

ENVELOPE = ("y", "id", "weight", UPDATE, SERVED)
_SCALARS = frozenset({float, int, str, bool, type(None)})
_SEQUENCES = (list, tuple, np.ndarray)
NESTED = (Mapping, *_SEQUENCES)


class Record(NamedTuple):
    """Flat cells by name, and for an (x, y) pair, what came beside them."""

    cells: dict[str, Any]
    envelope: dict[str, Any] | None = None


class Insert(Record):
    """A new row of a table."""


class Update(Record):
    """A row of a table as an update has left it."""


class Unusable(Exception):
    """A record cannot be used, for the reason given."""


class Deletion(Unusable):
    """It holds no row, and nothing is wrong with it."""


def reject(reason: object, record: bytes) -> Reject:
    """A refusal that keeps no more of the record than a person would read."""
    return Reject(str(reason), bytes(record[: limits.REJECT_BYTES]))


def record_of(message: object) -> Record:
    """Take apart a decoded message: a pair or a flat object, either of them in Kafka Connect's envelopes.

    >>> record_of({"x": {"wind": {"speed": 3}}, "y": 1})
    Record(cells={'wind.speed': 3}, envelope={'y': 1})
    """
    if not isinstance(message, Mapping):
        return _row(message)
    try:
        payload = payload_of(message) if is_connect(message) else message
        change, row = ("delete", None) if payload is None else change_in(payload)
    except (RecursionError, *MISFITS):
        raise Unusable("its payload does not fit its Kafka Connect schema, or is no Extended JSON") from None
    if change == "delete":
        raise Deletion("it tells of a row that was deleted")
    if change is None:
        return _row(row)
    if row is None:
        raise Unusable("a change without its row; MongoDB needs capture.mode=change_streams_update_full")
    return Update(*_row(row)) if change == "update" else Insert(*_row(row))


def _row(message: object) -> Record:
    if not isinstance(message, Mapping):
        raise Unusable('not an object such as {"x": {...}, "y": 1}')
    if not isinstance(message.get("x"), NESTED) or "Y" in message:
        message = _in_lower_case(message)
    x = message.get("x")
    if isinstance(x, _SEQUENCES):
        x = {f"x{i}": value for i, value in enumerate(x, 1)}
    elif x is not None and hasattr(x, "to_dict"):  # a row of a data frame
        x = x.to_dict()
    if not isinstance(x, Mapping):
        return Record(flatten(message))
    envelope = {name: scalar(message[name]) for name in ENVELOPE if name in message}
    for name, value in envelope.items():
        if isinstance(value, NESTED):
            raise Unusable(f"its {name} is not a single value")
    return Record(flatten(x), envelope)


def _in_lower_case(message: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """A pair with its keys in capitals, as ksqlDB writes it, or else the message as it is."""
    roles = {key: key.lower() for key in ("X", "Y", "ID", "WEIGHT")}
    nested = isinstance(message.get("x", message.get("X")), NESTED)
    if nested and ("Y" in message or message.keys() <= roles.keys()):
        return {roles.get(key, key): value for key, value in message.items()} | dict(message)
    return message


def flatten(nested: Mapping[Any, Any]) -> dict[str, Any]:
    """Name what is nested with dots, counting a list's items from 1."""
    cells: dict[str, Any] = {}
    _flatten_into(cells, "", nested.items(), limits.NESTING)
    if max(map(len, cells), default=0) > limits.NAME_LENGTH:
        raise Unusable(f"a name is longer than {limits.NAME_LENGTH:,} characters")
    return cells


def _flatten_into(cells: dict[str, Any], prefix: str, items: Iterable[tuple[Any, Any]], depth: int) -> None:
    if depth == 0:
        raise Unusable(f"nested more than {limits.NESTING} deep")
    if len(prefix) > limits.NAME_LENGTH:
        raise Unusable(f"a name is longer than {limits.NAME_LENGTH:,} characters")
    for key, value in items:
        name = f"{prefix}{key}"
        if not name.isascii():
            name = name.encode(errors="replace").decode()  # half of a surrogate pair cannot be stored
        if type(value) in _SCALARS:
            cells[name] = value
        elif isinstance(value, Mapping):
            _flatten_into(cells, name + ".", value.items(), depth - 1)
        elif isinstance(value, np.ndarray) and not value.ndim:
            cells[name] = scalar(value[()])
        elif isinstance(value, _SEQUENCES):
            _flatten_into(cells, name + ".", enumerate(value, 1), depth - 1)
        else:
            cells[name] = scalar(value)
        if len(cells) > limits.COLUMNS:
            raise Unusable(f"more than {limits.COLUMNS:,} values")


def scalar(value: Any) -> Any:
    """A value of numpy's as Python's, and a duration as its seconds."""
    if isinstance(value, timedelta | np.timedelta64):
        return duration(value)
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def batch_of(records: Sequence[Record | Reject], first: int = 0) -> Batch:
    """The records in columns, with places counted from `first`."""
    size = len(records)
    columns: dict[str, list[Any]] = {}
    envelope: dict[str, list[Any]] = {}
    paired = np.zeros(size, np.bool_)
    rejects = {}
    for i, record in enumerate(records):
        if isinstance(record, Reject):
            rejects[i] = record
            continue
        paired[i] = record.envelope is not None
        beside = record.envelope or {}
        if type(record) is not Record:
            beside = beside | {UPDATE: type(record) is Update}
        for table, cells in ((columns, record.cells), (envelope, beside)):
            for name, value in cells.items():
                if name not in table:
                    table[name] = [None] * size
                table[name][i] = value
    return Batch(
        Places.counted(first, size),
        {name: array_of(cells) for name, cells in columns.items()},
        {name: array_of(cells) for name, cells in envelope.items()},
        paired if paired.any() else None,
        rejects,
    )


def cuts(shapes: Iterable[tuple[int, Iterable[str]]]) -> Iterator[slice]:
    """Group consecutive things, each of some rows and names, so that no group makes too large a table.

    Records with ever new names would otherwise fill a table of rows times columns with nulls.
    """
    start = stop = rows = filled = 0
    names: set[str] = set()
    for count, more in shapes:
        own = set(more)
        cells = (rows + count) * (len(names) + len(own - names))
        filled += count * len(own)
        if stop > start and (cells > limits.BATCH_CELLS or cells > max(2**18, 256 * filled)):
            yield slice(start, stop)
            start, rows, filled, names = stop, 0, count * len(own), set()
        names |= own
        stop, rows = stop + 1, rows + count
    yield slice(start, stop)
