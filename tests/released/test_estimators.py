"""Estimators that the first release pickled, each after 300 rows, with what it said of 5 more."""

import pickle
from pathlib import Path

import pytest

from tests.support import mixed

STORED = pickle.loads(Path(__file__).with_name("estimators1.pickle").read_bytes())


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
