"""What the benchmarks share: the public streams, a run's predictions, and Markdown tables."""

import json
import os
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from stream_learn import Producer, learn
from stream_learn.streams.open import open_source
from tools.local_kafka import LocalKafka


def data_folder():
    return Path(
        os.environ.get("STREAM_LEARN_DATA") or sys.exit("Set STREAM_LEARN_DATA: see docs/benchmarks.md.")
    )


def streams():
    """Each public stream's entry in the index, by name, with its `path`."""
    folder = data_folder() / "streams"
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


def new_topic(servers):
    with Producer(url := f"kafka://{servers}/benchmark-{uuid.uuid4().hex[:8]}", partitions=1):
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
