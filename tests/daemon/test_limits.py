"""What is small on the wire, or ever new, stays small in memory."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from stream_learn import learn
from tests.broker import send_raw
from tests.daemon.running import rejected
from tests.support import COMMAND, line, message, write_csv

# A child's peak starts from its parent's size, so a small process stands between.
PEAK = """if True:
    import resource, subprocess, sys
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
    subprocess.run(sys.argv[1:], check=True, timeout=200)
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""


@pytest.fixture
def measured(tmp_path):
    learn(write_csv(tmp_path / "warm.csv", line(200)), out=tmp_path / "warm", model="lms")  # compiles

    def run(source):
        flags = ["--out", tmp_path / "run", "--model", "lms", "--task", "regression", "--until-end", "--json"]
        done = subprocess.run(
            [sys.executable, "-c", PEAK, *COMMAND, "learn", source, *flags], capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return map(json.loads, done.stdout.splitlines())

    return run


def zeros(rows, names, kind=np.float64):
    table, sink = pa.table(dict.fromkeys(names, pa.array(np.zeros(rows, kind)))), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def test_a_bomb_is_refused_before_it_is_unpacked(topic, measured, tmp_path):
    bomb = zeros(16_000_000, map(str, range(40)))
    assert len(bomb) < 200_000
    send_raw(topic, [bomb, *map(message, line(200))])
    summary, peak = measured(topic)
    assert (summary["rows"], summary["rejected"]) == (200, 1) and peak < 500e6
    assert "Arrow of over" in rejected(tmp_path / "run")[0]["reason"]


def test_a_poll_of_large_messages_is_unpacked_one_by_one(topic, measured):
    send_raw(topic, [zeros(160_000, ["y", *map(str, range(99))])] * 8 + [zeros(8_000_000, ["y"], np.int8)])
    summary, peak = measured(topic)
    assert summary["rows"] == 8 * 160_000 + 8_000_000 and peak < 900e6


def test_long_levels_are_not_kept(measured, tmp_path):
    notes = ({"note": f"{'a note ' * 1400}{i}", "y": i % 7 + 0.5} for i in range(20_000))
    summary, peak = measured(write_csv(tmp_path / "rows.csv", list(notes)))
    assert len(summary["weights"]["lms"]["coefficients"]) == 20_000 and peak < 500e6
    assert max(path.stat().st_size for path in tmp_path.glob("run/snapshots/*")) < 30e6
