"""From merged messages to batches whose rows know their places."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa

from stream_learn.base.arrays import Ints
from stream_learn.data import mongo
from stream_learn.data.batch import UPDATE, Batch, Places, Position
from stream_learn.data.cells import either, only, present
from stream_learn.data.records import Unusable
from stream_learn.formats.text import decode_json
from stream_learn.streams.kafka.merge import OVERHEAD_BYTES, Messages
from stream_learn.streams.kafka.schemas import Schemas

BATCH_BYTES = 6 << 20
# Where a packed message holds its rows' keys and record times.
KEY_COLUMN, TIME_COLUMN = "@key", "@record_time"
# Beside a key's text, in an envelope or a packed message: its bytes in hex, where they are not that text's.
KEY_BYTES = "@key_hex"
_PACKED = (KEY_COLUMN, KEY_BYTES, TIME_COLUMN)


def unpack(
    messages: Messages, start: Position, stop: Position, schemas: Schemas, keys: bool
) -> Iterator[Batch]:
    """Decode messages, without the rows of a packed one that lie before `start` or after `stop`."""
    while len(messages):
        most = max(int(np.cumsum(messages.sizes + OVERHEAD_BYTES).searchsorted(BATCH_BYTES)), 1)
        batches, taken = schemas.decode(messages[:most])
        for batch in filter(len, batches):
            own, at = batch.places.offset, batch.places
            times = _times(batch.columns.get(TIME_COLUMN), messages.timestamps[own])
            places = Places(messages.partitions[own], messages.offsets[own], at.row, at.last, times)
            envelope = batch.envelope
            if keys or UPDATE in envelope:
                carriers = messages[own[0] : own[-1] + 1]
                sent, decoded, index = carriers.keys.tolist(), schemas.keys(carriers), own - own[0]
                if keys:
                    envelope = envelope | _row_keys(batch, sent, decoded, index)
                if UPDATE in envelope:
                    envelope = envelope | {"id": _change_ids(batch, decoded, index)}
            columns = {name: it for name, it in batch.columns.items() if name not in _PACKED}
            yield _trimmed(replace(batch, places=places, columns=columns, envelope=envelope), start, stop)
        messages = messages[taken:]


def key_texts(keys: Iterable[bytes | None]) -> pa.Array:
    """Keys as text. Bytes that are not UTF-8 are escaped, so that binary keys stay apart."""
    return pa.array(
        [None if key is None else key.decode(errors="backslashreplace") for key in keys], pa.string()
    )


def key_hexes(keys: Sequence[bytes | None], texts: pa.Array) -> pa.Array | None:
    """The column `KEY_BYTES` for keys that have these texts, if any key needs it."""
    as_sent, as_text = pa.array(keys, pa.binary()), texts.cast(pa.binary())
    if as_sent.equals(as_text):
        return None
    pairs = zip(keys, as_text.to_pylist(), strict=True)
    return pa.array([None if key is None or key == text else key.hex() for key, text in pairs], pa.string())


def key_bytes(envelope: Mapping[str, pa.Array]) -> list[bytes | None]:
    """Each row's key as it was sent."""
    if "key" not in envelope:
        return []
    keys = envelope["key"].cast(pa.string()).cast(pa.binary()).to_pylist()
    if KEY_BYTES in envelope:
        for i, digits in enumerate(envelope[KEY_BYTES].to_pylist()):
            if digits is not None:
                with suppress(ValueError, TypeError):  # a packed message of another's making
                    keys[i] = bytes.fromhex(digits)
    return keys


def _times(own: pa.Array | None, of_messages: Ints) -> Ints:
    if own is None or own.type != pa.int64():
        return of_messages
    return np.where(present(own), own.fill_null(0).to_numpy(), of_messages)


def _row_keys(
    batch: Batch, sent: list[bytes | None], decoded: list[bytes | None], index: Ints
) -> dict[str, pa.Array]:
    """Each row's key: its message's, unless a packed message has brought one for it."""
    texts = key_texts(decoded)
    hexes = key_hexes(sent, texts)
    found = {"key": texts.take(index)}
    if hexes is not None:
        found[KEY_BYTES] = hexes.take(index)
    if KEY_COLUMN in batch.columns:
        own = batch.columns[KEY_COLUMN].cast(pa.string())
        found["key"] = own.fill_null(found["key"])
        of_messages = None if hexes is None else only(found[KEY_BYTES], ~present(own))
        hexes = either(batch.columns.get(KEY_BYTES), of_messages)
        if hexes is not None:
            found[KEY_BYTES] = hexes
    return found


def _change_ids(batch: Batch, keys: list[bytes | None], index: Ints) -> pa.Array:
    """A change event's id is its primary key, unless it has one of its own."""
    ids = only(key_texts(map(primary_key, keys)).take(index), present(batch.envelope[UPDATE]))
    return either(batch.envelope.get("id"), ids)


def primary_key(key: bytes | None) -> bytes | None:
    """The value of a table's one key column, or those of several with commas between them."""
    try:
        values = list(decode_json(key or b"").cells.values())
    except Unusable:
        return key
    if list(map(type, values)) == [str]:
        return mongo.document_id(values[0]).encode()
    return msgspec.json.encode(values)[1:-1]


def _trimmed(batch: Batch, start: Position, stop: Position) -> Batch:
    places = batch.places
    outside = np.zeros(len(batch), np.bool_)
    for position, beyond in ((start, np.less), (stop, np.greater_equal)):
        for partition, (offset, row) in position.items():
            if row:
                in_message = (places.partition == partition) & (places.offset == offset)
                outside |= in_message & beyond(places.row, row)
    return batch.take(np.flatnonzero(~outside)) if outside.any() else batch
