"""How time and memory grow, for the whole command with the default models.

python -m benchmarks.scale [rows] [features]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import broker, heading, new_topic, row, run_chosen

COMMAND = [sys.executable, "-m", "stream_learn"]
WRITE = """if True:
    import sys
    from benchmarks.common import generated, write_csv
    write_csv(generated(sys.argv[1]).round(6), sys.argv[2])"""


def measured(source, *flags):
    """Seconds, and the peak of resident memory."""
    with tempfile.TemporaryDirectory() as run:
        began, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([*COMMAND, "learn", source, "--until-end", "--out", run, *flags], **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return f"{time.perf_counter() - began:.1f} s", f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def table(address, folder):
    """Written by another process, since a child's peak memory starts from its parent's."""
    subprocess.run([sys.executable, "-c", WRITE, address, path := Path(folder, "rows.csv")], check=True)
    return path


def rows():
    heading("Source", "Rows", "Time", "Peak memory")
    with tempfile.TemporaryDirectory() as folder, broker() as servers:
        for name, kind in (("CSV", "linear"), ("CSV of a million ids", "clicks")):
            measured(table(f"synthetic:{kind}?rows=1000", folder))  # compiles
            for count in (1_000_000, 10_000_000):
                row(name, f"{count:,}", *measured(table(f"synthetic:{kind}?rows={count}", folder)))
        for format in ("arrow", "json"):
            for count in (1_000_000, 10_000_000):
                sending = [
                    "produce",
                    f"synthetic:linear?rows={count}",
                    url := new_topic(servers),
                    "--format",
                    format,
                ]
                subprocess.run([*COMMAND, *sending], check=True, capture_output=True)
                row(f"Kafka, {format}", f"{count:,}", *measured(url))


def features():
    heading("Features", "Rows", "Time", "Peak memory")
    with tempfile.TemporaryDirectory() as folder:
        for width, count in ((10, 1000), (10, 5_000_000), (100, 500_000), (1000, 50_000)):
            row(
                width,
                f"{count:,}",
                *measured(table(f"synthetic:linear?rows={count}&features={width}", folder)),
            )


if __name__ == "__main__":
    run_chosen(rows, features)
