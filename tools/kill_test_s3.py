"""Kills daemons whose only storage is a bucket, restarts its server, and checks that nothing has changed."""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stream_learn import learn
from stream_learn.runs.places import place
from stream_learn.runs.store import Store
from tools.kill_jobs import plain
from tools.kill_test import CLIENTS, wait_for
from tools.local_kafka import LocalKafka
from tools.local_s3 import LocalS3
from tools.outcomes import differences, last_arrays


class Pods:
    """Daemons that each live in a new, empty folder."""

    def __init__(self, folder: Path, command: list[str], stretch: int, chance: random.Random) -> None:
        self._folder, self._command, self._stretch, self._chance = folder, command, stretch, chance
        self.alive: dict[subprocess.Popen[bytes], Path] = {}

    def start(self) -> subprocess.Popen[bytes]:
        """With any client, batch size and snapshot interval that suit a stretch of rows."""
        home = Path(tempfile.mkdtemp(dir=self._folder))
        chance = self._chance
        stretch = self._stretch
        flags = [
            f"--batch-size={chance.randint(1, 1 + stretch // 400)}",
            f"--snapshot-every={chance.randint(1 + stretch // 20, 1 + stretch // 4)}",
        ]
        own = {"STREAM_LEARN_KAFKA_CLIENT": chance.choice(CLIENTS), "TMPDIR": str(home)}
        log = home.with_suffix(".log")
        with log.open("wb") as file:
            process = subprocess.Popen([*self._command, *flags], stderr=file, cwd=home, env=os.environ | own)
        self.alive[process] = log
        return process

    def kill(self, process: subprocess.Popen[bytes]) -> None:
        process.kill()
        process.wait()
        del self.alive[process]

    def said(self) -> str:
        return "".join(log.read_text() for log in self.alive.values())

    def wait(self, condition: Callable[[], bool]) -> None:
        wait_for(condition, self.alive, self.said, 0.02)


def outcome(url: str, out: str, group: str | None) -> dict[str, Any]:
    summary = learn(url, out=out, until_end=True, group=group)
    store = Store(place(out))
    rejects = [part.read(store.rejects.name) for part in (store, *store.partitions().values())]
    figures = {key: summary[key] for key in ("rows", "rejected", "digest", "scores")}
    return figures | {"rejects": rejects} | last_arrays(store.folder)


def trial(
    servers: str, s3: LocalS3, folder: Path, kills: int, rows: int, seed: int, workers: int = 1
) -> dict[str, Any]:
    """What happened, and under `differences` whatever is not as after an undisturbed run on a disk."""
    chance = random.Random(seed)
    name = f"kills-{uuid.uuid4().hex[:12]}"
    url = f"kafka://{servers}/{name}"
    out = f"{s3.url}/{name}"
    group = name if workers > 1 else None
    bad = plain(url, rows, chance).bad
    total = rows + bad
    expected = outcome(url, str(folder / "calm"), group and f"{group}-calm") | {"rows": rows, "rejected": bad}
    sharing = [f"--group={group}", "--kafka-option=session.timeout.ms=3000"] if group else []
    command = [sys.executable, "-m", "stream_learn", "learn", url, f"--out={out}", *sharing]
    pods = Pods(folder, command, rows // kills, chance)
    working = 0

    def stored() -> int:
        return sum(int(path.name.removesuffix(".npz")) for path in Store(place(out)).newest())

    def go_on(records: float) -> None:
        goal = min(stored() + records, total - 1)
        pods.wait(lambda: stored() > goal)

    try:
        for left in range(kills, 0, -1):
            while len(pods.alive) < workers:
                pods.start()
            go_on(chance.random() * (total - stored()) / (left + 2) / workers)
            victim = chance.choice(list(pods.alive))
            if left == kills - kills // 3:
                s3.kill()
                pods.wait(lambda: "Waiting for it to come back" in pods.said())
                s3.start()
                pods.wait(lambda: "is back" in pods.said())
            elif group and left == kills - kills // 4:
                victim.send_signal(signal.SIGSTOP)
                time.sleep(6)  # until the others have its partitions
                victim.send_signal(signal.SIGCONT)
                go_on(0)
                victim = chance.choice([process for process in pods.alive if process is not victim])
            time.sleep(chance.random() / 20)  # to any stage of an upload
            pods.kill(victim)
            working += stored() < total
            print(f"Kill {kills - left + 1}, at {stored() / total:.1%} of the topic.", file=sys.stderr)
    finally:
        for process in list(pods.alive):
            pods.kill(process)
    found = outcome(url, out, group)
    return {
        "kills_while_learning": working,
        **{key: found[key] for key in ("rows", "rejected", "digest")},
        "differences": differences(expected, found),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--kills", 100), ("--rows", 300_000), ("--seed", 0), ("--workers", 1)):
        parser.add_argument(name, type=int, default=default)
    arguments = vars(parser.parse_args())
    with LocalKafka() as broker, LocalS3() as s3, tempfile.TemporaryDirectory() as folder:
        os.environ.update(s3.environment)
        result = trial(broker.address, s3, Path(folder), **arguments)
    print(json.dumps(result, indent=2))
    sys.exit(bool(result["differences"]))


if __name__ == "__main__":
    main()
