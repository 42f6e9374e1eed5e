"""Predicting is pure, and an answer says what it could not use."""

import gc
import logging
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from river import linear_model, optim

from stream_learn import LMS, InputError, MLPClassifier, TreesRegressor, fit, learn, load
from tests.broker import fresh_url
from tests.daemon.running import drain, fill
from tests.offline.fitting import by_python
from tests.support import cli, line, mixed, write_csv


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    source = write_csv(folder / "rows.csv", mixed(600))
    learn(source, out=folder / "run", feature="lag(y, 1)")
    fit(source, out=folder / "ols.npz")
    return folder


def asked(count=300):
    return [{name: value for name, value in row.items() if name != "y"} for row in mixed(count, seed=1)]


def taught(model, classes=0):
    for row in mixed(600, classes):
        model.learn_one({name: value for name, value in row.items() if name != "y"}, row.get("y"))
    return model


@pytest.mark.parametrize("kind", ["lms", "trees", "classes", "run"])
def test_threads_get_the_answers_of_one_thread(kind, stored):
    makers = {"lms": LMS, "trees": TreesRegressor, "classes": MLPClassifier}
    model = load(stored / "run") if kind == "run" else taught(makers[kind](), 3 * (kind == "classes"))
    frames = [pd.DataFrame(asked(2000)[i::4]) for i in range(4)]

    def answers(frame):
        ones = [model.predict_one(x) for x in frame[:100].to_dict("records")]
        return ones, [list(model.predict_many(frame)) for _ in range(10)]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(answers, frames)) == list(map(answers, frames))


def test_predicting_beside_learning_changes_nothing():
    model, done = TreesRegressor(), threading.Event()

    def ask(rows):
        while not done.is_set():
            assert np.isfinite([*map(model.predict_one, rows), *model.predict_many(pd.DataFrame(rows))]).all()

    with ThreadPoolExecutor(2) as threads:
        asking = [threads.submit(ask, asked(3)) for _ in range(2)]
        try:
            taught(model)
        finally:
            done.set()
    assert [it.result() for it in asking] == [None, None]
    assert model.digest == taught(TreesRegressor()).digest


@pytest.mark.parametrize("name", ["run", "ols.npz"])
def test_a_loaded_model_can_be_pickled(stored, name):
    model, frame = load(stored / name), pd.DataFrame(asked())
    assert (
        pickle.loads(pickle.dumps(model)).predict_many(frame).tolist() == model.predict_many(frame).tolist()
    )


@pytest.mark.parametrize("name", ["run", "ols.npz"])
def test_an_unknown_level_is_named(stored, name, caplog):
    model = load(stored / name)
    answers = model.answers(model.batch_of([{"a": 1, "city": "city1"}, {"a": 1, "city": "CITY 1"}]))
    assert [answer.get("unknown_levels") for answer in answers] == [None, {"city": "CITY 1"}]
    assert "never met 'CITY 1' in 'city'" in caplog.text


def test_unknown_fields_make_no_columns(stored):
    model = load(stored / "run")
    batch = model.batch_of([{"a": 1, f"field{i}": i} for i in range(10_000)])
    assert len(batch.columns) == 11 and model.unknown(batch)[0] == "field0"
    assert model.answers(batch) == model.answers(model.batch_of([{"a": 1}] * 10_000))
    assert model.answers(batch)[0]["prediction"] == model.predict_one({"a": 1})


@pytest.mark.parametrize("job", ["ols", "gmdh", "descent"])
def test_a_batch_model_takes_a_missing_field_as_a_usual_one(tmp_path, job):
    rows = [
        {"a": 1000 + i % 11, "kind": "pq"[i % 2], "y": 3 * (i % 11) + 10 * (i % 2) + 0.5} for i in range(440)
    ]
    fit(write_csv(tmp_path / "rows.csv", rows), job, out=tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert [model.predict_one(x) for x in ({"kind": "q"}, {"a": 1000})] == pytest.approx([25.5, 5.5], abs=0.1)


@pytest.mark.parametrize("job", ["ols", "gmdh"])
def test_the_formula_gives_the_predictions_with_gaps_and_far_outside(tmp_path, job):
    random = np.random.default_rng(0)
    a, b = random.uniform(1, 5, (2, 600))
    frame = pd.DataFrame({"a": a, "b": np.where(a % 0.1 < 0.01, np.nan, b), "y": np.log(a) * b**2})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    formula = fit(tmp_path / "rows.csv", job, out=tmp_path / "model.npz")["formula"]
    far = pd.DataFrame({"a": [2, -3, 900, 2.0], "b": [3, 3, -70, np.nan]})
    columns = {name: far[name].to_numpy() for name in far} | {"b=missing": far["b"].isna().to_numpy(float)}
    assert by_python(formula, **columns) == pytest.approx(load(tmp_path / "model.npz").predict_many(far))


def test_an_estimators_own_settings_are_honoured(tmp_path):
    source = write_csv(tmp_path / "rows.csv", [{"shop": i % 3, "y": 0.5 + (i % 3 == 1)} for i in range(300)])
    summary = learn(source, out=tmp_path / "run", model=LMS(categorical="shop", max_features=3))
    assert list(summary["weights"]["LMS"]["coefficients"]) == ["shop=0", "shop=1"]


def test_resuming_with_a_changed_river_model_is_refused(tmp_path):
    def run(rate):
        model = linear_model.LinearRegression(optim.SGD(rate))
        return learn(
            write_csv(tmp_path / "rows.csv", line(200)), out=tmp_path / "run", model=model, allow_pickle=True
        )

    assert run(0.01)["rows"] == run(0.01)["rows"] == 200
    with pytest.raises(InputError, match=r"LinearRegression had .*0\.01"):
        run(0.02)


def test_the_hosts_collector_and_loggers_are_left_alone(broker, client, tmp_path):
    topics, seen = [fill(fresh_url(broker), line(300)) for _ in range(3)], set()
    with ThreadPoolExecutor(3) as threads:
        runs = [threads.submit(drain, url, tmp_path / str(i), model="lms") for i, url in enumerate(topics)]
        while not all(run.done() for run in runs):
            seen.add(gc.isenabled())
    assert [run.result()["rows"] for run in runs] == [300] * 3 and seen == {True}
    assert logging.getLogger("kafka").propagate and not logging.getLogger("kafka").level


def test_a_line_break_in_a_name_never_begins_a_line_of_the_log(tmp_path):
    rows = [f'{{"a": {i % 7}, "b\\nError: no": {i % 7}, "y": {i % 5}.5}}\n' for i in range(300)]
    (tmp_path / "rows.jsonl").write_text("".join(rows))
    learn(tmp_path / "rows.jsonl", out=tmp_path / "run", model="lms")
    done = cli("compare", tmp_path / "run")
    assert r"b\nError" in done.stderr and "\nError" not in done.stderr + done.stdout
