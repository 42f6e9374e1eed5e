"""Rows a second, beside the peers on the same rows. Each figure is the median of runs that take turns.

python -m benchmarks.speed [first] [memory] [trees] [file] [kafka] [avro] [serve] [produce]
"""

import gc
import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from itertools import product
from pathlib import Path

from river import forest, linear_model

from benchmarks import live, peers
from benchmarks.common import broker, generated, heading, new_topic, row, run_chosen, write_csv
from stream_learn import LMS, LogisticRegression, MLPRegressor, TreesRegressor, learn
from stream_learn.commands.produce import sending
from stream_learn.pipeline.settings import Options
from tools.local_kafka import free_ports
from tools.local_servers import registry

RUNS = 5


def seconds(function):
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def race(contestants, *comparisons):
    """`contestants` are {name: (rows, function)}, and each comparison is (ours, peer).

    A second function does only what a start takes, and its time is deducted.
    """
    gc.freeze()  # or the peers' loops would pay for collecting the benchmark's own data
    rates = {name: [] for name in contestants}
    for _ in range(1 + RUNS):
        for name, (rows, function, *start) in contestants.items():
            rates[name].append(rows / (seconds(function) - sum(map(seconds, start))))
    rate = {name: statistics.median(found[1:]) for name, found in rates.items()}  # the first run warms up
    heading("Ours", "Rows a second", "Beside", "Rows a second", "Ratio")
    for ours, peer in comparisons:
        row(ours, f"{rate[ours]:,.0f}", peer, f"{rate[peer]:,.0f}", f"{rate[ours] / rate[peer]:,.2f}×")


def numeric(rows):
    """Ten features, to six decimals as a file or a message would have them."""
    return generated(f"synthetic:linear?rows={rows}").round(6)


def pairs_of(frame):
    return list(zip(frame.drop(columns="y").to_dict("records"), frame["y"].tolist(), strict=True))


def one_by_one(model, pairs):
    for x, y in pairs:
        model.predict_one(x)
        model.learn_one(x, y)


def first():
    """A run of 2,000 rows with an empty cache, and again with its kernels compiled."""
    heading("Models", "The first run", "The next")
    with tempfile.TemporaryDirectory() as folder:
        table = write_csv(numeric(2000), Path(folder, "rows.csv"))
        for name, flags in {"The defaults": [], "`lms`": ["--model", "lms"]}.items():
            cache = {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder)}
            times = [seconds(partial(learn_in_a_process, table, *flags, **cache)) for _ in range(2)]
            row(name, *(f"{it:.1f} s" for it in times))


def learn_in_a_process(table, *flags, **variables):
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "stream_learn", "learn", table, *flags, "--out", run]
        subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)


def memory():
    frame, clicks = numeric(1_000_000), generated("synthetic:clicks?rows=1000000")
    X, y, pairs = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy(), pairs_of(frame[:50_000])
    classes, ids, id_pairs = (
        [(x, label > 1) for x, label in pairs],
        clicks.drop(columns="y"),
        pairs_of(clicks[:50_000]),
    )
    with tempfile.TemporaryDirectory() as folder:
        text = peers.vowpal_wabbit_text(frame[:100_000], Path(folder, "rows.vw"))
        race(
            {
                (many := "`lms`, `learn_many`"): (len(X), lambda: LMS().learn_many(X, y)),
                (one := "`lms`, `predict_one` and `learn_one`"): (
                    len(pairs),
                    lambda: one_by_one(LMS(), pairs),
                ),
                (mlp := "`mlp`, 32 hidden units"): (len(X), lambda: MLPRegressor().learn_many(X, y)),
                (two := "`logistic`, two classes"): (
                    len(X),
                    lambda: LogisticRegression().learn_many(X, y > 1),
                ),
                (levels := "`logistic`, 4 categories, a million ids"): (
                    len(ids),
                    lambda: LogisticRegression().learn_many(ids, clicks["y"]),
                ),
                (river := "River, scaler and linear regression"): (len(pairs), lambda: peers.river(pairs)),
                (logistic := "River, scaler and logistic regression"): (
                    len(pairs),
                    lambda: peers.river(classes, linear_model.LogisticRegression()),
                ),
                (one_hot := "River, one-hot logistic regression"): (
                    len(id_pairs),
                    lambda: peers.river_one_hot(id_pairs),
                ),
                (nn := "Vowpal Wabbit `--nn 32`, from its cache"): (
                    100_000,
                    lambda: peers.vowpal_wabbit(f"-c -d {text} --nn 32"),
                ),
                (single := "scikit-learn `partial_fit`, row by row"): (
                    1000,
                    lambda: peers.scikit_learn(X[:1000], y[:1000], 1),
                ),
                (blocks := "scikit-learn `partial_fit`, 1,000 rows at a time"): (
                    len(X),
                    lambda: peers.scikit_learn(X, y, 1000),
                ),
            },
            *(
                (many, river),
                (many, single),
                (many, blocks),
                (one, river),
                (mlp, nn),
                (two, logistic),
                (levels, one_hot),
            ),
        )


def trees():
    frame = generated("synthetic:friedman?rows=1000000").round(6)
    X, y, pairs = (
        frame.drop(columns="y").to_numpy()[:200_000],
        frame["y"].to_numpy()[:200_000],
        pairs_of(frame[:50_000]),
    )
    with tempfile.TemporaryDirectory() as folder:
        table = write_csv(frame, Path(folder, "rows.csv"))
        race(
            {
                (many := "`trees`, `learn_many`"): (len(X), lambda: TreesRegressor().learn_many(X, y)),
                (default := "The default models, from a CSV"): (
                    len(frame),
                    lambda: learn(table, out=tempfile.mkdtemp(dir=folder)),
                ),
                (arf := "River, `ARFRegressor`"): (
                    3000,
                    lambda: one_by_one(forest.ARFRegressor(seed=0), pairs[:3000]),
                ),
                (river := "River, scaler and linear regression"): (len(pairs), lambda: peers.river(pairs)),
            },
            *((many, arf), (default, river)),
        )


def file():
    frame = numeric(5_000_000)
    with tempfile.TemporaryDirectory() as folder:
        table = write_csv(frame, Path(folder, "rows.csv"))
        text = peers.vowpal_wabbit_text(frame, Path(folder, "rows.vw"))
        command = partial(learn_in_a_process, table, "--model", "lms")
        ours, peer = "`lms`, a 5-million-row CSV, whole process", "Vowpal Wabbit, its own text format"
        race(
            {ours: (len(frame), command), peer: (len(frame), partial(peers.vowpal_wabbit_process, text))},
            (ours, peer),
        )


def consume(url, client="confluent", model="lms", **options):
    os.environ["STREAM_LEARN_KAFKA_CLIENT"] = client
    with tempfile.TemporaryDirectory() as folder:
        learn(url, model=model, until_end=True, out=folder, **options)


def send(source, url, format, **options):
    os.environ["STREAM_LEARN_KAFKA_CLIENT"] = "confluent"
    sending.produce(str(source), url, Options.of(options), threading.Event(), format)
    return url


def saved(rows, folder):
    numeric(rows).to_parquet(path := Path(folder, f"{rows}.parquet"))
    return path


def kafka():
    """Less the start, which is what each side takes for a topic of a few rows."""
    few, some, more, many = 100_000, 300_000, 1_000_000, 10_000_000
    with broker() as servers, tempfile.TemporaryDirectory() as folder:
        tiny, short, plain = (send(saved(it, folder), new_topic(servers), "json") for it in (10, some, more))
        packed = send(saved(many, folder), new_topic(servers), "arrow")

        def ours(rows, url, **options):
            return rows, partial(consume, url, **options), partial(consume, tiny, **options)

        def theirs(values):
            return (
                few,
                lambda: peers.usual_loop(values(plain, few)),
                lambda: peers.usual_loop(values(tiny, 10)),
            )

        text, arrow = "`lms`, Kafka, JSON", "`lms`, Kafka, Arrow"
        default, slower = "The default models, Kafka, JSON", "`lms`, Kafka, JSON, through kafka-python"
        usual, better = "kafka-python, `json`, River", "confluent-kafka, `json`, River"
        contestants = {
            text: ours(more, plain),
            arrow: ours(many, packed),
            default: ours(some, short, model=()),
            slower: ours(some, short, client="kafka-python"),
            usual: theirs(peers.kafka_python_values),
            better: theirs(peers.confluent_values),
        }
        race(contestants, *product((text, arrow, default), (usual, better)), (slower, usual))


def avro():
    few, some = 50_000, 300_000
    with broker() as servers, registry() as url, tempfile.TemporaryDirectory() as folder:
        topic = send(saved(some, folder), new_topic(servers), "avro", schema_registry=url)
        ours, peer = "`lms`, Kafka, Avro", "confluent-kafka, `AvroDeserializer`, River"
        contestants = {
            ours: (some, partial(consume, topic, schema_registry=url)),
            peer: (few, partial(peers.avro_loop, topic, few, url)),
        }
        race(contestants, (ours, peer))


def serve():
    """One row a request, over one connection."""
    body, (ours, theirs), count = json.dumps({"x": pairs_of(numeric(1))[0][0]}), free_ports(2), 3000

    def ask(port):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for _ in range(count):
                connection.request("POST", "/predict", body.encode(), {"Content-Type": "application/json"})
                assert b"prediction" in connection.getresponse().read()

    with tempfile.TemporaryDirectory() as run, ExitStack() as stack:
        learn("synthetic:linear?rows=10000", model="lms", out=run)
        stack.enter_context(live.running("serve", run, "--port", ours))
        stack.callback(subprocess.Popen([sys.executable, "-m", "benchmarks.river_service", str(theirs)]).kill)
        while not (live.answers(ours) and live.answers(theirs)):
            time.sleep(0.5)
        names = "`serve`, one row a request, `lms`", "FastAPI and uvicorn around River"
        race(
            {name: (count, partial(ask, port)) for name, port in zip(names, (ours, theirs), strict=True)},
            names,
        )


def produce():
    few, many = 100_000, 2_000_000
    with broker() as servers, tempfile.TemporaryDirectory() as folder:
        small, large, pairs = saved(few, folder), saved(many, folder), pairs_of(numeric(few))
        ours = {
            "`produce`, JSON": (few, partial(send, small, new_topic(servers), "json")),
            "`produce`, Arrow": (many, partial(send, large, new_topic(servers), "arrow")),
        }
        peer, usual = (
            "kafka-python, `json.dumps`",
            partial(peers.kafka_python_send, new_topic(servers), pairs),
        )
        race(ours | {peer: (few, usual)}, *((name, peer) for name in ours))


if __name__ == "__main__":
    logging.getLogger("stream_learn").setLevel(logging.ERROR)
    run_chosen(first, memory, trees, file, kafka, avro, serve, produce)
