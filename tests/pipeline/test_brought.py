"""A lag or a window that a row brings is read as any column is, on every way in."""

import numpy as np
import pytest

from stream_learn import InputError, load
from tests.comparison.comparing import learnt, predictions
from tests.support import write_csv

LAG, WINDOW, LEVEL = "lag(a, 1)", "mean(b, 3)", "lag(kind, 1)"
NOW = {"a": 0, "b": 0, "kind": "low"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    a, b, kind = np.random.default_rng(0).normal(size=(3, 1500))
    kinds = np.where(kind > 0, "high", "low")
    rows = [
        {
            "a": a[i],
            "b": b[i],
            "kind": kinds[i],
            "y": 5 * a[i - 1] + b[i - 3 : i].sum() + 10 * (kind[i - 1] > 0),
        }
        for i in range(3, 1500)
    ]
    return load(learnt(tmp_path_factory.mktemp("brought"), rows, feature=[LAG, WINDOW, LEVEL], model="lms"))


def strictly(model, *rows):
    return model.answers(model.batch_of(rows), strict=True)


def test_one_row_a_list_and_a_file_all_take_what_is_brought(model, tmp_path):
    rows = [NOW | {"lag(a,1)": 1, WINDOW: -1, LEVEL: it} for it in ("high", "low")]
    alone = [model.predict_one(row) for row in rows]
    assert alone == pytest.approx([12, 2], abs=0.5)
    assert [it["prediction"] for it in strictly(model, *rows)] == pytest.approx(alone)
    assert predictions(model, write_csv(tmp_path / "asked.csv", rows)) == pytest.approx(alone)


def test_an_empty_one_comes_from_the_past(model):
    assert strictly(model, NOW | {LAG: None, WINDOW: "", LEVEL: None}) == strictly(model, NOW)


@pytest.mark.parametrize("value", ["6o0", [1, 2], {"last": 1}])
@pytest.mark.parametrize("field", [LAG, WINDOW])
def test_what_is_no_number_is_refused_by_name(model, field, value):
    with pytest.raises(InputError) as refusal:
        strictly(model, NOW, NOW | {field.replace(" ", ""): value})
    assert str(refusal.value) == f"The field {field!r} must be a number, or null."


def test_in_a_file_it_is_named_as_any_stray_cell_is(model, tmp_path, caplog):
    predictions(model.twin, write_csv(tmp_path / "asked.csv", [NOW | {LAG: "6o0"}, NOW | {LAG: 1}]))
    assert f"Some cells of {LAG!r} hold no number" in caplog.text


def test_a_level_that_the_lagged_column_never_had_is_named(model):
    [known], [misspelt] = (strictly(model, NOW | {LEVEL: it}) for it in ("high", "hihg"))
    assert ("unknown_levels" in known, misspelt["unknown_levels"]) == (False, {LEVEL: "hihg"})
