import numpy as np
import pytest

from tests.offline.fitting import by_python, fit, predicted, rows_of
from tests.offline.public import CENTRED, LAWS, REAL, as_simple_as, held_out, law_rows, rmse
from tests.support import sampled

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SLOW = ("a*b/(4 + b)", "10*sin(pi*a*b)", "sin(a)*sin(b)")  # laws that are left to the benchmark


@pytest.mark.parametrize("law", sampled([law for law in LAWS if not law.startswith(SLOW)], 3))
def test_a_law_is_recovered_with_no_needless_term(law):
    fitted, fresh = fit("gmdh", law_rows(law, LAWS[law])), law_rows(law, LAWS[law], seed=1, noise=0)
    assert as_simple_as(law, fitted)
    assert rmse(fitted, fresh) < 0.001 * fresh.y.std()
    assert fitted.predict(fresh).values[:, 0] == pytest.approx(
        by_python(fitted.summary()["formula"], **fresh.numbers)
    )


@pytest.mark.parametrize("seed", range(5))
def test_noise_gives_no_term(seed):
    noise = np.random.default_rng(100 + seed).normal(size=2000)
    assert fit("gmdh", rows_of(noise, **law_rows("a", seed=seed).numbers)).summary()["coefficients"] == {}


def test_a_law_holds_beyond_its_grid():
    a, b = (grid.ravel() for grid in np.meshgrid([-1, 0, 1, 2], [-1, 0, 1, 2]))
    fitted = fit("gmdh", rows_of(1 + 2 * a * b, a=a, b=b))
    assert fitted.terms() == ["a*b"]
    assert predicted(fitted, a=[3, 100], b=[3, 100]) == pytest.approx([19, 20001])
    assert by_python(fitted.summary()["formula"], a=3, b=3) == pytest.approx(19)


@pytest.mark.parametrize(("law", "far"), [("log(a)", -1), ("1/a", 0), ("1/a", 1e-9), ("exp(a)", 900)])
def test_where_the_formula_fails_a_point_near_the_fitted_ones_answers(law, far, caplog):
    rows = law_rows(law, names="a")
    fitted, nearest = fit("gmdh", rows), np.clip(far, rows.numbers["a"].min(), rows.numbers["a"].max())
    said = predicted(fitted, a=[far])
    assert said == pytest.approx(predicted(fitted, a=[nearest]), abs=0.26 * np.ptp(rows.y))
    assert said == pytest.approx(by_python(fitted.summary()["formula"], a=far))
    assert caplog.text.count("1 row(s) lie where") == 1


@pytest.mark.parametrize("law", ["a*exp(-0.7*b)", "a**0.7*b**0.3", "a*exp(-(b - 2.5)**2)"])
def test_fitted_constants_are_written_plainly(law):
    assert fit("gmdh", law_rows(law, noise=0, size=300, names="ab")).terms() == [law]


def test_a_rare_level_and_a_rare_class_may_be_absent_from_the_screened_rows():
    rows = law_rows("a", size=12_000, names="a")
    rare = np.arange(len(rows)) < 2
    for seed in range(3):
        spec, city = f"gmdh:seed={seed}", np.where(rare, "Oslo", "Rome")
        fitted = fit(spec, rows_of(np.where(rare, "yes", "no"), city=city, **rows.numbers))
        assert fitted.predict(rows_of(a=[2, 2], city=["Oslo", "Rome"])).values.argmax(axis=1).tolist() == [
            0,
            1,
        ]


def test_a_time_stamp_is_centred():
    t = np.arange(50.0)
    assert predicted(fit("gmdh", rows_of(t**2, t=1.7e9 + t)), t=[1.7e9 + 50]) == pytest.approx(2500)


def test_a_slope_for_one_level():
    a, city = law_rows("a").numbers["a"], np.tile(["Oslo", "Rome", "Bern", "Graz"], 500)
    assert fit("gmdh", rows_of(np.log(a) * (city == "Oslo"), a=a, city=city)).terms() == [
        'col["city=Oslo"]*log(a)'
    ]


def test_classes_that_no_line_separates():
    rows = law_rows("a*b", CENTRED)
    fitted = fit("gmdh", rows_of(np.where(rows.y > 0, "yes", "no"), **rows.numbers))
    assert np.mean((fitted.predict(rows).values[:, fitted.classes.index("yes")] > 0.5) == (rows.y > 0)) > 0.95


def test_a_triple_is_found_among_many_inputs_with_progress_shown():
    names, lines = [f"x{j}" for j in range(150)], []
    rows = law_rows("x7*x80*x99 + x3/2", dict.fromkeys(names, (-1, 1)), names=names)
    fitted = fit("gmdh", rows, progress=lines.append)
    assert fitted.terms() == ["x7*x80*x99"]
    assert lines[0].startswith("round 0: 1 terms")


@pytest.mark.parametrize(("name", "bar"), REAL.items())
def test_real_data_is_fitted_as_well_as_by_a_plain_greedy_search(public_data, name, bar):
    train, test = held_out(public_data, name)
    assert rmse(fit("gmdh", train), test) < 1.02 * bar
