"""Without `--horizon`, a model must not pass off a stale label as a forecast."""

import numpy as np
import pandas as pd
import pytest

from stream_learn import InputError, forecast, learn, load
from stream_learn.pipeline.settings import Options
from tests.forecasting.made_up import days, waves


def answered(folder, past, future, **options):
    """How many of the future's first rows get a prediction. None of the others may."""
    past.to_csv(folder / "past.csv", index=False)
    future.to_csv(folder / "future.csv", index=False)
    learn(folder / "past.csv", out=folder / "run", model="lms", **options)
    [columns] = load(folder / "run").tables(str(folder / "future.csv"), Options.of({}))
    given = columns["prediction"].is_valid().to_pylist()
    assert given == sorted(given, reverse=True) == columns["lower"].is_valid().to_pylist()
    return sum(given)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"feature": "lag(y, 1..7)"}, 1),
        ({"feature": "lag(y, 1..7)", "time": "at"}, 1),
        ({"feature": "lag(y, 7)", "time": "at", "delay": 14}, 7),
        ({"feature": "lag(y, 1..7)", "time": "at", "delay": "3d"}, 3),
        ({"feature": 'lag(y, "2d")', "time": "at"}, 2),
        ({"feature": "lag(x, 1)", "time": "at"}, 10),
    ],
)
def test_rows_beyond_the_lags_get_no_prediction(tmp_path, caplog, options, steps):
    frame = waves(days(110), 2).assign(x=np.arange(220) % 5)
    assert answered(tmp_path, frame[:200], frame[200:].drop(columns="y"), by="k", **options) == 2 * steps
    assert ("--horizon" in caplog.text) == (steps < 10)


def test_rows_that_bring_their_labels_all_get_one(tmp_path):
    frame = waves(pd.bdate_range("2021-01-01", periods=130), 1).drop(index=115)  # with a holiday
    assert answered(tmp_path, frame[:100], frame[100:], feature="lag(y, 1)", time="at") == 29


def test_a_single_row_goes_by_its_time_if_the_rows_are_evenly_spaced(tmp_path):
    frame = waves(days(100), 1)
    answered(tmp_path, frame, frame, feature="lag(y, 1..7)", time="at")
    model = load(tmp_path / "run")
    near, far, told = (
        model.answers(model.batch_of([x]))[0]
        for x in ({"at": "2021-04-11"}, {"at": "2021-04-12"}, {"at": "2021-04-12", "lag(y, 1)": 9})
    )
    assert near["prediction"] and told["prediction"] and "reason" not in near
    assert (far["prediction"], far["lower"]) == (None, None) and "--horizon" in far["reason"]
    with pytest.raises(InputError, match="without --horizon"):
        forecast(tmp_path / "run")


def test_events_that_come_at_any_time_keep_their_predictions(tmp_path):
    times = 1.7e9 + np.random.default_rng(0).exponential(600, 200).cumsum().round()
    answered(tmp_path, waves(times, 1), waves(times, 1), feature="lag(y, 1)", time="at")
    assert load(tmp_path / "run").predict_one({"at": 1.8e9}) is not None


def test_a_labelled_row_after_a_gap_keeps_its_prediction(tmp_path):
    frame = waves(days(130), 1).drop(index=[100, 110, 111])
    assert answered(tmp_path, frame[:100], frame[100:], feature="lag(y, 1)", time="at") == 27


@pytest.mark.parametrize("rows", [93, 96, 120])  # at noon, in the evening, and before a weekend
def test_the_next_row_may_come_after_a_night(tmp_path, rows):
    hours = pd.date_range("2024-01-01 09:00", periods=130, freq="bh")
    frame = waves(hours, 1)
    assert answered(tmp_path, frame[:rows], frame[rows:][["at"]], feature="lag(y, 1)", time="at") == 1
    assert load(tmp_path / "run").predict_one({"at": str(hours[rows] + pd.Timedelta("4D"))}) is None
