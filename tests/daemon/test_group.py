"""`--group`: workers come and go, and each partition's run is as if one had done it all."""

import json
import signal
import uuid

import numpy as np
import pytest

from stream_learn import InputError, Producer, StreamLearnError, compare, load
from stream_learn.commands.learn import turns
from stream_learn.commands.learn.worker import Worker
from stream_learn.runs.store import Store
from tests.broker import admin, create_topic, fresh_url, send_raw
from tests.daemon.running import drain, fill, following, rows_saved, saved
from tests.streams.topics import committed, delete_before
from tests.support import cli, line, mixed, until

QUICK = "--kafka-option=session.timeout.ms=3000"


@pytest.fixture
def group():
    return f"pool-{uuid.uuid4().hex[:12]}"


def deal(url, rows, partitions, first=0):
    return fill(url, rows, first, partition=[i % partitions for i in range(len(rows))])


def outputs(out):
    files = [*out.glob("said-*.csv"), *out.glob("partitions/*/rejected.jsonl")]
    return {path.relative_to(out): path.read_bytes() for path in files}


def held(worker):
    log = worker.log.read_text()
    return log.count("Taking partition") - log.count("has gone to another worker")


def test_workers_that_join_freeze_and_die_end_as_one_alone(topic, group, tmp_path, spawn):
    rows, out = [row for row in mixed(3600) if "y" in row][:3200], tmp_path / "shared"
    flags = ["--group", group, "--out", out, "--predictions", out / "said.csv", QUICK]
    stages = iter(range(0, len(rows), 800))

    def make_busy():
        """Send more rows, and return while they are being learnt."""
        first = next(stages)
        send_raw(topic, [b"{"], partition=first % 3)
        deal(topic, rows[first : first + 800], 4, first)
        until(lambda: rows_saved(out) > first)

    create_topic(topic, 4)
    first, second = (
        spawn("learn", topic, *flags, f"--batch-size={size}", "--snapshot-every=0.1s") for size in (2, 3)
    )
    make_busy()
    until(lambda: held(first) == held(second) == 2)
    make_busy()
    first.send_signal(signal.SIGSTOP)
    until(lambda: held(second) == 4)
    make_busy()
    first.send_signal(signal.SIGCONT)
    until(lambda: held(first) == held(second) == 2)
    make_busy()
    second.kill()
    last = drain(topic, out, group=group, predictions=out / "said.csv")
    first.terminate()
    assert first.wait(60) == 0

    calm = tmp_path / "alone"
    alone = drain(topic, calm, group=f"{group}-alone", predictions=calm / "said.csv")
    assert (alone["rows"], alone["rejected"], len(outputs(calm))) == (3200, 4, 7)
    assert last | {"run": None} == saved(out) | {"run": None} == alone | {"run": None}
    assert outputs(out) == outputs(calm)


def test_a_stale_workers_snapshot_still_has_its_predictions(topic, group, tmp_path):
    """It is saved after the next worker has opened the file, and that one dies before it gets as far."""
    said, part = tmp_path / "said-0.csv", Store(tmp_path).partition(0)
    options = {"group": group, "predictions": tmp_path / "said.csv", "snapshot_every": 200}
    drain(fill(topic, line(400)), tmp_path, **options)
    whole, stale = said.read_bytes(), part.paths()[-1]
    late = stale.rename(tmp_path / "late")
    delete_before(topic, 400)
    with pytest.raises(StreamLearnError, match="were deleted"):
        drain(topic, tmp_path, **options)
    late.rename(stale)
    assert drain(topic, tmp_path, **options)["rows"] == 400
    assert said.read_bytes() == whole


def test_inspect_predict_and_compare_see_one_model(topic, group, tmp_path):
    create_topic(topic, 3)  # the last stays empty
    fill(topic, line(600), partition=0)
    fill(topic, line(200, shift=4), partition=1)
    summary = drain(topic, tmp_path, group=group, model="lms")
    inspected = json.loads(cli("inspect", tmp_path, "--json").stdout)
    assert (inspected["rows"], inspected["digest"]) == (800, summary["digest"])
    assert [part["rows"] for part in inspected["partitions"].values()] == [600, 200, 0]

    each = [load(tmp_path / "partitions" / number).predict_one({"a": 0.5}) for number in "01"]
    weights = inspected["weights"]["lms"]
    together = load(tmp_path).predict_one({"a": 0.5})
    assert together == pytest.approx(np.average(each, weights=[600, 200])) == pytest.approx(3, abs=0.05)
    assert together == pytest.approx(weights["intercept"] + 0.5 * weights["coefficients"]["a"])

    result = compare(tmp_path)
    assert (result["replay_exact"], result["train_rows"], result["test_rows"]) == (True, 640, 160)
    name = topic.rpartition("/")[2]
    assert committed(topic, group) == {(name, 0): 600, (name, 1): 200, (name, 2): 0}


def test_the_first_workers_settings_hold_for_all(topic, group, tmp_path):
    drain(fill(topic, line(100)), tmp_path, group=group, model="lms")
    with pytest.raises(InputError, match="the models were lms"):
        drain(topic, tmp_path, group=group, model="mlp")
    with pytest.raises(InputError, match="--group was given"):
        drain(topic, tmp_path)


def test_a_new_group_starts_from_one_partition_and_leaves_out_a_stretch(topic, group, tmp_path):
    drain(deal(create_topic(topic, 2), line(400), 2), tmp_path / "old", group=group, snapshot_every=50)
    options = {"group": f"{group}-new", "skip": "0:120..129"}
    with pytest.raises(InputError, match="Pass --group to start from them all, or name one"):
        drain(topic, tmp_path / "new", from_=tmp_path / "old")
    assert (
        drain(topic, tmp_path / "new", from_=tmp_path / "old" / "partitions" / "0", **options)["rows"] == 390
    )


def test_a_group_starts_warm_and_takes_up_an_added_partition(topic, group, tmp_path):
    drain(deal(create_topic(topic, 2), line(200), 2), tmp_path / "single")
    deal(topic, line(40), 2)
    with following(topic, tmp_path / "shared", group=group, from_=tmp_path / "single") as wait:
        wait(lambda: rows_saved(tmp_path / "shared") == 240)
    with admin(topic) as (client, name):
        client.create_partitions({name: 3})
    summary = drain(fill(topic, line(5), partition=2), tmp_path / "shared", group=group)
    assert summary["rows"] == 245
    assert [part["rows"] for part in summary["partitions"].values()] == [220, 220, 205]


@pytest.mark.parametrize("skip", ["1:120..129", "2023-11-14T22:18:00Z..2023-11-14T22:18:20Z"])
def test_a_group_rolls_back_as_a_whole(topic, broker, group, tmp_path, skip):
    options = {"model": "lms", "delay": 5}
    deal(create_topic(topic, 2), mixed(400), 2)
    drain(topic, tmp_path / "old", group=group, snapshot_every=50, **options)
    back = drain(topic, tmp_path / "back", group=f"{group}-back", from_=tmp_path / "old", skip=skip)
    cold = drain(topic, tmp_path / "cold", group=f"{group}-cold", skip=skip, **options)
    assert back | {"run": None} == cold | {"run": None} != saved(tmp_path / "old") | {"run": None}
    assert compare(tmp_path / "back")["replay_exact"]
    with pytest.raises(InputError, match="only on its own topic"):
        drain(fill(fresh_url(broker), line(100)), tmp_path / "other", group=group, from_=tmp_path / "old")


def send_apart(topic, labels, key):
    with Producer(topic) as rows, Producer(labels) as told:
        for i, row in enumerate(line(300)):
            rows.send({"a": row["a"]}, id=i, key=key(i), time=1000 + i)
            told.send_label(i, row["y"], time=1005 + i)


def test_a_group_takes_labels_that_lie_with_their_rows(topic, broker, group, tmp_path):
    send_apart(create_topic(topic, 3), labels := create_topic(fresh_url(broker), 3), key=str)
    summary = drain(topic, tmp_path, group=group, labels=labels, model="lms")
    assert (summary["rows"], summary["labels"]["joined"], len(summary["partitions"])) == (300, 300, 3)
    assert drain(topic, tmp_path, group=group) == summary
    assert compare(tmp_path)["replay_exact"]


@pytest.mark.parametrize(
    ("partitions", "words"), [(2, "have 3 and 2 partitions"), (3, "in another partition")]
)
def test_labels_that_lie_elsewhere_are_refused(topic, broker, group, tmp_path, partitions, words):
    send_apart(
        create_topic(topic, 3), labels := create_topic(fresh_url(broker), partitions), key=lambda i: i % 7
    )
    with pytest.raises(InputError, match=f"partitioned alike by id.*{words}"):
        drain(topic, tmp_path, group=group, labels=labels)
    assert drain(topic, tmp_path, labels=labels, model="lms")["rows"] == 300


def test_lags_that_would_see_part_of_a_keys_rows_are_refused(topic, group, tmp_path, caplog):
    rows = [row | {"card": f"c{i % 4}", "shop": f"s{i % 3}"} for i, row in enumerate(line(200))]
    options = {"group": group, "model": "lms", "feature": "lag(a, 1)"}
    with pytest.raises(InputError, match=r"lie in several\. Key the topic by shop"):
        drain(deal(create_topic(topic, 2), rows, 2), tmp_path / "a", by="shop", **options)
    assert drain(topic, tmp_path / "a", by="card", **options)["rows"] == 200
    assert "Under --group" not in caplog.text
    drain(topic, tmp_path / "b", **options | {"group": f"{group}-b"})
    assert "relay the topic" in caplog.text


@pytest.mark.parametrize("until_end", [False, True])
def test_more_partitions_than_a_worker_can_hold_take_turns(until_end, topic, group, tmp_path, monkeypatch):
    deal(create_topic(topic, 5), line(500), 5)
    options, at_work, most, work = {"model": "lms", "delay": 3}, set(), [], Worker.work

    def counted(worker, *given):
        at_work.add(worker)
        most.append(len(at_work))
        work(worker, *given)
        at_work.remove(worker)

    with monkeypatch.context() as patch:
        patch.setattr(turns, "MOST_AT_ONCE", 2)
        patch.setattr(turns, "REST_SECONDS", 0)
        patch.setattr(Worker, "work", counted)
        if not until_end:
            with following(topic, tmp_path / "turns", group=group, snapshot_every=100, **options) as wait:
                wait(lambda: rows_saved(tmp_path / "turns") == 5 * 97)
                deal(topic, line(500), 5, 500)
                wait(lambda: rows_saved(tmp_path / "turns") == 5 * 197)
        found = drain(deal(topic, line(50), 5, 1000), tmp_path / "turns", group=group, **options)
    together = drain(topic, tmp_path / "together", group=f"{group}-together", **options)
    assert found | {"run": None} == together | {"run": None}
    assert max(most) <= 2


def test_the_partitions_share_one_verdict_on_the_incumbent(broker, group, tmp_path):
    rows = [row | {"old": row["y"] + 1} for row in line(600)]
    found = drain(deal(create_topic(fresh_url(broker), 3), rows, 3), tmp_path, group=group, incumbent="old")[
        "incumbent"
    ]
    assert (found["rows"], found["losses"]["incumbent"]) == (597, pytest.approx(1))
    assert found["gaps"]["blend"]["beyond_noise"]
    assert load(tmp_path).predict_one({"a": 0.5, "old": 3}) == pytest.approx(2, abs=0.1)
    assert compare(tmp_path, model="gmdh:rounds=1")["incumbent"]["rows"] == 120
