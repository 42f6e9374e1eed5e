"""Producing to a real broker, with each client."""

import json
import subprocess
import sys
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from stream_learn.base.errors import InputError, StreamLearnError
from stream_learn.data.batch import Batch, Places
from stream_learn.streams import producer as producer_module
from stream_learn.streams.kafka.sink import TopicSink
from stream_learn.streams.kafka.source import KafkaSource
from stream_learn.streams.producer import Producer, paced
from stream_learn.streams.synthetic import SyntheticSource
from tests.broker import create_topic, fresh_url, read_raw, send_raw
from tests.streams.topics import await_rows, pairs, read

both_formats = pytest.mark.parametrize("format", ["json", "arrow"])


def test_rows_are_plain_json(topic, client):
    x = {"a": np.float32(0.5), "b": np.nan, "c": np.bool_(True), "d": pd.NA, "e": pd.NaT, "f": np.str_("é")}
    times = [datetime(2024, 1, 2, tzinfo=UTC), np.datetime64("2024-01-02", "ns"), pd.Timestamp("2024-01-02")]
    with Producer(topic) as producer:
        producer.send(x, np.int64(0), id="r1", weight=0, key=7)
        producer.send(times)
        producer.send(np.array([1.0, 2.0]), False)
        producer.send(pd.Series({"a": 1.5}), "yes")
        producer.send_label("r1", 2.5)
        for unusable in (3, "text", {"a": object()}, {"a": 1j}):
            with pytest.raises(InputError):
                producer.send(unusable)
    records = read_raw(topic)
    assert [json.loads(record.value) for record in records] == [
        {
            "x": {"a": 0.5, "b": None, "c": True, "d": None, "e": None, "f": "é"},
            "y": 0,
            "id": "r1",
            "weight": 0,
        },
        {"x": ["2024-01-02T00:00:00Z", "2024-01-02T00:00:00", "2024-01-02T00:00:00"]},
        {"x": [1.0, 2.0], "y": False},
        {"x": {"a": 1.5}, "y": "yes"},
        {"id": "r1", "y": 2.5},
    ]
    assert (producer.sent, records[0].key) == (5, b"7")
    with pytest.raises(StreamLearnError, match="closed"):
        producer.send({"a": 1})


@both_formats
def test_single_rows_and_frames_keep_their_order(topic, client, format):
    with Producer(topic, format=format) as producer:
        for n in range(100):
            producer.send({"n": n}, 1.0)
        producer.send_many(pd.DataFrame({"n": range(100, 1000)}), np.ones(900))
        producer.send({"n": 1000})
    assert read(topic)[0] == list(range(1001))
    assert len(read_raw(topic)) == 1001 if format == "json" else len(read_raw(topic)) < 100


def test_a_large_frame_is_packed_under_the_brokers_limit(topic, client):
    with Producer(topic, format="arrow") as producer:
        producer.send_many(pd.DataFrame({"n": range(300_000)}), np.ones(300_000))
    assert read(topic)[0] == list(range(300_000))


def test_a_lone_arrow_row_is_not_held_back(topic, client):
    with Producer(topic, format="arrow") as producer, KafkaSource(topic) as source:
        producer.send({"n": 1}, 1)
        assert await_rows(source.batches({}), 1) == [1]


@both_formats
def test_keys_choose_partitions_as_a_plain_producer_does(topic, broker, client, format):
    keys = [f"device {n % 10}" for n in range(40)]
    plain = create_topic(fresh_url(broker), 3)
    send_raw(plain, pairs(range(40)), partition=None, key=[key.encode() for key in keys])
    with Producer(topic, format=format, partitions=3) as producer:
        for n, key in enumerate(keys):
            producer.send({"n": n}, 1, key=key)

    def placed(url):
        with KafkaSource(url, until_end=True, keys=True) as source:
            batches = [batch for batch in source.batches({}) if len(batch)]
        columns = [
            (b.columns["n"].to_pylist(), b.envelope["key"].to_pylist(), b.places.partition) for b in batches
        ]
        return sorted(row for some in columns for row in zip(*some, strict=True))

    assert placed(topic) == placed(plain)


def test_messages_without_keys_take_turns_and_carry_headers(topic, client):
    with TopicSink(topic, {"compression.type": "zstd"}, partitions=2) as sink:
        sink.send([b"a", b"b", b"c"], headers=[[("offset", b"1")], None, []])
    found = [(record.partition, record.value, record.headers) for record in read_raw(topic)]
    assert found == [(0, b"a", [("offset", b"1")]), (0, b"c", []), (1, b"b", [])]


@pytest.mark.parametrize("size", [5000, 2_000_000], ids=["refused by the broker", "refused by the client"])
def test_a_failed_delivery_is_an_error(topic, client, size):
    create_topic(topic, configs={"max.message.bytes": "1000"})
    with pytest.raises(StreamLearnError, match="not delivered"), Producer(topic) as producer:
        producer.send({"text": "x" * size})


def test_rows_that_were_refused_while_the_caller_was_idle_are_an_error(topic):
    producer = Producer(create_topic(topic, configs={"cleanup.policy": "compact"}), format="arrow")
    producer.send({"n": 1}, 1)
    time.sleep(10 * producer_module.PACK_SECONDS)
    for call in (producer.flush, lambda: producer.send({"n": 2}, 1), producer.close):
        with pytest.raises(InputError, match="compacted"):
            call()


def test_pacing_is_smooth_and_does_not_drift(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds + 0.001)  # it always oversleeps
    for name in ("monotonic", "sleep"):
        monkeypatch.setattr(producer_module, name, getattr(clock, name))
    rows = 0
    for batch in paced(SyntheticSource("synthetic:xor?rows=10000").batches({}), 1000):
        assert clock.now == pytest.approx(rows / 1000, abs=0.002)
        assert len(batch) <= 5
        rows += len(batch)
    assert rows == 10_000


def test_pacing_passes_on_the_empty_batches_of_an_idle_source():
    assert [len(batch) for batch in paced([Batch(Places.counted(0, 0))], 10)] == [0]


def test_a_program_that_forgets_to_close_loses_nothing(topic, client):
    program = (
        f"from stream_learn.streams.producer import Producer; Producer({topic!r}, format='arrow').send([1])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr == b""
    assert len(read_raw(topic)) == 1
