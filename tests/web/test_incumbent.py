"""`--incumbent` in `compare`, on both pages and over HTTP."""

import numpy as np
import pytest

from stream_learn import compare, load
from tests.comparison.comparing import QUICK_GMDH, compared, learnt, rmse
from tests.pipeline.test_incumbent import TWO, gaps, trial
from tests.web.hostile import COLUMN
from tests.web.looking import check_readable, table_in

ROWS = [{"a": it["a"], COLUMN: it["old"], "y": it["y"]} for it in trial(1500, gaps)]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    run = learnt(tmp_path_factory.mktemp("trial"), ROWS, incumbent=COLUMN, model=TWO, delay=10)
    return compare(run, model=QUICK_GMDH)


def test_the_verdict_is_on_the_held_out_rows_that_it_answered(result):
    found, shared = result["incumbent"], [row for row in ROWS[1200:] if row[COLUMN] is not None]
    assert result["replay_exact"]
    assert found["rows"] == len(shared) == 200
    assert found["losses"]["incumbent"] == pytest.approx(rmse([row[COLUMN] for row in shared], shared))
    signs = {name: np.sign(it["gap"]) * it["beyond_noise"] for name, it in found["gaps"].items()}
    assert signs == {"without_incumbent": 1, "blend": -1, "without_incumbent_frozen": 1, "blend_frozen": -1}
    assert result["verdict"]["text"].startswith(found["text"])
    assert "incumbent" not in result["verdict"]["gaps"]


def test_the_batch_jobs_do_not_see_it(result):
    assert list(result["weights"]["ols"]["coefficients"]) == ["a"]
    assert "blend" not in result["verdict"]["text"].removeprefix(result["incumbent"]["text"])
    assert any("set the batch jobs beside without_incumbent" in it for it in result["conditions"])
    ols = load(result["saved"]["ols"])
    assert ols.predict_one({"a": 1, COLUMN: 9}) == ols.predict_one({"a": 1})


def test_an_equal_is_within_noise(tmp_path):
    rows = trial(1000, lambda truth, a, i: a)
    found = compared(learnt(tmp_path, rows, incumbent="old", model="lms"))
    assert found["incumbent"]["gaps"]["blend"] == {"gap": pytest.approx(0, abs=0.01), "beyond_noise": False}
    assert "(within noise)" in found["incumbent"]["text"]
    assert found["verdict"]["losses"]["incumbent"] == pytest.approx(found["incumbent"]["losses"]["incumbent"])


def test_one_that_was_switched_off_gets_no_verdict(tmp_path):
    rows = trial(500, lambda truth, a, i: truth if i < 200 else None, classes=True)
    found = compared(learnt(tmp_path, rows, incumbent="old", model="lms"))
    assert found["verdict"]["text"].startswith("Too little evidence on the incumbent: 0 held-out rows")


def test_both_pages_show_it(result, page, serving):
    client = serving(result["run"])
    asked = [{"x": {"a": 1, COLUMN: 2}}, {"x": {"a": 1}}]
    answers = [it["prediction"] for it in client.post("/predict", json=asked).json()]
    assert answers == pytest.approx([3, 1], abs=0.3)
    for address, rows in ((f"file://{result['report']}", "200"), (str(client.base_url), "993")):
        page.goto(address)
        assert {it["rows"] for it in table_in(page.locator("#incumbent")).values()} == {rows}
        assert "The incumbent has an RMSE of" in page.inner_text("#verdict")
        check_readable(page)
    assert "incumbent" in table_in(page.locator("#losses"))
