"""Running the daemon inside the test's process, and looking at its folder."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from stream_learn import learn
from stream_learn.pipeline.summary import summarise
from stream_learn.runs import find
from stream_learn.runs.places import place
from stream_learn.runs.store import Store
from tests.broker import send_raw
from tests.support import message, until

START = 1_700_000_000_000  # 2023-11-14T22:13:20Z, in milliseconds


def drain(source, out, **options):
    """Learn what the source holds now. A run that hangs is stopped, and fails the test."""
    stop = threading.Event()
    watchdog = threading.Timer(120, stop.set)
    watchdog.start()
    try:
        summary = learn(source, out=out, until_end=True, stop=stop, **options)
    finally:
        watchdog.cancel()
    assert not stop.is_set(), "the run never reached the end"
    return summary


def fill(url, rows, first=0, **how):
    """Send rows as JSON, a second apart, with the row numbered 0 at `START`."""
    stamps = [START + 1000 * (first + i) for i in range(len(rows))]
    send_raw(url, map(message, rows), timestamp=stamps, **how)
    return url


@contextmanager
def following(source, out, **options):
    """Learn in a thread until the block ends. It gives `wait(condition)`, and afterwards `wait.summary`."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(learn, source, out=out, stop=stop, **{"snapshot_every": "0.1s"} | options)

        def wait(condition):
            return until(lambda: condition() or (future.done() and future.result() and None))

        try:
            yield wait
        finally:
            stop.set()
    wait.summary = future.result()


def saved(out):
    """The summary of the newest snapshot."""
    return summarise(find.runs_at(place(out), allow_pickle=False))


def rows_saved(out):
    return saved(out)["rows"] if Store(place(out)).newest() else 0


def rejected(out):
    return [json.loads(line) for line in (place(out) / "rejected.jsonl").read_bytes().splitlines()]


def crash_back_to(out, records):
    """Leave the folder as a kill would have: outputs are written, and the later snapshots are not."""
    for path in Store(place(out)).paths():
        if int(path.name.removesuffix(".npz")) > records:
            path.unlink()
