"""`serve`, over real HTTP."""

import re
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_learn import fit, learn, load
from stream_learn.runs.store import Store
from stream_learn.web.bodies import MAX_BYTES
from stream_learn.web.openapi import MAX_ROWS
from tests.comparison.comparing import learnt, plane, predictions
from tests.support import cli, line, mixed, until, write_csv


def ask(client, x, **how):
    response = client.post(
        "/predict", json=[{"x": it} for it in x] if isinstance(x, list) else {"x": x}, **how
    )
    assert response.status_code == 200, response.text
    return response.json()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rows = [row | {"day": f"2024-03-{i % 28 + 1:02}"} for i, row in enumerate(mixed(300))]
    return learnt(tmp_path_factory.mktemp("served"), rows)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_one_row_or_many_are_answered_as_by_predict(serving, tmp_path, classes):
    rows = mixed(300, classes)
    client = serving(run := learnt(tmp_path, rows))
    answers = ask(client, rows)
    assert [it["prediction"] for it in answers] == predictions(load(run), tmp_path / "rows.csv")
    assert (ask(client, rows[7]), ask(client, [])) == (answers[7], [])
    assert (answers[0]["model"], answers[0]["snapshot"]) == ("blend", str(Store(run).paths()[-1]))
    assert sum(answers[0].get("probabilities", {"": 1}).values()) == pytest.approx(1)
    assert len(answers[0].get("probabilities", ())) == classes


def test_every_regressor_has_an_interval(serving, tmp_path):
    run = learnt(tmp_path, plane(2000), model=["rls", "lms"])
    fit(tmp_path / "rows.csv", out=tmp_path / "ols.npz")
    for client in (serving(run, "rls"), serving(run, "lms"), serving(run), serving(tmp_path / "ols.npz")):
        answer = ask(client, {"a": 1, "b": "1"})
        assert [answer[key] for key in ("lower", "prediction", "upper")] == pytest.approx(
            [1.84, 2, 2.16], abs=0.07
        )


def test_quantiles_and_reasons_are_those_of_python(serving, tmp_path):
    client, x = serving(run := learnt(tmp_path, plane(500), quantiles="0.1,0.9")), {"a": 1, "b": 1}
    answer = ask(client, x, params={"explain": "true"})
    assert answer.items() > load(run).explain_one(x).items()
    assert answer["lower"] < answer["quantiles"]["0.1"] < answer["quantiles"]["0.9"] < answer["upper"]
    assert answer["base"] + sum(answer["effects"].values()) == pytest.approx(answer["prediction"])
    assert "effects" not in ask(client, x, params={"explain": "false"})
    assert client.post("/predict?explain=maybe", json={"x": x}).status_code == 422
    assert client.post("/predict?explain=true", json=[{"x": x}] * 1001).status_code == 413


def figures(client):
    return {
        (it.name.removeprefix("stream_learn_serve_"), *it.labels.values()): it.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for it in family.samples
    }


def test_metrics_count_requests_errors_and_what_the_model_has_not_met(serving, run):
    client, odd = serving(run), 'a "b"\n}'
    ask(client, [{"a": 1, odd: 2, "city": "Atlantis"}, {"city": "Mu"}, {"city": "city1"}])
    assert client.post("/predict", json={"x": {"a": "many"}}).status_code == 422
    expected = {
        ("requests_total", "200"): 1,
        ("requests_total", "422"): 1,
        ("errors_total",): 1,
        ("rows_total",): 3,
        ("request_seconds_count",): 2,
        ("unknown_fields_total", odd): 1,
        ("unknown_levels_total", "city"): 2,
        ("ready",): 1,
    }
    assert expected.items() <= (found := figures(client)).items()
    assert 0 < found["snapshot_age_seconds",] <= time.time() - load(run).runs[0].time
    for number in range(30):
        ask(client, {f"new{number}_{i}": 1 for i in range(10)})
    assert sum(key[0] == "unknown_fields_total" for key in figures(client)) == 201


def test_it_may_start_before_its_run_and_is_not_ready_until_then(serving, tmp_path):
    client = serving(tmp_path / "run")
    for response in (client.get("/health"), client.post("/predict", json={"x": {}})):
        assert (response.status_code, "no run" in response.json()["detail"]) == (503, True)
    assert figures(client)["ready",] == 0
    learn(write_csv(tmp_path / "rows.csv", plane(500)), model="lms", out=tmp_path / "run")
    until(lambda: client.get("/health").is_success and ask(client, {"a": 1})["prediction"])


def test_classes_keep_their_type_and_the_threshold_decides(serving, tmp_path):
    run = learnt(tmp_path, [{"x1": row["a"], "y": int(row["y"] > 1)} for row in plane(500)])
    response = serving(run).post("/predict", json={"x": [-0.3]})
    assert response.json()["prediction"] == 0
    assert ask(serving(run, threshold=0.02), {"x1": -0.3})["prediction"] == 1


def test_bad_input_gets_a_4xx_that_names_the_field(serving, run):
    client = serving(run)
    refusals = [
        (b'{"x": {"a": "warm"}}', 422, "'a' must be a number"),
        (b'[{"x": {}}, {"x": {"a": [1, 2]}}]', 422, "'a' must be a number"),
        (b'{"x": {"city": {"name": "Oslo"}}}', 422, "'city' must be a category"),
        (b'{"x": {"day": "soon"}}', 422, "'day' must be a time"),
        (b'{"x": {"city": "%s"}}' % (b"o" * 10**6), 422, "city"),
        (b'{"x": {"a": 1e999}}', 422, "x"),
        (b'{"a": 1}', 422, "field `x`"),
        (b'[{"x": {}}, {"x": 3}]', 422, "$[1].x"),
        (b'{"x":', 422, "truncated"),
        (b"", 422, "truncated"),
        (b'{"x": {"a": "\xff"}}', 422, "Send {"),
        (b'{"x": ' + b"[" * 10**5, 422, "recursion"),
        (b'{"x": ' + b"[" * 50 + b"1" + b"]" * 50 + b"}", 422, "nested"),
        (b"[" + b'{"x": {}},' * MAX_ROWS + b'{"x": {}}]', 422, str(MAX_ROWS)),
        (b" " * (MAX_BYTES + 1), 413, "fewer"),
        (iter([b" " * MAX_BYTES] * 2), 413, "fewer"),
    ]
    for body, status, words in refusals:
        response = client.post("/predict", content=body)
        assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text
    own_fields = client.post("/predict", json=[{"x": {f"c{i}": 1}} for i in range(MAX_ROWS)]).json()
    assert (len(own_fields), len(own_fields[0]["unknown_fields"])) == (MAX_ROWS, 10)
    assert abs(ask(client, {"a": 1e300, "b": None, "city": "new"})["prediction"]) < 1e6


def test_a_misspelt_field_is_pointed_out(serving, run):
    client = serving(run)
    assert ask(client, {"A": 1, "y": 3}) == ask(client, {"a": 1})
    assert ask(client, {"a": 1, "cty": "city1"})["unknown_fields"] == ["cty"]


def test_a_token_guards_all_that_tells_of_the_model(serving, run):
    client = serving(run, token="secret")
    for shown in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xe9"}):
        for method, path in (("POST", "/predict"), ("GET", "/content"), ("GET", "/report")):
            assert client.request(method, path, headers=shown).status_code == 401
    assert "city" not in client.get("/").text
    assert ask(client, {}, headers={"Authorization": "bearer secret"})["model"] == "blend"


def test_the_openapi_description_covers_the_answers(serving, run):
    client = serving(run)
    described = client.get("/openapi.json")
    schemas = described.json()["components"]["schemas"]
    assert set(re.findall(r"#/components/schemas/(\w+)", described.text)) == schemas.keys()
    assert ask(client, {"new": 1}).keys() <= schemas["Answer"]["properties"].keys()
    assert "requestBody" in described.json()["paths"]["/predict"]["post"]


def test_a_run_is_followed_without_a_failed_request_and_a_snapshot_is_pinned(serving, tmp_path):
    run, done = learnt(tmp_path, plane(600), until_rows=100), threading.Event()
    first = Store(run).paths()[-1]
    following, pinned = serving(run), serving(first)

    def keep_asking():
        seen = {}
        while not done.is_set():
            answer = ask(following, {"a": 1})
            assert seen.setdefault(answer["snapshot"], answer) == answer
        return seen

    with ThreadPoolExecutor() as pool:
        asking, expected = pool.submit(keep_asking), {str(first): load(first).predict_one({"a": 1})}
        try:
            for rows in range(200, 601, 100):
                learn(tmp_path / "rows.csv", out=run, until_rows=rows)
                expected[newest := str(Store(run).paths()[-1])] = load(run).predict_one({"a": 1})
                until(lambda newest=newest: ask(following, {})["snapshot"] == newest)
        finally:
            done.set()
    assert all(expected[name] == answer["prediction"] for name, answer in asking.result().items())
    assert ask(pinned, {"a": 1})["prediction"] == expected[str(first)]


def test_a_damaged_or_vanished_run_leaves_the_model_in_place(serving, tmp_path, caplog):
    run = learnt(tmp_path, plane(400), until_rows=200, snapshot_every=100)
    client, newest = serving(run), Store(run).paths()[-1]
    before = ask(client, {"a": 1})
    for path in (newest.with_stem("0" * 12 + "250"), newest):  # a new file, and then the one that answers
        path.write_bytes(newest.read_bytes()[:1000])
        path.with_stem("0" * 12 + "250").touch()
        until(lambda path=path: f"{path} is damaged" in caplog.text)
        assert ask(client, {"a": 1}) == before
    run.rename(tmp_path / "moved")
    until(lambda: "Still answering" in caplog.text)
    assert ask(client, {"a": 1}) == before
    learn(tmp_path / "rows.csv", out=run)
    until(lambda: ask(client, {})["snapshot"].endswith("400.npz"))


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (PermissionError(13, "Permission denied", "a.npz"), "Cannot read a.npz: Permission denied."),
        (KeyError("rings"), "newest snapshot cannot be loaded."),
    ],
)
def test_the_page_tells_of_a_library_error_in_its_own_words(serving, tmp_path, monkeypatch, error, words):
    client = serving(learnt(tmp_path, plane(50), model="lms"))
    monkeypatch.setattr(client.follower.store, "newest", Mock(side_effect=error))
    until(lambda: client.follower.trouble)
    assert f"{words} Answers still come" in client.get("/content").text.replace("<wbr>", "")


def test_the_origin_of_a_half_deleted_run_does_not_answer(serving, tmp_path, caplog):
    run = learnt(tmp_path, plane(200))
    client = serving(run)
    before = ask(client, {"a": 1})
    (run / "snapshots").rename(tmp_path / "gone")
    until(lambda: "was moved or deleted. Still answering" in caplog.text)
    assert ask(client, {"a": 1}) == before


@pytest.mark.parametrize("columns", [None, "a"])
def test_each_key_has_its_own_lags_and_asking_moves_none(serving, tmp_path, columns):
    last, rows = {"p": 0.0, "q": 0.0}, []
    for i, row in enumerate(plane(600)):
        key = "pq"[i % 2]
        last[key] = 0.5 * last[key] + row["a"]
        rows.append({"device": key, "a": row["a"], "y": last[key]})
    client = serving(learnt(tmp_path, rows, by="device", feature="lag(y, 1)", columns=columns, model="lms"))
    questions = [{"device": key, "a": 1} for key in "pqp"] + [{"device": "q", "a": 1, "lag(y, 1)": 2}]
    answers = ask(client, questions)
    expected = [1 + 0.5 * last["p"], 1 + 0.5 * last["q"], None, 2]  # the third would need the first's label
    assert [it["prediction"] for it in answers] == pytest.approx(expected, abs=0.2)
    assert ask(client, questions) == answers
    assert "unknown_fields" not in answers[0]


def test_the_command_binds_to_loopback_bears_a_dropped_request_and_stops_cleanly(
    spawn, tmp_path, monkeypatch
):
    fit(write_csv(tmp_path / "rows.csv", line(20)), out=tmp_path / "ols.npz")
    monkeypatch.setenv("STREAM_LEARN_TOKEN", "secret")
    process = spawn("serve", tmp_path / "ols.npz", "--port", 0)
    url, port = until(lambda: re.search(r"(http://127\.0\.0\.1:(\d+))/", process.log.read_text())).groups()
    with socket.create_connection(("127.0.0.1", int(port))) as dropped:
        dropped.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer secret\r\n")
        dropped.sendall(b"Content-Length: 9\r\n\r\n{")
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        assert client.post("/predict").status_code == 401
        assert ask(client, {"a": 2}, headers={"Authorization": "Bearer secret"})[
            "prediction"
        ] == pytest.approx(5)
    assert "another --port" in cli("serve", tmp_path / "ols.npz", "--port", port, status=2).stderr
    process.send_signal(signal.SIGTERM)
    assert process.wait(120) == 0
    assert len(process.log.read_text().splitlines()) == 1
