"""The live page's form, and what the page keeps while its run and its server change."""

import re

import numpy as np
import pytest

from stream_learn import compare, fit, learn, load
from tests.comparison.comparing import QUICK_GMDH, learnt, plane
from tests.support import until, write_csv
from tests.web.looking import number, table_in
from tests.web.test_live import forgive, said_of, see, try_out

LAG, WINDOW = "lag(a, 1)", "mean(a, 3)"


@pytest.fixture(scope="module")
def barometer(tmp_path_factory):
    """A label of about 1013, known to 0.1. Station s9 is not in the joined table."""
    folder, random = tmp_path_factory.mktemp("barometer"), np.random.default_rng(0)
    rows = [
        {
            "a": row["a"],
            "month": int(12 - random.choice(9, p=np.arange(9, 0, -1) / 45)),
            "wet": int(i % 5 > 1),
        }
        | {"station": f"s{i % 3}", "y": 1013 + 0.5 * (row["y"] + row["b"] - 1)}
        for i, row in enumerate(plane(600))
    ]
    stations = write_csv(
        folder / "stations.csv", [{"station": f"s{k}", "height": 1013.25 + k} for k in range(3)]
    )
    run = learnt(
        folder, rows, model="lms", feature=[LAG, WINDOW], join=f"station={stations}", quantiles="0.25"
    )
    compare(run, model=QUICK_GMDH)
    return run


def test_the_form_answers_in_digits_that_show_and_names_what_it_lacks(page, serving, barometer):
    client = serving(barometer)
    page.goto(str(client.base_url))
    assert [page.get_by_label(it).input_value() for it in ("month", "wet")] == ["10", "1"]

    answer = try_out(page, {"a": "0.04", LAG: "0.25", "station": "s1"})
    x = {"a": 0.04, LAG: 0.25, "station": "s1", "month": 10, "wet": 1}
    expected = load(barometer).explain_one(x)
    shown = re.findall(r"1,01\d\.?\d*", answer.locator(".verdict").inner_text())
    assert shown == [f"{expected[it]:,.2f}" for it in ("prediction", "lower", "upper")]
    assert len(set(shown)) == 3
    cells = {name: next(iter(it.values())) for name, it in table_in(answer).items()}
    assert (cells["in all"], cells["0.25"]) == (shown[0], f"{expected['quantiles']['0.25']:,.2f}")
    assert (cells["height"], cells[LAG]) == ("1,014.25", "0.25")
    assert answer.locator(".note").count() == 0

    assert try_out(page, {"a": "", "station": "s9"}).locator(".note").all_inner_texts() == [
        "This row lacks what the model has always had: a.",
        "The model has never met “s9” in station.",
        "The table that is joined by station has no “s9”.",
    ]

    assert "Correct 2 fields" in try_out(page, {LAG: "6o0", WINDOW: "1,2,3"}).inner_text()
    for field in (LAG, WINDOW):
        assert f"The field '{field}' must be a number, or empty." in said_of(page, field)
        refusal = client.post("/predict", json={"x": x | {field: "6o0"}})
        assert (refusal.status_code, field in refusal.json()["detail"]) == (422, True)


def test_what_is_only_a_rounding_error_reads_as_nothing(page, serving, tmp_path):
    rows = write_csv(tmp_path / "rows.csv", [{"a": i, "b": i % 7, "y": 3.3 * i} for i in range(100)])
    fit(rows, out=tmp_path / "ols.npz")
    page.goto(str(serving(tmp_path / "ols.npz").base_url))
    answer = try_out(page, {"a": "0", "b": "1"})
    reasons = {name: number(*it.values()) for name, it in table_in(answer).items()}
    assert reasons == pytest.approx({"typical rows": 163.35, "a": -163.35, "in all": 0}, abs=0.06)
    assert not re.search(r"\de-", answer.inner_text())


def test_an_answer_is_old_only_while_that_is_so(page, serving, tmp_path):
    rows, run = write_csv(tmp_path / "rows.csv", plane(300)), tmp_path / "run"
    learn(rows, out=run, model="lms", until_rows=200)
    client = serving(run)
    page.goto(str(client.base_url))
    is_current, stale = page.locator("#old:empty"), client.get("/content").text

    page.route("**/content?*", lambda route: route.fulfill(body=stale))
    learn(rows, out=run)
    until(lambda: "300.npz" in client.follower.predictor.snapshot)
    page.get_by_role("button", name="Predict").click()
    see(page, "#answer", "90% likely")
    page.unroute("**/content?*")
    see(page, "#snapshot", "300.npz")
    is_current.wait_for(state="attached")

    typed = page.get_by_label("a", exact=True).input_value()
    page.get_by_label("a", exact=True).fill("7")
    see(page, "#old", "The fields have changed")
    page.get_by_label("a", exact=True).fill(typed)
    is_current.wait_for(state="attached")

    assert said_in_an_outage(page) == "The answer below is old. The server cannot be reached."


def test_word_of_an_outage_goes_with_it(page, serving, barometer):
    page.goto(str(serving(barometer).base_url))
    assert said_in_an_outage(page) == "There is no answer. The server cannot be reached."


def said_in_an_outage(page):
    """What is said of a question while the server is away. It returns once the page says nothing."""
    page.route(away := re.compile("/(try|content)"), lambda route: route.abort())
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/try")):
        page.get_by_role("button", name="Predict").click()
    see(page, "#old", "cannot be reached")
    said = page.text_content("#old")
    page.unroute(away)
    page.locator("#trouble:empty + main #old:empty").wait_for(state="attached")
    forgive(page, "ERR_FAILED")
    return said


def test_back_from_the_report_the_form_is_as_it_was_left(page, serving, barometer):
    page.goto(str(serving(barometer).base_url))
    answer = try_out(page, {"a": "1.5", "month": ""}).inner_text()
    page.click("#report")
    page.wait_for_url("**/report")
    page.go_back()
    see(page, "#answer", "90% likely")
    assert [page.get_by_label(it, exact=True).input_value() for it in ("a", "month")] == ["1.5", ""]
    assert (page.inner_text("#answer"), page.evaluate("document.activeElement.id")) == (answer, "report")


def test_the_focus_outlasts_new_classes(page, serving, tmp_path):
    def focused():
        return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")

    classes = ["b", "c"] * 60 + ["b", "c", "d"] * 20 + ["a", "b", "c", "d"] * 10
    rows = [row | {"y": name} for row, name in zip(plane(220), classes, strict=True)]
    rows, run = write_csv(tmp_path / "rows.csv", rows), tmp_path / "run"
    learn(rows, out=run, model="logistic", until_rows=120)
    page.goto(str(serving(run).base_url))
    page.get_by_label("a", exact=True).fill("1.5")
    page.get_by_role("group", name="Weights").focus()
    learn(rows, out=run, until_rows=180)
    see(page, "#snapshot", "180.npz")
    assert focused() == "Weights, for the class b"

    page.get_by_text("for the class c").click()
    learn(rows, out=run)
    see(page, "#snapshot", "220.npz")
    assert focused() == "Weights, for the class c"
    assert page.locator("details:not([open]) summary").all_inner_texts() == [focused()]
    assert page.get_by_label("a", exact=True).input_value() == "1.5"
