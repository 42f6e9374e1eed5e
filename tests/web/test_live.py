"""The live page, in a browser."""

import re
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime

import msgspec
import pytest

from stream_learn import compare, fit, learn, load
from stream_learn.commands.learn.status import Status
from stream_learn.runs.store import COMPARISON, STATUS, Store
from tests.broker import create_topic, fresh_url, send_raw
from tests.comparison.comparing import QUICK_GMDH, learnt, plane
from tests.support import message, until, write_csv
from tests.web.hostile import CLASS, COLUMN, LEVEL, hostile
from tests.web.looking import PHONE, check_readable, number, table_in
from tests.web.proxy import proxy_to


def see(page, part, words):
    page.locator(part, has_text=words).first.wait_for()


def try_out(page, values):
    for name, value in values.items():
        page.get_by_label(name, exact=True).fill(value)
    with page.expect_response("**/try"):
        page.get_by_role("button", name="Predict").click()
    page.locator("#old:empty + #answer > p").first.wait_for()
    return page.locator("#answer")


def said_of(page, name):
    """What a screen reader says of a field, after its name."""
    ids = page.get_by_label(name, exact=True).get_attribute("aria-describedby").split()
    return " ".join(page.locator(f"#{it}").text_content() for it in ids).strip()


def offered_for(page, name):
    return page.get_by_label(name, exact=True).evaluate("(it) => [...it.list.options].map((it) => it.value)")


def in_view(part):
    return part.evaluate(
        "(it) => (({top, bottom}) => top >= 0 && bottom <= innerHeight)(it.getBoundingClientRect())"
    )


def forgive(page, words):
    page.errors[:] = [error for error in page.errors if words not in error]


@contextmanager
def learning(source, **options):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(learn, source, stop=stop, **options)
        try:
            yield
        finally:
            stop.set()
    running.result()


@pytest.fixture(scope="module")
def compared_run(tmp_path_factory):
    compare(run := learnt(tmp_path_factory.mktemp("live"), hostile(0)), model=QUICK_GMDH)
    return run


def test_the_page_follows_a_run_and_disturbs_nothing(page, serving, tmp_path):
    rows = [row | ({"children": i % 3} if i >= 200 else {}) for i, row in enumerate(hostile(3))]
    learn(write_csv(tmp_path / "rows.csv", rows), out=(run := tmp_path / "run"), until_rows=200)
    compare(run, model=QUICK_GMDH)
    page.set_viewport_size(PHONE)
    page.goto(str(serving(run).base_url))
    assert page.inner_text("#rows") == "200"
    assert {COLUMN, f"kind={LEVEL}"} <= set(table_in(page.locator("#weights")))
    assert f"Weights, for the class {CLASS}" in page.locator("summary").all_inner_texts()

    answer = try_out(page, {COLUMN: "-2", "kind": LEVEL})
    chances = {
        name: number(it["probability"]) for name, it in table_in(answer).items() if "probability" in it
    }
    assert chances == pytest.approx(load(run).predict_proba_one({COLUMN: -2, "kind": LEVEL}), rel=1e-3)
    assert answer.locator("strong").inner_text() == CLASS

    scores, link = page.locator("#scores .scroll"), page.locator("#report")
    scores.evaluate("(it) => it.scrollLeft = 10")
    page.locator("summary").first.click()
    link.focus()
    page.locator("#losses td").first.select_text()
    selected = page.evaluate("getSelection().toString()")

    learn(tmp_path / "rows.csv", out=run)
    verdict = compare(run, model=QUICK_GMDH)["verdict"]["text"]
    see(page, "#verdict", verdict)
    see(page, "#snapshot", "400.npz")
    assert page.evaluate("getSelection().toString()") == selected != ""
    assert page.evaluate("document.activeElement.id") == "report"
    assert (scores.evaluate("(it) => it.scrollLeft"), page.locator("details[open]").count()) == (10, 2)
    assert [page.get_by_label(it).input_value() for it in (COLUMN, "children")] == ["-2", "1"]
    assert "A newer snapshot" in page.inner_text("#old")
    assert page.locator("main script, main img, main b").count() == 0

    page.evaluate("getSelection().empty()")
    until(lambda: page.locator("#losses td").first.inner_text() != selected)
    link.hover()
    page.mouse.down()
    Store(run).write(STATUS, msgspec.json.encode(Status(time.time() + 1000, 450, 0, 0, 1234, 567.8)))
    see(page, "#lag", "1,234")
    assert [page.inner_text(it) for it in ("#rows", "#rate")] == ["450", "568"]
    page.mouse.up()
    page.wait_for_url("**/report")
    assert page.inner_text("#verdict") == verdict

    page.go_back()
    verdict = compare(run, model=QUICK_GMDH, holdout=0.5)["verdict"]["text"]
    link.click()
    page.wait_for_url("**/report")
    assert page.inner_text("#verdict") == verdict


def test_the_form_guides_and_its_answer_has_a_range_and_reasons(page, serving, tmp_path):
    rows = [
        {"a": row["a"], "day": f"{i % 28 + 1}/03/2024", "hall": f"h{i % 12}", "y": row["y"]}
        | {f"x{k}": (i + k) % 5 for k in range(205)}
        for i, row in enumerate(plane(200))
    ]
    run = learnt(tmp_path, rows, model=["lms", "lms:name=other,shadow=true"], quantiles="0.5")
    page.set_viewport_size(PHONE)
    page.goto(str(serving(run).base_url))
    assert page.locator("label").all_inner_texts() == ["a", "day", "hall", *(f"x{k}" for k in range(205))]
    assert offered_for(page, "hall") == [f"h{k}" for k in range(12)]
    assert said_of(page, "day") == "Like 31/01/2024"
    assert "other shadow" in " ".join(table_in(page.locator("#losses"))).replace(" best", "")
    assert "On the same 199 rows, other has an RMSE of" in page.inner_text("#challengers")

    try_out(page, {"a": "warm", "day": "soon"})
    assert said_of(page, "a") == "A number The field 'a' must be a number, or empty."
    assert "must be a time" in said_of(page, "day")
    assert page.evaluate("document.activeElement.dataset.name") == "a"
    assert in_view(page.locator(".fault").first)

    page.get_by_label("day").fill("13/03/2024")
    page.get_by_label("hall").fill("h13")
    page.get_by_label("a", exact=True).fill("1.5")
    page.keyboard.press("Enter")
    see(page, "#answer", "90% likely")
    assert in_view(page.locator("#answer .verdict"))
    assert (said_of(page, "a"), "never met “h13”" in said_of(page, "hall")) == ("A number", True)
    x = page.locator("input").evaluate_all("(all) => all.map((it) => [it.dataset.name, it.value])")
    [expected] = (model := load(run)).answers(model.batch_of([dict(x)]), explain=True)
    shown = re.findall(r" (-?\d+\.[\de-]+)", page.inner_text("#answer .verdict"))
    assert list(map(float, shown)) == pytest.approx(
        [expected[it] for it in ("prediction", "lower", "upper")], 1e-3
    )
    found = {name: number(*cells.values()) for name, cells in table_in(page.locator("#answer")).items()}
    assert [found[it] for it in ("0.5", "a", "in all")] == pytest.approx(
        [expected["quantiles"]["0.5"], expected["effects"]["a"], expected["prediction"]], rel=1e-3
    )


def test_a_group_is_shown_whole_and_at_once_until_its_broker_stops(page, serving, tmp_path, own_broker):
    topic, began = create_topic(fresh_url(own_broker.address), partitions=2), time.time()
    calm, turning = plane(600), plane(1400, seed=1)
    turning[700:] = [row | {"y": -row["y"]} for row in turning[700:]]
    send_raw(topic, map(message, calm))
    page.goto(str(serving(tmp_path / "run").base_url))
    see(page, "#notes", "There is no run")

    options = {"out": tmp_path / "run", "group": "watched", "model": "lms:rate=0.01", "snapshot_every": "1h"}
    with learning(topic, **options):
        see(page, "#notes", "No snapshot with a label has been made yet")
        assert "has not learnt a label" in try_out(page, {}).inner_text()
        send_raw(
            topic, [*map(message, turning), b"{", b"[", message({"a": 1e9, "b": 0, "y": 1})], partition=1
        )
        see(page, "#rows", "2,001")
        see(page, "#rejected", "2")
        assert page.inner_text("#clipped") == "1"
        assert "over all 2 partitions" in page.inner_text("#learning h2")
        losses, [(model, drift)] = table_in(page.locator("#losses")), table_in(page.locator("#drift")).items()
        assert (model, drift["of partition"], page.inner_text("#drifts")) == ("lms", "1", "1")
        assert 700 < number(drift["at row"]) < 800
        noticed = datetime.fromisoformat(page.get_attribute("#drift time", "datetime")).timestamp()
        assert (began - 1 <= noticed <= time.time(), "before" in drift["noticed"]) == (True, False)
        check_readable(page)

        own_broker.kill()
        see(page, "#notes", "Learning is held up.")
        assert re.search(r"is not available \([a-z ]+\)", page.inner_text("#notes"))
        own_broker.start()
        page.locator("#notes", has_text="held up").wait_for(state="hidden")

    scores = learn(topic, until_end=True, **options)["scores"]
    assert number(losses["lms best answers"]["overall"]) == pytest.approx(scores["lms"]["rmse"], rel=1e-3)
    see(page, "#notes", "Nothing is learning into this run")
    assert table_in(page.locator("#drift")) == {model: drift}
    assert "▼drift" in page.locator("#curves .legend li").all_text_contents()


def test_with_a_rare_class_the_best_is_by_log_loss(page, serving, tmp_path):
    rows = [row | {"y": "fraud" if row["y"] > 5 else "fine"} for row in plane(1000)]
    scores = learn(write_csv(tmp_path / "rows.csv", rows), out=tmp_path / "run", positive="fraud")["scores"]
    page.goto(str(serving(tmp_path / "run").base_url))
    [(name, cells)] = [it for it in table_in(page.locator("#losses")).items() if "best" in it[0].split()]
    lowest = min(it["log_loss"] for it in scores.values() if "log_loss" in it)
    assert scores[name.split()[0]]["log_loss"] == lowest == pytest.approx(number(cells["overall"]), rel=1e-3)
    assert "A weight above 0 speaks for “fraud”." in page.inner_text("#weights")


def test_a_frozen_server_is_noticed_and_its_answer_marked(page, spawn, compared_run):
    server = spawn("serve", compared_run, "--port", 0)
    page.goto(until(lambda: re.search(r"http://127\.0\.0\.1:\d+/", server.log.read_text()))[0])
    try_out(page, {COLUMN: "1"})
    check_readable(page)
    server.send_signal(signal.SIGSTOP)
    see(page, "#trouble", "The server does not answer.")
    assert "The answer below is old." in page.inner_text("#old")
    assert in_view(page.locator("#trouble"))
    server.send_signal(signal.SIGCONT)
    page.locator("#trouble").wait_for(state="hidden")
    assert "90% likely" in try_out(page, {}).inner_text()


def test_a_token_is_typed_once_even_behind_a_prefix(page, serving, compared_run):
    def enter(token, tab=page):
        tab.get_by_label("Token").fill(token)
        with tab.expect_navigation():
            tab.keyboard.press("Enter")

    first, second = (serving(compared_run, token=it) for it in ("pässwörd ✓", "changed"))
    with proxy_to(first.base_url.port) as proxy:
        page.goto(proxy.url)
        enter("пароль")
        assert "That is not the token" in said_of(page, "Token")
        check_readable(page)
        enter("pässwörd ✓")
        assert "90% likely" in try_out(page, {COLUMN: "1"}).inner_text()
        assert page.request.post(f"{proxy.url}/predict", data={"x": {}}).status == 401

        tab = page.context.new_page()
        tab.goto(page.locator("#report").evaluate("(it) => it.href"))
        tab.reload()
        assert (tab.url, "best batch model" in tab.inner_text("#verdict")) == (f"{proxy.url}/report", True)

        proxy.upstream = second.base_url.port
        see(page, "#trouble", "token has changed")
        page.get_by_role("link", name="Enter the new token").click()
        page.get_by_label("Token").wait_for()
        tab.reload()
        enter("changed", tab)
        assert "best batch model" in tab.inner_text("#verdict")
    forgive(page, "401")


def test_a_file_and_a_deleted_run_are_explained(page, serving, compared_run, tmp_path):
    fit(compared_run.parent / "rows.csv", out=tmp_path / "ols.npz")
    for path, words in (
        (Store(compared_run).paths()[-1], "one snapshot"),
        (tmp_path / "ols.npz", "a fitted model"),
    ):
        page.goto(str(serving(path).base_url))
        assert f"This is {words}, and never changes." in page.inner_text("#notes")
        assert "stopped" not in page.inner_text("main")
        assert offered_for(page, "kind") == ["&amp;", LEVEL]
        said = try_out(page, {COLUMN: "1", "kind": LEVEL}).locator("strong").inner_text()
        assert number(said) == pytest.approx(load(path).predict_one({COLUMN: 1, "kind": LEVEL}), rel=1e-3)

    run = shutil.copytree(compared_run, tmp_path / "run")
    earlier = msgspec.json.decode(Store(run).read(COMPARISON))  # as the first release wrote it
    del earlier["verdict"]["enough"], earlier["shadows"]
    Store(run).write(COMPARISON, msgspec.json.encode(earlier))
    page.goto(url := str(serving(run).base_url))
    assert "best batch model" in page.inner_text("#scores")
    shutil.rmtree(run)
    see(page, "#notes", "was moved or deleted. Answers still come from the snapshot above.")
    assert "90% likely" in try_out(page, {COLUMN: "1"}).inner_text()
    page.goto(f"{url}/report")
    assert page.inner_text("h1") == "There is no report yet"
    forgive(page, "404")
