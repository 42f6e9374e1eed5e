"""Decoding many messages at once, in any mix of forms."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from stream_learn.base.arrays import Ints
from stream_learn.data import limits
from stream_learn.data.batch import Batch, Places, Reject
from stream_learn.data.concat import concat
from stream_learn.data.messages.arrow import MAGIC, decode_arrow
from stream_learn.data.messages.fast import FastDecoder, decoder_for
from stream_learn.data.messages.text import decode_json, without_prefix
from stream_learn.data.records import Record, Unusable, batch_of, cuts, reject

Decoded: TypeAlias = Record | Batch | Reject | None


def decode(values: Sequence[bytes | None]) -> tuple[Batch, Ints]:
    """The records in these messages, counted from 0, and how many each message gave.

    A tombstone gives none, and a message that cannot be used gives one rejected record.
    """
    batches, counts = zip(*decode_all(values), strict=True)
    batch = concat(batches)
    return replace(batch, places=Places.counted(0, len(batch))), np.concatenate(counts)


def decode_all(values: Sequence[bytes | None]) -> Iterator[tuple[Batch, Ints]]:
    """As `decode`, in consecutive pieces of whole messages, each of a bounded number of cells."""
    decoder = _common_decoder(values)
    step = limits.BATCH_CELLS // (len(decoder.names) + 1) if decoder else len(values) or 1
    for start in range(0, len(values) or 1, step):
        yield from _pieces(values[start : start + step], decoder)


def _common_decoder(values: Sequence[bytes | None]) -> FastDecoder | None:
    if not values or max(map(len, filter(None, values)), default=0) > limits.MESSAGE_BYTES:
        return None
    samples = (values[0], values[len(values) // 2], values[-1]) if len(values) > 16 else values[:1]
    decoders = [
        decoder
        for sample in samples
        if sample and not sample.startswith(MAGIC) and (decoder := decoder_for(sample))
    ]
    return max(decoders, key=lambda decoder: len(decoder.names), default=None)


def _pieces(values: Sequence[bytes | None], decoder: FastDecoder | None) -> Iterator[tuple[Batch, Ints]]:
    prefixed = bool(values) and (values[0] or b"{")[0] < 2
    bodies = [value and without_prefix(value) for value in values] if prefixed else values
    structs, misfits = decoder.decode(bodies) if decoder else ([None] * len(values), list(range(len(values))))
    if decoder and not misfits:
        yield decoder.batch(structs), np.ones(len(values), np.int64)
        return
    others = {i: _decode_one(values[i]) for i in misfits}
    usual = (1, decoder.names if decoder else [])
    extents = [_extent(others[i]) if i in others else usual for i in range(len(values))]
    counts = np.array([rows for rows, _ in extents], np.int64)
    for cut in cuts(extents):
        own = {i - cut.start: others[i] for i in range(cut.start, cut.stop) if i in others}
        yield _assembled(decoder, structs[cut], own, counts[cut]), counts[cut]


def _decode_one(message: bytes | None) -> Decoded:
    if message is None:
        return None
    try:
        if len(message) > limits.MESSAGE_BYTES:
            raise Unusable(f"larger than {limits.MESSAGE_BYTES:,} bytes")
        return decode_arrow(message) if message.startswith(MAGIC) else decode_json(message)
    except Unusable as reason:
        return reject(reason, message)


def _extent(decoded: Decoded) -> tuple[int, Collection[str]]:
    if isinstance(decoded, Batch):
        return len(decoded), decoded.columns
    return int(decoded is not None), decoded.cells if isinstance(decoded, Record) else ()


def _assembled(
    decoder: FastDecoder | None, structs: list[Any], others: dict[int, Decoded], counts: Ints
) -> Batch:
    """Make a batch of each form, join them, and put the rows back in the order of their messages."""
    fitting = [i for i in range(len(structs)) if i not in others]
    single = {i: one for i, one in others.items() if isinstance(one, Record | Reject)}
    packed = {i: one for i, one in others.items() if isinstance(one, Batch)}
    parts = [decoder.batch([structs[i] for i in fitting])] if decoder and fitting else []
    parts += [batch_of(list(single.values()))] if single else []
    batch = concat([*parts, *packed.values()])
    messages = np.array([*fitting, *single, *packed], np.int64)
    if (np.diff(messages) < 0).any():
        batch = batch.take(np.argsort(np.repeat(messages, counts[messages]), kind="stable"))
    return replace(batch, places=Places.counted(0, len(batch)))
