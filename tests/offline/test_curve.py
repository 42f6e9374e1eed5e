import numpy as np
import pytest

from stream_learn.base.errors import InputError
from stream_learn.offline import restore
from tests.offline import public
from tests.offline.fitting import by_python, fit, predicted, rows_of

SOLVERS = ["lm", "gradient", "conjugate", "newton", "line", "anneal"]
ROOT = rows_of([0.5, 2.5, 3, 2, 3], x=[0.5, 1, 2, 3, 3])
X = np.linspace(0, 4, 30)
DECAY = rows_of(300 * np.exp(-0.7 * X) * np.random.default_rng(0).lognormal(0, 0.01, 30), x=X)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_finds_the_worked_value_and_a_decay(solver):
    spec = f"curve:solver={solver},iterations=300"
    summary = fit(spec, ROOT, formula="sqrt(w + x)", start={"w": 1}).summary()
    assert summary["coefficients"]["w"] == pytest.approx(2.8059398608, abs=1e-9 if solver == "lm" else 1e-6)
    assert summary["converged"]
    summary = fit(spec, DECAY, formula="a*exp(-k*x)", start={"a": 100, "k": 1}).summary()
    assert summary["coefficients"] == pytest.approx({"a": 300, "k": 0.7}, rel=0.01)
    assert summary["converged"]


def test_nist(public_data):
    for name, problem, rows in public.nist(public_data, "nonlinear"):
        for start in ("start1", "start2"):
            summary = public.fit_nonlinear(problem, rows, start)
            assert summary["converged"], name
            assert public.digits(list(summary["coefficients"].values()), problem["params"]) > 6, name
            if name != "Lanczos1":  # its residuals are the rounding of its labels
                assert public.digits(list(summary["standard_errors"].values()), problem["param_sd"]) > 5, name


def test_annealing_leaves_a_local_minimum():
    rows, request = rows_of(np.sin(5 * X), x=X), {"formula": "sin(w*x)", "start": {"w": 1}}
    assert fit("curve", rows, **request).summary()["noise"] > 0.5
    assert fit("curve:solver=anneal", rows, **request).summary()["coefficients"]["w"] == pytest.approx(5)


def test_a_line_has_the_errors_and_intervals_of_ols():
    rows = rows_of(DECAY.y, 1 + X, x=X)
    line, closed = fit("curve", rows, formula="a + b*x", start={"a": 0, "b": 0}), fit("ols", rows)
    errors = [list(each.summary()["standard_errors"].values()) for each in (line, closed)]
    assert errors[0] == pytest.approx(errors[1])
    assert restore(*line.dump()).predict(rows).upper == pytest.approx(closed.predict(rows).upper)


def test_a_transformed_label_is_predicted_in_its_own_units():
    fitted = fit("curve", DECAY, formula="log(dose) = a - k*x", start={"a": 1, "k": 1})
    prediction = fitted.predict(DECAY)
    assert prediction.values[:, 0] == pytest.approx(DECAY.y, rel=0.05)
    assert prediction.values[:, 0] == pytest.approx(by_python(fitted.summary()["formula"], x=X), rel=1e-14)
    assert (prediction.lower < prediction.values[:, 0]).all()


def test_outside_its_domain_a_formula_gives_no_prediction_and_says_so(caplog):
    fitted = fit("curve", rows_of(np.log([1, 2, 3]), a=[1, 2, 3]), formula="b*log(a)", start={"b": 2})
    np.testing.assert_allclose(predicted(fitted, a=[-1, np.e]), [np.nan, 1])
    assert "1 row(s) have no prediction" in caplog.text


def test_levels_may_be_used_and_rows_with_gaps_are_left_out(caplog):
    rows = rows_of([1, 2, 9, 5], x=[1, 2, 3, np.nan], city=["a", "a", "b", "b"])
    summary = fit("curve", rows, formula='x*(p + q*col["city=b"])', start={"p": 0, "q": 0}).summary()
    assert summary["coefficients"] == pytest.approx({"p": 1, "q": 2})
    assert "1 row(s) were left out" in caplog.text


@pytest.mark.parametrize(
    ("spec", "formula", "why"),
    [("curve:iterations=2", "a*exp(-b*x)", "after"), ("curve", "a*b*x", "do not determine b")],
)
def test_no_convergence_is_reported(spec, formula, why, caplog):
    assert not fit(spec, DECAY, formula=formula, start={"a": 1, "b": 3}).summary()["converged"]
    assert "has not converged" in caplog.text
    assert why in caplog.text


@pytest.mark.parametrize(
    ("formula", "start", "message"),
    [
        (None, {}, "needs a formula"),
        ("a*x + b", {"a": 1}, "'b' is not a column"),
        ("a*x", {"a": 1, "c": 1}, "--start c"),
        ("a*x", {"a": np.nan}, "finite"),
        ("sqrt(a - x)", {"a": 1}, "undefined on 3"),
        ("sin(y) = a*x", {"a": 1}, "Left of"),
        ("a + b + c + d + e + f", dict.fromkeys("abcdef", 1), "cannot settle"),
    ],
)
def test_wrong_usage(formula, start, message):
    with pytest.raises(InputError, match=message):
        fit("curve", ROOT, formula=formula, start=start)
