"""From merged messages to batches whose rows know their places."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_learn.data.batch import Batch, Places, Position
from stream_learn.data.messages import decode_all
from stream_learn.streams.kafka.merge import OVERHEAD_BYTES, Messages

BATCH_BYTES = 6 << 20
KEY_COLUMN = "@key"  # where a packed message holds the keys of its rows


def unpack(messages: Messages, start: Position, stop: Position, keys: bool) -> Iterator[Batch]:
    """Decode messages, without the rows of a packed one that lie before `start` or after `stop`."""
    pieces = np.cumsum(messages.sizes + OVERHEAD_BYTES) // BATCH_BYTES
    cuts = np.flatnonzero(pieces[1:] != pieces[:-1]) + 1
    for first, last in pairwise([0, *cuts, len(messages)] if len(messages) else []):
        for batch in decode_all(messages.values[first:last].tolist()):
            own, at = first + batch.places.offset, batch.places
            places = Places(
                messages.partitions[own], messages.offsets[own], at.row, at.last, messages.timestamps[own]
            )
            batch = _keyed(batch, messages.keys[first:last]) if keys and len(batch) else batch
            batch.columns.pop(KEY_COLUMN, None)
            yield _trimmed(replace(batch, places=places), start, stop)


def key_texts(keys: Iterable[bytes | None]) -> pa.Array:
    """Keys as text. Bytes that are not UTF-8 are escaped, so that binary keys stay apart."""
    return pa.array(
        [None if key is None else key.decode(errors="backslashreplace") for key in keys], pa.string()
    )


def _keyed(batch: Batch, sent: NDArray[np.object_]) -> Batch:
    """Give each row its message's key, unless a packed message has brought one for the row."""
    index = batch.places.offset
    keys = key_texts(sent[index[0] : index[-1] + 1]).take(index - index[0])
    if KEY_COLUMN in batch.columns:
        keys = batch.columns[KEY_COLUMN].cast(pa.string()).fill_null(keys)
    return replace(batch, envelope=batch.envelope | {"key": keys})


def _trimmed(batch: Batch, start: Position, stop: Position) -> Batch:
    places = batch.places
    outside = np.zeros(len(batch), np.bool_)
    for position, beyond in ((start, np.less), (stop, np.greater_equal)):
        for partition, (offset, row) in position.items():
            if row:
                outside |= (
                    (places.partition == partition) & (places.offset == offset) & beyond(places.row, row)
                )
    return batch.take(np.flatnonzero(~outside)) if outside.any() else batch
