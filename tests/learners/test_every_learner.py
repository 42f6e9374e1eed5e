"""The checks that every registered learner must pass."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_learn.learners.registry import LEARNERS
from tests.support import feed, mixed, new_run, predict, state

VARIANTS = ["mlp:hidden=6x4,momentum=0.5,activation=relu,l2=0.001", "lms:rate=0.05", "rls:forgetting=0.98"]
CASES = [
    pytest.param(spec, classes, id=f"{spec}-{classes}")
    for spec in [*LEARNERS, *VARIANTS]
    for classes in (0, 2, 3)
    if ("classification" if classes else "regression") in LEARNERS[spec.partition(":")[0]].tasks
]

pytestmark = pytest.mark.parametrize(("spec", "classes"), CASES)


def learnt(spec, rows, size=10**9):
    run = new_run(rows, model=spec)
    return run, feed(run, rows, size)


def test_batch_size_changes_nothing(spec, classes):
    rows = mixed(300, classes)
    for i in range(200, 300, 9) if classes > 2 else ():  # classes that come when trees have grown
        rows[i]["y"] = f"late{i // 50}"
    whole, expected = learnt(spec, rows)
    for size in (1, 37):
        run, predictions = learnt(spec, rows, size)
        assert run.engine.digest() == whole.engine.digest()
        np.testing.assert_equal(state(run), state(whole))
        np.testing.assert_array_equal(predictions[:, 3:], expected[:, 3:])
        assert run.engine.board.scores(1) == whole.engine.board.scores(1)


@settings(max_examples=5)
@given(stop=st.integers(1, 299))
def test_resumed_equals_uninterrupted(spec, classes, stop):
    rows = mixed(300, classes)
    run = new_run(rows, model=spec)
    feed(run, rows[:stop])
    run = run.copy()
    feed(run, rows[stop:])
    np.testing.assert_equal(state(run), state(learnt(spec, rows)[0]))


def test_predicting_changes_nothing(spec, classes):
    run, _ = learnt(spec, mixed(300, classes))
    digest = run.engine.digest()
    predict(run, *[{"a": 1e6, "city": "unseen", "new": 3.0}] * 10)
    feed(run, [{"a": 1e6, "city": "unseen", "new": 3.0}] * 10)
    assert run.engine.digest() == digest


def test_the_state_stays_finite_and_bounded(spec, classes):
    rows, random = mixed(2000, classes), np.random.default_rng(1)
    for row in rows[200:]:
        row["city"] = "city1"
        for name in ("a", "b") if classes else ("a", "b", "y"):
            if random.random() < 0.05:
                row[name] = float(random.choice([-1, 1]) * 10 ** random.uniform(-300, 308))
    run = new_run(rows, model=spec)
    feed(run, rows[:400])
    size = sum(array.nbytes for array in run.snapshot().arrays.values())
    assert np.isfinite(feed(run, rows[400:])[0]).all()
    for name, array in run.engine.models.dump().items():  # a leaf marks gaps with infinity and NaN
        assert name.endswith(("/sums", "/candidates")) or all(
            np.isfinite(array[field]).all() for field in array.dtype.names or [...]
        )
    assert sum(array.nbytes for array in run.snapshot().arrays.values()) == size


def test_no_label_leaks_into_its_own_prediction(spec, classes):
    rows = [row for row in mixed(300, classes) if "y" in row]
    for at in (1, 2, 31, 64, 200):
        other = {**rows[at], "y": "unheard of" if classes else 1e4}
        run, changed = new_run(rows, model=spec), new_run(rows, model=spec)
        expected, found = feed(run, rows[: at + 1])[:, at], feed(changed, [*rows[:at], other])[:, at]
        np.testing.assert_array_equal(found[:, :2], expected[:, :2])


def test_it_beats_the_constant_baseline(spec, classes):
    run, _ = learnt(spec, mixed(1500, classes))
    model, baseline, _ = (it.recent for it in run.engine.board.losses().values())
    assert model < 0.75 * baseline


def test_a_heavy_row_counts_for_more(spec, classes):
    first, second = ("c0", "c1") if classes else (0.0, 10.0)
    random = np.random.default_rng(0)
    rows = [
        {"a": 1.0, "y": second, "w": 20} if random.random() < 0.4 else {"a": 1.0, "y": first, "w": 1}
        for _ in range(2000)
    ]
    run = new_run(rows, model=spec, weight="w")
    predictions = feed(run, rows)[0, 1000:]
    if classes:
        assert predictions[:, run.engine.classes.index(second)].mean() > 0.5
    else:
        assert predictions.mean() > 7.5
