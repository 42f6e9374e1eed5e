"""`--predictions KAFKA_URL`."""

import json
import time
from types import SimpleNamespace

import pytest

from stream_learn import InputError, StreamLearnError
from stream_learn.commands.learn import worker
from tests.broker import create_topic, fresh_url, read_raw, send_raw
from tests.daemon.running import crash_back_to, drain, rows_saved
from tests.support import line, message, read_csv


def test_each_row_is_predicted_under_its_id_and_tagged_with_its_position(topic, broker, client, tmp_path):
    rows = [row if i % 4 else {"a": row["a"]} for i, row in enumerate(line(200))]
    send_raw(topic, [message(row, id=f"r{i}") for i, row in enumerate(rows)])
    said = fresh_url(broker)
    summary = drain(topic, tmp_path / "run", predictions=said, snapshot_every=150)
    assert (summary["rows"], summary["unlabelled"]) == (150, 50)
    records = read_raw(said)
    messages = [json.loads(record.value) for record in records]
    assert [record.key.decode() for record in records] == [f"r{i}" for i in range(200)]
    assert [(it["partition"], it["offset"], it["y"]) for it in messages] == [
        (0, i, row.get("y")) for i, row in enumerate(rows)
    ]
    drain(topic, tmp_path / "filed", predictions=tmp_path / "said.csv")
    filed = read_csv((tmp_path / "said.csv").read_text())
    assert [it["prediction"] for it in messages[2:]] == [float(row["blend"]) for row in filed[2:]]

    crash_back_to(tmp_path / "run", 150)
    drain(topic, tmp_path / "run", predictions=said)
    assert [record.value for record in read_raw(said)[200:]] == [record.value for record in records[150:]]


def test_a_small_poll_is_followed_by_a_rest_unless_predictions_are_awaited(
    topic, broker, tmp_path, monkeypatch
):
    rests = []
    monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=time.monotonic, sleep=rests.append))
    send_raw(topic, map(message, line(20)))
    drain(topic, tmp_path / "awaited", model="lms", predictions=fresh_url(broker))
    assert not rests
    drain(topic, tmp_path / "plain", model="lms")
    assert rests


def test_classes_keep_their_json_type(topic, broker, tmp_path):
    send_raw(topic, [message({"a": i % 2, "y": i % 2 == 1}) for i in range(200)])
    drain(topic, tmp_path, predictions=(said := fresh_url(broker)))
    first, *_, last = (json.loads(record.value) for record in read_raw(said))
    assert first["prediction"] is None and last["prediction"] is True and last["blend_probability"] > 0.9


def test_no_snapshot_covers_a_prediction_that_was_not_delivered(topic, broker, client, tmp_path):
    send_raw(topic, map(message, line(100)))
    with pytest.raises(StreamLearnError, match="not delivered"):
        drain(topic, tmp_path, predictions=create_topic(fresh_url(broker), 1, {"max.message.bytes": "70"}))
    assert rows_saved(tmp_path) == 0


def test_a_batch_that_is_sent_again_in_halves_is_waited_for(topic, broker, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_LEARN_KAFKA_CLIENT", "kafka-python")
    send_raw(topic, map(message, line(500)))
    said = create_topic(fresh_url(broker), 1, {"max.message.bytes": "2000"})
    assert drain(topic, tmp_path, predictions=said, kafka_option="linger.ms=500")["rows"] == 500
    assert [json.loads(record.value)["offset"] for record in read_raw(said)] == list(range(500))


@pytest.mark.parametrize("flag", ["predictions", "dead_letters"])
def test_a_run_does_not_feed_on_its_own_output(topic, tmp_path, flag):
    with pytest.raises(InputError, match="names what this run reads"):
        drain(topic, tmp_path, **{flag: topic})
