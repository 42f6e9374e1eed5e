import numpy as np
import pytest

from tests.offline.fitting import fit, predicted, rows_of
from tests.offline.public import held_out, law_rows, rmse

LAWS = {
    "rbf": "exp(-(a - 3)**2 - (b - 3)**2)",
    "additive": "sin(2*a) + log(b)",
    "pursuit:terms=3": "sin(a - 2*b + c)",
    "cascade:units=8": "tanh(2*a - 2*b) - tanh(c + a - 6)",
}


@pytest.mark.parametrize(("spec", "law"), LAWS.items())
def test_each_fits_its_own_kind_of_function(spec, law):
    fitted = fit(spec, law_rows(law, noise=0.1, size=800, names="abc"))
    fresh = law_rows(law, seed=1, noise=0.1, names="abc")
    assert rmse(fitted, fresh) < 0.15 * fresh.y.std()
    assert fitted.summary()["cv_rmse"] == pytest.approx(rmse(fitted, fresh), rel=0.3)


@pytest.mark.parametrize("spec", LAWS)
def test_cross_validation_keeps_noise_out(spec):
    random, columns = np.random.default_rng(5), law_rows("a", size=600).numbers
    fitted = fit(spec, rows_of(random.normal(size=600), **columns))
    assert fitted.predict(law_rows("a", seed=1)).values.std() < 0.15


def test_a_spline_goes_straight_on_beyond_its_knots():
    fitted = fit("additive", law_rows("a**2", noise=0, names="a"))
    assert np.diff(predicted(fitted, a=[5, 6, 7])) == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("spec", ["rbf", "additive", "pursuit", "cascade"])
def test_each_clearly_beats_ols_on_real_data(public_data, spec):
    train, test = held_out(public_data, "concrete")
    assert rmse(fit(spec, train), test) < 0.65 * rmse(fit("ols", train), test)
