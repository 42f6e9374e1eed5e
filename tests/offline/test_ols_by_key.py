"""`ols` with `--by`."""

import numpy as np
import pytest

from stream_learn import fit, load
from stream_learn.offline.ols import keyed, method
from tests.support import write_csv


def fitted(folder, rows):
    summary = fit(write_csv(folder / "rows.csv", rows), by="k", out=folder / "ols.npz")
    return summary, load(folder / "ols.npz")


def test_each_key_has_its_own_weights_despite_gaps_an_offset_and_a_late_key(tmp_path, monkeypatch):
    monkeypatch.setattr(method, "BLOCK", 256)
    slopes, random, rows = {"p": 5, "q": -5, "late": 2}, np.random.default_rng(0), []
    for i in range(3000):
        key, a, night = list(slopes)[i % (2 if i < 1000 else 3)], 100 + random.normal(), i % 7 < 3
        a = None if i > 600 and i % 11 == 0 else a
        y = slopes[key] * ((a or 103) - 100 + night) + 0.01 * random.normal()
        rows.append({"k": key, "a": a, "shift": "night" if night else "day", "y": y})
    summary, model = fitted(tmp_path, rows)
    for key, slope in slopes.items():
        own = keyed.weights_of(summary, "k", key)
        weights = own["coefficients"]
        assert [weights["a"], weights["shift=night"] - weights["shift=day"]] == pytest.approx(
            [slope] * 2, 0.01
        )
        for a, term in ((101, 101 * weights["a"]), (None, weights["a=missing"])):
            said = model.predict_one({"k": key, "a": a, "shift": "day"})
            assert said == pytest.approx(slope * ((a or 103) - 100), abs=0.02)
            assert said == pytest.approx(own["intercept"] + term + weights["shift=day"])
    assert summary["coefficients"]["a"] == pytest.approx(2 / 3, abs=0.02)
    assert summary["noise"] == pytest.approx(0.01, rel=0.1)


def test_keys_with_few_rows_stay_near_the_shared_weights(tmp_path, caplog):
    draws = np.random.default_rng(0).normal(size=(800, 4)).tolist()
    rows = [
        {"k": f"k{i % 200}", "a": a, "b": b, "c": c, "y": 2 * a + e} for i, (a, b, c, e) in enumerate(draws)
    ]
    summary, _ = fitted(tmp_path, rows)
    slopes = [keyed.weights_of(summary, "k", f"k{i}")["coefficients"]["a"] for i in range(200)]
    assert slopes == pytest.approx([2] * 200, abs=0.3)
    assert summary["own_weights"] == {"fitted": 500, "wanted": 600}
    assert "600 own weights, ols fits only 500" in caplog.text


LEVELS = {"p": 10, "q": 20, "r": 60}


def shops():
    draws = np.random.default_rng(0).normal(size=(600, 2)).tolist()
    return [
        {"k": k, "a": a, "y": LEVELS[k] + 2 * a + 0.1 * e}
        for k, (a, e) in zip("pppqqr" * 100, draws, strict=True)
    ]


def test_the_shared_intercept_is_the_mean_of_the_keys_and_a_new_key_gets_it(tmp_path):
    summary, model = fitted(tmp_path, shops())
    assert summary["intercept"] == pytest.approx(30, abs=0.05)
    known, new = model.answers(model.batch_of([{"k": "p", "a": 1}, {"k": "new", "a": 1}]))
    assert [known["prediction"], new["prediction"]] == pytest.approx([12, 32], abs=0.05)
    assert known["upper"] - known["lower"] == pytest.approx(2 * 1.645 * 0.1, rel=0.1)
    assert new["lower"] < 12 and new["upper"] > 62


def test_a_column_that_is_constant_for_each_key_tells_of_a_new_one(tmp_path):
    summary, model = fitted(tmp_path, [row | {"size": LEVELS[row["k"]] / 10} for row in shops()])
    assert summary["collinear"] == {}
    assert model.predict_one({"k": "new", "a": 0, "size": 4}) == pytest.approx(40, abs=1)


@pytest.mark.parametrize("spec", ["gmdh:rounds=1", "descent", "additive"])
def test_every_method_gives_a_new_key_the_mean_of_the_keys(tmp_path, spec):
    fit(write_csv(tmp_path / "rows.csv", shops()), spec, by="k", out=tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").predict_one({"k": "new", "a": 1}) == pytest.approx(32, abs=0.1)
