"""`--join` with a table in a topic."""

import json

import pytest

from stream_learn import compare, explain, fit, load
from stream_learn.data.values import UNAVAILABLE
from stream_learn.runs.find import runs_at
from tests.broker import create_topic, fresh_url, send_raw
from tests.comparison.comparing import predictions
from tests.daemon.merchants import CHANGES, by_another_key, change, debezium, plain, risk
from tests.daemon.running import crash_back_to, drain, following, rows_saved
from tests.streams.topics import delete_before
from tests.support import sampled, state, write_csv
from tests.web.payments import START, payments, send


@pytest.fixture
def merchants(broker):
    return create_topic(fresh_url(broker), 2, {"cleanup.policy": "compact"})


@pytest.mark.parametrize(("form", "time"), [(plain, None), (by_another_key, "at"), (debezium, "at")])
def test_a_row_gets_the_table_as_it_was_at_its_time(merchants, topic, tmp_path, form, time):
    change(merchants, CHANGES, form)
    rows = payments(200)
    if time:  # they are sent long after
        send_raw(topic, [json.dumps(row).encode() for row in rows])
    else:
        send(topic, rows)
    options = {"columns": "amount,risk", "time": time}
    joined = [row["x"] | {"risk": risk(row["x"]), "y": row["y"]} for row in rows]
    by_hand = write_csv(tmp_path / "joined.csv", joined)
    own = drain(topic, tmp_path / "own", join=f"merchant={merchants}", model="logistic", **options)
    assert own["digest"] == drain(by_hand, tmp_path / "hand", model="logistic", **options)["digest"]
    assert own["missing_keys"] == {"merchant": sum(row["risk"] is None for row in joined)}
    assert fit(topic, join=f"merchant={merchants}", **options)["coefficients"] == pytest.approx(
        fit(by_hand, **options)["coefficients"]
    )
    assert predictions(load(tmp_path / "own"), topic) == predictions(load(tmp_path / "hand"), by_hand)


def test_a_long_value_that_debezium_leaves_out_is_the_last_one(merchants, topic, tmp_path):
    def update(second, risk, long=UNAVAILABLE):
        return START + second, "m1", {"risk": risk, "terms": long, "limits": long}

    first = START, "m1", {"risk": 1, "terms": "strict", "limits": {"day": 5}}
    change(merchants, [first, update(1, 2)], debezium)
    send(topic, payments(50))
    drain(topic, tmp_path, join=f"merchant={merchants}", model="logistic")
    change(merchants, [update(2, 3), update(3, 4)], debezium)
    send(topic, payments(1, 50))
    drain(topic, tmp_path)
    found = load(tmp_path).explain_one({"merchant": "m1"})["features"]
    assert (found["risk"], found["terms"], found["limits.day"]) == (4, "strict", 5)


def test_history_gets_nothing_from_a_table_that_was_written_since(merchants, tmp_path, caplog):
    change(merchants, [(START + 10**6, f"m{i}", {"risk": i}) for i in range(4)])
    history = write_csv(tmp_path / "rows.csv", [row["x"] | {"y": row["y"]} for row in payments(50)])
    summary = drain(history, tmp_path / "run", join=f"merchant={merchants}", time="at", model="logistic")
    assert summary["missing_keys"] == {"merchant": 50}
    assert "older than all of" in caplog.text


@pytest.mark.parametrize("compares", sampled([False, True], 2))
def test_a_kill_changes_nothing_though_the_topic_has_lost_the_old_values(broker, topic, tmp_path, compares):
    merchants = create_topic(fresh_url(broker), 2)
    options = {"join": f"merchant={merchants}", "model": "logistic", "snapshot_every": 50}
    send(topic, payments(200))
    change(merchants, CHANGES[:4])
    drain(topic, tmp_path / "cut", until_rows=40, **options)
    change(merchants, CHANGES[4:])
    drain(topic, tmp_path / "whole", **options)
    drain(topic, tmp_path / "cut", batch_size=7, **options)
    crash_back_to(tmp_path / "cut", 100)
    delete_before(merchants, 4)
    drain(topic, tmp_path / "cut", **options)
    whole, cut = (runs_at(tmp_path / it, allow_pickle=False)[0] for it in ("whole", "cut"))
    assert state(whole) == state(cut)
    assert not compares or compare(tmp_path / "cut")["replay_exact"]
    found = explain(tmp_path / "cut", "0:120")
    assert (found["exact"], found["features"].get("risk")) == (True, risk(payments(1, 120)[0]["x"]))


def test_a_live_row_waits_for_the_changes_before_it_and_a_repeat_counts_once(merchants, topic, tmp_path):
    change(merchants, CHANGES[:4])
    send(topic, payments(100))
    row = {"id": "new", "x": {"merchant": "m1"}, "y": 1}
    with following(topic, tmp_path / "run", join=f"merchant={merchants}", model="logistic") as wait:
        wait(lambda: rows_saved(tmp_path / "run") == 100)
        change(merchants, [(None, f"m{i}", {"risk": 5}) for i in range(5000, 0, -1)])
        send_raw(topic, [json.dumps(row).encode()])
        change(merchants, [(None, "m1", {"risk": 6})])
        send_raw(topic, [json.dumps(it).encode() for it in (row, row | {"id": "next"})])
        wait(lambda: rows_saved(tmp_path / "run") == 102)
    assert wait.summary["repeated"] == 1
    found = [explain(tmp_path / "run", f"0:{offset}") for offset in (100, 102)]
    assert [(it["exact"], it["features"]["risk"]) for it in found] == [(True, 5), (True, 6)]


@pytest.mark.servers
def test_each_partition_of_a_group_has_the_whole_table(merchants, topic, tmp_path):
    change(merchants, CHANGES)
    rows = payments(200)
    send(create_topic(topic, 2), rows, partition=[number % 2 for number in range(200)])
    summary = drain(topic, tmp_path, join=f"merchant={merchants}", model="logistic", group=topic[-12:])
    assert summary["missing_keys"] == {"merchant": sum(risk(row["x"]) is None for row in rows)}
    found = explain(tmp_path, "1:80")
    assert (found["id"], found["exact"], found["features"].get("risk")) == (
        "p161",
        True,
        risk(rows[161]["x"]),
    )
