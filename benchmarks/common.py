"""What the benchmarks share: the public streams, a run's predictions, and Markdown tables."""

import json
import os
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from stream_learn import Producer, fit, learn, load
from stream_learn.data.values import level
from stream_learn.streams.open import open_source
from tools.local_kafka import LocalKafka


def data_folder():
    return Path(
        os.environ.get("STREAM_LEARN_DATA") or sys.exit("Set STREAM_LEARN_DATA: see docs/benchmarks.md.")
    )


def streams(kind="streams"):
    """Each public stream's or table's entry in the index, by name, with its `path`."""
    folder = data_folder() / kind
    return {
        it["name"]: it | {"path": folder / it["file"]}
        for it in json.loads((folder / "index.json").read_text())
    }


def column_flags(stream):
    task = "regression" if stream["task"] == "regression" else "classification"
    return {
        "target": stream["target"],
        "ignore": stream["drop"],
        "categorical": stream["categorical"],
        "task": task,
    }


def running_losses(stream, unscored, **options):
    """Each model's test-then-train RMSE or error rate, over the labelled rows after the first so many."""
    summary, said = predictions(stream["path"], **column_flags(stream), **options)
    models, said = [name for name in summary["scores"] if name in said], said[unscored:]
    return {name: loss(stream, said[name], said["y"]) for name in models}


def stored_losses(stream, share=0.8):
    """After learning this share of the rows, the loss on the rest of each stored model and of `ols`."""
    frame, flags = pd.read_csv(stream["path"], dtype=str, keep_default_na=False), column_flags(stream)
    split = int(len(frame) * share)
    rest = frame[split:][~frame[stream["target"]][split:].isin(["", "NA"])]
    with tempfile.TemporaryDirectory() as folder:
        frame[:split].to_csv(first := Path(folder, "first.csv"), index=False)
        names = [
            name
            for name in learn(first, out=Path(folder, "run"), **flags)["scores"]
            if "baseline" not in name
        ]
        fit(first, "ols", out=Path(folder, "ols.npz"), **flags)
        models = {name: load(Path(folder, "run"), name) for name in names} | {
            "ols": load(Path(folder, "ols.npz"))
        }
        X, y = rest.drop(columns=stream["target"]), rest[stream["target"]]
        return {name: loss(stream, model.predict_many(X), y) for name, model in models.items()}


def loss(stream, said, y):
    if stream["task"] == "regression":
        return float(np.sqrt(np.nanmean((np.asarray(said, float) - np.asarray(y, float)) ** 2)))
    return float(np.mean([level(one) != level(other) for one, other in zip(said, y, strict=True)]))


def geometric_mean(ratios):
    return np.exp(np.log(ratios).mean(axis=0))


def generated(address):
    """A generator's rows as a data frame."""
    batches = open_source(address).batches({})
    return pa.concat_tables(pa.table(batch.columns) for batch in batches).to_pandas()


def write_csv(frame, path):
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame), path, options)
    return path


def predictions(source, **options):
    """A run's summary, and what it predicted for each labelled row before learning it."""
    with tempfile.TemporaryDirectory() as folder:
        summary = learn(source, out=Path(folder, "run"), predictions=Path(folder, "said.csv"), **options)
        return summary, pd.read_csv(Path(folder, "said.csv")).dropna(subset="y")


@contextmanager
def broker():
    """The `host:port` of a local Kafka."""
    with LocalKafka() as kafka:
        yield kafka.address


def new_topic(servers, partitions=1):
    with Producer(url := f"kafka://{servers}/benchmark-{uuid.uuid4().hex[:8]}", partitions=partitions):
        return url


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def run_chosen(*tables):
    """Run the tables that the command line names, or all."""
    names = {table.__name__: table for table in tables}
    if unknown := set(sys.argv[1:]) - set(names):
        sys.exit(f"There is no table {unknown.pop()}. Choose from {', '.join(names)}.")
    for name in sys.argv[1:] or names:
        names[name]()
