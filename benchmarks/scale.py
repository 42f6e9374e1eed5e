"""How time and memory grow, for the whole command with the default models.

python -m benchmarks.scale [rows] [features] [s3]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.common import broker, heading, new_topic, row, run_chosen
from tools.local_s3 import LocalS3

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


def s3():
    """With a snapshot every second, which is thirty times as often as by default."""
    heading("Models", "To a folder", "To MinIO on the same cores", "Speed ratio")
    with tempfile.TemporaryDirectory() as folder, LocalS3() as server:
        os.environ.update(server.environment)
        for name, count, flags in (("The defaults", 1_000_000, []), ("`lms`", 10_000_000, ["--model=lms"])):
            command = [
                *COMMAND,
                "learn",
                table(f"synthetic:linear?rows={count}", folder),
                "--snapshot-every=1s",
                *flags,
            ]
            seconds = []
            for turn in range(12):
                began, out = time.perf_counter(), f"{(folder, server.url)[turn % 2]}/{count}-{turn}"
                subprocess.run([*command, "--out", out], check=True, capture_output=True)
                seconds.append(time.perf_counter() - began)
            local, remote = median(seconds[2::2]), median(seconds[3::2])
            row(name, f"{local:.1f} s", f"{remote:.1f} s", f"{local / remote:.2f}")


if __name__ == "__main__":
    run_chosen(rows, features, s3)
