"""One loss decides, in the terminal, the summary, the report and the live page, and each says which."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from stream_learn import compare, learn
from stream_learn.cli.learn import results
from stream_learn.commands.learn.status import Status
from stream_learn.runs.find import runs_at
from tests.comparison.comparing import QUICK_GMDH, learnt, plane
from tests.support import write_csv
from tests.web.looking import number, table_in


def reported(page, run):
    result = compare(run, model=QUICK_GMDH)
    page.goto(Path(result["report"]).as_uri())
    return result


def test_two_rare_classes_of_three_are_judged_by_log_loss(page, serving, tmp_path):
    random = np.random.default_rng(0)
    rows = [
        {"a": a, "b": b, "y": "p" if u < 0.2 * (a > 0.5) else "q" if u > 1 - 0.2 * (b > 0.5) else "fine"}
        for (a, b), u in zip(random.normal(size=(2000, 2)).tolist(), random.random(2000), strict=True)
    ]
    source, run = write_csv(tmp_path / "rows.csv", rows), tmp_path / "run"
    summary = learn(source, out=run, model=["logistic", "perceptron:shadow=true"])
    losses = [summary["scores"][name]["log_loss"] for name in ("perceptron", "logistic")]
    challenger = summary["challengers"]["perceptron"]
    assert [challenger["log_loss"], challenger["champion_log_loss"]] == pytest.approx(losses)
    scores, challengers = results(summary, 0)
    assert scores.endswith("Judge by log_loss, since a class is rare.")
    assert "champion_log_loss" in challengers and "error_rate" not in challengers
    standings = Status.at_rest(runs_at(run, allow_pickle=False)[0].engine, 0).standings  # as progress shows
    assert (standings.measure.words, standings.by()["logistic"].overall) == ("log loss", losses[1])

    result = reported(page, run)
    assert "with a log loss of" in page.inner_text("#verdict")
    assert "is level" not in page.inner_text("#verdict")
    assert result["verdict"]["losses"]["ols"] == pytest.approx(result["scores"]["ols"]["log_loss"])

    page.goto(str(serving(run).base_url))
    [best] = [cells for name, cells in table_in(page.locator("#losses")).items() if "logistic best" in name]
    assert number(best["overall"]) == pytest.approx(losses[1], rel=1e-3)
    assert "log loss" in page.locator("#curves svg text").all_text_contents()
    assert "perceptron has a log loss of" in page.inner_text("#challengers")


def test_weights_count_in_the_loss_that_decides(page, serving, tmp_path):
    rows = [
        {
            "a": row["a"],
            "w": 100 if i % 5 == 0 else 0.01,
            "y": row["a"] * (2 if i % 5 == 0 else -2) + row["b"] / 9,
        }
        for i, row in enumerate(plane(1000))
    ]
    run = learnt(tmp_path, rows, model="rls", weight="w", predictions=tmp_path / "said.csv")
    said = pd.read_csv(tmp_path / "said.csv").assign(w=[row["w"] for row in rows])
    said["baseline_mean"] = ((said.w * said.y).cumsum() / said.w.cumsum()).shift()

    def weighted(name, first):
        return metrics.root_mean_squared_error(
            said.y[first:], said[name][first:], sample_weight=said.w[first:]
        )

    result = reported(page, run)
    for name in ("rls", "baseline_mean"):
        both = result["verdict"]["losses"][name], result["scores"][name]["weighted_rmse"]
        assert both == pytest.approx([weighted(name, 800)] * 2)
    assert result["scores"]["rls"]["rmse"] > result["scores"]["baseline_mean"]["rmse"]
    assert result["notes"] == []
    assert "with a weighted RMSE of" in page.inner_text("#verdict")
    assert "counts by --weight w" in page.inner_text("#conditions")

    page.goto(str(serving(run).base_url))
    [best] = [cells for name, cells in table_in(page.locator("#losses")).items() if "rls best" in name]
    assert number(best["overall"]) == pytest.approx(weighted("rls", 1), rel=1e-3)
    assert "recent weighted RMSE" in page.inner_text("#measure")


def test_both_pages_say_that_the_last_label_makes_the_fewest_mistakes(page, serving, tmp_path):
    rows = [row | {"y": "fault" if i % 400 >= 370 else "fine"} for i, row in enumerate(plane(2000))]
    run = learnt(tmp_path, rows, model="logistic")
    reported(page, run)
    assert "baseline_last makes the fewest mistakes" in page.inner_text("main")
    page.goto(str(serving(run).base_url))
    assert "makes the fewest mistakes" in page.inner_text("#measure")
    for table in ("#losses", "#scores"):
        names = list(table_in(page.locator(table)))
        assert "baseline_last fewest mistakes" in names
        assert not any("best" in name.split() for name in names)


def test_the_report_names_a_threshold_and_a_delay(page, tmp_path):
    rows = [row | {"y": "high" if row["y"] > 1 else "low"} for row in plane(400)]
    reported(page, learnt(tmp_path, rows, model="logistic", positive="high", threshold=0.2, delay=30))
    assert page.inner_text("#conditions") == (
        "Every model answers 'high' from a probability of 0.2 (--threshold). "
        "The learners get each label 30 rows after its row (--delay)."
    )


def test_a_hopeless_model_is_named_and_flattens_no_chart(page, tmp_path):
    rows = plane(1000)
    rows[900]["a"] = 1e5
    result = reported(page, learnt(tmp_path, rows, model="lms"))
    assert "ols" in result["verdict"]["hopeless"]
    assert "ols hopeless" in table_in(page.locator("#scores"))
    assert "ols (batch) (above the chart)" in page.locator("#curves .legend li").all_text_contents()
    ticks = page.locator("#curves svg:visible text").all_text_contents()
    assert max(float(it) for it in ticks[ticks.index("rows learnt") + 1 : ticks.index("RMSE")]) < 5


def test_a_column_that_ols_left_out_has_no_weight_of_0(page, tmp_path):
    reported(page, learnt(tmp_path, [row | {"twice": 2 * row["a"]} for row in plane(300)], model="lms"))
    assert "ols leaves out twice" in page.inner_text("main")
    weights = table_in(page.locator("#weights"))
    assert (weights["twice"]["ols"], number(weights["a"]["ols"])) == ("left out", pytest.approx(2, abs=0.05))
    assert page.locator("#paths figure:has-text('twice') path[style*='dasharray']").count() == 0
    assert page.locator("#paths path[style*='dasharray']").count() == 2


@pytest.mark.servers
def test_one_strong_number_heads_the_weights_of_many_rare_levels(page, serving, tmp_path):
    random = np.random.default_rng(0)
    effects, users = 2 * random.normal(size=700), random.integers(700, size=4000)
    rows = [
        {"user": f"u{user}", "a": a, "y": 2 * a + effects[user]}
        for user, a in zip(users.tolist(), random.normal(size=4000).tolist(), strict=True)
    ]
    run = learnt(tmp_path, rows, model="lms")
    reported(page, run)
    assert list(table_in(page.locator("#weights")))[:2] == ["intercept", "a"]
    page.goto(str(serving(run).base_url))
    assert list(table_in(page.locator("#weights")))[:2] == ["intercept", "a"]
