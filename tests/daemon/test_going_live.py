"""From a backtest to two topics, and what a daemon says when their labels go wrong."""

import json
import urllib.error
import urllib.request

import numpy as np
import pytest

from stream_learn import InputError, learn, load
from tests.broker import create_topic, fresh_url, send_raw
from tests.daemon.running import drain, following, rows_saved
from tests.support import free_port, mixed, write_csv
from tests.timeline.streams import RATES, START, clicks

VIEWS, CLICKS = clicks(5000)
WAITING = {"label_wait": "10m", "default_label": 0}


@pytest.fixture
def labels(broker):
    return create_topic(fresh_url(broker))


def send(url, messages, shift=0):
    messages = sorted(messages, key=lambda it: it.sent)
    stamps = [round(1000 * (START + it.stamp + shift)) for it in messages]
    send_raw(url, [json.dumps(it.body).encode() for it in messages], timestamp=stamps)


def rate(run):
    return np.mean([load(run).predict_proba_one({"ad": ad})[1] for ad in RATES])


def history(folder, until, **flags):
    """The views before then, with the clicks that were known by then."""
    known = {it.body["id"]: START + it.sent for it in CLICKS if it.sent < until}
    rows = [
        {
            "id": (id := it.body["id"]),
            "at": START + it.sent,
            **it.body["x"],
            "y": 1 if id in known else None,
            "known": known.get(id),
        }
        for it in VIEWS[:until]
    ]
    source = write_csv(folder / "history.csv", rows)
    learn(source, out=folder / "history", time="at", label_time="known", columns="ad", **WAITING | flags)
    return folder / "history"


def test_from_inherits_how_labels_come_and_says_what_differs(topic, labels, tmp_path, caplog):
    caplog.set_level("INFO")
    send(topic, VIEWS[2500:])
    send(labels, [it for it in CLICKS if it.sent >= 2500])
    for _ in range(2):  # the same command resumes
        live = drain(topic, tmp_path / "live", from_=history(tmp_path, 2500), labels=labels)
    assert live["labels"]["expired"] > 1300
    assert rate(tmp_path / "live") == pytest.approx(0.29, rel=0.15)
    assert f"What differs from that run: --labels was not set, and is {labels}; " in caplog.text
    assert "; --label-time was known, and is not set." in caplog.text
    assert "rows whose labels cannot find them here are left out" in caplog.text


@pytest.mark.parametrize("pause", [0, 90 * 86_400])
def test_the_historys_waiting_rows_meet_their_labels_on_the_topic(topic, labels, tmp_path, pause):
    timed = [it._replace(body=it.body | {"x": it.body["x"] | {"at": START + it.sent}}) for it in VIEWS]
    send(topic, timed[2400:], pause)  # with some that the history has too
    send(labels, [it for it in CLICKS if it.sent >= 2400], pause)
    live = drain(topic, tmp_path / "live", from_=history(tmp_path, 2500, id="id"), labels=labels)
    clicked = sum(int(it.body["id"][1:]) < live["rows"] for it in CLICKS)
    assert (live["labels"]["joined"], live["labels"]["withheld"], live["repeated"]) == (clicked, 0, 100)
    assert live["rows"] + live["labels"]["waiting"] == len(VIEWS)


def test_a_default_label_that_is_new_to_the_run_means_its_own_class(topic, labels, tmp_path):
    rows = [
        {"ad": ("good", "dull")[i % 2], "y": int(i % 3 == 0)} for i in range(300)
    ]  # whose first class is 1
    learn(write_csv(tmp_path / "rows.csv", rows), out=tmp_path / "history")
    send(topic, VIEWS)
    send(labels, CLICKS)
    drain(topic, tmp_path / "live", from_=tmp_path / "history", labels=labels, until_rows=1000, **WAITING)
    drain(topic, tmp_path / "live")
    assert rate(tmp_path / "live") == pytest.approx(0.29, rel=0.15)


def test_a_default_label_is_not_dropped_when_no_labels_can_come(topic, tmp_path):
    send(topic, VIEWS[2500:2700])
    with pytest.raises(InputError, match="need a topic of --labels"):
        drain(topic, tmp_path / "live", from_=history(tmp_path, 2500))
    assert "labels" not in drain(topic, tmp_path / "live", from_=tmp_path / "history", label_wait="")


def test_a_shadow_is_added_to_the_runs_models_and_then_promoted(tmp_path, caplog):
    caplog.set_level("INFO")
    source, wide = write_csv(tmp_path / "rows.csv", mixed(300)), "mlp:hidden=64,name=wide"
    learn(source, out=tmp_path / "first", until_rows=150)
    for _ in range(2):
        trial = learn(source, out=tmp_path / "trial", from_=tmp_path / "first", model=f"{wide},shadow=true")
    assert trial["scores"]["blend"] == learn(source, out=tmp_path / "first")["scores"]["blend"]
    promoted = learn(source, out=tmp_path / "promoted", from_=tmp_path / "trial", model=wide)
    assert promoted["scores"].keys() == trial["scores"].keys() > {"wide", "lms", "mlp", "trees"}
    learn(source, out=tmp_path / "fewer", from_=tmp_path / "promoted", model="lms")
    for said in ("it adds wide.", "it promotes wide.", "it drops wide, mlp, trees, fm, gam."):
        assert said in caplog.text


def fetch(port, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except urllib.error.URLError:
        return None, ""


def test_an_outage_of_labels_is_named_and_does_no_harm(topic, labels, tmp_path, caplog):
    port = free_port()
    send(topic, VIEWS[:3500])
    send(labels, [it for it in CLICKS if it.sent < 2500])
    with following(topic, tmp_path, labels=labels, metrics_port=port, **WAITING) as wait:
        wait(lambda: fetch(port, "/health")[0] == 503)
        assert "labels have stopped" in fetch(port, "/health")[1]
        assert "stream_learn_labels_up 0.0" in fetch(port, "/metrics")[1]
        before = wait(lambda: rows_saved(tmp_path))
        assert before < 2500 - 300
        assert rate(tmp_path) == pytest.approx(0.29, rel=0.25)  # of a young model
        for start in range(3500, 5000, 250):
            send(topic, VIEWS[start : start + 250])
            send(labels, [it for it in CLICKS if start < it.sent <= start + 250])
        wait(lambda: rows_saved(tmp_path) > before + 100 and fetch(port, "/health") == (200, "ok\n"))
    assert "labels have stopped" in caplog.text and "learning goes on" in caplog.text


@pytest.mark.parametrize("skip", [[], ["0:1000..1001"]])
def test_two_rows_a_year_ahead_hold_up_no_backlog(topic, labels, tmp_path, skip):
    send(topic, [it._replace(stamp=it.stamp + 365 * 86_400 * (it.sent in (1000, 1001))) for it in VIEWS])
    send(labels, CLICKS)
    found = drain(topic, tmp_path, labels=labels, skip=skip, model="logistic", **WAITING)
    assert found["rows"] > 4390 and found["labels"]["unmatched"] <= 2
    assert rate(tmp_path) == pytest.approx(0.29, rel=0.15)


def test_the_recipe_for_rare_events_brings_no_warning(tmp_path, caplog):
    learn("synthetic:clicks?rows=200000", out=tmp_path, model="logistic", threshold=0.02)
    load(tmp_path), load(tmp_path, fresh=True)
    assert "worse than" not in caplog.text


@pytest.mark.parametrize("day", ["2026-12-01", "2026-11-07", None])
def test_a_month_or_weekday_that_the_history_lacks_leaves_the_rate_as_it_is(tmp_path, day):
    random, monday = np.random.default_rng(0), np.datetime64("2026-11-02T00:00:00")
    rows = [{"at": f"{monday + 30 * i}Z", "y": int(random.random() < 0.05)} for i in range(8000)]
    learn(write_csv(tmp_path / "rows.csv", rows), out=tmp_path / "run", model="logistic")
    model, asked = (
        load(tmp_path / "run"),
        [{"at": f"{day}T{hour:02}:00Z"} if day else {} for hour in range(24)],
    )
    assert np.mean([model.predict_proba_one(x)[1] for x in asked]) == pytest.approx(0.05, abs=0.025)
