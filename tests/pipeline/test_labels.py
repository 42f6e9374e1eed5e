"""The task, the positive class, and labels that are not what they should be."""

import numpy as np
import pytest

from stream_learn import InputError, fit, learn, load
from tests.support import cli, feed, new_run, read_csv, state, write_csv


def rare(n=6000, positive="fraud", negative="ok"):
    random = np.random.default_rng(0)
    hit = random.random(n) < 0.03
    return [{"a": random.normal() + 2 * it, "y": positive if it else negative} for it in hit]


def learnt(folder, rows, **flags):
    folder.mkdir(exist_ok=True)
    source = write_csv(folder / "rows.csv", rows)
    return learn(source, out=folder / "run", predictions=folder / "said.csv", **{"model": "logistic"} | flags)


@pytest.mark.parametrize(
    ("at", "flags"),
    [
        (1, {"positive": "fraud", "threshold": 0.02}),
        (500, {"positive": "fraud", "threshold": 0.02}),
        (2000, {}),
    ],
)
def test_one_misspelt_class_changes_nothing_about_the_positive_one(tmp_path, at, flags, caplog):
    rows = rare()
    clean = learnt(tmp_path / "clean", rows, **flags)["scores"]["logistic"]
    rows[at]["y"] = "OK"
    found = learnt(tmp_path, rows, **flags)
    assert "Is one misspelt?" in caplog.text and found["positive"] == "fraud"
    for figure in ("recall", "roc_auc"):
        assert found["scores"]["logistic"][figure] == pytest.approx(clean[figure], abs=0.06)
    said = read_csv((tmp_path / "said.csv").read_text())[-2000:]
    assert np.mean([float(row["logistic_probability"]) for row in said]) == pytest.approx(0.03, abs=0.015)
    assert load(tmp_path / "run").predict_one({"a": 1.5}) == ("fraud" if flags else "ok")
    runs = [new_run(rows, model="logistic", **flags) for _ in range(2)]
    feed(runs[0], rows), feed(runs[1], rows[:3], 1), feed(runs[1], rows[3:], 77)
    assert state(runs[0]) == state(runs[1]) and runs[0].engine.counts == runs[1].engine.counts


@pytest.mark.parametrize(
    ("positive", "negative"),
    [("fraud", "ok"), ("Y", "N"), ("t", "f"), ("positive", "other"), ("b", "a"), ("a", "b")],
)
@pytest.mark.parametrize("first", [0, 1])
def test_the_positive_class_does_not_depend_on_the_first_row(tmp_path, positive, negative, first, caplog):
    caplog.set_level("INFO", "stream_learn")
    rows = [{"a": 2.0 * first, "y": (negative, positive)[first]}, *rare(300, positive, negative)]
    assert learnt(tmp_path, rows)["positive"] == fit(tmp_path / "rows.csv")["class"] == positive
    assert f"The positive class is {positive}." in caplog.text


def test_a_positive_class_in_the_wrong_case_is_refused(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'fraud'"):
        learnt(tmp_path, rare(300), positive="Fraud")


@pytest.mark.parametrize(
    ("later", "task"), [(9011.2, "regression"), (7, "regression"), (1, "classification")]
)
def test_a_target_that_begins_with_zeros_takes_its_task_from_what_follows(tmp_path, later, task):
    rows = [{"a": i % 5, "y": later * (i > 20_000 and i % 2)} for i in range(20_100)]
    assert learnt(tmp_path, rows, model="mlp")["task"] == fit(tmp_path / "rows.csv")["task"] == task


def test_a_stopgap_before_numbers_is_named(tmp_path):
    rows = [{"a": i % 5, "y": "pending" if i < 150 else i % 40} for i in range(400)]
    with pytest.raises(InputError, match=r"all 'pending', and numbers follow.*--missing"):
        learnt(tmp_path, rows, model="mlp")
    assert learnt(tmp_path, rows, model="mlp", missing="pending")["task"] == "regression"


@pytest.mark.parametrize("size", [300, 30_000])
def test_a_command_that_rejects_most_records_fails(tmp_path, size):
    rows = [{"a": i, "y": i / 7 if i < 100 or i % 9 == 0 else "12 kg"} for i in range(size)]
    source = write_csv(tmp_path / "rows.csv", rows)
    for command in (["learn", "--out", tmp_path / "run"], ["learn", "--out", tmp_path / "run"], ["fit"]):
        assert "records were rejected" in (said := cli(*command, source, status=2).stderr)
    assert "the label is not a number" in said
