"""River both ways: our learners as its estimators, and its models in our daemon."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from river import checks, datasets, evaluate, linear_model, metrics, preprocessing

import stream_learn
from stream_learn import (
    LMS,
    InputError,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    TreesClassifier,
    TreesRegressor,
    learn,
    load,
)
from tests.support import line, mixed, sampled, write_csv

ESTIMATORS = [
    "TreesRegressor",
    "TreesClassifier",
    "LMS",
    "RLS",
    "MLPRegressor",
    "Perceptron",
    "LogisticRegression",
    "SVM",
    "MLPClassifier",
]


def pairs(rows):
    return [({k: v for k, v in row.items() if k != "y"}, row.get("y")) for row in rows]


@pytest.mark.parametrize("name", sampled(ESTIMATORS, 3))
def test_rivers_own_checks(name):
    checks.check_estimator(getattr(stream_learn, name)())


def test_in_a_pipeline_and_progressive_validation():
    model = preprocessing.StandardScaler() | LogisticRegression()
    assert evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.88


@pytest.mark.parametrize(
    ("kind", "spec", "classes"),
    [
        (LMS, "lms", 0),
        (MLPRegressor, "mlp", 0),
        (MLPClassifier, "mlp", 3),
        (TreesRegressor, "trees", 0),
        (TreesClassifier, "trees", 3),
    ],
)
def test_one_by_one_and_at_once_and_the_daemon_agree(kind, spec, classes, tmp_path):
    rows = mixed(500, classes)
    rows[2]["y"] = "c1" if classes else 1e12
    one, many, frame = kind(), kind(), pd.DataFrame(rows)
    for i, (x, y) in enumerate(pairs(rows)):
        one.predict_one(x)
        one.learn_one(x, y)
        one = pickle.loads(pickle.dumps(one)) if i == 250 else one
    many.learn_many(frame.drop(columns="y"), frame["y"])
    assert (
        one.digest
        == many.digest
        == learn(write_csv(tmp_path / "rows.csv", rows), model=spec, out=tmp_path / "run")["digest"]
    )
    assert [one.predict_one(x) for x, _ in pairs(rows)] == many.predict_many(frame.drop(columns="y")).tolist()


def test_a_long_frame_with_ever_more_levels_is_learnt_as_its_pieces_are():
    frame, whole, pieces = pd.DataFrame(mixed(30_000)), LMS(), LMS()
    whole.learn_many(frame.drop(columns="y"), frame["y"])
    for start in range(0, len(frame), 5000):
        pieces.learn_many(frame.drop(columns="y")[start : start + 5000], frame["y"][start : start + 5000])
    assert whole.digest == pieces.digest


def test_arrays_and_weights_in_the_datas_units():
    X, model = np.random.default_rng(0).normal(50, 10, size=(3000, 2)), LMS()
    model.learn_many(X, X @ [2, -3] + 7)
    assert model.weights["coefficients"] == pytest.approx({"x1": 2, "x2": -3}, rel=1e-3)
    assert model.predict_many(X[:3]) == pytest.approx(X[:3] @ [2, -3] + 7, abs=0.05)


@pytest.mark.parametrize("labels", [(False, True), (-1, 1), ("no", "yes"), (1.0, 2.0)])
def test_classes_come_back_as_they_were_given(labels):
    model = LogisticRegression()
    assert (model.predict_one({"a": 1}), model.predict_proba_one({"a": 1})) == (None, {})
    for i in range(100):
        model.learn_one({"a": i % 2}, labels[i % 2])
    assert [repr(model.predict_one({"a": a})) for a in (0, 1)] == [repr(label) for label in labels]


def test_a_bad_row_is_refused_before_anything_is_learnt():
    model = LMS()
    with pytest.raises(InputError, match=r"Row 1 .* weight"):
        model.learn_many(np.ones((2, 1)), [1, 2], [1, -1])
    assert model.digest == LMS().digest


def test_a_river_model_runs_in_the_daemon_and_needs_a_flag_to_load(tmp_path):
    source, run = write_csv(tmp_path / "rows.csv", line(300)), tmp_path / "run"
    models = {"ours": "lms", "theirs": preprocessing.StandardScaler() | linear_model.LinearRegression()}
    learn(source, model=models, out=run, until_rows=150)
    with pytest.raises(InputError, match="--allow-pickle"):
        learn(source, model=models, out=run)
    with pytest.raises(InputError, match="--allow-pickle"):
        load(run)
    learn(source, model=models, out=run, allow_pickle=True)
    alone = models["theirs"].clone()
    for x, y in pairs(line(300)):
        alone.learn_one(x, y)
    assert load(run, "theirs", allow_pickle=True).predict_one({"a": 0.9}) == pytest.approx(
        alone.predict_one({"a": 0.9})
    )


def test_a_river_model_by_name(tmp_path):
    models = ["logistic", "river:forest.ARFClassifier:n_models=3,seed=1"]
    scores = learn("synthetic:xor?rows=1500", model=models, out=tmp_path)["scores"]
    assert scores["ARFClassifier"]["accuracy"] > scores["logistic"]["accuracy"] + 0.1


def test_a_plain_run_imports_none_of_rivers_models(tmp_path):
    script = """if True:
        import sys, stream_learn
        stream_learn.learn("synthetic:linear?rows=200", out=sys.argv[1])
        assert not [name for name in sys.modules if name.startswith("river")]
        stream_learn.LMS()
        assert "river.linear_model" not in sys.modules and "river.drift" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_a_missing_level_is_not_the_level_none():
    model = LMS()
    for level, y in [("None", 100.0), ("Brick", 0.0)] * 100:
        model.learn_one({"c": level}, y)
    assert model.predict_one({"c": "NA"}) == model.predict_one({}) != model.predict_one({"c": "None"})


def test_a_refused_batch_settles_no_kind():
    refused, fresh = LMS(), LMS()
    with pytest.raises(InputError, match="Nothing was learnt"):
        refused.learn_many([["oops"], ["1"]], [1.0, "bad"])
    for model in (refused, fresh):
        model.learn_many([[1.0], [2.0], [4.0]], [2.0, 4.0, 8.0])
    assert refused.digest == fresh.digest


def test_numpy_values_are_the_plain_ones():
    plain, wrapped = LogisticRegression(categorical=["k"]), LogisticRegression(categorical=["k"])
    for i in range(50):
        plain.learn_one({"k": i % 3}, i % 2)
        wrapped.learn_one({"k": np.int64(i % 3)}, np.int64(i % 2))
    assert (wrapped.digest, wrapped.classes) == (plain.digest, [0, 1])


def test_predicting_between_single_rows_changes_neither_answers_nor_state():
    """The labels change their units half-way, so the learner restarts on a row that has waited."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=900), "city": rng.choice(["Oslo", "Rome"], 900)})
    labels = (2 * frame["a"] + rng.normal(size=900)) * np.repeat([1.0, 1e4], 450)
    asked, read, batched = LMS(), LMS(), LMS()
    for x, y in zip(frame.to_dict("records"), labels, strict=True):
        assert read.digest  # which leaves no row waiting
        assert asked.predict_one(x) == read.predict_one(x)
        asked.learn_one(x, y)
        read.learn_one(x, y)
    batched.learn_many(frame, labels)
    assert asked.clipped == batched.clipped > 0
    assert asked.digest == read.digest == batched.digest


@pytest.mark.parametrize("number", [float, np.array])
def test_a_row_that_is_changed_in_place_is_read_again(number):
    model, x = LMS(), {"a": number(1.0)}
    model.learn_many(pd.DataFrame({"a": np.arange(60.0)}), np.arange(60.0))
    first = model.predict_one(x)
    x["a"] += 30
    assert [first, model.predict_one(x)] == model.predict_many(pd.DataFrame({"a": [1.0, 31.0]})).tolist()


def test_an_array_of_no_dimensions_is_its_number():
    plain, wrapped = LMS(), LMS()
    for i in range(5):
        plain.learn_one({"a": float(i)}, i)
        wrapped.learn_one({"a": np.array(float(i))}, i)
    assert wrapped.digest == plain.digest


@pytest.mark.parametrize(("asked", "taught"), [(0.0, -0.0), (0.1, np.float32(0.1))])
def test_a_row_that_only_equals_the_one_before_is_learnt_as_it_is(asked, taught):
    single, batched = LMS(), LMS()
    for model in (single, batched):
        model.learn_many(pd.DataFrame({"a": np.arange(1.0, 41.0)}), np.arange(40.0))
    single.predict_one({"a": asked})
    single.learn_one({"a": taught}, 1.0)
    batched.learn_many(pd.DataFrame({"a": [float(taught)]}), [1.0])
    assert single.digest == batched.digest
