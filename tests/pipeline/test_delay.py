"""`--delay`, against River's `progressive_val_score` with the textbook rule."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from river import evaluate, linear_model, metrics, optim

from stream_learn import InputError, learn
from tests.support import read_csv, write_csv

RANDOM = np.random.default_rng(0)
ROWS = [
    {"a": a, "b": b, "at": datetime(2026, 1, 1) + timedelta(hours=hour), "y": 2 * a - b + noise}
    for (a, b, noise), hour in zip(
        RANDOM.normal(size=(400, 3)).tolist(), np.cumsum(RANDOM.integers(1, 6, 400)).tolist(), strict=True
    )
]


class Textbook(linear_model.LinearRegression):
    """River's squared loss has no factor of one half, so its rate is half of ours."""

    def __init__(self):
        super().__init__(optim.SGD(0.01), intercept_lr=0.01)
        self.said = []

    def predict_one(self, x):
        self.said.append(super().predict_one({"a": x["a"], "b": x["b"]}))
        return self.said[-1]

    def learn_one(self, x, y):
        super().learn_one({"a": x["a"], "b": x["b"]}, y)


@pytest.mark.parametrize("size", [1, 17, 1000])
@pytest.mark.parametrize(
    ("delay", "rivers"),
    [("1", {"delay": 1}), ("24", {"delay": 24}), ("12h", {"delay": timedelta(hours=12), "moment": "at"})],
)
def test_rows_are_scored_and_learnt_in_rivers_order(delay, rivers, size, tmp_path):
    model = Textbook()
    expected = evaluate.progressive_val_score(
        [(row, row["y"]) for row in ROWS], model, metrics.RMSE(), **rivers
    )
    options = {
        "model": "lms:rate=0.02",
        "raw": True,
        "columns": "a,b",
        "time": "at",
        "delay": delay,
        "batch_size": size,
    }
    found = learn(
        write_csv(tmp_path / "rows.csv", ROWS),
        out=tmp_path / "run",
        predictions=tmp_path / "said.csv",
        **options,
    )
    assert [float(row["lms"]) for row in read_csv((tmp_path / "said.csv").read_text())] == pytest.approx(
        model.said, abs=1e-12
    )
    assert found["scores"]["lms"]["rmse"] == pytest.approx(expected.get())
    assert found["weights"]["lms"]["coefficients"] == pytest.approx(model.weights)
    assert found["rows"] == len(ROWS)


def test_the_baselines_wait_too(tmp_path):
    source = write_csv(tmp_path / "rows.csv", [{"a": i % 3, "y": i + 0.5} for i in range(200)])
    assert learn(source, delay=24, out=tmp_path / "run")["scores"]["baseline_last"]["mae"] == 24


def test_a_file_that_grows_is_learnt_as_if_it_had_been_whole(tmp_path):
    source, options = tmp_path / "rows.csv", {"delay": 24, "columns": "a,b"}
    for rows in (ROWS[:200], ROWS):
        grown = learn(write_csv(source, rows), out=tmp_path / "grown", **options)
    whole = learn(source, out=tmp_path / "whole", **options)
    assert (grown["digest"], grown["scores"]) == (whole["digest"], whole["scores"])


def test_a_duration_needs_times(tmp_path):
    with pytest.raises(InputError, match="--time"):
        learn("synthetic:linear?rows=200", delay="1h", out=tmp_path)
