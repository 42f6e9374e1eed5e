"""Arrow messages: an IPC stream of many rows.

The schema's metadata names the columns that are no features, under the keys `stream_learn.y`,
`stream_learn.id` and `stream_learn.weight`. A stream with none of these keys holds flat rows.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_learn.data import limits
from stream_learn.data.batch import Batch, Places
from stream_learn.data.frames import distinct, table_columns
from stream_learn.data.records import ENVELOPE, Unusable

MAGIC = b"\xff\xff\xff\xff"
_KEYS = {role: f"stream_learn.{role}".encode() for role in ENVELOPE}


def decode_arrow(message: bytes) -> Batch:
    """The rows of a message, or `Unusable`."""
    try:
        reader = pa.ipc.open_stream(message, options=pa.ipc.IpcReadOptions(use_threads=False))
        parts, cells, size = [], 0, 0
        for part in reader:
            part.validate(full=True)
            for column in part.columns:
                more_cells, more_bytes = _extent(column)
                cells, size = cells + more_cells, size + more_bytes
            if max(cells, part.num_rows) > limits.MESSAGE_CELLS or size > limits.UNPACKED_BYTES:
                raise Unusable(
                    f"Arrow of over {limits.MESSAGE_CELLS:,} cells or {limits.UNPACKED_BYTES:,} bytes"
                )
            parts.append(part)
        return table_batch(pa.Table.from_batches(parts, reader.schema))
    except (pa.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise Unusable(f"not a valid Arrow stream ({str(error)[:200]})") from None


def _extent(column: pa.Array) -> tuple[int, int]:
    """The cells and bytes of a column once it is unpacked. A few bytes may stand for very many."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return _extent(column.storage)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        # Each cell is four numbers, its length first.
        lengths = np.frombuffer(column.buffers()[1], np.uint32, 4 * len(column), 16 * column.offset)[::4]
        return len(column), int(lengths.sum(where=np.asarray(column.is_valid())))
    if pa.types.is_struct(kind):
        inner = [_extent(column.field(i)) for i in range(kind.num_fields)]
        return len(column) + sum(cells for cells, _ in inner), sum(size for _, size in inner)
    if pa.types.is_dictionary(kind) and not pa.types.is_nested(kind.value_type):
        _, size = _extent(column.dictionary)
        if size <= limits.UNPACKED_BYTES:
            lengths = pc.binary_length(column.dictionary.cast(pa.string()))
            size = max(size, pc.sum(lengths.take(column.indices)).as_py() or 0)
        return len(column), size
    if (
        pa.types.is_list(kind)
        or pa.types.is_large_list(kind)
        or isinstance(kind, pa.FixedSizeListType | pa.MapType)
    ):
        cells, size = _extent(column.values)
        return len(column) + cells, size
    if kind.num_fields or pa.types.is_dictionary(kind):
        raise Unusable(f"an Arrow column of type {str(kind)[:100]}, which is not read")
    return len(column), column.get_total_buffer_size()


def table_batch(table: pa.Table | pa.RecordBatch) -> Batch:
    """The rows of an Arrow table: pairs if its metadata says so, and else flat."""
    columns, size = table_columns(table), table.num_rows
    if len(columns) > limits.COLUMNS or max(map(len, columns), default=0) > limits.NAME_LENGTH:
        raise Unusable(
            f"over {limits.COLUMNS:,} columns, or a name of over {limits.NAME_LENGTH:,} characters"
        )
    if size and not columns:
        raise Unusable("an Arrow table without columns")
    metadata = table.schema.metadata or {}
    roles = {role: metadata[key].decode() for role, key in _KEYS.items() if key in metadata}
    envelope = {role: columns.pop(name) for role, name in roles.items() if name in columns}
    return Batch(Places.counted(0, size), columns, envelope, np.ones(size, np.bool_) if roles else None)


def encode_arrow(batch: Batch, max_bytes: int = 900_000) -> list[bytes]:
    """The records of a batch of pairs, rejected or not, in messages of at most `max_bytes` or of one row."""
    envelope = {"y": pa.nulls(len(batch))} | {r: batch.envelope[r] for r in ENVELOPE if r in batch.envelope}
    names = distinct([*batch.columns, *envelope])
    metadata = {_KEYS[role]: name for role, name in zip(envelope, names[len(batch.columns) :], strict=True)}
    table = pa.record_batch([*batch.columns.values(), *envelope.values()], names=names, metadata=metadata)
    return _messages(table, max_bytes) if len(batch) else []


def _messages(table: pa.RecordBatch, max_bytes: int) -> list[bytes]:
    size = max(table.nbytes, table.num_rows * table.num_columns * max_bytes // limits.MESSAGE_CELLS)
    if size <= max_bytes or table.num_rows == 1:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_batch(table)
        size = sink.tell()
        if size <= max_bytes or table.num_rows == 1:
            return [sink.getvalue().to_pybytes()]
    step = max(1, int(0.95 * table.num_rows * max_bytes / size))
    pieces = (table.slice(start, step) for start in range(0, table.num_rows, step))
    return [message for piece in pieces for message in _messages(piece, max_bytes)]
