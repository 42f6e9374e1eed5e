"""The default blend as scikit-learn's estimators."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from stream_learn import InputError, learn, load
from stream_learn.estimators import order
from stream_learn.sklearn import OnlineClassifier, OnlineRegressor
from tests.support import mixed

ORDER_MATTERS = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "It reorders the rows, and takes a weight of 2 for a row that comes twice, which is two steps.",
)
SENTENCES = ["the parcel came late and was torn open", "thank you for the quick and friendly help"]
KINDS = [(OnlineRegressor, 0), (OnlineClassifier, 3)]


def table(rows, classes=0):
    """Numbers, categories, text and times, with gaps. The first row alone would mislead about `b`."""
    frame = pd.DataFrame(mixed(rows, classes)).dropna(subset="y").reset_index(drop=True)
    frame["b"] = ["pending", *frame["b"][1:]]
    frame["city"] = frame["city"].astype("category")
    frame["note"] = [f"{SENTENCES[i % 2]} {i}" for i in range(len(frame))]
    frame["at"] = pd.date_range("2026-01-01", periods=len(frame), freq="5h", tz="Europe/Oslo")
    return frame.drop(columns="y"), frame["y"]


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.servers
@estimator_checks.parametrize_with_checks(
    [OnlineRegressor(), OnlineClassifier()], expected_failed_checks=lambda _: ORDER_MATTERS
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("kind", "classes"), KINDS)
def test_it_is_the_blend_that_learn_makes_of_a_file(tmp_path, kind, classes):
    X, y = table(400, classes)
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    summary = learn(tmp_path / "rows.csv", out=tmp_path / "run")
    model = kind().fit(X, y)
    assert model.digest_ == summary["digest"]
    assert model.predict(X).tolist() == load(tmp_path / "run").predict_many(X).tolist()


@pytest.mark.parametrize(("kind", "classes"), [pytest.param(*KINDS[0], marks=pytest.mark.servers), KINDS[1]])
def test_chunks_pickles_and_predictions_on_the_way_change_nothing(kind, classes):
    X, y = table(400, classes)
    weights = np.arange(1, len(y) + 1) % 4 / 2
    model, cuts = kind(), [0, 1, 2, 40, 99, 100, 101, 230, len(y)]
    for part in map(slice, cuts, cuts[1:]):
        model.partial_fit(X[part], y[part], sample_weight=weights[part])
        said = answers(model, X[:20])
        model = pickle.loads(pickle.dumps(model))
        assert np.isfinite(said).all() and np.array_equal(said, answers(model, X[:20]))
    whole = clone(model).fit(X, y, sample_weight=weights)
    assert model.digest_ == whole.digest_ != kind().fit(X, y).digest_
    assert np.array_equal(answers(model, X), answers(whole, X))


def test_an_array_may_be_filled_again_between_calls():
    X, y = datasets.make_regression(120, 1, random_state=0)
    model, rows, labels = OnlineRegressor(), np.empty((30, 1)), np.empty(30)
    for start in range(0, 120, 30):
        rows[:], labels[:] = X[start : start + 30], y[start : start + 30]
        model.partial_fit(rows, labels)
    assert model.digest_ == OnlineRegressor().fit(X, y).digest_


def test_small_tables_that_are_sorted_by_label_are_learnt_well():
    X, y = datasets.load_iris(return_X_y=True)
    assert cross_val_score(make_pipeline(StandardScaler(), OnlineClassifier()), X, y).mean() > 0.9
    assert OnlineClassifier(shuffle=False).fit(X, y).digest_ == OnlineClassifier().partial_fit(X, y).digest_
    X, y = datasets.load_diabetes(return_X_y=True)
    folds = KFold(3, shuffle=True, random_state=0)
    assert cross_val_score(OnlineRegressor(), X[y.argsort()], np.sort(y), cv=folds).mean() > 0.4


def test_a_real_stream_is_not_taken_for_sorted():
    random = np.random.default_rng(0)
    nearly = np.where(random.random(1000) < 0.01, 0, np.repeat([0, 1], 500))
    assert order.classes_are_sorted(nearly) and order.classes_are_sorted(np.repeat([0, 1], [990, 10]))
    assert order.numbers_are_sorted(np.repeat([3.0, 4.0, 5.0], 50))
    rare, streaks = random.random(1000) < 0.005, (random.random(1000) < 0.15).cumsum() % 2
    assert not any(map(order.classes_are_sorted, [rare, streaks, np.zeros(50), np.arange(50) == 49]))
    walk, growth = random.normal(size=1000).cumsum(), np.arange(1000) + 5 * random.normal(size=1000)
    assert not any(map(order.numbers_are_sorted, [walk, growth, np.zeros(50), np.ones(1)]))


def test_a_grid_search_chooses_among_models():
    X, y = datasets.make_friedman1(1500, 5, random_state=0)
    search = GridSearchCV(OnlineRegressor(), {"model": ["lms", ["lms", "gam"]]}, cv=2).fit(X, y)
    assert search.best_params_ == {"model": ["lms", "gam"]} and search.score(X, y) > 0.85


@pytest.mark.parametrize(
    "classes",
    [
        [True, False],
        [7, -1, 300],
        [2.0, 1.0],
        ["NA", "", "none"],
        ["1", "true", "+1", "1.0"],
        ["a", " a", "A"],
    ],
    ids=str,
)
def test_classes_come_back_as_they_were_given(classes):
    codes = np.random.default_rng(0).integers(len(classes), size=200)
    X, y = np.eye(len(classes))[codes], np.array(classes)[codes]
    model = OnlineClassifier().fit(X, y)
    assert model.classes_.tolist() == sorted(classes)
    assert model.predict(X).dtype == y.dtype and model.predict(X).tolist() == y.tolist()


def test_nullable_classes_keep_their_type_and_gaps_are_refused():
    y = pd.Series([True, False], dtype="boolean")
    assert OnlineClassifier().fit(np.eye(2), y).classes_.dtype == bool
    for gapped in (y.mask(y), ["a", None]):
        with pytest.raises(InputError, match="Every row needs a class"):
            OnlineClassifier().fit(np.eye(2), gapped)


def test_classes_may_be_declared_or_come_late():
    X = np.arange(4.0)[:, None]
    declared = OnlineClassifier().partial_fit(X, ["b"] * 4, classes=["c", "b", "a"])
    chances = declared.predict_proba(X)
    assert chances.tolist() == [[0, 1, 0]] * 4
    assert declared.predict(X).tolist() == ["b"] * 4
    with pytest.raises(InputError, match="'d' is not among the classes"):
        declared.partial_fit(X, ["a", "b", "c", "d"])
    assert declared.classes_.tolist() == ["a", "b", "c"]
    assert np.array_equal(declared.predict_proba(X), chances)
    open_ended = OnlineClassifier().partial_fit(X, ["b"] * 4)
    assert open_ended.predict_proba(X).tolist() == [[1.0]] * 4
    assert open_ended.partial_fit(X, ["a"] * 4).classes_.tolist() == ["a", "b"]


def test_columns_go_by_scikit_learns_rules():
    X, y = table(150)
    X = X.drop(columns="b")
    model = OnlineRegressor().fit(X, y)
    assert model.feature_names_in_.tolist() == list(X) and model.n_features_in_ == X.shape[1]
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert np.array_equal(model.predict(X.to_numpy()), model.predict(X))
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(X.rename(columns={"a": "A"}))
    for other in (pl.from_pandas(X), pl.from_pandas(X).lazy(), pa.record_batch(X)):
        assert OnlineRegressor().fit(other, y).digest_ == model.digest_


def test_a_column_is_declared_by_name_or_position():
    codes = np.random.default_rng(0).integers(30, size=600)
    X, y = pd.DataFrame({"noise": np.cos(np.arange(600)), "code": codes}), codes % 2
    named = OnlineRegressor("lms", categorical="code").fit(X, y)
    assert named.score(X, y) > 0.9 > 0.1 > OnlineRegressor("lms").fit(X, y).score(X, y)
    assert OnlineRegressor("lms", categorical=[1]).fit(X, y).digest_ == named.digest_


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"categorical": [2]}, "position from 0 to 1"),
        ({"text": "note"}, "no column 'note'"),
        ({"model": "ols"}, "batch job"),
        ({"model": "river:linear_model.LinearRegression"}, "none of River's"),
        ({"max_features": 0}, "max-features"),
        ({"shuffle": "yes"}, "shuffle is"),
    ],
)
def test_bad_arguments_are_named_and_leave_it_unfitted(arguments, message):
    model = OnlineRegressor(**arguments)
    with pytest.raises(InputError, match=message):
        model.fit(np.eye(2), [1, 2])
    with pytest.raises(NotFittedError):
        model.predict(np.eye(2))


def test_a_call_with_an_unusable_row_teaches_nothing():
    X, y = table(150)
    model = OnlineRegressor().fit(X, y)
    before = model.digest_
    with pytest.raises(InputError, match=r"Row 1 cannot be used.*'note'"):
        model.partial_fit(X[:2].assign(note=["short", "long " * 30_000]), y[:2])
    with pytest.raises(InputError, match="sample_weight"):
        model.partial_fit(X[:2], y[:2], sample_weight=[1, -1])
    assert model.digest_ == before


def test_without_scikit_learn_the_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "stream_learn.sklearn")
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    with pytest.raises(ImportError, match="the `sklearn` extra"):
        import stream_learn.sklearn  # noqa: F401


@pytest.mark.servers
@pytest.mark.parametrize(("kind", "classes"), KINDS)
def test_mlflow_saves_it_and_another_process_loads_it(tmp_path, monkeypatch, kind, classes):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    import mlflow.sklearn

    X, y = table(300, classes)
    X = X.drop(columns="b")
    model, needs = kind().fit(X, y), ["stream-learn-pipeline[sklearn]"]
    trusted = [f"stream_learn.sklearn.{kind.__name__}"]
    mlflow.sklearn.save_model(model, tmp_path / "skops", skops_trusted_types=trusted, pip_requirements=needs)
    mlflow.sklearn.save_model(
        model, tmp_path / "pickle", serialization_format="cloudpickle", pip_requirements=needs
    )
    for name in ("skops", "pickle"):
        loaded = mlflow.sklearn.load_model(str(tmp_path / name))
        assert loaded.partial_fit(X, y).digest_ == kind().fit(X, y).partial_fit(X, y).digest_
    serving = (
        "import sys, mlflow.pyfunc, pandas; "
        "said = mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.read_pickle(sys.stdin.buffer)); "
        "print(said.tolist())"
    )
    done = subprocess.run(
        [sys.executable, "-c", serving, tmp_path / "skops"], input=pickle.dumps(X), stdout=subprocess.PIPE
    )
    assert done.stdout.decode().strip() == str(model.predict(X).tolist())


def test_a_category_of_numbers_is_no_amount():
    codes = np.arange(300) % 20
    X, y = pd.DataFrame({"zone": pd.Categorical(codes)}), codes * 7 % 5
    texts = pl.DataFrame({"zone": codes.astype(str)}, {"zone": pl.Categorical})
    for frame in (X, X.set_axis([5], axis=1), pa.table(X), texts):
        assert OnlineRegressor("lms").fit(frame, y).score(frame, y) > 0.99
    assert OnlineRegressor("lms", numeric="zone").fit(X, y).score(X, y) < 0.2


def test_cells_that_count_as_missing_are_named(caplog):
    X = pd.DataFrame({"price": [*range(150), "sold out"]})
    model = OnlineRegressor("lms").fit(X, np.arange(151))
    model.predict(pd.DataFrame({"price": ["on request", "gone"]}))
    assert caplog.messages == [
        f"'price' has {cells} unlike its first rows. Those count as missing."
        for cells in ("1 cell", "2 cells")
    ]
