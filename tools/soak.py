"""Pipes a long stream into `learn`, with ids and keys that turn over, and shows what should stay level."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from stream_learn.commands.learn.status import Status
from stream_learn.runs.store import Store

BLOCK = 100_000
LIVE_KEYS, LIVE_IDS = 1000, 100_000
KEY_ROWS, ID_ROWS = 1000, 10  # after which the oldest gives way to a new one
FLAGS = ["--by=device", "--time=at", "--categorical=visitor", "--snapshot-every=10s"]


def block(first: int, random: np.random.Generator) -> pa.Table:
    """Each device has a slope of its own, and the noise is 0.5."""
    at = np.arange(first, first + BLOCK)
    device = at // KEY_ROWS + random.integers(LIVE_KEYS, size=BLOCK)
    a, b = random.normal(size=(2, BLOCK)).round(3)
    y = a * (1 + 0.3 * np.sin(device)) + np.abs(b) + 0.5 * random.normal(size=BLOCK)
    visitor = at // ID_ROWS + random.integers(LIVE_IDS, size=BLOCK)
    seconds = 1_700_000_000 + at // 10
    return pa.table({"at": seconds, "device": device, "visitor": visitor, "a": a, "b": b, "y": y.round(3)})


def report(store: Store, pid: int) -> None:
    """A line of the table, once the daemon has written a snapshot."""
    status, paths = Status.read(store), store.paths()
    if not (status and paths):
        return
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    *_, answering, _, _ = status.standings.losses["rmse"].values()  # the last before the baselines
    sizes = f"{pages * 4096 / 1e6:.0f} | {paths[-1].stat().st_size / 1e6:.1f}"
    print(f"| {status.rows:,} | {sizes} | {answering.recent:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    asked, flags = parser.parse_known_args()  # the others are for `learn`
    random, tenth = np.random.default_rng(0), max(asked.rows // 10 // BLOCK, 1) * BLOCK
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "stream_learn", "learn", "-", f"--out={folder}"]
        with subprocess.Popen([*command, *FLAGS, *flags], stdin=subprocess.PIPE) as process:
            print("| Rows | Memory, MB | Snapshot, MB | Recent RMSE |\n|---|---|---|---|")
            for first in range(0, asked.rows, BLOCK):
                pyarrow.csv.write_csv(
                    block(first, random), process.stdin, pyarrow.csv.WriteOptions(include_header=first == 0)
                )
                if (first + BLOCK) % tenth == 0:
                    report(Store(Path(folder)), process.pid)
    sys.exit(process.returncode)


if __name__ == "__main__":
    main()
