"""`load`, given rows in the forms that a program has them in."""

import numpy as np
import pandas as pd
import pytest

from stream_learn import LMS, InputError, learn, load
from stream_learn.data.frames import from_records
from tests.comparison.comparing import learnt, plane, predictions
from tests.support import mixed, write_csv

FRAME = pd.DataFrame(plane(500))
X = FRAME[["a", "b"]]


@pytest.fixture(params=["loaded", "estimator"])
def model(request, tmp_path):
    if request.param == "loaded":
        return load(learnt(tmp_path, plane(500)))
    (estimator := LMS()).learn_many(X, FRAME["y"])
    return estimator


def test_a_row_of_a_frame_is_a_row(model):
    assert model.predict_one(X.iloc[0]) == model.predict_one(dict(X.iloc[0]))
    assert model.predict_one(X.iloc[0]) == pytest.approx(FRAME["y"][0], abs=0.4)


def test_an_array_is_refused_by_a_model_of_named_columns(model):
    for ask in (lambda: model.predict_many(X.to_numpy()), lambda: model.predict_one([1.0, 0.0])):
        with pytest.raises(InputError, match="columns are a, b, but these are x1, x2"):
            ask()


def test_names_are_refused_by_a_model_of_an_array():
    (model := LMS()).learn_many(X.to_numpy(), FRAME["y"])
    with pytest.raises(InputError, match="columns are x1, x2, but these are a, b"):
        model.predict_many(X)


def test_nothing_but_unknown_names_brings_a_warning(tmp_path, caplog):
    load(learnt(tmp_path, plane(500))).predict_one({"c": 1})
    assert "knows none of c" in caplog.text


def test_a_clipped_row_is_marked_and_gets_no_interval(tmp_path, caplog):
    model = load(learnt(tmp_path, plane(500), model="rls"))
    near, far = model.answers(from_records([{"x": {"a": a, "b": 0}} for a in (5, 1000)]))
    assert near["lower"] < 11 < near["upper"] and "clipped" not in near
    assert (far["clipped"], far["lower"], far["upper"]) == (True, None, None)
    assert "far outside" in caplog.text


def test_a_lag_may_be_brought_with_any_spaces(tmp_path):
    walk = np.random.default_rng(0).normal(size=500).cumsum()
    model = load(learnt(tmp_path, [{"a": i % 7, "y": y} for i, y in enumerate(walk)], feature="lag(y,1)"))
    asked = ({"a": 1, name: walk[-1] + 3} for name in ("lag(y,1)", "lag(y, 1)", "other"))
    typed, printed, without = map(model.predict_one, asked)
    assert typed == printed != without


def test_a_column_of_dates_is_not_reported_missing(tmp_path, caplog):
    rows = [{"day": f"2026-01-{1 + i % 28:02}"} | row for i, row in enumerate(plane(200))]
    assert len(predictions(load(learnt(tmp_path, rows)), write_csv(tmp_path / "new.csv", rows))) == 200
    assert "lack" not in caplog.text


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_plain_row_gets_the_answer_that_a_batch_would(tmp_path, classes, fresh):
    rows, options = mixed(600, classes), {} if classes else {"quantiles": "0.3"}
    scores = learn(write_csv(tmp_path / "rows.csv", rows), out=tmp_path / "run", **options)["scores"]
    asked = [{name: it for name, it in row.items() if name != "y"} for row in rows[:20]]
    for name in (it for it in scores if "baseline" not in it):
        model = load(tmp_path / "run", name, fresh=fresh)
        assert list(map(model.plain_answer, asked)) == model.answers(model.batch_of(asked))
        assert [model.explain_one(asked[0])] == model.answers(model.batch_of(asked[:1]), explain=True)
        for odd in (
            {"a": 1e9},
            {"a": "1"},
            {"a": None},
            {"city": "Atlantis"},
            {"new": 1},
            {"a": {"b": 1}},
            [1],
        ):
            assert model.plain_answer(odd) is None
