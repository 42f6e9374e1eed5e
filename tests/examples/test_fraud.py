"""The fraud recipe, from a history to a live loop over HTTP with two servers."""

import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from stream_learn import explain, learn
from stream_learn.engine.past import values_of
from stream_learn.pipeline.reading import reopen, unread
from stream_learn.runs import files
from stream_learn.runs.run import Run
from stream_learn.runs.store import Store
from tests.broker import create_topic, fresh_url
from tests.daemon.running import following
from tests.support import read_csv, until
from tests.web.conftest import serving as serving

ROOT = Path(__file__).parents[2]
PAYMENTS = runpy.run_path(str(ROOT / "producers" / "payments.py"))
SETTINGS = tomllib.loads((ROOT / "consumers" / "fraud.toml").read_text())


def backtest(folder, rows, monkeypatch):
    folder.mkdir()
    monkeypatch.chdir(folder)
    PAYMENTS["history"](folder, rows)
    learn(**{key.replace("-", "_"): value for key, value in SETTINGS.items()}, predictions="said.csv")
    return folder / SETTINGS["out"]


def windows_in(folder):
    """Of each row of a run."""
    run = Run.restore(None, files.read(Store(folder).origin), allow_pickle=False)
    with reopen(run, {}) as source:
        return [it for batch in unread(run, source) for it in values_of(run.engine.prepare(batch).rows)]


@pytest.mark.parametrize(
    ("history", "live"), [(4000, 100), pytest.param(50_000, 6000, marks=pytest.mark.servers)]
)
def test_payments_are_judged_live_as_in_the_backtest(serving, broker, tmp_path, monkeypatch, history, live):
    whole = backtest(tmp_path / "whole", history + live, monkeypatch)
    said = read_csv(Path("said.csv").read_text())[history:]
    past, run = backtest(tmp_path / "past", history, monkeypatch), tmp_path / "fraud"
    payments, verdicts = create_topic(fresh_url(broker), 3), create_topic(fresh_url(broker), 3)

    with following(payments, run, labels=verdicts, from_=past, snapshot_every="30s"):
        servers = [serving(run, write=True) for _ in range(2)]
        until(lambda: all(it.get("/health").is_success for it in servers))
        answers = list(PAYMENTS["checkout"]([str(it.base_url) for it in servers], history, live))

    expected_windows = windows_in(whole)
    for first, server in enumerate(servers):
        sightings, own = server.follower.serving.past.sightings, slice(history + first, None, 2)
        found = [sightings[str(number)].values for number in range(history + live)[own]]
        np.testing.assert_array_equal(found, expected_windows[own])

    frauds = [fraud for _, _, fraud, _ in PAYMENTS["with_verdicts"](history + live)][history:]
    chances = [it["probabilities"]["1"] for it in answers]
    riskiest = answers[np.argmax(chances)]
    why = explain(run, f"{riskiest['partition']}:{riskiest['offset']}")
    assert why["probability"] == pytest.approx(max(chances), abs=1e-12 if why["exact"] else 0.01)
    if sum(frauds) >= 50:  # fewer say little
        expected = average_precision_score(frauds, [float(it["blend_probability"]) for it in said])
        found = average_precision_score(frauds, chances)
        print(f"Average precision of {sum(frauds)} frauds: {found:.3f} live, {expected:.3f} in the backtest.")
        assert found > max(expected - 0.02, 0.3)
