"""The step and the seasons that a run finds, the times that it prints, and rows that are out of place."""

import numpy as np
import pandas as pd
import pytest

from stream_learn import InputError
from tests.daemon.running import rejected
from tests.forecasting.made_up import ahead, beside_truth, days, learnt, waves

JITTER = np.random.default_rng(0).integers(-20, 20, 200)
AUTUMN = pd.date_range("2023-10-20", periods=218, freq="h", tz="Europe/Berlin")


def every(step, count=60, start="2010-01-01"):
    return pd.date_range(start, periods=count, freq=step)


@pytest.mark.parametrize(
    ("times", "horizon", "seasons", "next_two"),
    [
        (every("min"), "2m", [60, 1440, 10080], ["2010-01-01 01:00:00", "2010-01-01 01:01:00"]),
        (
            every("30min").strftime("%FT%TZ"),
            "1h",
            [48, 336],
            ["2010-01-02T06:00:00Z", "2010-01-02T06:30:00Z"],
        ),
        (every("D").strftime("%d/%m/%Y"), "2d", [7, 365], ["2010-03-02", "2010-03-03"]),
        (every("B", 62), 2, [7, 365], ["2010-03-30", "2010-03-31"]),
        (every("W"), "2w", [52], ["2011-02-27", "2011-03-06"]),
        (every("ME", 61), "60d", [12], ["2015-02-28", "2015-03-31"]),
        (every("MS").strftime("%Y-%m"), 2, [12], ["2015-01", "2015-02"]),
        (every("QS"), 2, [4], ["2025-01-01", "2025-04-01"]),
        (every("YS", 20), 2, [], ["2030-01-01", "2031-01-01"]),
        (1_700_000_000_000 + 60_000 * np.arange(60), 2, [60, 1440, 10080], [1700003600000, 1700003660000]),
        (1_699_999_800 + 300 * np.arange(200) + JITTER, "10m", [12, 288, 2016], [1700059800, 1700060100]),
        (np.arange(200), 2, [7], [200, 201]),  # by the values, since the times tell nothing
    ],
)
def test_the_step_and_the_seasons_are_found(tmp_path, times, horizon, seasons, next_two):
    assert learnt(tmp_path, waves(times, 1), horizon)["horizon"]["seasons"] == seasons
    said = ahead(tmp_path)
    assert (said["at"].tolist(), said.step.tolist()) == (next_two, [1, 2])
    assert said.notna().all(axis=None)


@pytest.mark.parametrize(("horizon", "steps"), [(7, 7), ("2w", 10), ("1d", 1)])
def test_days_off_are_left_out_until_a_series_has_a_row_on_one(tmp_path, horizon, steps):
    working = every("B", 80, "2021-01-04")
    summary = learnt(tmp_path, waves(working[:60], 2), horizon)  # to a Friday
    assert "without Saturday and Sunday" in summary["horizon"]["text"]
    said = ahead(tmp_path).query("k == 's0'")
    assert said["at"].tolist() == working[60 : 60 + steps].astype(str).tolist()
    assert said.step.tolist() == list(range(1, steps + 1))
    with (tmp_path / "run.csv").open("a") as file:
        file.write("2021-03-27,s1,9000\n")
    learnt(tmp_path, None, horizon)
    assert ahead(tmp_path).query("step == 1")["at"].tolist() == ["2021-03-29", "2021-03-28"]


def test_minutes_are_forecast_a_day_ahead_from_their_third_day(tmp_path):
    frame = waves(every("5min", 900), 1, season=288)
    learnt(tmp_path, frame[:612], "1d")
    assert beside_truth(ahead(tmp_path), frame).error.mean() < 0.06  # the noise alone is 0.04


def test_noise_has_no_season(tmp_path):
    assert learnt(tmp_path, waves(np.arange(40), season=1))["horizon"]["seasons"] == []


def test_seasons_keep_to_the_local_clock_as_it_is_put_back(tmp_path):
    learnt(tmp_path, waves(AUTUMN, 1).assign(y=AUTUMN.hour), 24, timezone="Europe/Berlin")
    said = ahead(tmp_path)
    times = pd.DatetimeIndex(pd.to_datetime(said["at"], utc=True)).tz_convert("Europe/Berlin")
    assert times.tolist() == pd.date_range(AUTUMN[-1], periods=25, freq="h")[1:].tolist()
    assert said.prediction.tolist() == pytest.approx(times.hour.tolist(), abs=0.1)


def test_a_file_may_be_sorted_by_series_and_each_goes_on_from_its_own_end(tmp_path):
    frame = waves(days(100))[:-2]
    learnt(tmp_path, frame)
    learnt(tmp_path, frame.sort_values(["k", "at"]), out="sorted")
    said = ahead(tmp_path, out="sorted")
    assert said.query("step == 1")["at"].tolist() == ["2021-04-11", "2021-04-10", "2021-04-10"]
    np.testing.assert_allclose(said.prediction, ahead(tmp_path).prediction, rtol=0.02)


def test_rows_out_of_place_cost_no_others(tmp_path, caplog):
    frame = waves(days(100))
    learnt(tmp_path, frame, out="clean")
    frame.loc[[150, 200, 250], "at"] = pd.to_datetime(["2099-01-01", None, "2021-01-05"])
    frame.loc[260, "k"] = None
    frame.loc[1, "at"] = pd.Timestamp("2091-01-01")  # a series' very first
    frame = frame.loc[[*range(291), *range(294, 300), 291, 292, 293]]  # a day comes late
    summary = learnt(tmp_path, pd.concat([frame, waves(days(3, "2021-04-11")).assign(y=None)]))
    assert [it["reason"][:16] for it in rejected(tmp_path / "run")] == [
        "it has no time i",
        "its 'at' lies to",
        "it has no 'k', o",
    ]
    assert (summary["rows"], summary["rejected"], summary["unlabelled"]) == (297, 3, 9)
    assert "far ahead of those around them" in caplog.text
    said, clean = ahead(tmp_path), ahead(tmp_path, out="clean")
    assert said["at"].equals(clean["at"])
    np.testing.assert_allclose(said.prediction, clean.prediction, rtol=0.03)


def test_a_long_pause_is_believed_and_keeps_the_weekday(tmp_path):
    frame = waves(days(3000), 1)
    summary = learnt(tmp_path, pd.concat([frame[:100], frame[2990:2993]]))
    assert (summary["rows"], summary["rejected"]) == (103, 0)
    np.testing.assert_allclose(ahead(tmp_path).prediction, frame.y[2993:], atol=1.6)


EVENTS = pd.Timestamp("2021-01-01") + pd.to_timedelta(
    np.random.default_rng(0).exponential(60, 200).cumsum(), "s"
)


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (waves(days(50))[::-1], {}, "oldest first"),
        (waves(days(50)), {"by": None}, "name their column with --by"),
        (waves(days(50), 2).sort_values(["k", "at"]), {"by": None}, "name their column with --by"),
        (waves(EVENTS.round("s")), {}, "not evenly spaced"),
        (waves(days(1)), {}, "two rows of one series"),
        (waves(days(50)), {"horizon": "1h"}, "is 0 steps"),
        (waves(days(50)), {"horizon": 0}, "more than 0"),
        (waves(days(50)), {"time": None}, "Name its column with --time"),
        (waves(days(50)), {"delay": 7}, "--delay cannot go with --horizon"),
        (waves(days(50)), {"feature": "lag(y, 1)"}, "chooses its own lags"),
        (waves(days(50)), {"task": "classification"}, "Only numbers"),
        (waves(days(50)), {"model": "lms"}, "there are none"),
    ],
)
def test_what_cannot_be_forecast_is_refused(tmp_path, frame, options, words):
    with pytest.raises(InputError, match=words):
        learnt(tmp_path, frame, **options)
