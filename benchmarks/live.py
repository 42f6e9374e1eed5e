"""A running daemon and a running service.

python -m benchmarks.live [latency] [service] [idle]
"""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.common import broker, generated, heading, new_topic, row, run_chosen
from stream_learn import Producer
from tools.local_kafka import free_ports

CLIENTS = ("kafka-python", "confluent")
RATE, SECONDS, WARM_UP = 1000, 30, 10
ROWS = generated("synthetic:linear?rows=1000").round(6).to_dict("records")
LABELS = [x.pop("y") for x in ROWS]


@contextmanager
def running(*arguments, client="confluent"):
    environment = os.environ | {"STREAM_LEARN_KAFKA_CLIENT": client}
    command = [sys.executable, "-m", "stream_learn", *map(str, arguments)]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def feed(url, seconds):
    """Send rows at a steady rate, each with the time of its sending as its id."""
    with Producer(url) as producer:
        began = time.time()
        for i in range(seconds * RATE):
            time.sleep(max(began + i / RATE - time.time(), 0))
            producer.send(ROWS[i % len(ROWS)], LABELS[i % len(ROWS)], id=repr(time.time()))


def milliseconds(seconds):
    return [f"{each:.1f} ms" for each in 1000 * np.percentile(seconds, [50, 99, 100])]


def latency():
    """From `Producer.send` to reading that row's prediction, with the default models and snapshots."""
    heading("The daemon's client", "Median", "99th percentile", "Longest")
    with broker() as servers, ThreadPoolExecutor() as threads:
        for client in CLIENTS:
            source, said = new_topic(servers), new_topic(servers)
            with (
                tempfile.TemporaryDirectory() as run,
                running("learn", source, "--predictions", said, "--out", run, client=client),
            ):
                feeding = threads.submit(feed, source, WARM_UP + SECONDS)
                messages = peers.confluent_values(said, (WARM_UP + SECONDS) * RATE, most=1)
                delays = [time.time() - float(json.loads(message)["id"]) for message in messages]
                feeding.result()
            row(client, *milliseconds(delays[WARM_UP * RATE :]))


def ask(port, body, seconds, path="/predict"):
    """Each request's time, and the snapshot that answered it or None."""
    answers, end = [], time.monotonic() + seconds
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        while (began := time.monotonic()) < end:
            connection.request("POST", path, body, {"Content-Type": "application/json"})
            reply = (response := connection.getresponse()).read()
            answer = json.loads(reply) if response.status == 200 else {}
            answers.append(
                (
                    time.monotonic() - began,
                    (answer[0] if isinstance(answer, list) else answer).get("snapshot"),
                )
            )
    return answers


def service():
    heading(
        "Connections",
        "Rows a request",
        "Requests a second",
        "Median",
        "99th percentile",
        "Longest",
        "Snapshots",
        "Failed",
    )
    [port] = free_ports(1)
    with broker() as servers, tempfile.TemporaryDirectory() as run, ThreadPoolExecutor(8) as threads:
        source, stop = new_topic(servers), threading.Event()

        def trickle():
            with Producer(source) as producer:
                while not stop.wait(0.5):
                    producer.send_many(np.array([list(x.values()) for x in ROWS[:100]]), LABELS[:100])

        threads.submit(trickle)
        with running("learn", source, "--out", run, "--snapshot-every", "1s"):
            while not any(Path(run).glob("snapshots/*.npz")):
                time.sleep(0.5)
            with running("serve", run, "--port", port):
                while not answers(port):
                    time.sleep(0.5)
                for connections, size in ((1, 1), (4, 1), (1, 100)):
                    body = json.dumps({"x": ROWS[0]} if size == 1 else [{"x": x} for x in ROWS[:size]])
                    asked = [threads.submit(ask, port, body, 15) for _ in range(connections)]
                    times, snapshots = zip(
                        *(answer for each in asked for answer in each.result()), strict=True
                    )
                    counts = len(set(snapshots) - {None}), snapshots.count(None)
                    row(connections, size, f"{len(times) / 15:,.0f}", *milliseconds(times), *counts)
        stop.set()


def answers(port):
    with suppress(OSError):
        return ask(port, '{"x": {}}', 1)


def idle():
    def cpu_seconds(process):
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    heading("An idle daemon's client", "Share of a core")
    with broker() as servers:
        feed(source := new_topic(servers), 1)
        for client in CLIENTS:
            with (
                tempfile.TemporaryDirectory() as run,
                running("learn", source, "--out", run, client=client) as daemon,
            ):
                time.sleep(WARM_UP)
                before = cpu_seconds(daemon)
                time.sleep(SECONDS)
                row(client, f"{(cpu_seconds(daemon) - before) / SECONDS:.1%}")


if __name__ == "__main__":
    run_chosen(latency, service, idle)
