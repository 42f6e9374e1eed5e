"""An anomaly run through the commands, from a file and from a topic."""

import json

import pandas as pd
import pytest

from stream_learn import compare, explain, fit, learn, load
from stream_learn.base.errors import InputError
from stream_learn.pipeline.settings import Options
from tests.alarms.plant import plant
from tests.broker import create_topic, fresh_url, read_raw, send_raw
from tests.daemon.running import following, rows_saved
from tests.daemon.test_metrics import scrape
from tests.support import cli, free_port

ROWS, SPIKE = 4000, 3500
NORMAL = {"at": "2024-01-22 06:00", "y": 25, "pressure": 50, "speed": 100, "current": 20, "mode": "idle"}


def readings(rows):
    """With dates, and a column named as a label usually is."""
    frame = plant(rows).rename(columns={"temperature": "y"})
    frame.loc[SPIKE, "pressure"] = 70
    return frame.assign(at=pd.to_datetime(frame["at"], unit="s").astype(str))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    readings(ROWS + 600)[:ROWS].to_csv(folder / "plant.csv", index=False)
    learn(folder / "plant.csv", task="anomaly", out=folder / "run", predictions=folder / "said.csv")
    return folder


def test_the_predictions_the_summary_and_inspect_agree(folder):
    said = pd.read_csv(folder / "said.csv")
    assert list(said) == ["offset", "score", "alert", "column"]
    assert said.loc[SPIKE, ["alert", "column"]].tolist() == [True, "pressure"]
    found = learn(folder / "plant.csv", out=folder / "run")
    assert (found["task"], found["target"], found["rows"], found["unlabelled"]) == ("anomaly", None, ROWS, 0)
    assert found["alerts"]["count"] == said["alert"].sum()
    last = {"row": SPIKE + 1, "key": None, "column": "pressure", "score": pytest.approx(said["score"][SPIKE])}
    assert found["alerts"]["latest"][-1] == last
    assert "pressure" in cli("inspect", folder / "run").stdout.partition("latest alert on")[2]


@pytest.mark.parametrize(
    ("change", "column"), [({"y": 17}, "y"), ({"mode": "purge"}, "mode"), ({"pressure": 60}, "pressure")]
)
def test_a_stored_model_judges_a_row_by_itself_and_shares_out_its_score(folder, change, column):
    model = load(folder / "run")
    assert not model.explain_one(NORMAL)["alert"]
    answer = model.explain_one(NORMAL | change)
    assert (answer["alert"], answer["column"], answer["score"]) == (
        True,
        column,
        model.predict_one(NORMAL | change),
    )
    assert answer["base"] + sum(answer["effects"].values()) == pytest.approx(answer["score"])
    assert answer["effects"][column] > 0.9 * answer["score"]


def test_predict_takes_rows_in_turn_and_learns_nothing(folder):
    later = readings(ROWS + 3000)[ROWS:]
    later.loc[ROWS + 100 :, "pressure"] = 50.5
    later.to_csv(folder / "later.csv", index=False)
    tables = load(folder / "run").tables(str(folder / "later.csv"), Options.of({}))
    said = pd.concat([pd.DataFrame({name: it.to_pylist() for name, it in table.items()}) for table in tables])
    assert said["column"][said["alert"]].tolist() == ["pressure"]
    assert said["score"][200:].min() > 0.8


def test_a_fresh_answer_and_an_explained_one_are_the_run_s_own(folder, tmp_path):
    learn(folder / "plant.csv", task="anomaly", out=tmp_path, until_rows=SPIKE)
    row, said = readings(ROWS + 600).loc[SPIKE].to_dict(), pd.read_csv(folder / "said.csv")
    answer = load(tmp_path, fresh=True).explain_one(row)
    assert answer["score"] == pytest.approx(said["score"][SPIKE], rel=1e-12)
    past = explain(folder / "run", SPIKE)
    assert {key: past[key] for key in answer} == answer


def test_from_keeps_the_normals_unless_a_column_is_dropped(folder, tmp_path):
    for name, options, alert in (("same", {}, True), ("fewer", {"ignore": "speed"}, False)):
        learn(folder / "plant.csv", from_=folder / "run", out=tmp_path / name, **options)
        assert load(tmp_path / name).explain_one(NORMAL | {"pressure": 60})["alert"] == alert


@pytest.mark.parametrize(
    "options", [{"target": "speed"}, {"model": "lms"}, {"delay": 5}, {"quantiles": 0.5}, {"horizon": 3}]
)
def test_flags_for_labels_are_refused_by_name(folder, options, tmp_path):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        learn(folder / "plant.csv", task="anomaly", out=tmp_path, **options)


def test_commands_for_labels_are_refused(folder):
    with pytest.raises(InputError, match="needs labels"):
        compare(folder / "run")
    with pytest.raises(InputError, match="needs labels"):
        fit(folder / "plant.csv", task="anomaly")


def test_a_topic_s_predictions_are_the_file_s_exactly_once(folder, broker, tmp_path):
    source, output = create_topic(fresh_url(broker), partitions=1), fresh_url(broker)
    send_raw(
        source, [json.dumps(row).encode() for row in pd.read_csv(folder / "plant.csv").to_dict("records")]
    )
    options = {
        "task": "anomaly",
        "predictions": output,
        "exactly_once": True,
        "until_end": True,
        "out": tmp_path,
    }
    learn(source, until_rows=1500, **options)
    learn(source, **options)
    sent = pd.DataFrame(json.loads(it.value) for it in read_raw(output))
    said = pd.read_csv(folder / "said.csv")
    assert sent["score"].tolist() == pytest.approx(said["score"].tolist())
    assert sent["alert"].tolist() == said["alert"].tolist()


def test_a_group_s_partitions_answer_for_their_own_keys_and_count_in_the_metrics(topic, tmp_path):
    port = free_port()
    create_topic(topic, partitions=2)
    for partition in range(2):
        frame = plant(1500, partition)[["pressure", "speed"]].assign(machine=f"m{partition}")
        frame["pressure"] += 30 * partition
        frame.loc[1100:, "speed"] *= 1 + partition
        rows = [json.dumps(row).encode() for row in frame.to_dict("records")]
        send_raw(topic, rows, partition=partition, key=b"m%d" % partition)
    options = {"task": "anomaly", "by": "machine", "group": "plant", "metrics_port": port}
    with following(topic, tmp_path, **options) as wait:
        wait(lambda: rows_saved(tmp_path) == 3000)
        found = scrape(port)
    for name in ("alerts_total", "shift_events_total speed"):
        assert [found[f"{name} {partition}"] for partition in range(2)] == [0, 1]
    model = load(tmp_path)
    said = model.answers(model.batch_of([{"machine": name, "pressure": 80} for name in ("m0", "m1")]))
    assert [it["alert"] for it in said] == [True, False]
