"""`--alert-rate`, for anomalies and for a positive class."""

import numpy as np
import pandas as pd
import pytest

from stream_learn import learn, load
from stream_learn.alarms.budget import Budget
from stream_learn.base.errors import InputError
from tests.alarms.plant import in_pieces, learnt, plant, whole_state

ROWS = 100_000
ROW = np.arange(ROWS)
DRIFTS = {
    "none": 0 * ROW,
    "up at once": 10.0 * (ROW > 50_000),
    "down at once": -10.0 * (ROW > 50_000),
    "slow": ROW / 5000,
    "daily": 2 * np.sin(ROW * 2 * np.pi / 1440),
}


@pytest.mark.parametrize("name", DRIFTS)
def test_the_share_holds_in_every_stretch(name):
    scores = 20 + np.random.default_rng(0).normal(size=ROWS) + DRIFTS[name]
    budget = Budget(0.01)
    flagged = scores >= budget.thresholds(scores)
    assert flagged.reshape(-1, 20_000).mean(axis=1) == pytest.approx([0.01] * 5, abs=0.002)
    assert budget.alerts == flagged.sum()


@pytest.mark.parametrize("rate", [0.001, 0.05, 0.5])
def test_other_shares_hold_too(rate):
    scores = np.random.default_rng(0).random(ROWS)
    assert np.mean(scores >= Budget(rate).thresholds(scores)) == pytest.approx(rate, rel=0.15)


@pytest.mark.parametrize("since", [ROWS, 5000])
def test_the_lasting_threshold_is_of_the_rows_since_a_change(since):
    budget = Budget(0.01)
    budget.thresholds(np.random.default_rng(0).random(ROWS) + (ROWS - since > ROW))
    assert budget.lasting_threshold() == pytest.approx(0.99, abs=0.004)  # 2.5 deviations, for 4,000 rows


def test_rows_that_are_no_candidates_do_not_lower_the_threshold():
    budget = Budget(0.01)
    budget.thresholds(np.where(ROW < 99_000, np.nan, np.random.default_rng(0).random(ROWS)))
    assert budget.lasting_threshold() == pytest.approx(0.99, abs=0.008)
    budget.thresholds(np.full(ROWS, np.nan))
    assert budget.lasting_threshold() == 1


def test_anomalies_are_flagged_at_that_rate_and_the_outliers_among_them(tmp_path):
    frame, outliers = plant(40_000), np.arange(3000, 30_000, 701)
    frame.loc[outliers, "pressure"] += 7
    frame.loc[15_000:, "speed"] += 100
    frame[:30_000].to_csv(tmp_path / "plant.csv", index=False)
    options = {"task": "anomaly", "time": "at", "alert_rate": 0.01}
    found = learn(tmp_path / "plant.csv", out=tmp_path / "run", predictions=tmp_path / "said.csv", **options)
    flagged = pd.read_csv(tmp_path / "said.csv")["alert"]
    assert flagged.mean() == pytest.approx(0.01, abs=0.002)
    assert found["alerts"]["count"] == flagged.sum()
    assert flagged[outliers].mean() > 0.9


def payments(rows):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, rows))
    return pd.DataFrame({"a": a, "b": b, "y": 1 * (random.random(rows) < 1 / (1 + np.exp(5 - 1.5 * a)))})


@pytest.mark.parametrize("delay", [None, 300])
def test_a_positive_class_is_flagged_at_that_rate_and_scored_as_flagged(delay, tmp_path):
    frame, run = payments(60_000), tmp_path / "run"
    frame[:40_000].to_csv(source := tmp_path / "payments.csv", index=False)
    options = {"model": ["logistic", "mlp"], "alert_rate": 0.01, "delay": delay}
    found = learn(source, out=run, predictions=tmp_path / "said.csv", **options)
    said = pd.read_csv(tmp_path / "said.csv")
    for name in ("logistic", "mlp", "blend"):
        assert said[name].mean() == pytest.approx(0.01, abs=0.002)
        assert found["scores"][name]["precision"] == pytest.approx(
            said["y"][said[name] == 1].mean(), abs=0.005
        )
    later = frame[40_000:].drop(columns="y")
    flagged = load(run).predict_many(later)
    assert flagged.mean() == pytest.approx(0.01, abs=0.004)
    assert (flagged == load(run, threshold=found["alerts"]["threshold"]).predict_many(later)).all()


@pytest.mark.parametrize("delay", [None, 50])
def test_batches_and_restarts_change_nothing(delay):
    frame, options = payments(3000), {"model": "logistic", "alert_rate": 0.05, "delay": delay}
    assert whole_state(in_pieces(frame, 37, **options)) == whole_state(learnt(frame, **options))


def test_from_changes_the_rate_or_fixes_the_threshold(tmp_path):
    payments(5000).to_csv(source := tmp_path / "payments.csv", index=False)
    first = learn(source, out=tmp_path / "a", model="logistic", alert_rate=0.01)["alerts"]["threshold"]
    assert (
        learn(source, out=tmp_path / "b", from_=tmp_path / "a", alert_rate=0.1)["alerts"]["threshold"] < first
    )
    assert "alerts" not in learn(source, out=tmp_path / "c", from_=tmp_path / "a", threshold=0.3)
    with pytest.raises(InputError, match=r"--alert-rate was 0\.01"):
        learn(source, out=tmp_path / "a", alert_rate=0.1)


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [("linear", {}, "this is a regression"), ("xor", {"threshold": 0.2}, "leave out --threshold")],
)
def test_what_has_no_such_threshold_is_refused(source, options, words, tmp_path):
    with pytest.raises(InputError, match=words):
        learn(f"synthetic:{source}?rows=200", out=tmp_path, alert_rate=0.01, **options)
