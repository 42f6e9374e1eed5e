"""`explain` gives a past row the answer that it got."""

import json

import pytest

from stream_learn import InputError, explain, learn
from stream_learn.cli.explain import command
from stream_learn.runs import order
from stream_learn.runs.store import Store
from tests.broker import create_topic, fresh_url, send_raw
from tests.daemon.running import drain
from tests.streams.topics import delete_before
from tests.support import mixed, read_csv, sampled, write_csv
from tests.web.payments import COUNT, SETTINGS, payments, send, windows


@pytest.mark.parametrize("late", [{}, {"delay": "5m"}])
def test_the_answer_is_that_of_the_predictions_file(topic, tmp_path, late, capsys):
    rows, said = payments(300), tmp_path / "said.csv"
    send(topic, rows)
    drain(topic, tmp_path / "run", predictions=said, snapshot_every=100, **SETTINGS, **late)
    lines = read_csv(said.read_text())
    for offset in (60, 99, 100, 299):
        found = explain(tmp_path / "run", f"0:{offset}")
        assert (found["id"], found["exact"], found["answered_by"]) == (f"p{offset}", True, "learn")
        assert found["probability"] == float(lines[offset]["logistic_probability"])
        assert found["base"] + sum(found["effects"].values()) == pytest.approx(found["probability"])
        assert found["features"].items() >= {"amount": rows[offset]["x"]["amount"]}.items()
        assert {it: found["features"][it] for it in SETTINGS["feature"]} == windows(
            rows[offset], rows[:offset]
        )
    assert max(found["effects"], key=lambda name: abs(found["effects"][name])) == "amount"
    assert explain(tmp_path / "run", "0:0")["prediction"] is None
    command(str(tmp_path / "run"), "0:299")
    assert COUNT in capsys.readouterr().out


@pytest.mark.parametrize("classes", sampled([0, 3], 2))
def test_every_row_of_a_file_can_be_explained_by_each_model(tmp_path, classes):
    said, options = tmp_path / "said.csv", {} if classes else {"quantiles": "0.3"}
    source = write_csv(tmp_path / "rows.csv", mixed(200, classes))
    learn(source, out=tmp_path / "run", model=["mlp", "trees"], predictions=said, **options)
    lines = read_csv(said.read_text())
    for offset, model in [(1, None), (2, None), (3, "mlp"), (152, "trees"), (199, None)]:
        found = explain(tmp_path / "run", offset, model)
        expected = lines[offset][model or "blend"]
        assert found["prediction"] == (None if not expected else expected if classes else float(expected))
    assert classes or found["quantiles"] == {"0.3": float(lines[199]["q0.3"])}


def test_rows_and_labels_that_came_out_of_turn_are_replayed_as_they_were_taken(broker, topic, tmp_path):
    rows, said, run = payments(160), tmp_path / "said.csv", tmp_path / "run"
    labels = create_topic(fresh_url(broker), 1)
    send(create_topic(topic, 2), rows[:100] + rows[130:140])
    drain(topic, run, labels=labels, predictions=said, **SETTINGS)
    send(topic, [row | {"y": None} for row in rows[100:130]], partition=1)
    drain(topic, run, predictions=said)
    late = [json.dumps({"id": row["id"], "y": row["y"]}).encode() for row in rows[100:130]]
    send_raw(labels, late, timestamp=1000 * rows[90]["x"]["at"])  # by a clock that is slow
    send(topic, rows[140:])
    drain(topic, run, predictions=said)
    for records in (110, 140):
        Store(run).snapshot_after(records).unlink()
    for line in read_csv(said.read_text())[105::25]:
        found = explain(run, f"{line['partition']}:{line['offset']}")
        assert (found["probability"], found["exact"]) == (float(line["logistic_probability"]), True)


def test_a_replay_that_cannot_be_exact_says_so(topic, tmp_path, monkeypatch):
    rows = payments(300)
    send(create_topic(topic, 2), rows[100:200])
    drain(topic, tmp_path, **SETTINGS)
    send(topic, rows[250:260])
    drain(topic, tmp_path)
    send(topic, rows[200:250], partition=1)  # a replay takes these sooner than the run did
    assert "No snapshot covers it yet" in explain(tmp_path, "1:5")["notes"][0]
    drain(topic, tmp_path)
    assert explain(tmp_path, "1:5")["exact"]
    Store(tmp_path).snapshot_after(110).unlink()
    monkeypatch.setattr(order, "as_taken", lambda batches, *_: batches)  # as if it had too many to keep
    found = explain(tmp_path, "1:5")
    assert (found["exact"], "another order" in found["notes"][0]) == (False, True)
    delete_before(topic, 10)
    assert "no longer has" in explain(tmp_path, "0:50")["notes"][0]


def test_a_record_that_got_no_answer_is_refused_with_the_cause(topic, tmp_path):
    rows = payments(120)
    send(topic, rows)
    send_raw(topic, [b"{", json.dumps(rows[-1]).encode()])
    drain(topic, tmp_path, offset="2023-11-14T22:15:00Z", **SETTINGS)
    for place, words in [
        ("0:120", "rejected"),
        ("0:121", "had come before"),
        ("0:122", "no row at 0:122"),
        ("3:0", "no row at 3:0"),
        ("0:2", "came before"),
        ("first", "PARTITION:OFFSET"),
    ]:
        with pytest.raises(InputError, match=words):
            explain(tmp_path, place)
    with pytest.raises(InputError, match="holds no run"):
        explain(tmp_path / "nowhere", "0:0")
