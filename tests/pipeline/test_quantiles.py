import io

import numpy as np
import pandas as pd
import pytest

from stream_learn import InputError, learn, load
from tests.support import cli, feed, mixed, new_run, state

ASKED = ["q0.05", "q0.5", "q0.95"]


def sales(rows, seed=0):
    """Busy and skewed by day, and quiet by night."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"time": random.choice(["day", "night"], rows), "a": random.random(rows)})
    return frame.assign(y=frame.a + np.where(frame.time == "day", 10, 1) * random.exponential(size=rows))


def said(folder, frame, **options):
    frame.to_csv(folder / "rows.csv", index=False)
    options = {"quantiles": "0.05,0.5,0.95", "model": "lms"} | options
    summary = learn(folder / "rows.csv", out=folder / "run", predictions=folder / "said.csv", **options)
    found = pd.read_csv(folder / "said.csv")
    return summary, found.assign(inside=found.y.between(found["q0.05"], found["q0.95"]))


@pytest.mark.parametrize("options", [{}, {"delay": 500}, {"by": "time"}, {"model": ()}], ids=str)
def test_a_band_follows_the_row_and_the_skew_and_never_crosses(tmp_path, options):
    summary, found = said(tmp_path, frame := sales(8000), **options)
    assert list(found)[-4:-1] == ASKED
    assert (found[ASKED].dropna().diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)
    assert not found[ASKED][1000:].isna().any(axis=None)
    late = found[3000:].groupby(frame.time)
    assert late.inside.mean().tolist() == pytest.approx([0.9, 0.9], abs=0.03)
    true = 0.5 - np.outer([10, 1], np.log([0.95, 0.5, 0.05]))
    assert late[ASKED].mean().to_numpy() == pytest.approx(true, rel=0.15, abs=0.3)
    scores, known = summary["scores"]["lms" if "model" not in options else "blend"], found.dropna()
    assert scores["coverage"] == pytest.approx(known.inside.mean())
    assert scores["width"] == pytest.approx((known["q0.95"] - known["q0.05"]).mean())


def test_coverage_holds_through_drift_and_heavy_tails(tmp_path):
    random = np.random.default_rng(0)
    a, era = random.normal(size=12_000), np.arange(12_000) // 3000
    y = a * (-1.0) ** era + np.array([1, 4, 0.5, 2])[era] * random.standard_t(2, 12_000)
    found = said(tmp_path, pd.DataFrame({"a": a, "y": y}))[1]
    assert found.inside.groupby(era).mean().tolist() == pytest.approx([0.9] * 4, abs=0.025)


def test_a_stored_model_has_an_interval_unasked_and_it_covers_new_rows(tmp_path):
    sales(8000).to_csv(tmp_path / "rows.csv", index=False)
    (new := sales(4000, seed=1)).to_csv(tmp_path / "new.csv", index=False)
    learn(tmp_path / "rows.csv", out=tmp_path / "run")
    found = pd.read_csv(io.StringIO(cli("predict", tmp_path / "run", tmp_path / "new.csv").stdout))
    assert list(found) == ["prediction", "lower", "upper"]
    inside = new.y.between(found.lower, found.upper).groupby(new.time).mean()
    assert inside.tolist() == pytest.approx([0.9, 0.9], abs=0.07)
    assert (found.upper - found.lower).groupby(new.time).mean().tolist() == pytest.approx([29, 3], rel=0.25)


def test_nothing_is_negative_until_a_label_is(tmp_path):
    frame = pd.DataFrame({"a": np.random.default_rng(0).normal(size=2000)})
    frame["y"] = np.where(frame.index < 1500, np.maximum(frame.a, 0), frame.a)
    found = said(tmp_path, frame[:1500], model=())[1]
    assert found[["lms", "mlp", "trees", "blend", *ASKED]].min(axis=None) == 0
    assert load(tmp_path / "run", "lms").predict_one({"a": -3}) == 0
    said(tmp_path, frame, model=())
    assert load(tmp_path / "run", "lms").predict_one({"a": -3}) < 0


@pytest.mark.parametrize("options", [{}, {"delay": 7}, {"quantiles": ()}], ids=str)
def test_batches_and_restarts_change_no_quantile(options):
    rows = mixed(600)
    whole, cut = (new_run(rows, **{"quantiles": "0.2,0.9", "model": "lms"} | options) for _ in range(2))
    feed(whole, rows)
    feed(cut, rows[:333], 17)
    feed(cut := cut.copy(), rows[333:], 50)
    assert state(cut) == state(whole)


def test_they_are_kept_for_life_but_a_new_run_may_choose_others(tmp_path):
    said(tmp_path, sales(3000))
    with pytest.raises(InputError, match="quantiles"):
        learn(tmp_path / "rows.csv", out=tmp_path / "run", quantiles="0.3")
    learn(tmp_path / "rows.csv", out=tmp_path / "next", from_=tmp_path / "run", quantiles="0.3")
    old, new = (load(tmp_path / name).explain_one({"a": 0.5, "time": "day"}) for name in ("run", "next"))
    assert (new["lower"], new["upper"]) == pytest.approx((old["lower"], old["upper"]))
    assert list(new["quantiles"]) == ["0.3"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"quantiles": "0,0.5"}, "--quantiles"),
        ({"quantiles": "50"}, "--quantiles"),
        ({"target": "time"}, "class"),
    ],
)
def test_what_cannot_have_quantiles_is_refused(tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        said(tmp_path, sales(200), **options)
