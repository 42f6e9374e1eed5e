"""Which rows a comparison covers, and when they cannot be read again."""

import json
import threading

import pytest
from kafka import TopicPartition

from stream_learn import InputError, fit, learn
from stream_learn.runs.store import Store
from stream_learn.web.report import comparisons
from tests.broker import admin, create_topic, send_raw
from tests.comparison.comparing import QUICK_GMDH, compared, learnt, plane
from tests.support import cli, message, write_csv


def closed_form(tmp_path, rows):
    return pytest.approx(fit(write_csv(tmp_path / "part.csv", rows))["coefficients"])


def test_only_the_rows_that_the_snapshot_has_seen_are_read(tmp_path):
    result = compared(learnt(tmp_path, plane(1000), until_rows=500, skip="0..99"), holdout=0.1)
    assert (result["train_rows"], result["test_rows"], result["replay_exact"]) == (450, 50, True)
    assert result["weights"]["ols"]["coefficients"] == closed_form(tmp_path, plane(1000)[100:550])


@pytest.mark.parametrize("every", [200, 10_000])
def test_a_window_covers_the_latest_rows(tmp_path, every):
    run = learnt(tmp_path, plane(1000), snapshot_every=every)
    if every == 200:
        Store(run).origin.unlink()  # so the replay has to start from a kept snapshot
    result = compared(run, window=500)
    assert (result["train_rows"], result["test_rows"], result["replay_exact"]) == (400, 100, True)
    assert result["weights"]["ols"]["coefficients"] == closed_form(tmp_path, plane(1000)[500:900])
    assert "had learnt 500 rows" in result["notes"][0]


def test_a_window_keeps_the_lags_and_labels_that_were_waiting(tmp_path):
    run = learnt(tmp_path, plane(1000), snapshot_every=200, delay=7, feature="lag(y, 7)")
    whole, window = compared(run, holdout=0.1), compared(run, window=500)
    assert window["replay_exact"]
    for label in ("lms", "mlp_frozen", "baseline_last"):
        assert window["scores"][label] == pytest.approx(whole["scores"][label])


@pytest.mark.parametrize("same_source", [True, False])
def test_a_run_started_from_another_has_a_head_start(tmp_path, same_source):
    parent = learnt(tmp_path, plane(800), until_rows=300)
    source = tmp_path / "rows.csv" if same_source else write_csv(tmp_path / "more.csv", plane(500, seed=1))
    learn(source, from_=parent, out=tmp_path / "child")
    result = compared(tmp_path / "child")
    assert (result["head_start"], result["train_rows"], result["replay_exact"]) == (300, 400, True)
    assert "head start" in result["notes"][0]


def test_standard_input_is_refused(tmp_path):
    cli("learn", "-", "--out", tmp_path / "run", input=write_csv(tmp_path / "a.csv", plane(50)).read_text())
    with pytest.raises(InputError, match=r"standard input.*cannot be read again"):
        compared(tmp_path / "run")


def test_a_file_may_grow_but_not_change_or_go(tmp_path):
    rows = plane(300)
    run, file = learnt(tmp_path, rows[:200]), tmp_path / "rows.csv"
    write_csv(file, rows)
    assert compared(run)["train_rows"] == 160
    for changed in ([*rows[:150], rows[0], *rows[151:]], rows[:100]):
        write_csv(file, changed)
        with pytest.raises(InputError, match="changed"):
            compared(run)
    file.unlink()
    with pytest.raises(InputError, match=r"rows\.csv"):
        compared(run)


def test_every_waits_for_a_run_and_repeats_only_as_it_grows(tmp_path):
    sizes, results = iter([2, 200, None, 300]), []

    class Growing(threading.Event):
        """In each pause, the run learns some more, or nothing."""

        def wait(self, _):
            if (size := next(sizes, 0)) == 0:
                self.set()
            elif size:
                learn("synthetic:linear?rows=300", out=tmp_path / "run", until_rows=size)

    results += comparisons(tmp_path / "run", 1.0, Growing(), model=QUICK_GMDH)
    assert [it["train_rows"] + it["test_rows"] for it in results] == [200, 300]


def forget(topic, before):
    with admin(topic) as (client, name):
        client.delete_records({TopicPartition(name, 0): before})


def test_retention_leaves_less_and_less_to_compare(tmp_path, topic):
    rows, run = plane(1000), tmp_path / "run"
    send_raw(topic, map(message, rows))
    learn(topic, out=run, until_end=True, snapshot_every=250)

    forget(topic, 400)
    result = compared(run)
    assert (result["train_rows"], result["test_rows"], result["replay_exact"]) == (400, 100, True)
    assert result["weights"]["ols"]["coefficients"] == closed_form(tmp_path, rows[500:900])
    assert "retention" in " ".join(result["notes"])

    forget(topic, 800)
    result = compared(run)
    assert (result["train_rows"], result["test_rows"], result["replay_exact"]) == (160, 40, False)
    assert result["weights"]["ols"]["coefficients"] == closed_form(tmp_path, rows[800:960])
    assert "started again" in " ".join(result["notes"])

    forget(topic, 1000)
    with pytest.raises(InputError, match="no longer has any of the rows"):
        compared(run)


def test_late_labels_reach_the_batch_jobs_with_their_own_rows(tmp_path, topic):
    rows, labels, times = plane(500), topic + "-labels", [10**12 + 10 * i for i in range(500)]
    send_raw(topic, (message(row | {"y": None}, id=i) for i, row in enumerate(rows)), timestamp=times)
    late = (json.dumps({"id": i, "y": row["y"]}).encode() for i, row in enumerate(rows))
    send_raw(labels, late, timestamp=[time + 205 for time in times])
    learn(topic, labels=labels, out=tmp_path / "run", until_end=True, task="regression")
    result = compared(tmp_path / "run")
    assert (result["train_rows"], result["test_rows"], result["replay_exact"]) == (379, 100, True)
    assert result["weights"]["ols"]["coefficients"] == closed_form(tmp_path, rows[:379])


@pytest.mark.parametrize("grouped", [False, True])
def test_partitions_are_replayed_merged_or_each_by_its_own_learner(tmp_path, topic, grouped):
    create_topic(topic, partitions=2)
    send_raw(topic, map(message, plane(1000)), partition=[int(i % 5 < 2) for i in range(1000)])
    learn(topic, out=tmp_path, until_end=True, group=topic[-12:] if grouped else None)
    result = compared(tmp_path)
    assert (result["train_rows"], result["test_rows"], result["replay_exact"]) == (800, 200, True)
    assert all(result["scores"][label]["rmse"] < 0.15 for label in ("lms", "lms_frozen", "ols"))
    assert (result["figures"]["split"], result["figures"]["curves"]["lms"][-1][0]) == (800, 1000)
