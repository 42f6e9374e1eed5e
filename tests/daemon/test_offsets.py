"""Where a run begins on a topic, and what it does when the log changes under it."""

import pytest
from confluent_kafka import Producer

from stream_learn import StreamLearnError, compare
from tests.broker import admin, create_topic, fresh_url
from tests.daemon.running import drain, fill, following, rows_saved, saved
from tests.streams.topics import committed, delete_before, make_again
from tests.support import line, message


@pytest.mark.parametrize("count", [0, 1])
def test_an_almost_empty_topic_ends_and_is_taken_up_later(topic, tmp_path, count):
    assert drain(fill(topic, line(count, 0.5)), tmp_path)["rows"] == count
    assert drain(fill(topic, line(5, 0.5)), tmp_path)["rows"] == count + 5


def test_markers_and_aborted_records_do_not_hold_up_the_end(topic, broker, tmp_path):
    name = create_topic(topic).rpartition("/")[2]
    producer = Producer({"bootstrap.servers": broker, "transactional.id": name, "log_level": 0})
    producer.init_transactions()
    for count, finish in ((2, producer.commit_transaction), (1, producer.abort_transaction)) * 2:
        producer.begin_transaction()
        for row in line(count):
            producer.produce(name, message(row))
        producer.flush()
        finish()
    summary = drain(topic, tmp_path)
    assert summary["rows"] == 4
    assert summary["position"]["0"]["offset"] >= 8


def test_lost_offsets_stop_a_run_unless_it_is_told_to_go_on(topic, tmp_path):
    drain(fill(topic, line(60)), tmp_path, until_rows=10)
    delete_before(topic, 50)
    with pytest.raises(StreamLearnError, match=r"40 offsets \(10 to 49\).*--allow-gaps"):
        drain(topic, tmp_path)
    assert drain(topic, tmp_path, allow_gaps=True)["rows"] == 20
    assert drain(topic, tmp_path)["lost"] == [{"partition": 0, "first": 10, "last": 49}]


def test_compare_uses_what_retention_has_left(topic, tmp_path):
    drain(fill(topic, line(1000)), tmp_path, snapshot_every=200)
    delete_before(topic, 300)
    result = compare(tmp_path)
    assert (result["head_start"], result["train_rows"], result["replay_exact"]) == (400, 480, True)
    assert any("retention" in note for note in result["notes"])


def test_a_topic_made_again_stops_a_run_and_its_model_can_move_on(topic, tmp_path):
    drain(fill(topic, line(20)), tmp_path / "old")
    make_again(topic)
    with pytest.raises(StreamLearnError, match="deleted and made again"):
        drain(fill(topic, line(30)), tmp_path / "old")
    assert drain(topic, tmp_path / "new", from_=tmp_path / "old")["rows"] == 50


def test_latest_is_settled_once_even_if_nothing_has_come(topic, tmp_path):
    assert drain(fill(topic, line(20)), tmp_path, offset="latest")["rows"] == 0
    assert drain(fill(topic, line(7)), tmp_path, offset="latest")["rows"] == 7
    assert drain(fill(topic, line(3)), tmp_path)["rows"] == 10


def test_latest_is_remembered_when_the_flag_is_left_out(topic, tmp_path):
    drain(fill(topic, line(20)), tmp_path, offset="latest")
    assert drain(fill(topic, line(7)), tmp_path)["rows"] == 7


def test_a_run_begins_at_a_time(topic, tmp_path):
    assert drain(fill(topic, line(60)), tmp_path, offset="2023-11-14T22:14:00Z")["rows"] == 20


def test_offsets_are_committed_for_lag_tools_and_never_resumed_from(topic, tmp_path):
    name = fill(create_topic(topic, 2), line(30), partition=[0, 1, 1] * 10).rpartition("/")[2]
    drain(topic, tmp_path / "first" / name)
    assert committed(topic, f"stream-learn-{name}") == {(name, 0): 10, (name, 1): 20}
    assert drain(topic, tmp_path / "second" / name)["rows"] == 30


def test_partitions_are_taken_up_whenever_they_are_added(topic, tmp_path):
    def add(partition):
        with admin(topic) as (client, name):
            client.create_partitions({name: partition + 1})
        fill(topic, line(10), partition=partition)

    drain(fill(topic, line(100)), tmp_path)
    add(1)
    with following(topic, tmp_path) as wait:
        wait(lambda: rows_saved(tmp_path) == 110)
        add(2)
        wait(lambda: rows_saved(tmp_path) == 120)
    assert [at["offset"] for at in saved(tmp_path)["position"].values()] == [100, 10, 10]


def test_a_run_follows_its_topic_to_another_address_and_no_other_topic(topic, broker, tmp_path):
    drain(fill(topic, line(10)), tmp_path)
    assert drain(fill(topic, line(10)).replace(broker, f"{broker},{broker}"), tmp_path)["rows"] == 20
    with pytest.raises(StreamLearnError, match="the source was"):
        drain(fill(fresh_url(broker), line(30)), tmp_path)
