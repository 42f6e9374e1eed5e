import numpy as np
import pytest

from stream_learn.base.errors import InputError
from tests.offline.fitting import by_python, fit, predicted, rows_of
from tests.offline.public import law_rows

ROWS = law_rows("3*a - b + 1000", noise=0.3, size=300)
every_solver = pytest.mark.parametrize("solver", ["gradient", "momentum", "conjugate", "newton"])


@every_solver
def test_a_linear_unit_reaches_the_closed_form(solver):
    summary, closed = fit(f"descent:solver={solver}", ROWS).summary(), fit("ols", ROWS).summary()
    assert summary["converged"]
    assert summary["coefficients"] == pytest.approx(closed["coefficients"], abs=1e-5)
    assert summary["train_rmse"] == pytest.approx(summary["closed_form_train_rmse"])


@every_solver
def test_a_sigmoid_unit_finds_its_weights(solver):
    rows = law_rows("1/(1 + exp(-(2*a - b - 3)))", noise=0, size=300, names="ab")
    fitted = fit(f"descent:solver={solver},unit=sigmoid", rows)
    assert fitted.summary()["coefficients"] == pytest.approx({"a": 2, "b": -1})
    assert fitted.summary()["converged"]
    assert predicted(fitted, **rows.numbers) == pytest.approx(
        by_python(fitted.summary()["formula"], **rows.numbers)
    )


def test_one_step_at_a_fixed_rate_is_the_textbook_rule():
    rows = rows_of([-3, -1, 1, 3], x=[-1, -1, 1, 1])  # already standardised, and Σδx = 8 at w = 0
    assert fit("descent:rate=0.01,iterations=1", rows).summary()["coefficients"]["x"] == pytest.approx(0.08)


def test_better_solvers_take_fewer_iterations_in_a_narrow_valley():
    a, b = ROWS.numbers["a"], ROWS.numbers["b"]
    rows = rows_of(ROWS.y, a=a, near=a + b / 10)
    specs = [f"descent:solver={solver}" for solver in ("newton", "momentum", "gradient")]
    newton, momentum, gradient = (fit(spec, rows).summary()["iterations"] for spec in specs)
    assert newton < momentum < gradient


def test_too_high_a_rate_is_reported(caplog):
    fitted = fit("descent:rate=10", ROWS)
    assert not fitted.summary()["converged"]
    assert np.isfinite(fitted.predict(ROWS).values).all()
    assert "Lower the rate" in caplog.text


def test_a_sigmoid_cannot_reach_large_labels():
    with pytest.raises(InputError, match="from 0 to 1"):
        fit("descent:unit=sigmoid", ROWS)
