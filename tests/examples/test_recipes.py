"""Each recipe's producer and consumer, through a real broker."""

import runpy
import tomllib
from pathlib import Path

import pytest

from stream_learn import forecast, learn
from stream_learn.pipeline.summary import inspect
from stream_learn.runs.find import runs_at
from tests.broker import fresh_url

ROOT = Path(__file__).parents[2]


def program(path):
    return runpy.run_path(str(ROOT / path))["main"]


def consume(name, url, folder, **more):
    settings = tomllib.loads((ROOT / "consumers" / f"{name}.toml").read_text())
    del settings["source"]
    return learn(url, **settings | {"out": folder, "until_end": True} | more)


def test_forecasting(topic, tmp_path):
    program("producers/demand.py")(topic, rate=1e9, rows=5000)
    scores = consume("forecast", topic, tmp_path)["scores"]
    assert scores["blend"]["mase"] < 0.7 * scores["baseline_seasonal"]["mase"]
    assert [it["city"] for it in forecast(tmp_path)] == ["Bern"] * 24 + ["Tokyo"] * 24 + ["Zug"] * 24


def test_rare_events(broker, topic, tmp_path):
    program("producers/clicks.py")(topic, clicks := fresh_url(broker), rows=30_000, began=1.7e9)
    found = consume("clicks", topic, tmp_path, labels=clicks)
    assert found["labels"]["joined"] > 50
    assert found["rows"] == found["labels"]["joined"] + found["labels"]["expired"]
    assert found["rows"] + found["labels"]["waiting"] == 30_000
    assert 26_800 < found["rows"] <= 27_002  # the last few wait on for a click, as a sign of life
    assert found["positive"] == "1"
    assert found["scores"]["logistic"]["roc_auc"] > 0.55


def test_a_fleet(topic, tmp_path):
    program("producers/fleet.py")(topic, rate=1e9, rows=20_000)
    assert consume("fleet", topic, tmp_path)["scores"]["lms"]["rmse"] < 0.15
    runs = runs_at(tmp_path, allow_pickle=False)
    gains = [
        inspect(tmp_path, runs, f"sensor-{k}")["weights"]["lms"]["coefficients"]["volts"] for k in range(2)
    ]
    assert gains == pytest.approx([2.188, 1.864], abs=0.02)  # as the producer drew them


def test_a_trial(topic, tmp_path):
    program("producers/deliveries.py")(topic, rate=1e9, rows=3000)
    trial = consume("trial", topic, tmp_path)["incumbent"]
    assert 2500 < trial["rows"] < 2750
    assert trial["gaps"]["blend"]["beyond_noise"]
    assert trial["losses"]["blend"] < 2.6 < 4.5 < trial["losses"]["without_incumbent"]


def test_the_python_consumer(topic, tmp_path, capsys):
    program("producers/sensor.py")(topic, rate=1e9, rows=2000)
    program("consumers/challenger.py")(topic, str(tmp_path), until_end=True)
    losses = {line.split()[0]: float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()}
    assert losses["blend"] < losses["tree"] < losses["baseline_mean"]
