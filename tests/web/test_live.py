"""The live page, in a browser."""

import json
import time

import msgspec
import pytest

from stream_learn import compare, fit, learn, load
from stream_learn.pipeline.daemon import status
from tests.comparison.comparing import QUICK_GMDH, learnt
from tests.support import write_csv
from tests.web.hostile import CLASS, COLUMN, LEVEL, hostile


def try_out(page, value):
    page.get_by_label(COLUMN).fill(value)
    page.get_by_role("button", name="Predict").click()
    page.locator("#answer", has_text="prediction").wait_for()
    return json.loads(page.inner_text("#answer"))


def test_the_page_follows_a_run_and_names_stay_text(page, serving, tmp_path):
    run = learnt(tmp_path, hostile(3), until_rows=200)
    page.goto(str(serving(run).base_url))
    assert page.inner_text("#rows") == "200"
    assert {COLUMN, f"kind={LEVEL}"} <= set(page.locator("tbody th").all_inner_texts())
    assert f"Weights, for the class {CLASS}" in page.locator("summary").all_inner_texts()
    assert "mlp" in page.locator(".legend li").all_text_contents()

    page.get_by_label("kind").fill(LEVEL)
    answer = try_out(page, "-2")
    assert answer["prediction"] == CLASS
    assert answer["probabilities"] == load(run).predict_proba_one({COLUMN: -2, "kind": LEVEL})

    learn(tmp_path / "rows.csv", out=run)
    verdict = compare(run, model=QUICK_GMDH)["verdict"]["text"]
    pulse = status.Status(time.time() + 1000, 450, 0, 0, lag=1234, rate=567.8, losses={"mlp": (0.25, 0.5)})
    (run / "status.json").write_bytes(msgspec.json.encode(pulse))
    page.locator("#lag", has_text="1,234").wait_for()
    page.locator("#snapshot", has_text="400.npz").wait_for()
    assert [page.inner_text(it) for it in ("#rows", "#rate", ".verdict")] == ["450", "568", verdict]
    assert page.get_by_label(COLUMN).input_value() == "-2"
    assert page.locator("main script, main img, :not(.tile) > b").count() == 0


def test_with_a_token_the_page_asks_for_it_and_still_opens_the_report(page, serving, tmp_path):
    compare(run := learnt(tmp_path, hostile(0)), model=QUICK_GMDH)
    page.goto(str(serving(run, token="secret").base_url))
    for token, shown in (("wrong", "#trouble"), ("secret", "#panels")):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Open").click()
        page.locator(shown).wait_for()
    assert "401" in page.errors.pop()
    assert try_out(page, "1")["model"] == "blend"
    page.click("#report")
    assert "best batch model" in page.inner_text("#verdict")


@pytest.mark.parametrize("pinned", ["origin", "fitted"])
def test_a_file_has_a_page_too(page, serving, tmp_path, pinned):
    if pinned == "fitted":
        fit(write_csv(tmp_path / "rows.csv", hostile(0)), out=(path := tmp_path / "ols.npz"))
    else:
        path = learnt(tmp_path, hostile(2)) / "origin.npz"
    page.goto(str(serving(path).base_url))
    answer = try_out(page, "1")
    assert (answer["snapshot"], answer["prediction"] is None) == (str(path), pinned == "origin")
