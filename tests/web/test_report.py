"""The report, in a browser."""

import json
from pathlib import Path

import pytest

from stream_learn import compare
from tests.comparison.comparing import QUICK_GMDH, learnt, plane
from tests.support import line
from tests.web.hostile import CLASS, COLUMN, LEVEL, hostile

SECTIONS = {
    0: ["Predicted against actual", "The weights of lms"],
    2: ["Confusion matrix", "The weights of logistic", f"Ranking and calibration of “{CLASS}”"],
    3: ["Confusion matrix"],
}


def opened(page, run):
    result = compare(run, model=QUICK_GMDH)
    page.goto(Path(result["report"]).as_uri())
    return result


@pytest.mark.parametrize("classes", SECTIONS)
def test_the_report_has_every_part_and_names_stay_text(page, tmp_path, classes):
    result = opened(page, learnt(tmp_path, hostile(classes), positive=CLASS if classes == 2 else None))
    assert page.locator("h1 + p").inner_text() == result["verdict"]["text"]
    assert page.locator("#scores tbody th").all_inner_texts() == list(result["scores"])
    assert page.locator("#costs tbody th").all_inner_texts() == list(result["costs"])
    always = ["Scores on the held-out rows", "Learning curves", "The GMDH formula", "Costs"]
    assert {*always, *SECTIONS[classes]} <= set(page.locator("h2").all_inner_texts())

    assert page.locator("script, b, img, iframe, [src]").count() == 0
    assert {COLUMN, f"kind={LEVEL}"} <= set(page.locator("tbody th").all_inner_texts())
    drawn = page.locator("svg text").all_text_contents()
    assert (CLASS if classes else COLUMN) in drawn
    assert {"gmdh (batch)", "ols (batch)", "held out"} <= set(drawn)
    assert COLUMN in page.locator(".formula").first.inner_text()

    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert json.loads((tmp_path / "run" / "comparison.json").read_text()) == result


def test_drift_events_are_drawn(page, tmp_path):
    rows = [row | {"y": row["y"] * (1 if i < 1200 else -1)} for i, row in enumerate(plane(2000))]
    opened(page, learnt(tmp_path, rows, model="lms:rate=0.01"))
    assert "drift" in page.locator("svg text").all_text_contents()


DEGENERATE = {
    "five rows": line(5),
    "exact": line(200),
    "constant": [{"a": i, "y": 7} for i in range(30)],
    "one class": [{"a": i, "y": "on"} for i in range(30)],
    "no features": [{"y": i % 7 / 2} for i in range(30)],
    "many classes": [{"a": i % 40, "y": f"c{i % 40}"} for i in range(200)],
}


@pytest.mark.parametrize("rows", DEGENERATE.values(), ids=DEGENERATE)
def test_degenerate_streams_get_a_readable_report(page, tmp_path, rows):
    opened(page, learnt(tmp_path, rows))
    words = page.locator("body").inner_text().replace(",", " ").split()
    assert "Costs" in words
    assert not {"nan", "inf", "None", "nan%", "inf%"} & set(words)
