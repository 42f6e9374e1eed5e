"""A server that follows the stream, with three windows and a join; and what a large join costs.

python -m benchmarks.serving [latency] [one_partition] [table]
"""

import gc
import http.client
import json
import runpy
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import broker, heading, new_topic, row, run_chosen, write_csv
from benchmarks.live import milliseconds, running
from stream_learn import Producer, learn
from tools.local_kafka import free_ports

RATE, SECONDS, CONNECTIONS, HISTORY = 200, 32, 64, 50_000  # a part with new rows outlasts one snapshot
IDLE = 4  # seconds, soon after which the server closes a connection
COUNT = 'count("10m", by=card)'
FEATURES = [COUNT, "log(amount/mean(amount, 20, by=card))", 'mean(y, "1d", by=merchant)']
PAYMENTS = runpy.run_path(str(Path(__file__).parents[1] / "producers" / "payments.py"))["payments"]


class Caller(threading.local):
    """A connection for each thread."""

    def __init__(self, port):
        self._connection = http.client.HTTPConnection("127.0.0.1", port)
        self._used_at = 0.0

    def post(self, path, body):
        if time.monotonic() - self._used_at > IDLE:
            self._connection.close()  # the request opens another
        self._used_at = time.monotonic()
        try:
            self._connection.request("POST", path, json.dumps(body))
            response = self._connection.getresponse()
        except ConnectionError:
            self._connection.close()
            raise
        return response.status, json.loads(response.read())


def paced(items, act, rate=RATE):
    """Seconds from when each was due until it was done, however long the others took."""

    def timed(item, due):
        act(item)
        return time.monotonic() - due

    with ThreadPoolExecutor(CONNECTIONS) as threads:
        began, futures = time.monotonic(), []
        for number, item in enumerate(items):
            time.sleep(max((due := began + number / rate) - time.monotonic(), 0))
            futures.append(threads.submit(timed, item, due))
        return [it.result() for it in futures]


def latency(partitions=3):
    """The learner runs beside the server, with the default models and snapshots."""
    coming, [port] = enumerate(PAYMENTS(10**7, time.time() + 600)), free_ports(1)
    with broker() as servers, tempfile.TemporaryDirectory() as run:
        payments, verdicts = new_topic(servers, partitions), new_topic(servers, partitions)
        merchants = new_topic(servers)
        with Producer(merchants) as table:
            for number in range(300):
                table.send({"years": number % 17, "trade": f"t{number % 5}"}, key=f"shop{number}")
        with Producer(payments) as paid, Producer(verdicts) as judged:
            for number, (x, fraud) in islice(coming, HISTORY):
                paid.send(x, id=number)
                if number < HISTORY - 2000:
                    judged.send_label(number, fraud)
            paid.flush()
            judged.flush()
            options = {"time": "at", "ignore": "at,card", "join": f"merchant={merchants}"}
            learn(payments, labels=verdicts, out=run, until_end=True, feature=FEATURES, **options)
            with running("learn", payments, "--out", run), running("serve", run, "--write", "--port", port):
                measure(port, coming, paid)


def one_partition():
    """A write then need not wait until the server has read the other partitions."""
    latency(1)


def measure(port, coming, producer):
    caller = Caller(port)

    def post(path, body):
        status, answer = caller.post(path, body)
        assert status == 200, answer
        return answer

    def predict(item):
        post("/predict", {"x": item[1][0]})

    def write(item):
        post("/rows", {"id": item[0], "x": item[1][0]})

    def until_counted(item):
        x = item[1][0] | {"card": f"new{item[0]}"}
        producer.send(x, id=item[0])
        while not post("/predict?explain=true", {"x": x})["features"][COUNT]:
            continue

    while not is_ready(port):
        time.sleep(0.5)
    for act in (predict, write):  # the learner starts up meanwhile
        paced(islice(coming, 3 * RATE), act)
    asked, sent = (list(islice(coming, SECONDS * RATE)) for _ in range(2))
    heading("At 200 a second", "Median", "99th percentile", "Longest")
    gc.freeze()  # or this process's own pauses would count
    row("`/predict`", *milliseconds(paced(asked[: 10 * RATE], predict)))
    with ThreadPoolExecutor() as others:
        sending = others.submit(paced, sent, lambda item: producer.send(item[1][0], id=item[0]))
        row("`/predict`, while as many rows come by the topic", *milliseconds(paced(asked, predict)))
        sending.result()
    with ThreadPoolExecutor() as others:
        labels = [{"id": number, "y": fraud} for number, (_, fraud) in sent]
        sending = others.submit(paced, labels[::10], lambda it: post("/labels", it), RATE / 10)
        row("`/rows`", *milliseconds(paced(islice(coming, SECONDS * RATE), write)))
        sending.result()
    with ThreadPoolExecutor() as others:
        many = [{"x": x} for _, (x, _) in asked[:1000]]
        long = [others.submit(post, "/predict?explain=true", many) for _ in range(2)]
        row("`/predict`, beside 2,000 explanations", *milliseconds(paced(asked[: 5 * RATE], predict)))
        assert all(it.result() for it in long)
    fresh = paced(islice(coming, 200), until_counted, 20)
    row("From `Producer.send` until an answer counts the row, at 20 a second", *milliseconds(fresh))


def is_ready(port):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200


def table():
    """A million keys with six numbers and four texts each, joined to 200,000 rows."""
    heading("The table", "Snapshot", "Most memory of `learn`", "Of `serve`, across a new snapshot")
    draw, size = np.random.default_rng(0), 1_000_000
    keys = pd.Series(np.arange(size)).map("customer-{:07}".format)
    columns = {f"n{i}": draw.normal(size=size).round(6) for i in range(6)}
    columns |= {
        f"c{i}": pd.Series(draw.integers(10 ** (i + 1), size=size)).map("level-{}".format) for i in range(4)
    }
    frame, chosen = pd.DataFrame({"customer": keys} | columns), draw.integers(size, size=200_000)
    with broker() as servers, tempfile.TemporaryDirectory() as folder:
        rows = write_csv(
            pd.DataFrame({"customer": keys[chosen], "y": frame["n0"][chosen]}), f"{folder}/rows.csv"
        )
        with Producer(topic := new_topic(servers)) as producer:
            for values in frame.itertuples(index=False):
                producer.send(values._asdict(), key=values.customer)
        sources = {"None": "", "A file": write_csv(frame, f"{folder}/table.csv"), "A topic": topic}
        for name, source in sources.items():
            run, [port] = Path(folder, name), free_ports(1)
            flags = ["--out", run, "--ignore", "customer", "--join", source and f"customer={source}"]
            learning = peak_until_exit("learn", rows, *flags, "--until-rows", 190_000)
            with running("serve", run, "--port", port) as server:
                while not is_ready(port):
                    time.sleep(0.5)
                caller, question = Caller(port), {"x": {"customer": keys[0]}}
                caller.post("/predict", question)
                peak_until_exit("learn", rows, *flags)
                newest = max(run.glob("snapshots/*.npz"))
                while Caller(port).post("/predict", question)[1].get("snapshot") != str(newest):
                    time.sleep(0.5)
                sizes = newest.stat().st_size, learning, peak_of(server)
            row(name, *(f"{size / 1e6:,.0f} MB" for size in sizes))


def peak_of(process):
    """Linux's own count, since `ru_maxrss` begins at that of the parent."""
    return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])


def peak_until_exit(*arguments):
    with running(*arguments) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                peak = peak_of(process)
            time.sleep(0.1)
    assert process.returncode == 0
    return peak


if __name__ == "__main__":
    run_chosen(latency, one_partition, table)
