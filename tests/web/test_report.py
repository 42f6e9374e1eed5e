"""The report, in a browser."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from stream_learn import compare, learn
from tests.broker import send_raw
from tests.comparison.comparing import QUICK_GMDH, learnt, plane
from tests.support import line, message
from tests.web.hostile import CLASS, COLUMN, LEVEL, hostile
from tests.web.looking import check_readable, number, table_in

SECTIONS = {
    0: ["Predicted against actual", "The interval of blend", "How the weights of lms moved"],
    2: ["Mistakes", f"Ranking and calibration of “{CLASS}”"],
    3: ["Mistakes"],
}
LONG = "the_temperature_of_the_coolant_as_it_leaves_the_second_stage_of_pump_"


def opened(page, run):
    result = compare(run, model=QUICK_GMDH)
    page.goto(Path(result["report"]).as_uri())
    return result


def legend(page):
    return page.locator("#curves .legend li").all_text_contents()


@pytest.mark.parametrize("classes", SECTIONS)
def test_the_report_has_every_part_and_names_stay_text(page, tmp_path, classes):
    result = opened(page, learnt(tmp_path, hostile(classes), positive=CLASS if classes == 2 else None))
    assert page.locator("h1 + p").inner_text() == result["verdict"]["text"]
    scores = page.locator("#scores [scope=row]").all_inner_texts()
    assert [name.removesuffix(" best") for name in scores] == list(result["scores"])
    assert f"{min(losses := result['verdict']['losses'], key=losses.get)} best" in scores
    assert all(
        all(cells.values()) for name, cells in table_in(page.locator("#scores")).items() if "rows" in cells
    )
    assert list(table_in(page.locator("#costs"))) == list(result["costs"])
    always = ["Scores on the held-out rows", "Learning curves", "Columns that matter", "The GMDH formula"]
    assert {*always, *SECTIONS[classes]} <= set(page.locator("h2").all_inner_texts())

    assert page.locator("script, b, img, iframe, [src]").count() == 0
    weights = " ".join(table_in(page.locator("#weights")))
    assert all(name in weights for name in (COLUMN, LEVEL, "&amp;"))
    assert {"gmdh (batch)", "ols (batch)", "held out"} <= set(legend(page))
    assert COLUMN in page.locator(".formula").first.inner_text()
    assert json.loads((tmp_path / "run" / "comparison.json").read_text()) == result


def test_a_report_of_a_topic_shows_drift_the_band_and_a_shadow(page, tmp_path, topic):
    rows = [row | {"y": row["y"] * (1 if i < 1200 else -1)} for i, row in enumerate(plane(2000))]
    send_raw(topic, map(message, rows))
    learn(topic, out=tmp_path, until_end=True, model=["lms:rate=0.01", "rls:shadow=true"], quantiles="0.25")
    result = opened(page, tmp_path)
    assert topic in page.inner_text("main")
    assert "▼drift" in legend(page)
    scores = table_in(page.locator("#scores"))
    [own] = [cells for name, cells in scores.items() if name.split()[0] == "lms"]
    for measure in ("coverage", "width", "pinball"):
        assert number(own[measure]) == pytest.approx(result["scores"]["lms"][measure], rel=1e-3)
    assert (scores["ols hopeless"]["pinball"], "rls hopeless shadow" in scores) == ("-", True)
    assert page.locator("#band figcaption").count() == 2
    check_readable(page)


def test_weights_are_by_key_against_one_level_and_led_by_the_best_model(page, tmp_path):
    rows = []
    for i, (a, b, noise) in enumerate(np.random.default_rng(0).normal(size=(1500, 3)).tolist()):
        (pump, slope), night = (("h10", -5), ("h2", 5))[i % 2], i % 3 == 0
        row = {"pump": pump, f"{LONG}1": a, f"{LONG}2": b, "shift": "night" if night else "day"}
        rows.append(row | {"y": slope * a - 0.5 * b + 3 * night + 0.1 * noise})
    rates = [f"lms:rate=0.00{i},name=slow_learner_{i}" for i in range(1, 9)]
    result = opened(page, learnt(tmp_path, rows, by="pump", model=[*rates, "lms"]))
    titles = [
        "Weights shared by every pump, before each one's own",
        "Weights of pump=h2",
        "Weights of pump=h10",
    ]
    assert page.locator("#weights summary").all_inner_texts() == titles
    for place, slope in ((1, 5), (2, -5)):
        found = table_in(page.locator("#weights details").nth(place))
        assert list(found) == ["intercept", f"{LONG}1", "shift=night (against day)", f"{LONG}2"]
        for model in ("ols", "lms"):
            weights = [number(cells[model]) for cells in found.values()]
            assert weights == pytest.approx([0, slope, 3, -0.5], abs=0.1)
        assert list(found["intercept"]) == sorted(found["intercept"], key=result["verdict"]["losses"].get)

    assert sorted(page.locator("#paths figcaption").all_inner_texts()) == [f"{LONG}1", f"{LONG}2"]
    assert "How the shared weights of lms moved" in page.locator("h2").all_inner_texts()
    colours = page.locator("#curves .legend li:not(:has-text('baseline')) i").evaluate_all(
        "(all) => all.map((it) => it.style.borderTopColor)"
    )
    assert len(set(colours)) == len(colours) > 10
    check_readable(page)


def test_a_wide_category_leaves_the_charts_right(page, tmp_path):
    rows = [row | {"user": f"u{i // 2}"} for i, row in enumerate(plane(1750))]
    opened(page, learnt(tmp_path, rows, model="lms"))
    assert page.locator("#paths figcaption").all_inner_texts() == ["a", "b"]
    chart = page.locator("#curves svg:visible")
    start, tick = (chart.get_by_text(it, exact=True).first.bounding_box() for it in ("0", "1k"))
    start, tick = (box["x"] + box["width"] / 2 for box in (start, tick))
    held_out = chart.locator("path[style*='opacity: 0.15']").bounding_box()["x"]
    assert 1000 * (held_out - start) / (tick - start) == pytest.approx(1400, abs=10)


def test_a_ratio_of_right_to_left_names_reads_forwards(page, tmp_path):
    rows = [{"גובה": 3 + row["a"], "משקל": 1 + abs(row["b"])} for row in plane(300)]
    rows = [row | {"\u202eflip": i % 2, "y": 7 * row["גובה"] / row["משקל"]} for i, row in enumerate(rows)]
    opened(page, learnt(tmp_path, rows, feature="גובה/משקל", model="lms"))
    for part in ("#weights th", ".formula span"):
        ratio = page.locator(part, has_text="גובה/משקל").first
        above, below = (ratio.get_by_text(name, exact=True).bounding_box()["x"] for name in ("גובה", "משקל"))
        assert above < below
    assert "\u202e" not in page.inner_text("main")


def test_rare_positives_are_named_and_drawn_by_log_loss(page, tmp_path):
    rows = [row | {"y": "fraud" if row["y"] > 5 else "fine"} for row in plane(2000)]
    opened(page, learnt(tmp_path, rows, positive="fraud"))
    assert "The positive class is “fraud”." in page.inner_text("main")
    assert "log loss" in page.locator("#curves svg text").all_text_contents()
    check_readable(page)


def test_of_many_classes_every_mistake_is_counted_and_each_has_its_weights(page, tmp_path):
    rows = [row | {"y": f"c{i * 7 % 40}"} for i, row in enumerate(plane(600))]
    result = opened(page, learnt(tmp_path, rows, model=["perceptron", "logistic"]))
    for part in page.locator("#mistakes > div").all():
        model = part.locator(".title").inner_text().partition(":")[0]
        wrong, found = round(120 * (1 - result["scores"][model]["accuracy"])), table_in(part).values()
        assert part.locator(".title").inner_text() == f"{model}: {wrong} wrong of 120"
        assert sum(int(cells["wrong"]) for cells in found) == wrong > 60
        assert sum(int(it) for cells in found for it in re.findall(r"\((\d+)\)", cells["taken for"])) == wrong
    assert page.locator("#weights summary").all_inner_texts() == [
        f"Weights, for the class c{k}" for k in range(40)
    ]
    weights = table_in(page.locator("#weights details").nth(33))["a"]
    exact = {model: it["per_class"]["c33"]["coefficients"]["a"] for model, it in result["weights"].items()}
    assert {model: number(it) for model, it in weights.items()} == pytest.approx(exact, rel=1e-3)
    assert len(weights) == 3
    check_readable(page)


def test_of_many_classes_one_key_still_has_its_weights(page, tmp_path):
    rows = [row | {"pump": f"p{i % 2}", "y": f"c{i % 13}"} for i, row in enumerate(plane(130))]
    opened(page, learnt(tmp_path, rows, by="pump", model="logistic"))
    assert "Of its 2 values, this shows only the latest;" in page.inner_text("main")
    assert page.locator("#weights summary", has_text="Weights of pump=p1").count() == 13


DEGENERATE = {
    "five rows": line(5),
    "fifty rows": line(50),
    "exact": line(300),
    "constant": [{"a": i, "y": 7} for i in range(300)],
    "one class": [{"a": i, "y": "on"} for i in range(30)],
    "no features": [{"y": i % 7 / 2} for i in range(30)],
}


@pytest.mark.parametrize("rows", DEGENERATE.values(), ids=DEGENERATE)
def test_degenerate_streams_get_a_clean_report(page, tmp_path, rows):
    opened(page, learnt(tmp_path, rows))
    words = page.inner_text("main")
    assert "Costs" in words
    assert "--holdout" not in words
    assert not re.search(
        r"\b(nan|inf|None|TARGET|0 k?B)\b|(?<![\d,])1 (held-out )?rows|\b0\.0%|-0\s|[a-z]\.[A-Z]", words
    )
    assert (
        ("Too little evidence" in words) == (len(rows) < 300) == ("against" not in page.inner_text("#scores"))
    )
