"""What must hold for every method in the registry."""

import json
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from stream_learn.base.errors import InputError
from stream_learn.base.spec import Spec
from stream_learn.offline import JOBS, restore, start
from tests.offline.fitting import fit, predicted, rows_of

SMALL = {
    "gmdh": "gmdh:rounds=1",
    "pursuit": "pursuit:terms=2",
    "cascade": "cascade:units=3",
    "rbf": "rbf:centres=32",
}
GENERAL = [SMALL.get(kind, kind) for kind in JOBS if kind != "curve"]
OPTIONS = sorted({field for method in JOBS.values() for field in method.__struct_fields__})
every_method = pytest.mark.parametrize("spec", GENERAL)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def mixed(size=400, seed=0, classes=0):
    random = np.random.default_rng(seed)
    a, b, city = random.normal(size=size), random.uniform(1, 5, size), random.choice(["x", "y", None], size)
    y = a + b + 2 * (city == "x") + 0.1 * random.normal(size=size)
    a[random.random(size) < 0.03] = np.nan
    if classes:
        y = np.array(["low", "mid", "high"])[np.digitize(y, [3, 4.5][: classes - 1])].tolist()
    return rows_of(y, random.uniform(0.5, 2, size), a=a, b=b, city=city, same=np.ones(size))


@every_method
def test_numbers_categories_and_gaps(spec):
    fresh = mixed(seed=1)
    errors = fit(spec, mixed()).predict(fresh).values[:, 0] - fresh.y
    assert np.sqrt(np.mean(errors**2)) < 0.4


@every_method
@pytest.mark.parametrize("classes", [2, 3])
def test_classes_get_probabilities(spec, classes):
    fresh = mixed(seed=1, classes=classes)
    prediction = fit(spec, mixed(classes=classes)).predict(fresh)
    truth = [prediction.classes.index(name) for name in fresh.y.text().to_pylist()]
    assert prediction.values.sum(axis=1) == pytest.approx(1)
    assert np.mean(prediction.values.argmax(axis=1) == truth) > 0.7
    assert -np.log(prediction.values[np.arange(len(fresh)), truth]).mean() < 0.55 * np.log(classes)


@every_method
def test_batch_cuts_and_unlabelled_rows_change_nothing(spec):
    rows, spec = mixed(), f"{spec}{',' if ':' in spec else ':'}sample=90"
    pieces = [rows[:1], rows_of(a=[1e9], other=[1.0]), rows[1:250], rows[250:250], rows[250:]]
    np.testing.assert_array_equal(
        fit(spec, *pieces).predict(rows).values, fit(spec, rows).predict(rows).values
    )


@every_method
@pytest.mark.parametrize("classes", [0, 3])
def test_a_stored_model_predicts_the_same(spec, classes):
    rows = mixed(150, classes=classes)
    fitted = fit(spec, rows)
    if not fitted.storable:
        with pytest.raises(InputError, match="cannot be saved"):
            fitted.dump()
        return
    meta, arrays = fitted.dump()
    again = restore(json.loads(json.dumps(meta, allow_nan=False)), arrays)
    assert all(array.dtype == np.float64 for array in arrays.values())
    assert again.summary() == fitted.summary()
    np.testing.assert_equal(vars(again.predict(rows)), vars(fitted.predict(rows)))


@pytest.mark.parametrize("spec", [spec for spec in GENERAL if spec != "boosting"])
def test_time_stamps_and_collinear_columns_are_extrapolated(spec):
    stamped = fit(spec, rows_of([5, 8, 11, 14], t=1.7e9 + np.arange(4)))
    assert predicted(stamped, t=[1.7e9 + 4]) == pytest.approx(17)
    collinear = fit(spec, rows_of([3, 6, 9], a=[1, 2, 3], b=[2, 4, 6]))
    assert predicted(collinear, a=[4], b=[8]) == pytest.approx(12)


@pytest.mark.parametrize("spec", [spec for spec in GENERAL if spec != "boosting"])
def test_a_new_level_counts_as_the_usual_mix_and_not_as_the_first_or_a_gap(spec):
    y = np.tile([10, 20, 20, 20, 90], 20) + 0.1 * np.random.default_rng(0).normal(size=100)
    fitted = fit(spec, rows_of(y, city=["a", "b", "b", "b", None] * 20))
    assert predicted(fitted, city=["a", "new", None]) == pytest.approx([10, 17.5, 90], abs=0.1)


@every_method
def test_no_rows_one_row_and_a_constant_target(spec):
    with pytest.raises(InputError, match="no labelled rows"):
        fit(spec, rows_of(a=[1.0]))
    for rows in (rows_of([7], a=[1]), rows_of([7] * 40, a=np.arange(40)), rows_of([6, 8] * 20)):
        fitted = fit(spec, rows)
        assert predicted(fitted, a=[3, 100]) == pytest.approx(7)
        json.dumps(fitted.summary(), allow_nan=False)
    only = fit(spec, rows_of(["yes"] * 20, a=np.arange(20))).predict(rows_of(a=[1]))
    assert (only.classes, only.values.tolist()) == (("yes",), [[1]])


@every_method
@pytest.mark.parametrize("size", [2, 3, 5, 13])
def test_few_rows_and_strange_rows_give_finite_predictions(spec, size):
    fitted = fit(spec, mixed(size))
    assert np.isfinite(predicted(fitted, a=[1e6, np.nan], city=["new", None])).all()
    assert fitted.predict(mixed()[:0]).values.shape == (0, 1)


@every_method
def test_values_that_would_overflow_are_refused(spec):
    with pytest.raises(InputError, match="value of a is beyond"):
        fit(spec, rows_of([1, 2], a=[1, 1e200]))


@pytest.mark.parametrize("spec", ["ols", "gmdh:rounds=1"])
def test_width_is_bounded(spec, caplog, monkeypatch):
    monkeypatch.setattr("stream_learn.offline.inputs.MAX_INPUTS", 300)
    y = np.arange(1000.0)
    fitted = fit(spec, rows_of(y, a=y, id=[f"row{i}" for i in range(1000)]))
    assert len(fitted.summary()["coefficients"]) <= 257
    assert caplog.text.count("id has too many levels") == 1
    fitted = fit(spec, *(rows_of([i], **{f"f{i}": [1.0]}) for i in range(400)))
    assert not any("f399" in name for name in fitted.summary()["coefficients"])
    assert caplog.text.count("Only the first 300 columns") == 1


def test_a_fit_keeps_to_one_thread_and_gives_the_others_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    rows, during = rows_of([1, 2, 4], a=[1, 2, 3]), set()
    fit("ols", rows)  # which loads every library
    with threadpool_limits(2):
        fit("gmdh", rows, progress=lambda _: during.update(threads()))
        assert (during, threads()) == ({1}, {2})


def test_the_sample_is_drawn_from_the_whole_stream():
    order = np.arange(100_000.0)
    summary = fit("gmdh:sample=1000", *(rows_of(part) for part in np.split(order, 50))).summary()
    assert (summary["rows"], summary["rows_sampled"]) == (100_000, 1000)
    assert summary["intercept"] == pytest.approx(50_000, abs=3000)


def test_format_1_stays_readable():
    model = {"type": "sum", "terms": ["log(a)"], "weights": "w", "fills": {"a": 1.0}}
    meta = {"format": 1, "model": model, "summary": {}, "classes": None, "sharpness": None}
    assert predicted(restore(meta, {"w": np.array([[1.0], [2.0]])}), a=[np.e, np.nan]).tolist() == [3, 1]
    with pytest.raises(InputError, match="damaged"):
        restore(meta, {})
    with pytest.raises(InputError, match="format 2"):
        restore(meta | {"format": 2}, {})


def test_wrong_usage_is_refused_before_any_row(monkeypatch):
    with pytest.raises(InputError, match="belong to --model curve"):
        start(Spec.parse("ols"), "regression", formula="a*x")
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(InputError, match="pip install scikit-learn"):
        start(Spec.parse("boosting"), "regression")


@settings(max_examples=300)
@given(
    st.text()
    | st.builds(
        "{}:{}={}".format,
        st.sampled_from(list(JOBS)),
        st.sampled_from(OPTIONS) | st.text(),
        st.text() | st.integers() | st.floats() | st.sampled_from(["true", "null", "\ud800"]),
    )
)
def test_any_spec_is_built_or_refused(text):
    try:
        method = Spec.parse(text).build(JOBS)
    except InputError:
        return
    assert isinstance(method, JOBS[text.partition(":")[0].strip()])
