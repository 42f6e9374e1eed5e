"""A topic as the changes of a table."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stream_learn.base.arrays import Ints
from stream_learn.data.batch import DELETED, Batch, Places, Position
from stream_learn.data.concat import concat
from stream_learn.streams.kafka.merge import Messages
from stream_learn.streams.kafka.source import KafkaSource
from stream_learn.streams.kafka.unpack import key_texts, primary_key, unpack


class TableTopic(KafkaSource):
    """A tombstone or Debezium's delete is a record too, and an envelope's `key` is the primary key."""

    tombstones = True

    def __init__(self, url: str, options: Mapping[str, str], *, allow_gaps: bool) -> None:
        own = {name: value for name, value in options.items() if name != "schema.file"}  # that is the rows'
        super().__init__(url, own, keys=True, allow_gaps=allow_gaps)

    def _unpacked(self, messages: Messages, start: Position, stop: Position) -> Iterator[Batch]:
        filled = messages[np.flatnonzero(messages.sizes > 0)]
        rows = concat(unpack(filled, start, stop, self._schemas, keys=True))
        have_rows = _numbers(rows.places.partition, rows.places.offset)
        empty = messages[np.flatnonzero(~np.isin(_numbers(messages.partitions, messages.offsets), have_rows))]
        places = Places.counted(0, len(empty))
        places = replace(places, partition=empty.partitions, offset=empty.offsets, timestamp=empty.timestamps)
        deleted = {"key": key_texts(self._schemas.keys(empty)), DELETED: pa.array(places.last)}
        if len(both := concat([rows, Batch(places, envelope=deleted)])):
            order = np.lexsort((both.places.offset, both.places.partition))
            both = both.take(order)
            keys = key_texts(map(_key_of, both.envelope["key"].cast(pa.binary()).to_pylist()))
            yield replace(both, envelope=both.envelope | {"key": keys})


def _numbers(partitions: Ints, offsets: Ints) -> Ints:
    """One for each message."""
    return partitions.astype(np.int64) << 48 | offsets


def _key_of(key: bytes | None) -> bytes | None:
    """Kafka Connect writes a key as JSON."""
    if key and key.startswith(b"{"):
        return primary_key(key)
    return primary_key(b'{"key":%s}' % key) if key and key.startswith(b'"') else key
