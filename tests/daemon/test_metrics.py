"""`--metrics-port`."""

import re
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from kafka import ConsumerGroupMetadata, KafkaProducer, OffsetAndMetadata, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from stream_learn.commands.learn import metrics, outputs
from stream_learn.runs import find
from stream_learn.streams.kafka import transactions
from tests.broker import create_topic, fresh_url, send_raw
from tests.daemon.running import drain, fill, following, rows_saved
from tests.support import free_port, line, message


def get(port, path):
    return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=60)


def scrape(port):
    """Each sample's value, by its short name and the values of its labels."""
    return {
        " ".join([sample.name.removeprefix("stream_learn_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(get(port, "/metrics").text)
        for sample in family.samples
    }


def test_metrics_show_progress_and_the_quiet_failures(topic, tmp_path):
    port = free_port()
    with following(fill(topic, line(200, city="Oslo")), tmp_path, metrics_port=port) as wait:
        wait(lambda: rows_saved(tmp_path) == 200)
        assert scrape(port)["missing_ratio city"] == 0
        odd = [{"a": 1e20, "y": 1}, {"a": "high", "y": 1}, {"a": 0.5, "fresh": 1}]
        send_raw(topic, [b"{", *map(message, odd + line(3000))])
        wait(lambda: rows_saved(tmp_path) == 3202)
        found = scrape(port)
        assert get(port, "/health").text == "ok\n"
    once = ["rejected_total", "clipped_total", "unlabelled_total", "new_columns_total", "stray_cells_total a"]
    assert [found[name] for name in once] == [1] * 5
    assert (found["rows_total"], found["consumer_lag"], found["drift_events_total lms"]) == (3202, 0, 0)
    assert found["missing_ratio city"] > 0.9 > 0.01 > found["missing_ratio a"]
    assert found["mean_prediction lms"] == pytest.approx(1.9, abs=0.1)
    assert found["recent_loss lms"] < found["recent_loss baseline_mean"]
    assert found["snapshot_age_seconds"] >= 0 <= found["last_label_age_seconds"]


def test_metrics_count_what_waits(topic, broker, tmp_path):
    port, labels = free_port(), create_topic(fresh_url(broker))
    send_raw(topic, [message({"a": i}, id=i) for i in range(100)])
    send_raw(labels, [b'{"id": %d, "y": 2.5}' % i for i in range(70, 105)])
    with following(topic, tmp_path, labels=labels, metrics_port=port) as wait:
        wait(lambda: rows_saved(tmp_path) == 30 and scrape(port).get("labels_waiting labels") == 5)
        found = scrape(port)
    assert (found["labels_waiting rows"], found["labels_total joined"]) == (70, 30)


def test_health_fails_while_there_is_lag_and_no_progress(topic, tmp_path, monkeypatch):
    port, disk_answers, write = free_port(), threading.Event(), outputs.RejectsFile.write
    monkeypatch.setattr(metrics, "STALLED_SECONDS", 0.2)
    monkeypatch.setattr(outputs.RejectsFile, "write", lambda *it: disk_answers.wait(120) and write(*it))
    with following(fill(topic, line(100)), tmp_path, metrics_port=port, batch_size=10) as wait:
        try:
            wait((tmp_path / "origin.npz").exists)
            wait(lambda: get(port, "/health").status_code == 503)  # stuck on its very first batch
            assert "100 offsets wait" in get(port, "/health").text
            assert scrape(port)["consumer_lag"] == 100
        finally:
            disk_answers.set()
        wait(lambda: rows_saved(tmp_path) == 100 and get(port, "/health").status_code == 200)


def test_the_manual_names_every_metric_and_no_other():
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    table = manual.partition("## Metrics")[2]
    assert set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == set(metrics.METRICS)
    assert set(re.findall(r"stream_learn_(\w+)", manual)) <= set(metrics.METRICS)


def test_health_names_a_transaction_that_holds_up_one_partition(topic, broker, tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "STALLED_SECONDS", 1)
    port, name = free_port(), topic.rpartition("/")[2]
    fill(create_topic(topic, 2), line(200), partition=1)
    cure = f"kafka-transactions.sh --bootstrap-server {broker} abort --topic {name} --partition 1"
    with KafkaProducer(bootstrap_servers=broker, transactional_id=name) as stuck:
        stuck.init_transactions()
        stuck.begin_transaction()
        stuck.send(name, message(line(1)[0]), partition=1).get(30)
        with following(topic, tmp_path, metrics_port=port, model="lms") as wait:
            wait(lambda: rows_saved(tmp_path) == 200)

            def health_while_the_other_moves():
                send_raw(topic, map(message, line(1)), partition=0)
                return get(port, "/health")

            wait(lambda: f"{cure} --start-offset 200" in health_while_the_other_moves().text)
            assert get(port, "/health").status_code == 503
            stuck.abort_transaction()
            wait(lambda: health_while_the_other_moves().status_code == 200)


def test_health_names_a_transaction_that_a_restart_waits_for(topic, broker, tmp_path, monkeypatch):
    monkeypatch.setattr(transactions, "QUIET_SECONDS", 0.5)
    port, name = free_port(), topic.rpartition("/")[2]
    options = {"predictions": fresh_url(broker), "exactly_once": True, "model": "lms"}
    drain(fill(topic, line(200)), tmp_path, **options)
    (run,) = find.runs_at(tmp_path, allow_pickle=False)
    offsets = {TopicPartition(name, 0): OffsetAndMetadata(200, "0", -1)}

    def health():
        with suppress(httpx.ConnectError):
            return get(port, "/health").text
        return ""

    with KafkaProducer(bootstrap_servers=broker, transactional_id=name) as stuck:
        stuck.init_transactions()
        stuck.begin_transaction()
        stuck.send_offsets_to_transaction(offsets, ConsumerGroupMetadata(f"stream-learn-{run.cursor.id}"))
        with following(fill(topic, line(100), 200), tmp_path, metrics_port=port, **options) as wait:
            wait(lambda: f"kafka-transactions.sh --bootstrap-server {broker} find-hanging" in health())
            assert rows_saved(tmp_path) == 200
            stuck.abort_transaction()
            wait(lambda: rows_saved(tmp_path) == 300 and health() == "ok\n")


def test_metrics_set_the_incumbent_beside_ours_on_its_own_rows(topic, tmp_path):
    port, rows = free_port(), line(300)
    for i, row in enumerate(rows):
        row |= {"old": row["y"] + 0.5} if i < 200 else {"y": row["y"] + (-1) ** i}
    with following(fill(topic, rows), tmp_path, incumbent="old", metrics_port=port) as wait:
        wait(lambda: rows_saved(tmp_path) == 300)
        found = scrape(port)
    assert found["recent_loss incumbent"] == found["recent_trial_loss incumbent"] == pytest.approx(0.5)
    assert found["recent_trial_loss blend"] < 0.2 < 0.3 < found["recent_loss blend"]
    assert found["missing_ratio old"] > 0
