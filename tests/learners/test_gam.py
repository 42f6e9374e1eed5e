"""`gam` against dense algebra on all the rows, and on streams whose truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag

from stream_learn import compare, learn
from stream_learn.base.errors import InputError
from stream_learn.encoding.encoded import ENTRY
from stream_learn.learners.parts.additive import algebra, basis, choosing, moving, solving, sums
from stream_learn.learners.parts.additive.basis import NUMBER
from tests.learners.playing import answers, played, rmse
from tests.support import line, mixed, new_run, write_csv

KNOTS = np.array([0.0, 0.2, 0.5, 0.7, 1.0])
COARSE = np.array([0.0, 0.5, 1.0])


def hats(values, knots):
    return np.column_stack([np.interp(values, knots, one) for one in np.eye(len(knots))])


def design(X, knots=KNOTS, coarse=COARSE):
    pair = hats(X[:, 0], coarse)[:, :, None] * hats(X[:, 1], coarse)[:, None, :]
    return np.column_stack([np.ones(len(X)), *(hats(it, knots) for it in X.T), pair.reshape(len(X), -1)])


def choice(knots=KNOTS, coarse=COARSE):
    columns = {
        -slot: choosing.GamColumn(-slot, NUMBER, knots, coarse, np.array([slot]), np.zeros(1))
        for slot in (1, 2)
    }
    return choosing.ChosenTerms(columns, [(-1, -2)])


def summed(X, y, scores):
    """The parts' state after these rows, with two numbers and their pair."""
    state = basis.init(4) | sums.init(4, 1)
    functions, totals = basis.bind(state), sums.bind(state)
    moving.move(functions, totals, choice())
    x = np.zeros(2, ENTRY)
    x["slot"] = 1, 2
    for x["raw"], label, score in zip(X, y, scores, strict=True):
        count = basis.expand(functions, x, 0.0)
        sums.add(totals, functions, count, np.array([score]), np.array([label - score]), 1.0)
    return functions, totals


def surface(rows):
    random = np.random.default_rng(0)
    X = random.random((rows, 2))
    truth = np.sin(4 * X[:, 0]) + 3 * X[:, 0] * X[:, 1]
    return X, truth + 0.1 * random.normal(size=rows), truth


def test_the_solution_is_that_of_penalised_least_squares_on_all_rows():
    X, y, _ = surface(150)
    functions, totals = summed(X, y, np.arange(150.0))
    dense = design(X)
    np.testing.assert_allclose(algebra.Equations(totals.products, 20).matrix, dense.T @ dense, atol=1e-12)

    each = []
    for first, second, start, stop, *_ in functions.terms[:3].tolist():
        slope, rest = solving.penalty_of(functions, first, second, dense.sum(axis=0)[start:stop])
        each.append(solving.SLOPE * slope + rest)
    system = (
        dense.T @ dense + block_diag(solving.CONSTANT_PENALTY, *each) * np.r_[1, [solving.FIRST_PENALTY] * 19]
    )
    expected = np.linalg.solve(system, dense.T @ y)
    np.testing.assert_allclose(
        solving.solve(functions, totals, 0.1, 1, tunes=True)[:, 0], expected, atol=1e-9
    )
    for term, penalty in zip(functions.terms, each, strict=False):
        own = slice(term.start, term.stop)
        freedom = len(penalty) - solving.FIRST_PENALTY * np.trace(np.linalg.inv(system)[own, own] @ penalty)
        step = 0.1 * freedom / (expected[own] @ penalty @ expected[own]) / solving.FIRST_PENALTY
        step = np.clip(step, 1 / solving.LARGEST_STEP, solving.LARGEST_STEP)
        assert term.penalty == pytest.approx(step * solving.FIRST_PENALTY)
        assert term.variance == pytest.approx(np.var(dense[:, own] @ expected[own]))


def test_sums_that_move_to_fewer_knots_are_those_of_the_rows():
    X, y, truth = surface(150)
    functions, totals = summed(X, y, truth)
    moving.move(functions, totals, choice(COARSE, COARSE[::2]))
    dense = design(X, COARSE, COARSE[::2])
    np.testing.assert_allclose(algebra.Equations(totals.products, 11).matrix, dense.T @ dense, atol=1e-12)
    np.testing.assert_allclose(totals.moments[:11, 0], dense.T @ y)


def test_thinning_costs_little_accuracy():
    X, y, _ = surface(20_000)
    dense = design(X)
    exact = dense @ np.linalg.lstsq(dense, y)[0]
    functions, totals = summed(X, y, exact + 0.01)
    assert abs(totals.products[0] - len(y)) > 1  # rows were left out
    assert np.std(dense @ solving.solve(functions, totals, 0.01, 1, tunes=False)[:, 0] - exact) < 0.01


def frame(rows, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(rows, 6)), columns=list("abcdef")), random.normal(size=rows)


def stored(engine, X):
    return answers(engine, X)["gam", False]


def test_it_finds_curves_and_a_pair_whose_columns_do_nothing_alone():
    X, noise = frame(12_000)
    y = 2 * np.sin(2 * X.a) + X.b**2 + X.c + X.e * X.f + 0.3 * noise
    engine, said = played(X.assign(y=y), model="gam")
    assert rmse(said["gam"], y, slice(9000, None)) < 0.42
    curves = engine.insight.curves()["gam"]
    assert list(curves) in (["a", "b", "c"], ["b", "a", "c"])
    at = np.linspace(-2, 2, 20)
    np.testing.assert_allclose(
        np.interp(at, curves["a"]["at"], curves["a"]["effects"]), 2 * np.sin(2 * at), atol=0.15
    )
    shares = engine.insight.importance()["gam"]
    assert shares["d"] < 0.001 < 0.05 < shares["e"]


def test_a_trend_goes_on_beyond_the_knots():
    X, noise = frame(22_000)
    X = X[["a"]].assign(day=np.arange(len(X)) // 24)
    y = 100 + 0.48 * X.day + 3 * X.a + noise
    engine = played(X.assign(y=y)[:20_000], model="gam")[0]
    assert np.sqrt(np.mean((stored(engine, X[20_000:]) - y[20_000:]) ** 2)) < 1.5


def test_hours_lie_on_a_circle():
    X, noise = frame(4000)
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(4000) * 37, "min")
    y = 5 * np.cos(time.hour * np.pi / 12) + noise
    curve = played(X.assign(time=time, y=y), model="gam")[0].insight.curves()["gam"]["time.hour"]
    assert curve["at"] == [str(hour) for hour in range(24)]
    np.testing.assert_allclose(curve["effects"], 5 * np.cos(np.arange(24) * np.pi / 12), atol=0.3)


def test_a_missing_number_is_its_mean_unless_gaps_have_told_more():
    X, noise = frame(5000)
    y = 100 + 50 * (X.a > 1) + 5 * X.b + 20 * (X.d > 1) + noise
    engine = played(X.assign(y=y, c=X.c.mask(X.d > 1)).drop(columns="d"), model="gam")[0]
    asked = pd.DataFrame({"a": [np.nan, 0.0], "b": 0.0, "c": [0.0, np.nan], "e": 0.0, "f": 0.0})
    np.testing.assert_allclose(stored(engine, asked), [108, 120], atol=1.5)


@pytest.mark.parametrize("change", ["curve", "units", "range"])
def test_it_follows_a_change(change):
    X, noise = frame(16_000)
    later = np.arange(len(X)) >= 10_000
    X.a += 6 * later * (change == "range")
    y = 2 * np.sin(2 * X.a) * np.where(later & (change == "curve"), -1, 1) + X.b + 0.3 * noise
    X.a *= np.where(later & (change == "units"), 1e4, 1)
    assert rmse(played(X.assign(y=y), model="gam")[1]["gam"], y, slice(14_000, None)) < 0.4


def test_a_rare_class_is_calibrated():
    X, _ = frame(100_000)
    truth = 1 / (1 + np.exp(8 - 1.2 * X.a - 0.8 * X.b))
    y = (np.random.default_rng(1).random(len(X)) < truth).astype(int)
    engine = played(X.assign(y=y), model="gam", task="classification")[0]
    riskiest = truth > truth.quantile(0.99)
    assert stored(engine, X[riskiest]).mean() == pytest.approx(truth[riskiest].mean(), rel=0.3)
    rising = engine.insight.curves()["gam"]["a"]
    assert np.diff(np.interp([0, 2], rising["at"], rising["effects"])) == pytest.approx(2.4, abs=0.8)


@pytest.mark.parametrize("edges", [[1.0], [0.3, 1.0, 2.5]])
def test_classes_without_noise_do_not_diverge(edges):
    X, _ = frame(20_000)
    y = np.digitize(X.a.abs(), edges)
    engine, said = played(X.assign(y=y), model="gam", task="classification")
    right = said["gam"][np.arange(len(y)), [engine.classes.index(str(it)) for it in y]]
    assert -np.log(right[10_000:]).mean() < 0.06 * len(edges)


@pytest.mark.parametrize("classes", [0, 3])
def test_the_report_draws_the_curves(tmp_path, classes):
    rows = [row | {"city": "$<b>\\x$"} if row.get("city") == "city1" else row for row in mixed(1000, classes)]
    learn(write_csv(tmp_path / "rows.csv", rows), out=tmp_path / "run", model="gam")
    result = compare(tmp_path / "run", model="ols")
    assert "$<b>\\x$" in result["column_curves"]["gam"]["city"]["at"]
    page = Path(result["report"]).read_text()
    assert "The curves of gam" in page
    assert "<b>" not in page
    assert page.count("What the column adds") == len(result["column_curves"]["gam"])


def test_words_are_learnt_without_a_curve():
    X, noise = frame(3000)
    kinds = np.arange(len(X)) % 7
    y = kinds + X.a + 0.1 * noise
    engine, said = played(X.assign(t=[f"word{it} too" for it in kinds], y=y), model="gam", text="t")
    assert rmse(said["gam"], y, slice(2000, None)) < 0.2
    assert list(engine.insight.curves()["gam"]) == ["a"]


def test_it_has_no_textbook_rule():
    with pytest.raises(InputError, match="neither raw nor l2"):
        new_run(line(50), model="gam", raw=True)
