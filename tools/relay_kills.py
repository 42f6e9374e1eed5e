"""Kills two relays again and again while a topic fills, freezes one, and checks what they have written."""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from kafka import KafkaAdminClient, errors

from stream_learn.data.concat import concat
from stream_learn.streams.kafka.address import Address
from stream_learn.streams.kafka.cluster import await_readable
from stream_learn.streams.kafka.options import ClientOptions
from stream_learn.streams.kafka.sink import TopicSink
from stream_learn.streams.kafka.source import KafkaSource
from tools.kill_test import CLIENTS, wait_for
from tools.local_kafka import LocalKafka

PARTITIONS, KEYS = 16, 100
QUICK = ["session.timeout.ms=3000", "transaction.timeout.ms=5000"]


class Relays:
    """Two workers that pack a topic into one partition. Leaving the block ends them."""

    def __init__(
        self, source: str, url: str, folder: Path, chance: random.Random, flags: Sequence[str] = ()
    ) -> None:
        self._url = url
        self._group, self._folder, self._chance = uuid.uuid4().hex, folder, chance
        self._command = [sys.executable, "-m", "stream_learn", "produce", source, url, "--format=arrow"]
        self._command += [*flags, "--partitions=1", f"--group={self._group}"]
        self._command += [f"--kafka-option={it}" for it in QUICK]
        self._admin = KafkaAdminClient(bootstrap_servers=Address.parse(source).servers)
        self.workers = [self._start(), self._start()]

    def __enter__(self) -> "Relays":
        return self

    def __exit__(self, *error: object) -> None:
        self._admin.close()
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def committed(self) -> int:
        return sum(at.offset for at in self._admin.list_group_offsets(self._group)[self._group].values())

    def sharing(self) -> bool:
        group = self._admin.describe_groups([self._group])[self._group]
        return (group["group_state"], len(group["members"])) == ("Stable", 2)

    def finish(self, records: int) -> None:
        self.wait(lambda: self.committed() == records)
        await_readable(self._url, ClientOptions(), threading.Event())

    def kill_one(self) -> None:
        """Within a few commits from now. Another takes its place."""
        time.sleep(self._chance.random() / 4)
        victim = self.workers.pop(self._chance.randrange(2))
        victim.kill()
        victim.wait()
        self.workers.append(self._start())

    def wait(self, condition: Callable[[], bool]) -> None:
        def holds() -> bool:
            with suppress(errors.RetriableError):  # a new broker has no coordinator yet
                return condition()
            return False

        wait_for(holds, self.workers, (self._folder / "log").read_text, 0.05)

    def _start(self) -> subprocess.Popen[bytes]:
        environment = os.environ | {"STREAM_LEARN_KAFKA_CLIENT": self._chance.choice(CLIENTS)}
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(self._command, stdout=log, stderr=log, env=environment)


def trial(servers: str, folder: Path, kills: int, rows: int, seed: int) -> dict[str, int]:
    source, packed = (f"kafka://{servers}/relay-{uuid.uuid4().hex[:12]}" for _ in range(2))
    first, *stretches, last = np.array_split(np.arange(rows), kills + 2)

    def send(numbers: Any) -> None:
        messages = [json.dumps({"x": {"n": n}, "y": n / 3}).encode() for n in numbers.tolist()]
        sink.send(messages, [b"%d" % (n % KEYS) for n in numbers])

    def flowing(numbers: Any, halfway: Callable[[], None]) -> None:
        """Disturb the relays while rows keep coming."""
        relays.wait(lambda: relays.committed() == numbers[0] and relays.sharing())
        disturbance = threading.Timer(0.5, halfway)
        disturbance.start()
        for some in np.array_split(numbers, 50):
            send(some)
            time.sleep(0.02)
        disturbance.join()

    with (
        TopicSink(source, partitions=PARTITIONS) as sink,
        Relays(source, packed, folder, random.Random(seed)) as relays,
    ):
        send(first)
        for stretch in stretches:
            flowing(stretch, relays.kill_one)
        flowing(last, lambda: relays.workers[0].send_signal(signal.SIGSTOP))
        relays.wait(lambda: relays.committed() == rows)
        relays.workers[0].send_signal(signal.SIGCONT)
        relays.wait(relays.sharing)
        relays.finish(rows)
    with KafkaSource(packed, until_end=True) as written:
        found = concat(written.batches({})).columns["n"].to_numpy()
    of_keys = (found[found % KEYS == key] for key in range(KEYS))
    return {
        "kills": kills,
        "rows": len(found),
        "repeated": len(found) - len(set(found)),
        "missing": rows - len(set(found)),
        "keys_out_of_order": sum(bool((np.diff(numbers) < 0).any()) for numbers in of_keys),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--kills", 20), ("--rows", 300_000), ("--seed", 0)):
        parser.add_argument(name, type=int, default=default)
    arguments = vars(parser.parse_args())
    with LocalKafka() as broker, tempfile.TemporaryDirectory() as folder:
        result = trial(broker.address, Path(folder), **arguments)
    print(json.dumps(result, indent=2))
    sys.exit(any(result[fault] for fault in ("repeated", "missing", "keys_out_of_order")))


if __name__ == "__main__":
    main()
