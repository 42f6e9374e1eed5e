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
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient

from stream_learn import learn
from stream_learn.pipeline.settings import flag_of
from stream_learn.runs import files
from stream_learn.runs.run import cursor_in
from stream_learn.streams.kafka.address import Address
from stream_learn.streams.kafka.cluster import Cluster
from stream_learn.streams.kafka.options import ClientOptions
from stream_learn.streams.kafka.sink import TopicSink
from tools.kill_jobs import JOBS
from tools.local_kafka import LocalKafka
from tools.outcomes import differences, last_arrays
from tools.topics import read_raw

CLIENTS = ["kafka-python", "confluent"]
PATIENCE_SECONDS = 300


class Files:
    """A run that writes its predictions to a file, whose bytes show how far it has got."""

    def __init__(self, folder: Path, url: str) -> None:
        self.folder = folder
        self._path = folder / "predictions.csv"
        self.options: dict[str, Any] = {"out": folder, "predictions": self._path}
        folder.mkdir()

    def written(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def kept(self) -> int:
        """How much of that will not be written again in another place."""
        return self.written()

    def contents(self) -> dict[str, Any]:
        return {
            "predictions": self._path.read_bytes(),
            "rejects": (self.folder / "rejected.jsonl").read_bytes(),
        }

    def remarks(self) -> dict[str, int]:
        return {}


class Topics(Files):
    """A run with `--exactly-once`, whose messages show how far it has got."""

    def __init__(self, folder: Path, url: str) -> None:
        super().__init__(folder, url)
        self._said, self._letters = (f"{url}-{folder.name}-{name}" for name in ("said", "letters"))
        self.options |= {"predictions": self._said, "dead_letters": self._letters, "exactly_once": True}
        self._address = Address.parse(self._said)
        TopicSink(self._said).close()
        self._cluster = Cluster(self._address.servers, ClientOptions())

    def written(self) -> int:
        ends = partial(self._cluster.offsets, [self._address.topic], [0], "latest", committed=False)
        return self._cluster.patiently(ends)[0]

    def kept(self) -> int:
        group = f"stream-learn-{cursor_in(files.read(self.folder / 'origin.npz')).id}"
        with KafkaAdminClient(bootstrap_servers=self._address.servers) as admin:
            return sum(at.offset for at in admin.list_group_offsets(group)[group].values())

    def contents(self) -> dict[str, Any]:
        letters = [(record.value, record.headers) for record in read_raw(self._letters)]
        return {"predictions": [record.value for record in read_raw(self._said)], "rejects": letters}

    def remarks(self) -> dict[str, int]:
        said = [json.loads(record.value) for record in read_raw(self._said)]
        return {
            "predictions": len(said),
            "predicted_rows": len({(it["partition"], it["offset"]) for it in said}),
            "aborted_predictions": len(read_raw(self._said, "read_uncommitted")) - len(said),
        }


def outcome(url: str, outputs: Files) -> dict[str, Any]:
    summary = learn(url, until_end=True, **outputs.options)
    figures = {key: summary[key] for key in ("rows", "rejected", "digest", "scores")}
    if labels := summary.get("labels"):
        figures["rows"] += labels["waiting"]  # for a correction
    return figures | outputs.contents() | last_arrays(outputs.folder)


def wait_for(
    condition: Callable[[], bool],
    processes: Collection[subprocess.Popen[bytes]],
    said: Callable[[], str],
    pause: float,
) -> None:
    """Raise, with what the processes have `said`, if one of them ends first or this takes too long."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if any(it.poll() is not None for it in processes) or time.monotonic() > deadline:
            raise RuntimeError(f"A process has ended or hangs:\n{said()}")
        time.sleep(pause)


class Victim:
    """One life of the daemon."""

    def __init__(self, process: subprocess.Popen[bytes], outputs: Files) -> None:
        self._process, self._outputs = process, outputs

    def log(self) -> str:
        return (self._outputs.folder / "log").read_text()

    def wait(self, condition: Callable[[], bool]) -> None:
        wait_for(condition, [self._process], self.log, 0.001)

    def write_past(self, size: float) -> None:
        self.wait(lambda: self._outputs.written() > size)


@contextmanager
def life(url: str, outputs: Files, stretch: int, chance: random.Random) -> Iterator[Victim]:
    """Run with any client, batch size and snapshot interval that suit a stretch of rows, and then kill."""
    options = outputs.options | {
        "batch_size": chance.randint(1 + stretch // 200, 1 + stretch // 40),
        "snapshot_every": chance.randint(1 + stretch // 20, 1 + stretch // 2),
    }
    flags = [flag_of(key) + ("" if value is True else f"={value}") for key, value in options.items()]
    environment = os.environ | {"STREAM_LEARN_KAFKA_CLIENT": chance.choice(CLIENTS)}
    command = [sys.executable, "-m", "stream_learn", "learn", url, *flags]
    with (
        (outputs.folder / "log").open("wb") as log,
        subprocess.Popen(command, stderr=log, env=environment) as process,
    ):
        try:
            yield Victim(process, outputs)
        finally:
            process.kill()


def trial(
    broker: LocalKafka,
    folder: Path,
    kills: int,
    rows: int,
    seed: int,
    exactly_once: bool = False,
    job: str = "plain",
) -> dict[str, Any]:
    """What happened, and under `differences` whatever is not as after an undisturbed run."""
    chance = random.Random(seed)
    url = f"kafka://{broker.address}/kills-{uuid.uuid4().hex[:12]}"
    calm, killed = ((Topics if exactly_once else Files)(folder / name, url) for name in ("calm", "killed"))
    options, bad = JOBS[job](url, rows, chance)
    for outputs in (calm, killed):
        outputs.options |= options
    expected = outcome(url, calm) | {"rows": rows, "rejected": bad}
    total = calm.kept()
    reached = 0
    working = 0
    saving = 0
    for left in range(kills, 0, -1):
        goal = killed.written() + chance.random() * 1.5 * (total - reached) / (left + 2)
        with life(url, killed, rows // kills, chance) as victim:
            victim.write_past(goal)
            if left == kills - kills // 3:
                broker.kill()
                victim.wait(lambda: "Waiting for it to come back" in victim.log())
                broker.start()
                victim.wait(lambda: "Kafka is back" in victim.log())
                victim.write_past(min(killed.written(), calm.written() - 1))
            time.sleep(chance.random() / (10 if exactly_once else 200))  # to any stage of a transaction
        reached = killed.kept()
        working += reached < total
        saving += any(killed.folder.glob("snapshots/.*.partial"))
        print(f"Kill {kills - left + 1}, at {reached / total:.1%} of the topic.", file=sys.stderr)
    found = outcome(url, killed)
    return {
        "kills_while_learning": working,
        "kills_while_saving": saving,
        **{key: found[key] for key in ("rows", "rejected", "digest")},
        **killed.remarks(),
        "differences": differences(expected, found),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--kills", 200), ("--rows", 300_000), ("--seed", 0)):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--exactly-once", action="store_true", help="write to topics, in transactions")
    parser.add_argument("--job", choices=JOBS, default="plain", help="what is learnt")
    arguments = vars(parser.parse_args())
    with LocalKafka() as broker, tempfile.TemporaryDirectory() as folder:
        result = trial(broker, Path(folder), **arguments)
    print(json.dumps(result, indent=2))
    sys.exit(bool(result["differences"]))


if __name__ == "__main__":
    main()
