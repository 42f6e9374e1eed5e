import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from scipy import stats

from stream_learn.base.errors import InputError
from stream_learn.base.spec import Spec
from stream_learn.offline import start
from stream_learn.offline.ols.method import BLOCK
from tests.offline import public
from tests.offline.fitting import by_python, fit, predicted, rows_of


def test_worked_values():
    through_origin = fit("ols:intercept=false", rows_of([1, 2.2, 2, 1.9, 3.1], x=[1, 3, 2, 1.5, 4])).summary()
    assert through_origin["coefficients"] == {"x": pytest.approx(0.8325581395, abs=1e-10)}
    assert through_origin["intercept"] == 0

    plane = fit("ols", rows_of([16, 17, 20], x1=[2, 3, 5], x2=[4, 4, 5])).summary()
    assert plane["short_formula"] == "10 + 1*x1 + 1*x2"

    rows = rows_of([0.5, 1, 1, 3, 2], 1 / np.array([4, 1, 0.25, 4, 0.25]), x=[0.5, 1, 2, 2, 3])
    assert fit("ols:intercept=false", rows).summary()["coefficients"]["x"] == pytest.approx(
        0.6393063584, abs=1e-10
    )


def test_nist(public_data):
    for name, problem, rows in public.nist(public_data, "linear"):
        found, errors = public.fit_linear(problem, rows)
        assert public.digits(found, problem["params"]) > 8, name
        assert errors == pytest.approx(problem["param_sd"], rel=1e-8, abs=1e-7 * (not problem["rss"])), name
        streamed, _ = public.fit_linear(problem, rows[np.tile(np.arange(len(rows)), 1000)])
        assert public.digits(streamed, problem["params"]) > 7, name


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_time_stamps(degree):
    fitted = fit(f"ols:degree={degree}", rows_of([5, 8, 11, 14], t=1.7e9 + np.arange(4)))
    assert predicted(fitted, t=[1.7e9 + 4]) == pytest.approx(17, abs=1e-10)
    assert by_python(fitted.summary()["formula"], t=1.7e9 + 4) == pytest.approx(17, abs=1e-10)


def test_collinear_columns_are_named(caplog):
    fitted = fit("ols", rows_of([3, 6, 9], a=[1, 2, 3], b=[2, 4, 6]))
    assert predicted(fitted, a=[4], b=[8]) == pytest.approx(12)
    assert fitted.summary()["collinear"] == {"b": ["a"]}
    assert "b (with a)" in caplog.text


def test_a_copy_that_differs_only_by_rounding_is_collinear():
    a = np.random.default_rng(0).normal(size=50)
    assert fit("ols", rows_of(a, a=a, t=1.7e9 + a / 3)).summary()["collinear"] == {"t": ["a"]}


def test_levels_and_gaps_have_named_coefficients(caplog):
    rows = rows_of(
        [3, 5, 17, 19, 50], temp=[1, 2, 3, 4, np.nan], city=["Bern", "Bern", "Oslo", "Oslo", "Bern"]
    )
    summary = fit("ols", rows).summary()
    assert summary["coefficients"] == pytest.approx(
        {"temp": 2, "temp=missing": 49, "city=Oslo": 10, "city=Bern": 0}
    )
    assert summary["short_formula"] == '1 + 2*temp + 49*col["temp=missing"] + 10*col["city=Oslo"]'
    assert not caplog.text


def test_products_and_the_formula():
    a, b = (grid.ravel() for grid in np.meshgrid([-1, 0, 1, 2], [-1, 0, 1, 2]))
    fitted = fit("ols:degree=2", rows_of(1 + 2 * a * b, a=a, b=b))
    assert list(fitted.summary()["coefficients"]) == ["a", "b", "a**2", "a*b", "b**2"]
    assert [
        *predicted(fitted, a=[3], b=[3]),
        by_python(fitted.summary()["formula"], a=3, b=3),
    ] == pytest.approx([19, 19])
    assert "a*b" not in fit("ols:degree=2,interactions=false", rows_of(a, a=a, b=b)).summary()["coefficients"]


def test_a_derived_column_is_spelt_out_in_the_formula():
    summary = fit("ols", rows_of([3, 5, 7], **{"a + b": [1, 2, 3]}), derived=["a + b"]).summary()
    assert (summary["short_formula"], list(summary["coefficients"])) == ("1 + 2*(a + b)", ["a + b"])


@pytest.mark.parametrize("ridge", [0, 30])
def test_errors_and_intervals_match_the_textbook(ridge):
    random = np.random.default_rng(0)
    a, b, weight = random.normal(5, 1, 40), random.normal(size=40), random.uniform(1, 3, 40)
    y = a - b + random.normal(size=40)
    fitted = fit(f"ols:ridge={ridge}", rows_of(y, weight, a=a, b=b))
    x = np.column_stack([np.ones(40), a, b])
    inverse = np.linalg.inv(x.T * weight @ x + np.diag([0, ridge, ridge]))
    w = inverse @ (x.T * weight) @ y
    variance = weight @ (y - x @ w) ** 2 / 37
    covariance = variance * inverse @ (x.T * weight @ x) @ inverse
    half = stats.t.ppf(0.95, 37) * np.sqrt(variance * np.mean(1 / weight) + np.diag(x @ covariance @ x.T))

    summary, prediction = fitted.summary(), fitted.predict(rows_of(a=a, b=b))
    assert [summary["intercept"], *summary["coefficients"].values()] == pytest.approx(w)
    assert list(summary["standard_errors"].values()) == pytest.approx(np.sqrt(np.diag(covariance)))
    assert summary["noise"] == pytest.approx(np.sqrt(variance))
    assert np.array([prediction.lower, prediction.upper]) == pytest.approx(
        np.array([x @ w - half, x @ w + half])
    )


def test_cross_validation_sees_overfitting():
    random = np.random.default_rng(0)
    rows = rows_of(random.normal(size=400), **{f"x{j}": random.normal(size=400) for j in range(160)})
    assert fit("ols", rows).summary()["cv_rmse"] == pytest.approx(
        np.sqrt(2), rel=0.15
    )  # 1 + p/(n - p) at n = 2p


def test_columns_levels_and_classes_may_come_late():
    random, size = np.random.default_rng(0), 3 * BLOCK
    late = np.arange(size) > 1.5 * BLOCK
    a = np.where(late & (random.random(size) < 0.1), np.nan, random.normal(3, 1, size))
    b = np.where(late, random.normal(2, 1, size), np.nan)
    city = np.where(late, random.choice(["p", "q"], size), None)
    label = np.where(late & (b > 3), "new", np.where(a + random.normal(size=size) > 3, "up", "down"))
    whole = rows_of(label.tolist(), a=a, b=b, city=city)
    fitted = fit("ols:degree=2", rows_of(label[:999].tolist(), a=a[:999]), whole[999:])

    a0, b0 = np.nan_to_num(a), np.nan_to_num(b)
    columns = {"a": a0, "b": b0, "a=missing": np.isnan(a), "b=missing": ~late, "city=q": city == "q"}
    x = np.column_stack([np.ones(size), *columns.values(), a0**2, a0 * b0, b0**2])
    expected = x @ np.linalg.lstsq(x, label[:, None] == fitted.classes)[0]
    for name, scores in zip(fitted.classes, expected.T, strict=True):
        formula = fitted.summary()["per_class"][name]["formula"]
        np.testing.assert_allclose(by_python(formula, **columns), scores, atol=1e-9)
    np.testing.assert_array_equal(fitted.predict(whole).values.argmax(axis=1), expected.argmax(axis=1))


@pytest.mark.parametrize(("positive", "described", "slope"), [(0, "yes", -0.4), (1, "no", 0.4)])
def test_two_classes_are_described_by_the_positive_one(positive, described, slope):
    summary = fit(
        "ols", rows_of(["yes", "yes", "no", "no"], a=[0, 1, 2, 3]), positive=lambda _: positive
    ).summary()
    assert (summary["class"], summary["coefficients"]["a"]) == (described, pytest.approx(slope))


def test_memory_does_not_grow_with_the_rows():
    job, rows = start(Spec.parse("ols:sample=100"), "regression"), public.law_rows("a + b", size=BLOCK)
    job.add(rows)
    tracemalloc.start()
    for _ in range(100):
        job.add(rows[np.arange(BLOCK)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * BLOCK * 7 * 8


def test_too_many_terms_are_refused():
    with pytest.raises(InputError, match="Lower the degree"):
        fit("ols:degree=20", public.law_rows("a"))


def test_more_columns_than_rows_take_a_few_decompositions_and_show_progress(monkeypatch):
    deletions, delete = [], scipy.linalg.qr_delete
    monkeypatch.setattr(scipy.linalg, "qr_delete", lambda *a, **k: deletions.append(1) or delete(*a, **k))
    x, lines = np.random.default_rng(0).normal(size=(1000, 50)), []
    rows = rows_of(x[0], **{f"x{j}": column for j, column in enumerate(x)})
    fitted = fit("ols", rows, progress=lines.append)
    assert fitted.predict(rows).values[:, 0] == pytest.approx(rows.y)
    assert (len(fitted.summary()["collinear"]), len(deletions)) == (1001 - 50, 6)
    assert (lines[0], lines[-1]) == ("solving for 1,001 weights", "cross-validating, fold 5 of 5")
