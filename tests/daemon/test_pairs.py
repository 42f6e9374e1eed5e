"""Any two options work together, or are refused by name.

Each of four keys has its own level, y = 2a + 10 * key, and comes by its own partition. Under `weight`,
one label in ten is too high and all but weightless. So each option has a mark that it must leave.
"""

import json
from itertools import combinations

import numpy as np
import pytest

from stream_learn import InputError, compare, load
from stream_learn.pipeline.settings import Options
from tests.broker import create_topic, fresh_url, send_raw
from tests.daemon.running import START, drain
from tests.support import sampled, until, write_csv
from tests.web.conftest import serving  # noqa: F401

ROWS = 2000
OPTIONS = ("by", "lags", "delay", "label_time", "labels", "group", "from", "weight")
REFUSED = {
    ("lags", "label_time"): "lag.*--label-time",
    ("lags", "labels"): "lag.*--labels",
    ("delay", "label_time"): "--delay.*--label-time",
    ("delay", "labels"): "--delay.*--labels",
    ("label_time", "labels"): "--label-time.*--labels",
    ("labels", "group"): "--group with --labels needs",
}


def stream(pair):
    random, rows, last = np.random.default_rng(0), [], {}
    for i in range(ROWS):
        key, a, slip = i % 4 * ("by" in pair), random.normal(), "weight" in pair and random.random() < 0.1
        y = 2 * a + 10 * key + 5 * slip + 0.01 * random.normal()
        if "lags" in pair:  # the row four before is the key's last, and each partition's
            y += 0.5 * (last.get(i % 4, 20.0 * key) - 20 * key) + 10 * key
        last[i % 4] = y
        rows.append(
            {"a": a, "k": f"k{key}", "t": i, "known": i + 3, "w": 1e-6 if slip else 1, "id": i, "y": y}
        )
    return rows


def flags_of(pair, broker, rows):
    topic, stamps = create_topic(fresh_url(broker), 4), [START + 1000 * i for i in range(ROWS)]
    sent = [json.dumps(row | ({"y": None} if "labels" in pair else {})).encode() for row in rows]
    send_raw(topic, sent, partition=[i % 4 for i in range(ROWS)], timestamp=stamps)
    lag = f"lag(y, {1 if {'by', 'group'} & set(pair) else 4})"
    own = {
        "by": {"by": "k"},
        "lags": {"feature": lag},
        "delay": {"delay": 1},
        "label_time": {"label_time": "known", "time": "t"},
        "labels": {"labels": fresh_url(broker)},
        "group": {"group": topic[-12:]},
        "weight": {"weight": "w"},
    }
    flags = {"model": "rls", "columns": "a", "id": "id"}
    for name in set(pair) - {"from"}:
        flags |= own[name]
    if "labels" in pair:
        labels = [json.dumps({"id": row["id"], "y": row["y"]}).encode() for row in rows]
        send_raw(flags["labels"], labels, timestamp=[stamp + 3000 for stamp in stamps])
    return topic, flags, lag


@pytest.mark.parametrize("pair", sampled(combinations(OPTIONS, 2), 2), ids="+".join)
def test_each_pair_learns_the_law_and_compare_predict_and_serve_agree(pair, broker, tmp_path, serving):  # noqa: F811
    rows, run = stream(pair), tmp_path / "run"
    topic, flags, lag = flags_of(pair, broker, rows)
    if pair in REFUSED:
        with pytest.raises(InputError, match=REFUSED[pair]):
            drain(topic, run, **flags)
        return
    if "from" in pair:
        drain(topic, tmp_path / "parent", until_rows=400, **flags | {"group": None})
        flags["from_"] = tmp_path / "parent"
    assert drain(topic, run, **flags)["rows"] == ROWS

    key = 3 * ("by" in pair)
    x = {"a": 1.0, "k": f"k{key}", "t": ROWS} | ({lag: 20 * key + 2} if "lags" in pair else {})
    right = 2 + 10 * key + (1 + 10 * key) * ("lags" in pair)
    client = serving(run)
    until(lambda: client.get("/health").is_success)  # with lags, once it has caught up with the topic
    served = client.post("/predict", json={"x": x}).json()["prediction"]
    assert served == load(run).predict_one(x) == pytest.approx(right, abs=0.1)

    later = [row for row in rows[-200:] if "by" in pair or "group" not in pair or row["id"] % 4 == 0]
    tables = load(run).tables(str(write_csv(tmp_path / "later.csv", later)), Options.of({}))
    said = np.concatenate([table["prediction"].to_numpy(zero_copy_only=False) for table in tables])
    errors = [abs(one - row["y"]) for one, row in zip(said, later, strict=True) if row["w"] == 1]
    assert max(errors[8:]) < 0.1

    result = compare(run, model="gmdh:rounds=1")
    floor = 5 * 0.1**0.5 * ("weight" in pair)  # scores ignore weights
    assert result["replay_exact"]
    assert [result["scores"][name]["rmse"] for name in ("rls", "rls_frozen")] == pytest.approx(
        [floor] * 2, rel=0.3, abs=0.1
    )
