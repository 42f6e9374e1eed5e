import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_learn.data import limits
from stream_learn.data.batch import Batch, Places
from stream_learn.data.concat import concat
from stream_learn.data.frames import from_frame, from_records
from stream_learn.data.values import level
from stream_learn.formats import decode_all, encode_arrow, encode_json
from tests.data.reading import decoded, read

GOOD = b'{"x": {"a": 1}, "y": 2.5}'
SCALARS = st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | st.text(max_size=2)
KEYS = st.sampled_from(["a", "x", "y", "id", "schema", "payload", 'q"', "é"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=6
)
FLAT = st.dictionaries(KEYS, SCALARS, max_size=3)
PAIRS = st.fixed_dictionaries({"x": FLAT | st.lists(SCALARS, max_size=2)}, optional={"y": SCALARS})


def stream(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write(table)
    return sink.getvalue().to_pybytes()


PACKED = stream(
    pa.table(
        {
            "a": [1.5, None],
            "c": pa.array(["u", "v"]).dictionary_encode(),
            "s": [{"n": 1}, None],
            "l": [[1, 2], []],
            "t": pa.array([0, 3600], pa.timestamp("s", "Europe/Oslo")),
            "y": [2.5, 3],
        }
    )
)


def views(kind):
    """5,000 cells that all point at one long text."""
    _, view, text = pa.array(["a" * 90_000], kind).buffers()
    return pa.Array.from_buffers(kind, 5000, [None, pa.py_buffer(view.to_pybytes()[:16] * 5000), text])


def rows_of(messages):
    return [row for batch in decode_all(messages) for row in rows_in(batch)]


def rows_in(batch):
    """Each record's cells as levels, so that no schema stands between."""

    def cells(columns, i):
        return {name: text for name, column in columns.items() if (text := level(column[i].as_py()))}

    paired = [False] * len(batch) if batch.paired is None else batch.paired.tolist()
    return [
        (cells(batch.columns, i), cells(batch.envelope, i), paired[i], batch.rejects.get(i))
        for i in range(len(batch))
    ]


def test_bad_messages_keep_their_places():
    batch = decoded([GOOD, b'{"x":', b"\xff", b"[]", None, PACKED, b"", GOOD])
    assert {i: why.record for i, why in batch.rejects.items()} == {1: b'{"x":', 2: b"\xff", 3: b"[]", 6: b""}
    assert [row.get("[y]") for row in read(batch)] == [2.5, None, None, None, 2.5, 3, None, 2.5]
    assert batch.places.offset.tolist() == [0, 1, 2, 3, 5, 5, 6, 7]
    assert batch.places.row.tolist() == [0, 0, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (b'{"x": [1, "2"], "y": "2.5", "id": 7}', {"x1": 1, "x2": 2, "[id]": "7"}),
        (b'{"x": 1, "id": 7, "y": 2.5}', {"x": 1, "id": 7}),
        (b'{"x": {"a": {"b": [true]}, "c": NaN}, "y": 2.5}', {"a.b.1": "true"}),
        (b"\xef\xbb\xbf" + GOOD, {"a": 1}),
        (b"\0\0\0\0\x07" + GOOD, {"a": 1}),
        (b'{"schema": null, "payload": %b}' % GOOD, {"a": 1}),
        (
            b'{"payload": {"price": "BNI=", "day": 1, "y": 2.5}, "schema": {"type": "struct", "fields": ['
            b'{"field": "price", "name": "org.apache.kafka.connect.data.Decimal",'
            b'"parameters": {"scale": "2"}},'
            b'{"field": "day", "name": "org.apache.kafka.connect.data.Date"}]}}',
            {"price": 12.34, "day.weekday": "Fri", "day.month": "1"},
        ),
    ],
)
def test_forms(message, expected):
    assert read(decoded([message] * 5)) == [expected | {"[y]": 2.5}] * 5


def test_arrow_without_our_metadata_is_flat():
    first = {"a": 1.5, "c": "u", "s.n": 1, "l.1": 1, "l.2": 2, "[y]": 2.5}
    assert read(decoded([PACKED]))[0] == first | {"t.hour": "0", "t.weekday": "Thu", "t.month": "1"}


@pytest.mark.parametrize("texts", [[], ["u", None, "longer than a view holds"]])
def test_arrow_views_are_text(texts):
    plain, viewed = (
        stream(pa.record_batch({"a": pa.array(texts, kind)})) for kind in (pa.string(), pa.string_view())
    )
    assert rows_of([viewed]) == rows_of([plain])
    assert len(rows_of([viewed])) == len(texts)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: b"\0\0\0\0\x07\x02\x06abc", "Avro or Protobuf"),
        (lambda: b" " * limits.MESSAGE_BYTES + GOOD, "larger than"),
        (lambda: b'{"a":' * 40 + b"1" + b"}" * 40, "nested"),
        (lambda: b"[" * 100_000, "nested"),
        (lambda: json.dumps({"x": [0] * (limits.COLUMNS + 1)}).encode(), "more than 50,000 values"),
        (lambda: json.dumps({"a" * 1001: 1}).encode(), "a name is longer"),
        (lambda: b'{"x": {}, "y": [1]}', "not a single value"),
        (lambda: stream(pa.table({"a": pa.nulls(2**25)})), "cells"),
        (
            lambda: stream(pa.table({"a": pa.DictionaryArray.from_arrays([0] * 5000, ["a" * 90_000])})),
            "bytes",
        ),
        (lambda: stream(pa.table({"a": views(pa.string_view())})), "bytes"),
        (lambda: stream(pa.table({"a": views(pa.binary_view())})), "bytes"),
        (
            lambda: stream(pa.table({"a": pa.DictionaryArray.from_arrays([0], views(pa.string_view()))})),
            "bytes",
        ),
        (
            lambda: stream(pa.table({"a": pa.json_(pa.string_view()).wrap_array(views(pa.string_view()))})),
            "bytes",
        ),
        (lambda: PACKED[:-20], "not a valid Arrow stream"),
    ],
)
def test_refusals(make, reason):
    batch = decoded([make(), GOOD, GOOD, GOOD])
    assert list(batch.rejects) == [0]
    assert reason in batch.rejects[0].reason
    assert len(batch.rejects[0].record) <= limits.REJECT_BYTES


@settings(max_examples=300)
@given(
    st.lists(
        (PAIRS | FLAT | VALUES).map(lambda value: json.dumps(value).encode())
        | st.sampled_from([None, PACKED])
    )
)
def test_a_poll_decodes_as_its_messages_do_alone(messages):
    alone = [row for message in messages * 2 for row in rows_of([None, message])]  # with no shape to go by
    assert rows_of(messages * 2) == alone


@settings(max_examples=300)
@given(st.binary(), st.sampled_from([b"", b"\xff\xff\xff\xff", b"\0\0\0\0\1", b'{"x":']))
def test_arbitrary_bytes_cost_one_record(tail, start):
    batch = decoded([GOOD, start + tail, GOOD, GOOD])
    assert batch.places.offset.tolist() == [0, 1, 2, 3]
    assert read(batch, task="regression")[3] == {"a": 1, "[y]": 2.5}


@pytest.mark.parametrize(
    "message", [PACKED, stream(pa.table({"a": ["b"] * 50}), compression="zstd")], ids=["plain", "zstd"]
)
def test_damaged_arrow_never_crashes(message):
    rng = np.random.default_rng(0)
    rejected = 0
    for _ in range(500):
        damaged = np.frombuffer(message, np.uint8).copy()
        damaged[rng.integers(4, len(damaged), 2)] = rng.integers(0, 256, 2)
        batch = decoded([damaged.tobytes(), GOOD])
        assert read(batch, task="regression")[-1]["[y]"] == 2.5
        rejected += len(batch.rejects)
    assert rejected > 100


def test_ever_new_names_come_in_bounded_pieces():
    messages = [b'{"x": {"f%d": 1}, "y": 1}' % i for i in range(3000)]
    pieces = list(decode_all(messages))
    assert max(len(batch) * len(batch.columns) for batch in pieces) < 300_000
    assert [offset for batch in pieces for offset in batch.places.offset] == list(range(3000))


def test_arrow_messages_fit_their_size_and_keep_a_feature_named_y():
    numbers = np.arange(5000.0)
    batch = from_frame(pa.table({"y": numbers, 'a"b': [f"u{n}" for n in numbers]}), -numbers)
    messages = encode_arrow(batch, max_bytes=20_000)
    assert 15_000 < max(map(len, messages)) <= 20_000
    assert read(decoded(messages)) == read(decoded(encode_json(batch))) == read(batch)


def test_concat_keeps_the_furthest_position():
    gap = Batch(Places.counted(0, 0), passed={0: (5, 0), 1: (3, 0)})
    later = from_records([{"a": 1}], first=7)
    assert concat([gap, later]).end() == {0: (8, 0), 1: (3, 0)}
    assert concat([later, replace(gap, passed={0: (9, 0)})]).end() == {0: (9, 0)}
    assert len(concat([])) == 0


@pytest.mark.parametrize(
    "odd", [b'{"a":"\xff","y":1}', b'{"a":"u","y":1}\0{"a":"u","y":1}', b'{"a":"u","y":1', b""]
)
def test_one_bad_message_among_many_alike_is_rejected_alone(odd):
    messages = [b'{"a":"u","y":%d}' % i for i in range(2000)]
    [batch] = decode_all([*messages[:700], odd, *messages[700:]])
    assert list(batch.rejects) == [700]
    assert batch.columns["y"].drop_null().to_pylist() == list(range(2000))


def test_a_first_message_that_repeats_a_key_takes_no_room_for_each_repeat_in_every_row():
    messages = [b"{" + b'"a":1,' * 150_000 + b'"y":1}', *[b'{"a":2,"y":2}'] * 50_000]
    [batch] = decode_all(messages)
    assert batch.columns["a"].to_pylist() == [1] + [2] * 50_000


@pytest.mark.parametrize("odd", [0.25, None, 7, 2**40, "8 letter"])  # the last two pack as long as a float
@pytest.mark.parametrize("width", [2, 20])
@pytest.mark.parametrize("paired", [False, True])
def test_many_rows_of_floats_keep_their_values_beside_an_odd_cell(odd, width, paired):
    names = ["é" * 20, *map(str, range(1, width))]
    rows = [{name: i + j / 32 + 0.01 for j, name in enumerate(names)} for i in range(200)]
    rows[150]["1"] = odd
    [batch] = decode_all([json.dumps({"x": row, "y": 1} if paired else row).encode() for row in rows])
    for name in names:
        assert list(map(level, batch.columns[name].to_pylist())) == [level(row[name]) for row in rows]
