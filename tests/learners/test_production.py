"""Late labels, row weights, extreme values and months of running, under default settings."""

import functools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from stream_learn import compare, learn, load
from stream_learn.base import cores
from tests.learners.playing import answers, played, rmse
from tests.support import feed, mixed, new_run, sampled, state

seeds = pytest.mark.parametrize("seed", range(3))
one_seed_of_three = pytest.mark.parametrize("seed", sampled(range(3), 3))
REGRESSORS = ["lms", "mlp", "trees"]
CLASSIFIERS = ["perceptron", "logistic", "svm", "mlp", "lms", "trees"]


def plane(seed, rows):
    a, b, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return pd.DataFrame({"a": a, "b": b, "y": 3 * a + b + 0.1 * noise})


@seeds
def test_labels_that_come_later_the_larger_they_are(seed):
    random = np.random.default_rng(seed)
    at = (86_400 * np.arange(15)[:, None] + np.sort(random.uniform(6, 22, (15, 800)) * 3600)).ravel() + 1.7e9
    x, noise = random.normal(size=(2, len(at)))
    y = 5 * x + 10 * noise + (random.random(len(at)) < 0.15) * random.exponential(120, len(at))
    frame = pd.DataFrame({"x": x, "at": at, "known": at + 60 * (60 + np.maximum(y, 0)), "y": y})
    engine, said = played(frame, time="at", label_time="known", columns="x")
    for name in engine.names:
        assert rmse(said[name], y) < 1.02 * rmse(said["baseline_mean"], y), name


@seeds
def test_clicks_that_come_before_the_silence(seed):
    random, rows, wait = np.random.default_rng(seed), 60_000, 10_000
    x = random.normal(size=rows)
    y = random.random(rows) < 1 / (1 + np.exp(3.5 - x))
    frame = pd.DataFrame({"x": x, "at": 1.7e9 + np.arange(rows), "y": y * 1})
    late = frame.assign(known=frame["at"] + random.uniform(0, wait / 4, rows), y=np.where(y, 1, None))
    options = {"time": "at", "columns": "x", "task": "classification"}
    engine, said = played(late, label_time="known", label_wait=f"{wait}s", default_label=0, **options)
    prompt, soonest = played(frame, **options)
    after = slice(3 * wait, None)
    p, best = said["blend"][after, engine.positive], soonest["blend"][after, prompt.positive]
    assert p.mean() == pytest.approx(y.mean(), rel=0.1)
    assert roc_auc_score(y[after], p) == pytest.approx(roc_auc_score(y[after], best), abs=0.02)
    assert engine.board.scores(engine.positive)["blend"]["roc_auc"] > roc_auc_score(y[after], best) - 0.04


@seeds
@pytest.mark.parametrize("signal", [2, 0])
def test_weights_that_balance_the_classes(seed, signal):
    random = np.random.default_rng(seed)
    y = 1 * (random.random(30_000) < 0.01)
    frame = pd.DataFrame({"x": random.normal(size=len(y)) + signal * y, "w": 1 + 98 * y, "y": y})
    engine, _ = played(frame, weight="w", model=CLASSIFIERS)
    for name, p in answers(engine, pd.DataFrame({"x": random.normal(size=5000) + signal})).items():
        found = (p > 0.5).mean() if signal else p.mean()
        assert found == (pytest.approx(0.84, abs=0.06) if signal else pytest.approx(0.5, abs=0.1)), name


@one_seed_of_three
@pytest.mark.parametrize("at", [0, 1, 5000])
def test_one_row_of_an_enormous_weight(seed, at):
    frame, models = plane(seed, 20_000).assign(w=1.0), REGRESSORS + ["rls"] * (at > 0)
    engine, clean = played(frame, weight="w", model=models)
    frame.loc[at, "w"] = 1e12
    said, later = played(frame, weight="w", model=models)[1], slice(at + 5000, None)
    for name in engine.names:
        assert rmse(said[name], frame["y"], later) < 1.07 * rmse(clean[name], frame["y"], later), name


@seeds
@pytest.mark.parametrize("times", [200, 100_000])
def test_rare_large_amounts_that_mark_a_rare_class(seed, times):
    random = np.random.default_rng(seed)
    y = 1 * (random.random(20_000) < 0.003)
    engine, _ = played(
        pd.DataFrame({"amount": random.lognormal(3, 0.5, len(y)) * times**y, "y": y}), model=CLASSIFIERS
    )
    for name, (usual, large) in answers(engine, pd.DataFrame({"amount": [20.0, 25.0 * times]})).items():
        assert usual < 0.05 and large > 0.9, name


@seeds
@pytest.mark.parametrize("noise", [0, 1])
def test_a_label_that_is_mostly_zero(seed, noise):
    random = np.random.default_rng(seed)
    y = (random.random(40_000) < 0.005) * random.uniform(500, 1500, 40_000) + noise * random.normal(
        size=40_000
    )
    frame = pd.DataFrame({"x": random.normal(size=len(y)), "y": y})
    engine, _ = played(frame, task="regression", model=[*REGRESSORS, "rls"])
    for (name, _), said in answers(engine, frame[["x"]][:1000]).items():
        noisier = {"mlp": 0.1, "trees": 0.04}.get(name, 0) * y.std()  # they follow the last few events
        assert said.mean() == pytest.approx(y.mean(), rel=0.3, abs=noisier), name


@functools.cache
def undisturbed(seed):
    return played(plane(seed, 28_000))[1]


def garbage(values):
    return np.random.default_rng(len(values)).normal(size=len(values)) * 1e6


FAULTS = {  # which rows, what becomes of their values, and the rows that it may take to recover
    "eight integers": (
        slice(20_000, 20_008),
        lambda v: np.random.default_rng(0).integers(2**32, size=8),
        2000,
    ),
    "eight of garbage": (slice(20_000, 20_008), garbage, 2000),
    "eight a hundred times off": (slice(20_000, 20_008), lambda v: v * 100, 2000),
    "a burst of garbage": (slice(20_000, 20_500), garbage, 1000),
    "garbage at first": (slice(200), garbage, 5000),
    "a code in every second row": (slice(20_000, 20_200, 2), lambda v: -9999, 5000),
    "a stuck code": (slice(20_000, 20_300), lambda v: -9999, 5000),
    "smaller units": (slice(20_000, None), lambda v: v * 0.001, 5000),
    "larger units": (slice(20_000, None), lambda v: v * 1000, 5000),
}


@one_seed_of_three
@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.parametrize("fault", FAULTS)
def test_no_fault_does_lasting_harm(seed, column, fault):
    (rows, change, allowed), frame = FAULTS[fault], plane(seed, 28_000)
    spoilt = frame[column].to_numpy().copy()
    spoilt[rows] = change(spoilt[rows])
    clean, (engine, said) = undisturbed(seed), played(changed := frame.assign(**{column: spoilt}))
    later, unit = (
        slice(end := (rows.stop or rows.start) + allowed, end + 2000),
        changed["y"].iloc[-1] / frame["y"].iloc[-1],
    )
    slower = {"mlp": 1.3, "trees": 1.45, "fm": 1.55}  # to learn a plane anew
    for name in engine.names:
        usual = rmse(clean[name], frame["y"], later)
        assert rmse(said[name], changed["y"], later) / unit < slower.get(name, 1.2) * usual, name
    for name, stored in answers(engine, changed[-500:].drop(columns="y")).items():
        assert rmse(stored[:, None], changed["y"][-500:]) / unit < (0.17 if "fm" in name else 0.15), name


@seeds
def test_a_recurring_glitch_in_a_feature_teaches_nothing(seed):
    frame = plane(seed, 20_000)
    frame.loc[199::200, "a"] = 300.0
    engine, said = played(frame)
    sound = (frame["a"] < 300) & (frame.index > 5000)
    for name in set(engine.names) - {"fm"}:
        assert rmse(said[name], frame["y"], sound) < 0.115, name
    clean = played(plane(seed, 20_000), model="fm")[1]["fm"]  # which is not yet that near
    assert rmse(said["fm"], frame["y"], sound) < 1.05 * rmse(clean, frame["y"], sound)


@seeds
def test_a_real_leap_is_followed_at_once(seed):
    y = np.sin(np.arange(6000) / 50) + 0.02 * np.random.default_rng(seed).normal(size=6000)
    y[5000:5020] += (leap := 30 * y.std())
    errors = np.abs(played(pd.DataFrame({"a": np.arange(6000) % 7, "y": y}))[1]["blend"][:, 0] - y)
    assert errors[5003:5020].max() < 0.15 * leap
    assert errors[5023:].max() < 0.15 * leap


def test_rounding_is_no_variation():
    rows = np.arange(1000)
    frame = pd.DataFrame(
        {"a": rows % 10 / 10, "c": np.where(rows % 3, 0.3, 0.1 + 0.2), "y": rows % 10 / 5 + 1}
    )
    engine, _ = played(frame, model=[*REGRESSORS, "rls"])
    for name, (usual, moved) in answers(engine, pd.DataFrame({"a": 0.9, "c": [0.3, 0.3000001]})).items():
        assert usual == moved == pytest.approx(2.8, abs=0.05), name


@seeds
def test_rls_with_as_many_levels_as_rows(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {name: random.integers(size, size=500) for name, size in (("p", 150), ("q", 80), ("r", 20))}
    )
    frame = frame.assign(a=random.normal(size=500), b=random.normal(size=500), y=random.normal(size=500) * 50)
    said = played(frame, model="rls", categorical="p,q,r")[1]["rls"]
    assert np.nanmax(np.abs(said)) < 1.5 * frame["y"].abs().max()


@pytest.mark.parametrize("limits", [{"max_keys": 1000}, {"max_keys": 1000, "max_features": 1024}])
def test_unused_keys_give_way(limits):
    random, rows = np.random.default_rng(0), 80_000
    keys, a = random.integers(500, size=rows) + np.arange(rows) // 10_000 * 500, random.normal(size=rows)
    offsets, slopes = random.normal(size=(2, 4000))
    y = 3 * offsets[keys] + slopes[keys] * a + 0.1 * random.normal(size=rows)
    engine, said = played(pd.DataFrame({"k": keys, "a": a, "y": y}), by="k", **limits)
    second, last = (rmse(said["blend"], y, slice(end - 5000, end)) for end in (20_000, rows))
    assert last < 1.2 * second
    assert (str(keys[-1]) in engine.features.keys, "0" in engine.features.keys) == (True, False)


@seeds
@pytest.mark.parametrize("delay", [None, 300])
def test_the_blend_is_level_with_the_baselines(seed, delay):
    random = np.random.default_rng(seed)
    noise = pd.DataFrame(random.normal(size=(20_000, 30))).add_prefix("x")
    for y in (random.normal(size=20_000), random.normal(size=20_000).cumsum()):
        said = played(noise.assign(y=y), delay=delay)[1]
        losses = [
            rmse(said[name], y, slice(1000, None)) for name in ("blend", "baseline_mean", "baseline_last")
        ]
        assert losses[0] < (1.1 if delay else 1.02) * min(losses[1:])


def test_a_stored_model_does_not_chase_the_last_labels(tmp_path):
    frame = plane(0, 20_000)
    frame["y"] += 2 * np.sin(np.arange(20_000) / 20_000 * 2 * np.pi * 150.25)  # it ends at its peak
    frame.to_csv(tmp_path / "rows.csv", index=False)
    learn(tmp_path / "rows.csv", out=tmp_path / "run")
    stored, fresh = (load(tmp_path / "run", fresh=it).predict_one({"a": 0, "b": 0}) for it in (False, True))
    assert (stored, fresh) == (pytest.approx(0, abs=0.6), pytest.approx(2, abs=0.2))


def test_a_model_that_is_worse_than_the_mean_is_reported(tmp_path, caplog):
    pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 4)), columns=list("abcy")).to_csv(
        source := tmp_path / "rows.csv", index=False
    )
    learn(source, out=tmp_path / "run", model=["lms", "lms:rate=1,name=hasty"])
    load(tmp_path / "run")
    assert "worse than" not in caplog.text
    load(tmp_path / "run", "hasty")
    learn(source, out=tmp_path / "alone", model="lms:rate=1")
    assert [it.message.split(", on")[0] for it in caplog.records if "worse" in it.message] == [
        f"{name} has lastingly been worse than the mean" for name in ("hasty", "lms")
    ]


@pytest.mark.parametrize("shuffled", [False, True])
def test_rows_that_are_sorted_by_class(shuffled, tmp_path, caplog):
    frame = pd.DataFrame({"a": np.random.default_rng(0).normal(size=1500), "y": np.repeat(list("pqr"), 500)})
    (frame.sample(frac=1, random_state=0) if shuffled else frame).to_csv(tmp_path / "rows.csv", index=False)
    learn(tmp_path / "rows.csv", out=tmp_path / "run")
    result = compare(tmp_path / "run")
    for text in (caplog.text, result["verdict"]["text"], " ".join(result["notes"])):
        assert ("from the rows' order" in text) != shuffled


@pytest.mark.parametrize("options", [{}, {"delay": 40}], ids=str)
def test_models_on_threads_of_their_own_reach_the_same_state(monkeypatch, options):
    rows, states = mixed(1500), []
    monkeypatch.setattr(cores, "_SHARED_ROWS", 1)
    for count in (1, 4):
        monkeypatch.setattr(cores, "CORES", count)
        feed(run := new_run(rows, **options), rows)
        states.append(state(run))
    assert states[0] == states[1]
