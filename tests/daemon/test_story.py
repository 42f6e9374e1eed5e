"""The whole story: features in, predictions out, labels late, a kill, and answers over HTTP."""

import json
import random
from contextlib import suppress

import httpx

from stream_learn import Producer
from stream_learn.runs.store import Store
from tests.broker import create_topic, fresh_url, read_raw
from tests.daemon.running import rows_saved, saved
from tests.support import cli, free_port, read_csv, until, write_csv

ROUND, ROUNDS = 400, 4


def test_a_model_is_put_to_work(broker, tmp_path, spawn):
    chance, out, port = random.Random(0), tmp_path / "run", free_port()
    rows = [{"a": chance.gauss(), "city": chance.choice("ABC")} for _ in range(ROUND * ROUNDS)]
    truth = [3 * row["a"] + 2 * "ABC".index(row["city"]) + 10 for row in rows]
    features, labels, said = (create_topic(fresh_url(broker), count) for count in (2, 2, 1))
    flags = ["--labels", labels, "--predictions", said, "--task", "regression", "--out", out]

    def predictions():
        return {int(record.key): json.loads(record.value)["prediction"] for record in read_raw(said)}

    def answers():
        with suppress(httpx.ConnectError):
            asked = [{"x": row} for row in rows[:20]]
            return httpx.post(f"http://127.0.0.1:{port}/predict", json=asked, trust_env=False).json()

    daemon = spawn("learn", features, *flags, "--snapshot-every", 350)
    with Producer(features) as asking, Producer(labels) as telling:
        for first in range(0, len(rows), ROUND):
            ids = list(range(first, first + ROUND))
            for i in ids:
                asking.send(rows[i], id=i)
            until(lambda ids=ids: predictions().keys() >= set(ids))
            if first == ROUND:  # with rows waiting, of which some are in no snapshot
                daemon.kill()
                daemon.wait()
                daemon = spawn("learn", features, *flags, "--snapshot-every", "0.2s")
                spawn("serve", out, "--port", port)
            for i in chance.sample(ids, ROUND):
                telling.send_label(i, truth[i])
            telling.flush()
    until(lambda: rows_saved(out) == len(rows))
    daemon.terminate()
    assert daemon.wait(60) == 0 and "Resuming" in daemon.log.read_text()
    assert {name: count for name, count in saved(out)["labels"].items() if count} == {"joined": len(rows)}

    errors = [abs((prediction or 0) - truth[i]) for i, prediction in sorted(predictions().items())]
    assert len(errors) == len(rows) < len(read_raw(said))
    assert sum(errors[-ROUND:]) < sum(errors[:ROUND]) / 100

    snapshot = Store(out).paths()[-1]
    until(lambda: (answered := answers()) and answered[0]["snapshot"].endswith(snapshot.name))
    printed = read_csv(cli("predict", snapshot, write_csv(tmp_path / "rows.csv", rows[:20])).stdout)
    assert [it["prediction"] for it in answers()] == [float(row["prediction"]) for row in printed]
