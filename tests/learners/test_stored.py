"""What a stored run answers at the edges: after a change, along a trend, and for values that it never met."""

import logging

import numpy as np
import pandas as pd
import pytest

from stream_learn import fit, learn, load
from stream_learn.data.frames import from_frame
from stream_learn.engine.ensemble import Ensemble
from tests.learners.playing import played, rmse


def stored(engine, frame):
    """Each model's prediction."""
    rows = engine.intake.ask(
        engine.schema.read(from_frame(frame.drop(columns="y", errors="ignore")), grow=False)
    )
    return Ensemble([engine]).predict(rows)


def coverage(said, y):
    return np.mean((said.lower <= y.to_numpy()) & (y.to_numpy() <= said.upper))


def normal(rows, columns, seed=0):
    """A frame, and noise."""
    values = np.random.default_rng(seed).normal(size=(rows, len(columns) + 1))
    return pd.DataFrame(values[:, 1:], columns=list(columns)), values[:, 0]


def test_a_field_that_was_never_missing_is_averaged_over_and_named(tmp_path):
    X, noise = normal(5000, "ab")
    X.assign(y=100 + 50 * (X.a > 1) + 5 * X.b + noise, c=X.b.where(X.index % 3 > 0)).to_csv(
        rows := tmp_path / "rows.csv", index=False
    )
    learn(rows, out=tmp_path / "run")
    model = load(tmp_path / "run")
    lacking, whole = model.answers(model.batch_of([{"b": 0.0}, {"a": 0.0, "b": 0.0}]))
    assert lacking["prediction"] == model.predict_one({"b": 0.0}) == pytest.approx(107.9, abs=1)
    assert lacking["lower"] < 100 < 150 < lacking["upper"]
    assert lacking["missing_fields"] == ["a"] and "missing_fields" not in whole
    assert load(tmp_path / "run", "trees", fresh=True).predict_one({"b": 0.0}) == pytest.approx(100, abs=1)
    fit(rows, "ols", out=tmp_path / "ols.npz")
    model = load(tmp_path / "ols.npz")
    assert model.answers(model.batch_of([{"b": 0.0}]))[0]["missing_fields"] == ["a"]


@pytest.mark.parametrize("third", [None, "w"])
def test_a_new_level_gets_the_mean(third):
    X, noise = normal(3000, "b")
    kinds = np.arange(len(X)) % 3
    engine, _ = played(X.assign(c=np.array(["u", "v", third])[kinds], y=10 + 10 * kinds + noise))
    for name, said in stored(engine, pd.DataFrame({"b": 0.0, "c": ["new", third]})).items():
        assert said.values[:, 0] == pytest.approx([20, 30], abs=4.2 if name != "blend" else 1.3), name


def test_a_young_interval_covers():
    covered = []
    for seed in range(8):
        X, noise = normal(1300, "a", seed)
        frame = X.assign(y=10 + 2 * X.a + noise)
        covered.append(coverage(stored(played(frame[:300])[0], frame[300:])["blend"], frame.y[300:]))
    assert 0.88 < np.mean(covered) < 0.94


@pytest.mark.parametrize(("step", "model"), [(20, []), (3, ["lms", "gam"])])
def test_a_lasting_change_is_followed_within_200_labels(step, model):
    X, noise = normal(101_200, "a")
    frame = X.assign(y=100 + 3 * X.a + step * (X.index >= 100_000) + noise)
    engine, said = played(frame[:100_200], model=model)
    assert rmse(said["blend"], frame.y[:100_200], slice(-50, None)) < 1.5
    assert rmse(stored(engine, frame[100_200:])["blend"].values, frame.y[100_200:]) < 1.5


def test_classes_that_swap_are_followed():
    X, noise = normal(31_300, "a")
    frame = X.assign(y=1 * ((3 * X.a + noise > 0) != (X.index >= 30_000)))
    engine, _ = played(frame[:30_300], model=["logistic", "gam"])
    chosen = np.array(engine.classes)[stored(engine, frame[30_300:])["blend"].values.argmax(axis=1)]
    assert np.mean(chosen == frame.y[30_300:].astype(str)) > 0.85


def test_a_bad_patch_leaves_the_stored_mix_in_no_doubt():
    X, noise = normal(20_000, "a")
    frame = X.assign(y=X.a + noise + 8 * ((X.index >= 19_000) & (X.index < 19_030)))
    assert played(frame[:19_030], model="lms")[0].models.follows()
    assert not played(frame, model="lms")[0].models.follows()


@pytest.mark.parametrize("dated", [False, True])
def test_a_trend_is_carried_on(dated):
    X, noise = normal(22_000, "x")
    frame = X.assign(day=X.index / 24, y=100 + 0.48 * X.index / 24 + 3 * X.x + noise)
    if dated:
        frame["day"] = pd.date_range("2024-01-01", periods=len(X), freq="h").strftime("%Y-%m-%dT%H:%M")
    engine, _ = played(frame[:20_000], **({"time": "day"} if dated else {}))
    said = stored(engine, frame[20_000:])["blend"]
    assert rmse(said.values, frame.y[20_000:]) < 1.5 and coverage(said, frame.y[20_000:]) > 0.85
    if dated:
        curve = engine.insight.curves()["gam"]["day, in days"]
        slope = np.diff(curve["effects"])[0] / np.diff(curve["at"])[0]
    else:
        slope = engine.insight.weights()["lms"]["coefficients"]["day"]
    assert slope == pytest.approx(0.48, abs=0.02)


def test_a_class_of_one_in_a_thousand_is_calibrated():
    X, _ = normal(200_000, "ab", seed=3)
    chances = 1 / (1 + np.exp(8 - 1.2 * X.a - 0.8 * X.b))
    engine, _ = played(X.assign(y=1 * (np.random.default_rng(0).random(len(X)) < chances)))
    riskiest = chances.nlargest(2000)
    said = stored(engine, X.loc[riskiest.index])["blend"].values[:, engine.classes.index("1")]
    assert said.mean() == pytest.approx(riskiest.mean(), rel=0.3)


def shops(rows, sizes):
    X, noise = normal(rows, "a")
    shop = np.random.default_rng(1).integers(len(sizes), size=rows)
    return X.assign(shop=[f"s{it}" for it in shop], y=sizes[shop] * (10 + 2 * X.a + 0.1 * noise)), sizes[shop]


@pytest.mark.parametrize("delay", [0, 300])
def test_small_keys_are_not_swamped_by_large_ones(delay):
    frame, sizes = shops(50_000, np.geomspace(1, 10_000, 200))
    engine, running = played(frame[:40_000], by="shop", delay=str(delay), model=["lms", "gam"])
    said = stored(engine, frame[40_000:])["blend"]
    errors = (np.concatenate([running["blend"], said.values])[:, 0] - frame.y) / (0.1 * sizes)
    for part in (slice(20_000, 40_000), slice(40_000, None)):
        assert (errors[part] ** 2).groupby(frame.shop[part]).mean().max() < 2**2
    assert 0.87 < coverage(said, frame.y[40_000:]) < 0.95
    weights = engine.insight.weights("s0", engine.features.keys)["lms"]
    assert (weights["intercept"], weights["coefficients"]["a"]) == pytest.approx((10, 2), abs=0.05)


def test_keys_that_are_alike_keep_one_unit():
    assert played(shops(5000, np.geomspace(1, 4, 20))[0], by="shop", model="lms")[0].encoder.unit() == (0, 1)


@pytest.mark.parametrize("names", [("user", "item"), ("who", "what")])
def test_whole_numbers_are_learnt_as_ids_or_the_run_asks(names, tmp_path, caplog):
    random = np.random.default_rng(0)
    first, second, amount = random.integers(2000, size=(3, 20_000))
    y = random.normal(size=2000)[first] + random.normal(size=2000)[second] + amount / 500
    columns = dict(zip(names, (first, second), strict=True))
    pd.DataFrame(columns | {"cents": amount, "y": y}).to_csv(tmp_path / "rows.csv", index=False)
    with caplog.at_level(logging.WARNING):
        scores = learn(tmp_path / "rows.csv", out=tmp_path / "run", model="lms")["scores"]
    asked = {name for name in (*names, "cents") if f"--categorical {name}" in caplog.text}
    assert (scores["lms"]["rmse"] < 1.1, asked) == ((True, set()) if "user" in names else (False, set(names)))


def test_columns_of_noise_hardly_matter_to_a_rare_class():
    X, _ = normal(40_000, "abcdef")
    engine, _ = played(
        X.assign(y=1 * (np.random.default_rng(0).random(len(X)) < 1 / (1 + np.exp(4.1 - X.a)))),
        model=["trees", "gam"],
    )
    assert [shares["a"] > 0.8 for shares in engine.insight.importance().values()] == [True, True]
