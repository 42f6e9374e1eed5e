"""Kills `stream-learn learn` again and again, restarts its broker, and checks that nothing has changed."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stream_learn import learn
from stream_learn.streams.kafka.sink import TopicSink
from tools.local_kafka import LocalKafka

BAD = (b'{"x":', b"\xff", b"[]", b'{"x": {"a": 1}, "y": "high"}')
CLIENTS = ["kafka-python", *(["confluent"] if find_spec("confluent_kafka") else [])]
PATIENCE_SECONDS = 300


def fill(url: str, rows: int, chance: random.Random) -> int:
    """Spread the rows over three partitions, and return how many bad messages are among them."""
    messages = []
    for _ in range(rows):
        a, b, city = chance.gauss(), chance.gauss(), chance.randrange(20)
        pair = {
            "x": {"a": a, "b": b, "city": f"c{city}"},
            "y": 2 * a - a * b + city % 3 + chance.gauss() / 10,
        }
        messages.append(json.dumps(pair).encode())
        if chance.random() < 0.002:
            messages.append(chance.choice(BAD))
    with TopicSink(url, partitions=3) as sink:
        sink.send(messages)
    return len(messages) - rows


def outcome(summary: dict[str, Any], folder: Path) -> dict[str, Any]:
    files = {name: (folder / name).read_bytes() for name in ("predictions.csv", "rejected.jsonl")}
    return {key: summary[key] for key in ("rows", "rejected", "digest", "scores")} | files


class Victim:
    """One life of the daemon. Its predictions file shows how far it has got."""

    def __init__(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        self._process, self._folder = process, folder

    def written(self) -> int:
        path = self._folder / "predictions.csv"
        return path.stat().st_size if path.exists() else 0

    def log(self) -> str:
        return (self._folder / "log").read_text()

    def wait(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The daemon has ended or hangs. It said:\n{self.log()}")
            time.sleep(0.001)

    def pass_byte(self, size: float) -> None:
        self.wait(lambda: self.written() > size)


@contextmanager
def life(url: str, folder: Path, stretch: int, chance: random.Random) -> Iterator[Victim]:
    """Run with any client, batch size and snapshot interval that suit a stretch of rows, and then kill."""
    flags = {
        "--out": folder,
        "--predictions": folder / "predictions.csv",
        "--batch-size": chance.randint(1 + stretch // 200, 1 + stretch // 40),
        "--snapshot-every": chance.randint(1 + stretch // 20, 1 + stretch // 2),
    }
    command = [sys.executable, "-m", "stream_learn", "learn", url, *(f"{k}={v}" for k, v in flags.items())]
    environment = os.environ | {"STREAM_LEARN_KAFKA_CLIENT": chance.choice(CLIENTS)}
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, stderr=log, env=environment) as process,
    ):
        try:
            yield Victim(process, folder)
        finally:
            process.kill()


def trial(broker: LocalKafka, folder: Path, kills: int, rows: int, seed: int) -> dict[str, Any]:
    """What happened, and under `differences` whatever is not as after an undisturbed run."""
    chance, url = random.Random(seed), f"kafka://{broker.address}/kills-{uuid.uuid4().hex[:12]}"
    calm, killed = folder / "calm", folder / "killed"
    bad = fill(url, rows, chance)
    expected = outcome(learn(url, out=calm, predictions=calm / "predictions.csv", until_end=True), calm)
    expected |= {"rows": rows, "rejected": bad}
    killed.mkdir()
    total, reached, working, saving = len(expected["predictions.csv"]), 0, 0, 0
    for left in range(kills, 0, -1):
        with life(url, killed, rows // kills, chance) as victim:
            victim.pass_byte(reached + chance.random() * 1.5 * (total - reached) / (left + 2))
            if left == kills - kills // 3:
                broker.kill()
                victim.wait(lambda: "Waiting for it to come back" in victim.log())
                broker.start()
                victim.wait(lambda: "Kafka is back" in victim.log())
                victim.pass_byte(victim.written())
            time.sleep(chance.random() / 200)
        reached = victim.written()
        working += reached < total
        saving += any(killed.glob("snapshots/.*.partial"))
        print(f"Kill {kills - left + 1}, at {reached / total:.1%} of the topic.", file=sys.stderr)
    found = outcome(learn(url, out=killed, predictions=killed / "predictions.csv", until_end=True), killed)
    return {
        "kills_while_learning": working,
        "kills_while_saving": saving,
        **{key: found[key] for key in ("rows", "rejected", "digest")},
        "differences": [key for key in expected if found[key] != expected[key]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--kills", 200), ("--rows", 300_000), ("--seed", 0)):
        parser.add_argument(name, type=int, default=default)
    arguments = vars(parser.parse_args())
    with LocalKafka() as broker, tempfile.TemporaryDirectory() as folder:
        result = trial(broker, Path(folder), **arguments)
    print(json.dumps(result, indent=2))
    sys.exit(bool(result["differences"]))


if __name__ == "__main__":
    main()
