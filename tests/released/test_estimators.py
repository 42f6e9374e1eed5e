"""Estimators that each release pickled, each after 300 rows, with what it said of 5 more."""

import pickle
from pathlib import Path

import pandas as pd
import pytest

from stream_learn.runs.format import VERSION
from tests.support import mixed


def stored(name):
    return pickle.loads(Path(__file__).with_name(f"{name}.pickle").read_bytes())


STORED = {
    f"{name}{version}": it
    for version in range(1, VERSION + 1)
    for name, it in stored(f"estimators{version}").items()
}


@pytest.mark.parametrize("name", STORED)
def test_a_pickled_estimator_answers_as_it_did_and_goes_on_learning(name):
    pickled, asked, expected = STORED[name]
    model, classes = pickle.loads(pickled), 3 * isinstance(expected[0], dict)
    answer = model.predict_proba_one if classes else model.predict_one
    assert list(map(answer, asked)) == [pytest.approx(it, rel=1e-7) for it in expected]
    for row in mixed(400, classes)[300:]:
        label = row.pop("y", None)
        model.learn_one(row, label)
    assert list(map(answer, asked)) == [pytest.approx(it, abs=0.5 if classes else 1.5) for it in expected]
    assert list(map(answer, asked)) != expected


@pytest.mark.parametrize("version", range(3, VERSION + 1))
def test_so_does_one_for_scikit_learn(version):
    pickled, asked, expected = stored(f"sklearn{version}")
    model, asked = pickle.loads(pickled), pd.DataFrame(asked)
    assert model.predict(asked) == pytest.approx(expected, rel=1e-7)
    later = pd.DataFrame(mixed(400)[300:]).dropna(subset="y")
    model.partial_fit(later[asked.columns], later["y"])
    assert model.predict(asked) == pytest.approx(expected, abs=1.5)
    assert model.predict(asked).tolist() != expected
