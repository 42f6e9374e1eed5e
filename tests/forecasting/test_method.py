"""The kernels against naive versions, and what they reach on series with a known truth."""

import numpy as np
import pandas as pd
import pytest

from stream_learn import forecast, learn
from stream_learn.features.forecasts import regression, traces
from stream_learn.features.forecasts.design import LEVEL, NONE, VALUES, design_for
from stream_learn.features.forecasts.horizon import Horizon
from stream_learn.timeline.rounds import Rounds
from tests.forecasting.made_up import ahead, beside_truth, days, learnt, shops, waves


def whole_traces(design, y):
    """Every step of every trace, and then a line of zeros for NONE."""
    found = np.zeros((len(design.traces) + 1, len(y)))
    found[VALUES] = y
    for number, (source, less, lag, period, rate, _, _) in list(enumerate(design.traces.tolist()))[LEVEL:]:
        for age in range(len(y)):
            if rate == 0:
                last = max(age, period - 1) if source == VALUES else age
                found[number, age] = found[source, max(last - period + 1, 0) : last + 1].mean()
                continue
            value = found[source, age] - found[less, age - lag if age >= lag else age]
            before = found[number, age - period] if age >= period else 0.0
            found[number, age] = before + max(rate, 1 / (age // period + 1)) * (value - before)
    return found


@pytest.mark.parametrize("seasons", [(), (12,), (7, 30), (4, 12, 36)])
def test_the_rings_give_the_terms_that_the_whole_past_would(seasons):
    design = design_for(
        Horizon(steps=9, step=1, anchor=0, seasons=seasons, season=(*seasons, 1)[0], dated=False)
    )
    y = np.random.default_rng(0).normal(size=150).cumsum()
    whole, rings = whole_traces(design, y), np.zeros(design.traces["depth"].sum())
    values, terms = design.traces[VALUES], np.zeros(len(design.terms))
    for age in range(len(y)):
        late = age - design.lateness + 1 if age == 100 else age  # which was wrong until now
        for at in (late, age):
            rings[values["start"] + at % values["depth"]] = (
                99.0 if at == age == 101 - design.lateness else y[at]
            )
        traces.update(design, rings, late, age)
        for step in range(1, 10) if age >= 100 or 45 < age < 90 else ():
            level, origin = traces.read_terms(design, rings, age - step, step, terms), age - step
            added, taken = (origin - design.lags[step]).T
            expected = whole[design.terms["added"], added] - whole[design.terms["taken"], taken]
            expected *= np.where(design.terms["is_slope"], step, 1) * (origin + 1 >= design.terms["age"])
            np.testing.assert_allclose([level, *terms], [whole[LEVEL, origin], *expected], atol=1e-9)
    assert not whole[NONE].any()


def test_the_sums_give_the_weights_of_a_weighted_ridge_regression():
    random, prior = np.random.default_rng(0), np.array([0.5, 0.0, -1.0])
    x = random.normal(size=(300, 3))
    y = x @ [1, 2, 3] + random.standard_t(2, 300)
    own, shared = np.zeros(regression.triangle(3), np.float32), np.zeros(regression.triangle(3))
    errors, shares, spread, size = np.zeros(1, regression.ERRORS)[0], [], 0.0, 0.0
    for count, (terms, label) in enumerate(zip(x, y, strict=True), 1):
        regression.learn(own, shared, errors, np.array([1.0, 2, 3]), 50.0, 1.0, np.append(terms, label))
        error, rate = abs(label - terms @ [1, 2, 3]), 1 / min((count + 1) / 2, 50)
        spread, size = spread + rate * (error - spread), size + rate * (np.mean(terms**2) - size)
        share = min(count / 10, 1) * min(5 * spread / error, 1)
        shares.append([share / (spread**2 + 1e-4 * size), share / (spread**2 + 0.3001 * size)])
    for sums, weights in zip((own, shared), np.transpose(shares), strict=True):
        regression.solve(sums, prior, 20.0, np.zeros((3, 4)), found := np.zeros(3))
        expected = np.linalg.solve((x.T * weights) @ x + 20 * np.eye(3), (x.T * weights) @ y + 20 * prior)
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_rows_leave_as_the_next_round_opens():
    random, rounds = np.random.default_rng(0), Rounds()
    y, opens = np.where(random.random(200) < 0.2, np.nan, 1.0), random.random(200) < 0.1
    expected, waiting = [], []
    for seq in range(200):
        if opens[seq]:
            expected, waiting = expected + [(it, False, True) for it in waiting], []
        expected.append((seq, True, np.isnan(y[seq])))
        waiting += [] if np.isnan(y[seq]) else [seq]
    parts = [rounds.advance(seqs, y[seqs], opens[seqs]) for seqs in np.array_split(np.arange(200), 23)]
    assert [it for part in parts for it in zip(part.seqs, part.arrives, part.leaves, strict=True)] == expected


def test_scores_are_those_of_the_forecasts_that_the_run_would_have_printed(tmp_path):
    """And so they know nothing after their origin: not of other series, nor by the columns or the band."""
    frame, how = shops(120, 3), {"model": "lms", "quantiles": 0.95}
    summary = learnt(tmp_path, frame, predictions=tmp_path / "said.csv", **how)
    said = pd.read_csv(tmp_path / "said.csv")
    changed = frame.assign(y=np.where(frame.index < 300, frame.y, frame.y * 1.5))
    learnt(tmp_path, changed, out="changed", predictions=tmp_path / "other.csv", **how)
    same = said.drop(columns="y") == pd.read_csv(tmp_path / "other.csv").drop(columns="y")
    opening = 300 + same[300:].all(axis=1).argmin()
    assert opening % 3 == 0 and opening > 300

    learnt(tmp_path, frame[:opening], out="then", **how)
    then = beside_truth(ahead(tmp_path, out="then"), frame.reset_index()).query("step < 4 and k == 's2'")
    np.testing.assert_allclose(then.prediction, said.without_columns[then["index"]], rtol=1e-12)
    errors = (said.lms - said.y).dropna()
    by_step = [step["scores"]["lms"] for step in summary["by_step"]]
    assert [step["step"] for step in summary["by_step"]] == [1, 2, 3, 4, 5, 6, 7]
    assert sum(it["rows"] for it in by_step) == len(errors) == len(frame) - 3
    assert sum(it["rows"] * it["rmse"] ** 2 for it in by_step) == pytest.approx((errors**2).sum())
    naive = (frame.y - frame.y.shift(21).fillna(0))[60:].abs().mean()
    assert summary["scores"]["baseline_seasonal"]["mae"] == pytest.approx(naive, rel=0.1)


def test_series_of_any_size_with_gaps_and_late_starts_are_forecast_alike(tmp_path):
    frame = waves(days(214), series=12)
    past = frame[frame["at"] < "2021-07-20"].sample(frac=0.9, random_state=0).sort_index()
    past = pd.concat([past[past.k != "s11"], frame[frame.k == "s11"][193:200]])  # which has had one week
    past.loc[past.index[900], "y"] = 1e15
    summary = learnt(tmp_path, past, "2w")
    both = beside_truth(ahead(tmp_path), frame)
    assert (summary["rejected"], summary["clipped"]) == (0, 1)
    assert both.groupby("k").error.mean().max() < 0.09  # the noise alone is 0.04, and the mean has 0.21
    assert 0.82 < both.covered.mean() < 0.97


def test_intervals_widen_as_a_random_walk_does_and_quantiles_are_in_order(tmp_path):
    walks = np.random.default_rng(0).normal(size=(300, 20)).cumsum(axis=0)
    summary = learnt(tmp_path, waves(days(300), 20).assign(y=walks.ravel()), 16, quantiles="0.25,0.5")
    said = ahead(tmp_path)
    widths = (said.upper - said.lower).groupby(said.step).mean()
    assert widths[[1, 4, 16]].tolist() == pytest.approx(3.29 * np.sqrt([1, 4, 16]), rel=0.25)
    assert (np.diff(said[["lower", "q0.25", "q0.5", "upper"]]) > 0).all()
    assert all(0.83 < step["scores"]["blend"]["coverage"] < 0.96 for step in summary["by_step"])


def test_intervals_do_not_narrow_where_every_step_is_as_hard(tmp_path):
    learnt(tmp_path, waves(pd.date_range("2021", periods=2600, freq="5min"), 3, season=288), "1d")
    said = ahead(tmp_path)
    widths = (said.upper - said.lower).to_numpy().reshape(3, -1)
    assert (widths[:, -1] >= widths[:, 0]).all()


def test_a_year_and_a_trend_are_followed(tmp_path):
    frame = waves(days(900))
    day = frame.index // 3
    frame["y"] *= (1 + day / 900) * (1 + 0.4 * np.sin(2 * np.pi * day / 365.25))
    learnt(tmp_path, frame[: 3 * 840], "60d")
    assert beside_truth(ahead(tmp_path), frame).error.mean() < 0.08  # the last week repeated has 0.17


def test_series_that_are_mostly_zero_get_their_mean_and_nothing_negative(tmp_path):
    frame = waves(days(300), 10)
    learnt(tmp_path, frame.assign(y=1 * (np.random.default_rng(0).random(len(frame)) < 0.15)))
    said = ahead(tmp_path)
    assert said.prediction.mean() == pytest.approx(0.15, abs=0.04)
    assert said.lower.min() == 0 and said.lower.max() < 0.05 and said.upper.mean() > 0.6


def test_columns_are_used_only_when_they_are_given(tmp_path, caplog):
    frame = shops(314)
    scores = learnt(tmp_path, frame[:1800], 14)["scores"]
    assert "scored as if holiday, price were known ahead" in caplog.text
    assert scores["blend"]["mase"] < 0.6 * scores["without_columns"]["mase"]
    frame[1800:].drop(columns="y").to_csv(tmp_path / "future.csv", index=False)
    given, alone = (beside_truth(ahead(tmp_path, it), frame) for it in (tmp_path / "future.csv", None))
    assert given.error.mean() < 0.08 < 0.15 < alone.error.mean()
    assert (given.upper - given.lower).mean() < 0.5 * (alone.upper - alone.lower).mean()
    assert all(0.85 < scores[name]["coverage"] < 0.95 for name in ("blend", "without_columns"))
    assert ahead(tmp_path, frame[1800:]).prediction.equals(given.prediction)

    feast = ahead(tmp_path, pd.DataFrame({"at": ["2021-10-30"], "holiday": ["feast"]}))  # for every series
    assert "FUTURE lacks price" in caplog.text and "no row for 78 of these" in caplog.text
    ratios = feast.prediction / alone.prediction
    assert ratios[feast.step == 3].between(0.3, 0.7).all() and (ratios[feast.step != 3] == 1).all()


@pytest.mark.servers
def test_the_hourly_series_of_m4(public_data, tmp_path):
    past, future = (pd.read_csv(public_data / f"series/m4_hourly{it}.csv.gz") for it in ("", "_next"))
    learn(public_data / "series/m4_hourly.csv.gz", time="hour", by="series", horizon="48h", out=tmp_path)
    both = future.merge(pd.DataFrame(forecast(tmp_path)), validate="1:1")
    scales = past.groupby("series").y.apply(lambda it: it.diff(24).abs().mean())
    assert len(both) == len(future)
    assert ((both.y - both.prediction).abs().groupby(both.series).mean() / scales).mean() <= 0.85
    assert 0.85 <= both.y.between(both.lower, both.upper).mean() <= 0.95
