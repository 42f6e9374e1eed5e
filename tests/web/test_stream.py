"""`serve` on a run's topics: it reads on from the snapshot, and with `--write` takes rows and labels."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka
import httpx
import pandas as pd
import pytest

from stream_learn import InputError, explain, load
from stream_learn.commands.predict.stored import StoredModel
from stream_learn.commands.serve import tail
from stream_learn.runs.store import Store
from stream_learn.web import chores
from stream_learn.web.following import Follower
from stream_learn.web.service import application
from tests.broker import create_topic, fresh_url, read_raw
from tests.comparison.comparing import learnt, plane, predictions
from tests.daemon.merchants import CHANGES, change
from tests.daemon.running import drain
from tests.streams.topics import delete_before, make_again
from tests.support import sampled, until, write_csv
from tests.web.payments import COUNT, RATE, SETTINGS, features, payments, post, ready, send, windows
from tests.web.test_service import figures

HISTORY = payments(200)


@pytest.fixture
def run(topic, tmp_path):
    send(topic, HISTORY)
    drain(topic, tmp_path / "run", **SETTINGS)
    return tmp_path / "run"


def unlabelled(row):
    return {"id": row["id"], "x": row["x"]}


def test_windows_have_what_came_after_the_snapshot_and_no_row_counts_itself(serving, topic, run):
    send(topic, before := payments(20, 200))
    live, stale = ready(serving(run)), serving(run, no_follow=True)
    *since, asked = payments(21, 220)
    assert features(live, asked) == windows(asked, HISTORY + before)
    send(topic, since)
    every = HISTORY + before + since
    until(lambda: features(live, asked) == windows(asked, every))
    for at in (150, 205, 239):  # in the snapshot, before the server began, and since
        assert features(live, every[at], named=True) == windows(every[at], every[:at])
    assert features(live, every[-1])[COUNT] == features(live, every[-1], named=True)[COUNT] + 1
    mixed = post(live, "/predict?explain=true", [unlabelled(it) for it in (asked, every[-1])])
    assert [it["features"] for it in mixed] == [windows(asked, every), windows(every[-1], every[:-1])]
    assert post(live, "/predict", {"x": asked["x"]})["behind_seconds"] < tail.FAR_BEHIND
    assert figures(live)["behind_seconds",] < tail.FAR_BEHIND

    assert features(stale, asked) == windows(asked, HISTORY)
    assert post(stale, "/predict", {"x": asked["x"]})["behind_seconds"] > 0

    drain(topic, run)
    until(lambda: post(live, "/predict", {"x": {}})["snapshot"].endswith("240.npz"))
    assert features(live, asked) == windows(asked, every)


def test_a_server_that_cannot_follow_is_not_ready_and_says_why(serving, topic, run):
    client = ready(serving(run))
    make_again(topic)
    until(lambda: "deleted" in client.get("/health").text)
    assert "cannot follow" in post(client, "/predict", {"x": {}}, 503)["detail"]
    assert "cannot follow" in client.get("/content").text
    assert figures(client)["ready",] == 0


def test_a_server_goes_on_from_a_newer_snapshot_if_what_it_needs_was_deleted(serving, topic, run, tmp_path):
    *later, asked = payments(21, 200)
    send(topic, later)
    drain(topic, run)
    newest = Store(run).paths()[-1].rename(tmp_path / "newest.npz")
    delete_before(topic, 210)
    client = serving(run)
    until(lambda: "deleted before they were read" in client.get("/health").text)
    newest.rename(Store(run).snapshot_after(220))
    assert features(ready(client), asked) == windows(asked, HISTORY + later)


def test_a_server_that_falls_behind_is_not_ready_until_it_has_caught_up(serving, topic, run, monkeypatch):
    monkeypatch.setattr(tail, "FAR_BEHIND", 0.2)
    client = ready(serving(run))
    with client.follower.serving.past.turn:
        send(topic, payments(5, 200))
        until(lambda: "behind the stream, with 5 offsets" in client.get("/health").text)
    ready(client)


@pytest.mark.servers
def test_rows_behind_an_open_transaction_are_not_answered_past(serving, broker, topic, run, monkeypatch):
    monkeypatch.setattr(tail, "FAR_BEHIND", 0.5)
    client, (aborted, hidden, asked) = ready(serving(run)), payments(3, 200)
    producer = confluent_kafka.Producer({"bootstrap.servers": broker, "transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic.rpartition("/")[2], json.dumps(aborted | {"x": asked["x"]}))
    producer.flush()
    send(topic, [hidden])
    until(lambda: "open transaction" in client.get("/health").text)
    producer.abort_transaction()
    assert features(ready(client), asked) == windows(asked, [*HISTORY, hidden])


def test_a_row_is_written_with_its_kafka_key(serving, topic, tmp_path):
    send(topic, HISTORY, key=[row["x"]["card"].encode() for row in HISTORY])
    drain(topic, tmp_path, by="@key", feature="lag(amount, 1)", model="lms", task="regression")
    client = ready(serving(tmp_path, write=True))
    first = {"id": "a", "x": {"@key": "k", "amount": 7}, "y": 1}
    assert post(client, "/rows", first) == post(client, "/rows", first)
    second = post(client, "/rows?explain=true", {"id": "b", "x": {"@key": "k", "amount": 8}})
    assert second["features"] == {"lag(amount, 1)": 7}
    bringing = {"id": "c", "x": {"@key": "k", "lag(amount, 1)": 600}}
    assert "Leave out lag(amount, 1)" in post(client, "/rows", bringing, 422)["detail"]
    assert all(it in client.get("/content").text for it in ("POST /rows", "seconds behind"))
    assert drain(topic, tmp_path)["rows"] == 201


@pytest.mark.parametrize("kafka", sampled(["confluent", "kafka-python"], 2))
def test_rows_through_two_servers_see_every_earlier_request_and_a_retry_counts_once(
    serving, broker, topic, tmp_path, kafka, monkeypatch
):
    monkeypatch.setenv("STREAM_LEARN_KAFKA_CLIENT", kafka)
    labels, run = create_topic(fresh_url(broker), 2), tmp_path / "run"
    send(create_topic(topic, 3), HISTORY)
    drain(topic, run, labels=labels, **SETTINGS | {"feature": [*SETTINGS["feature"], RATE]})
    servers = [ready(serving(run, write=True)) for _ in range(2)]
    every, answers = list(HISTORY), {}
    for number, row in enumerate(payments(20, 200)):
        here, there = servers[number % 2], servers[1 - number % 2]
        found = post(here, "/rows?explain=true", unlabelled(row))["features"]
        known = [it["y"] for it in every if it["x"]["merchant"] == row["x"]["merchant"]]
        assert found == windows(row, every) | {RATE: pytest.approx(sum(known) / len(known))}
        answers[row["id"]] = post(here, "/rows", unlabelled(row))
        assert post(there, "/labels", {"id": row["id"], "y": row["y"]}) == {"id": row["id"], "y": row["y"]}
        every.append(row)
    assert len({it["partition"] for it in answers.values()}) == 3

    [both] = payments(1, 220)
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(lambda it: post(it, "/rows", unlabelled(both)), servers)
    assert first == second
    summary = drain(topic, run)
    assert (summary["rows"], summary["labels"]["waiting"], summary["rejected"]) == (220, 1, 0)

    for server in (*servers, ready(serving(run, write=True))):  # each has a newer snapshot by now
        until(lambda it=server: post(it, "/predict", {"x": {}})["snapshot"] != first["snapshot"])
        for row in every[-3:]:
            assert post(server, "/rows", unlabelled(row)) == answers[row["id"]]
    other = unlabelled(both) | {"x": both["x"] | {"amount": 1000}}
    assert "Another row has this id" in post(servers[0], "/rows", other, 409)["detail"]
    assert len(read_raw(topic)) == 221 + summary.get("repeated", 0)


def test_a_group_is_followed_and_written_to_by_its_keys(serving, broker, topic, tmp_path):
    labels, run = create_topic(fresh_url(broker), 3), tmp_path / "run"
    home = {f"c{card}": card % 2 for card in range(8)}  # as no client would hash them
    send(create_topic(topic, 3), HISTORY, partition=[home[row["x"]["card"]] for row in HISTORY])
    drain(topic, run, labels=labels, by="card", group=topic[-12:], **SETTINGS)
    client, every = ready(serving(run, write=True)), list(HISTORY)
    for row in payments(12, 200):
        answer = post(client, "/rows?explain=true", unlabelled(row))
        assert (answer["features"], answer["partition"]) == (windows(row, every), home[row["x"]["card"]])
        post(client, "/labels", {"id": row["id"], "y": row["y"]})
        every.append(row)
    future = payments(12, 212)
    answers = post(client, "/predict?explain=true", [{"x": row["x"]} for row in future])
    assert [it["features"] for it in answers] == [
        windows(it, every + future[:i]) for i, it in enumerate(future)
    ]
    assert "No row with this id" in post(client, "/labels", {"id": "never", "y": 1}, 409)["detail"]
    assert drain(topic, run, group=topic[-12:])["rows"] == 212


def test_nothing_is_written_that_the_run_could_not_use_or_without_the_token(serving, broker, topic, tmp_path):
    labels = create_topic(fresh_url(broker))
    send(topic, [row | {"x": row["x"] | {"ref": row["id"]}} for row in HISTORY])
    drain(topic, tmp_path / "run", labels=labels, id="ref", model="lms", task="regression")
    client = ready(serving(tmp_path / "run", write=True, token="secret"))
    post(client, "/rows", {"id": 1, "x": {}}, 401)
    post(client, "/labels", {"id": 1, "y": 1}, 401)
    client.headers["Authorization"] = "Bearer secret"
    for path, body, status, words in [
        ("/rows", {"x": {}}, 422, "`id`"),
        ("/rows", {"id": "", "x": {}}, 422, "missing value"),
        ("/rows", {"id": 1, "x": {"ref": 2}}, 422, "'ref'"),
        ("/rows", {"id": 1, "x": {"amount": "much"}}, 422, "'amount' must be a number"),
        ("/rows", {"id": 1, "x": {}, "y": "much"}, 422, "not a number"),
        ("/rows", {"id": 1, "x": {}, "label": 1}, 422, "`label`"),
        ("/rows", {"id": 1, "x": {f"n{i}": "o" * 90_000 for i in range(15)}}, 413, "bytes a row"),
        ("/rows", {"id": 1, "x": {"Amount": 5}}, 422, "Spell Amount"),
        ("/labels", {"id": 1}, 422, "`y`"),
        ("/labels", {"id": 1, "y": "much"}, 422, "not a number"),
    ]:
        assert words in post(client, path, body, status)["detail"]
    odd = {"id": 1, "x": {"amount": 5, "day": "2024-03-01"} | {f"new{i}": i for i in range(20)}}
    assert post(client, "/rows", odd) == post(client, "/rows", odd)
    assert (len(read_raw(topic)), read_raw(labels)) == (201, [])
    assert client.get("/openapi.json").json()["paths"].keys() >= {"/rows", "/labels"}
    assert "--write" in post(serving(tmp_path / "run"), "/rows", {"id": 1, "x": {}}, 404)["detail"]


def test_writing_is_refused_where_it_cannot_work(run, tmp_path):
    with pytest.raises(InputError, match="--no-follow"):
        Follower(run, None, None, False, write=True, no_follow=True)
    with pytest.raises(InputError, match="--schema-registry"):
        Follower(run, None, None, False, write=True, kafka={"schema.registry.url": "http://127.0.0.1:1"})
    (tmp_path / "file").mkdir()
    with pytest.raises(InputError, match="reads a Kafka topic"):
        Follower(learnt(tmp_path / "file", plane(50), model="lms"), None, None, False, write=True)


@pytest.mark.servers
def test_an_outage_is_a_503_and_a_retry_after_it_counts_once(serving, own_broker, tmp_path):
    topic, labels = (create_topic(fresh_url(own_broker.address)) for _ in range(2))
    send(topic, HISTORY)
    drain(topic, tmp_path / "run", labels=labels, **SETTINGS)
    client, (row, last) = ready(serving(tmp_path / "run", write=True)), payments(2, 200)
    own_broker.kill()
    post(client, "/rows", unlabelled(row), 503)
    post(client, "/labels", {"id": row["id"], "y": 1}, 503)
    until(lambda: "cannot follow" in client.get("/health").text)
    assert "Kafka" in post(client, "/predict", {"x": row["x"]}, 503)["detail"]
    own_broker.start()
    until(lambda: client.post("/rows", json=unlabelled(row)).is_success)
    until(lambda: client.post("/labels", json={"id": row["id"], "y": 1}).is_success)
    assert features(client, last) == windows(last, [*HISTORY, row])
    assert drain(topic, tmp_path / "run")["rows"] == 201


def test_a_list_of_future_rows_is_answered_as_a_file_of_them(serving, tmp_path):
    hours = [{"at": 1.7e9 + 3600 * i, "a": i % 7, "y": 10 * (i % 24) + i % 7} for i in range(324)]
    options = {"feature": ["lag(y, 24)", "lag(a, 1)", 'sum(a, "3h")'], "time": "at", "model": "rls"}
    run = learnt(tmp_path, hours[:300], **options)
    future = [{"at": row["at"], "a": row["a"]} for row in hours[300:]]
    expected = predictions(load(run), write_csv(tmp_path / "future.csv", future))
    assert [it["prediction"] for it in post(serving(run), "/predict", [{"x": x} for x in future])] == expected
    assert load(run).predict_many(pd.DataFrame(future)).tolist() == expected
    assert expected == pytest.approx([row["y"] for row in hours[300:]], abs=3)


def test_long_work_holds_up_no_request_is_bounded_and_ends_with_its_caller(serving, tmp_path, monkeypatch):
    client, steps, gate = serving(learnt(tmp_path, plane(100), model="lms")), [], threading.Semaphore(0)
    answer, body = StoredModel.answer, json.dumps([{"x": {"a": 1}}] * 1000)

    def held_up(model, rows, *, explain=False):
        if explain:
            with model._turn:
                steps.append(len(rows))
                gate.acquire()
        return answer(model, rows, explain=explain)

    monkeypatch.setattr(StoredModel, "answer", held_up)
    monkeypatch.setattr(chores, "ROOM", 1000 * chores.EXPLAINED)
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as caller:
        head = f"POST /predict?explain=true HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n"
        caller.sendall((head + body).encode())
        until(lambda: steps)
        assert client.get("/health").is_success
        assert post(client, "/predict", {"x": {"a": "1"}})["prediction"]
        assert "Too many" in post(client, "/predict?explain=true", {"x": {}}, 503)["detail"]
    client.get("/health")  # by which time it has seen that
    gate.release(1000)
    until(lambda: ("requests_total", "499") in figures(client))
    assert sum(steps) < 10
    assert "effects" in post(client, "/predict?explain=true", {"x": {"a": "1"}})


def test_a_joined_table_is_followed_and_a_written_row_is_explained_as_it_was_answered(
    serving, broker, topic, tmp_path
):
    merchants, run = create_topic(fresh_url(broker), 2, {"cleanup.policy": "compact"}), tmp_path / "run"
    change(merchants, CHANGES[:4])
    send(topic, HISTORY)
    options = {"join": f"merchant={merchants}", "model": "logistic", "feature": "mean(amount, 3, by=card)"}
    drain(topic, run, **options)
    client, x = ready(serving(run, write=True)), {"merchant": "m1", "card": "c1", "amount": 80}
    first = post(client, "/rows?explain=true", {"id": "a", "x": x})
    change(merchants, [(None, "m1", {"risk": 50})])
    assert post(client, "/rows?explain=true", {"id": "b", "x": x})["features"]["risk"] == 50
    assert post(client, "/rows?explain=true", {"id": "a", "x": x}) == first
    for id, other in enumerate([{}, {"merchant": "new"}, {"amount": None}, {"odd": 1}]):
        written = post(client, "/rows", {"id": id, "x": x | other})
        asked = post(client, "/predict", {"id": id, "x": x | other})
        assert written == asked | {it: written[it] for it in ("partition", "offset", "behind_seconds")}
    change(merchants, [(None, "m1", None)])
    until(lambda: post(client, "/predict", {"x": x}).get("missing_keys") == {"merchant": "m1"})
    assert figures(client)["missing_keys_total", "merchant"] == 3

    send(topic, payments(50, 200))
    drain(topic, run)
    for thinned in (False, True):
        if thinned:
            Store(run).snapshot_after(200).unlink()
        found = explain(run, f"{first['partition']}:{first['offset']}")
        assert (found["answered_by"], found["exact"], found["features"]["risk"]) == ("serve", True, 1)
        assert (found["probabilities"], found["effects"]) == (first["probabilities"], first["effects"])


def test_a_run_from_a_file_follows_the_topic_of_its_table(serving, broker, tmp_path):
    merchants = create_topic(fresh_url(broker), 2)
    change(merchants, CHANGES[:4])
    rows = [row["x"] | {"y": row["y"]} for row in HISTORY]
    client = ready(serving(learnt(tmp_path, rows, join=f"merchant={merchants}", time="at", model="logistic")))
    change(merchants, [(None, "m1", {"risk": 50})])
    until(lambda: features(client, {"x": {"merchant": "m1"}}) == {"risk": 50})
    assert features(client, {"x": {"merchant": "m1", "at": rows[-1]["at"]}}) == {"risk": 1}


def test_requests_of_one_moment_are_answered_each_as_if_alone(run):
    follower = Follower(run, None, None, False, no_follow=True)
    x = HISTORY[-1]["x"]
    bodies = [
        x,
        x | {"card": "new"},
        x | {"card": "c1"},
        x | {"odd": 1},
        x | {"amount": "much"},
        x | {"amount": "7"},
    ]

    async def ask(at_once):
        transport = httpx.ASGITransport(application(follower, None))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            asking = [client.post("/predict", json={"x": it}) for it in bodies]
            responses = await asyncio.gather(*asking) if at_once else [await it for it in asking]
        return [it.json() | {"behind_seconds": None, "status": it.status_code} for it in responses]

    together = asyncio.run(ask(True))
    assert together == asyncio.run(ask(False))
    assert [it["status"] for it in together] == [200, 200, 200, 200, 422, 200]
