"""Real tables are sorted by place or time, so the rows after a slice are often like none within it."""

import json

import numpy as np
import pytest

from tests.offline.fitting import by_python, fit, rows_of
from tests.offline.public import read
from tests.support import sampled

TABLES = ["california_housing", "bike_hour", "beijing_pm25", "concrete", "abalone", "power_plant"]
GROWING = ["additive:knots=9", "rbf:centres=64", "pursuit:terms=3", "cascade:units=5"]


def table(folder, name):
    streams = json.loads((folder / "streams" / "index.json").read_text())
    stream = next(each for each in streams if each["name"] == name)
    columns = read(folder / "streams" / stream["file"])
    y = columns.pop(stream["target"])
    rows = rows_of(y, **{name: cells for name, cells in columns.items() if cells.dtype.kind in "if"})
    return rows[np.flatnonzero(~np.isnan(rows.y))]


def check_stays_near_the_labels(spec, train, test, margin):
    fitted = fit(spec, train)
    said, room = fitted.predict(test).values[:, 0], 1.000001 * margin * np.ptp(train.y)
    assert train.y.min() - room <= said.min() <= said.max() <= train.y.max() + room
    return fitted, said


@pytest.mark.parametrize("spec", ["gmdh", *sampled(GROWING, 4)])
def test_houses_in_another_part_of_the_state_get_a_plausible_price(public_data, spec):
    rows = table(public_data, "california_housing")
    check_stays_near_the_labels(spec, rows[6000:9200], rows[9200:10_000], 0.25)


@pytest.mark.parametrize("seed", sampled(range(24), 16))
def test_a_random_slice_gives_plausible_answers_on_the_whole_table(public_data, seed):
    random, rows = np.random.default_rng(seed), table(public_data, TABLES[seed % len(TABLES)])
    size = random.integers(200, 900)
    first = random.integers(len(rows) - size)
    for spec in ("gmdh", GROWING[seed % len(GROWING)]):
        check_stays_near_the_labels(spec, rows[first : first + size], rows, 1.0)


def test_inputs_that_are_each_in_range_may_not_meet_at_a_pole(caplog):
    random = np.random.default_rng(0)
    a = random.uniform(1, 9, 600)
    b = a * random.uniform(0.8, 1.25, 600)
    train = rows_of((a / b) ** 3 + 0.15 * random.normal(size=600), a=a, b=b)
    apart = {"a": [9.0, 5.0, 1.0], "b": [1.0, 5.0, 9.0]}
    fitted, said = check_stays_near_the_labels("gmdh", train, rows_of(**apart), 0.25)
    assert said[:2] == pytest.approx([fitted.summary()["limits"][1], 1], abs=0.05)
    assert said == pytest.approx(by_python(fitted.summary()["formula"], **apart))
    assert "would be undefined or run wild" in caplog.text
