"""What `compare` returns, as a notebook shows it."""

import json
import pickle

from playwright.sync_api import expect

from stream_learn import compare
from tests.comparison.comparing import QUICK_GMDH, learnt
from tests.web.hostile import COLUMN, hostile


def test_the_report_is_shown_apart_and_the_result_stays_a_dict(page, tmp_path):
    run = learnt(tmp_path, hostile(0), model="lms")
    result = compare(run, model=QUICK_GMDH)
    assert isinstance(result, dict)
    assert json.loads(json.dumps(result)) == json.loads((run / "comparison.json").read_text())
    assert pickle.loads(pickle.dumps(result)) == result

    page.set_content(f"<style>h1 {{ display: none }}</style>{result._repr_html_()}<p>next cell</p>")
    report = page.frame_locator("iframe[sandbox='']")
    expect(report.locator("h1")).to_be_visible(timeout=120_000)
    assert report.locator("h1 + p").inner_text() == result["verdict"]["text"]
    assert COLUMN in report.locator(".formula").first.inner_text()
    assert report.locator("script, b, img").count() == 0
    assert page.locator("body > *").count() == 2
    assert page.evaluate("getComputedStyle(document.body).maxWidth") == "none"
