"""Makes kafka-python hand over a record batch whole.

It builds three objects for every record, which takes longer than decoding and learning it. Here a batch
passes through it as one record, whose value lists the real ones. Checksums, decompression, transactions and
positions stay its work.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from kafka import KafkaConsumer
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from stream_learn.streams.kafka.headers import MARK, prefixed

Fields: TypeAlias = tuple[int, int, bytes | None, bytes | None]  # offset, timestamp, key, value


def keep_batches_whole(consumer: KafkaConsumer) -> None:
    consumer._fetcher.PartitionRecords = _PartitionRecords
    _keep_fetching(consumer._fetcher)


def _keep_fetching(fetcher: Any) -> None:
    """A poll that had to wait would ask for nothing more, and one that just missed a fetch would sleep."""
    fetch = fetcher.fetch_records

    def fetch_records(*arguments: Any, **named: Any) -> tuple[Any, bool]:
        records, idle = fetch(*arguments, **named)
        if records and not fetcher._nodes_with_pending_fetch_requests:
            fetcher.send_fetches()
        return records, idle and not fetcher._completed_fetches

    fetcher.fetch_records = fetch_records


class _PartitionRecords(Fetcher.PartitionRecords):
    def _unpack_records(self, partition: Any, records: Any, *deserializers: Any) -> Any:
        return super()._unpack_records(partition, _Batches(records), *deserializers)

    def _contains_abort_marker(self, batch: Any) -> bool:
        """It fails on the empty batch that compaction leaves of a marker."""
        return bool(batch.records_count and super()._contains_abort_marker(batch))


class _Batches:
    def __init__(self, records: Any) -> None:
        self._records = records

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        if isinstance(batch, DefaultRecordBatch):
            batch.__class__ = _WholeBatch
        return batch


class _WholeBatch(DefaultRecordBatch):
    __slots__ = ()

    def __iter__(self) -> Iterator[DefaultRecord]:
        self._maybe_uncompress()
        try:
            fields = self._fields()
        except (IndexError, ValueError) as error:
            raise CorruptRecordError(
                f"The batch at offset {self.base_offset} is malformed: {error}"
            ) from None
        yield DefaultRecord(self.size_in_bytes, self.last_offset, self.max_timestamp, 0, None, fields, [])

    def _fields(self) -> list[Fields]:
        """A record is its length, a byte of flags, two deltas, a key, a value, and headers."""
        data, at, fields = bytes(self._buffer), self._pos, []
        base_offset, base_time = self.base_offset, self.first_timestamp
        appended = self.max_timestamp if self.timestamp_type == self.LOG_APPEND_TIME else None
        for _ in range(self.records_count):
            length, at = decode_varint(data, at)
            end = at + length
            time, at = decode_varint(data, at + 1)
            offset, at = decode_varint(data, at)
            size, at = decode_varint(data, at)
            key = None if size < 0 else data[at : (at := at + size)]
            size, at = decode_varint(data, at)
            value = None if size < 0 else data[at : (at := at + size)]
            if at >= end:
                raise ValueError("a record is longer than it says")
            if data[at] and MARK in data[at:end]:
                key, value = prefixed(key, value, _headers(data, at))
            fields.append((base_offset + offset, appended or base_time + time, key, value))
            at = end
        if at != len(data):
            raise ValueError("its records do not fill it")
        return fields


def _headers(data: bytes, at: int) -> Iterator[tuple[str, bytes]]:
    count, at = decode_varint(data, at)
    for _ in range(count):
        size, at = decode_varint(data, at)
        name = data[at : (at := at + size)]
        size, at = decode_varint(data, at)
        yield name.decode(errors="replace"), data[at : (at := at + max(size, 0))]
