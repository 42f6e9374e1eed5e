"""Whatever a released version has stored still opens, answers the same, and goes on learning."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stream_learn import InputError, load
from stream_learn.cli import inspect
from stream_learn.data.batch import LABEL_PARTITIONS
from stream_learn.data.frames import from_records
from stream_learn.runs.find import runs_at
from stream_learn.runs.format import VERSION
from tests.released.record import answers, figures, learn
from tests.support import feed, mixed


def stored(having):
    return [
        pytest.param(folder / name, expected[having], id=f"{folder.name}/{name}")
        for folder in (Path(__file__).with_name(f"version{number}") for number in range(1, VERSION + 1))
        for name, expected in json.loads((folder / "expected.json").read_text()).items()
        if having in expected
    ]


def nearly(expected):
    """Another kind of processor may round differently."""
    if isinstance(expected, dict):
        return {name: nearly(each) for name, each in expected.items()}
    return pytest.approx(expected, rel=1e-7) if isinstance(expected, float) else expected


def as_in(expected, found):
    """Without the columns and scores that later versions have added."""
    if isinstance(expected, dict):
        return {name: as_in(each, found[name]) for name, each in expected.items()}
    return found


@pytest.mark.parametrize(("model", "expected"), stored("answers"))
def test_it_predicts_the_same(model, expected):
    for old, new in zip(expected, answers(model, model.with_name("asked.csv")), strict=True):
        assert list(new)[: len(old)] == list(old)
        assert as_in(old, new) == nearly(old)


def test_a_run_of_version_1_gains_intervals_and_reasons_and_a_fitted_model_says_that_it_has_none():
    folder = Path(__file__).with_name("version1")
    answer = load(folder / "numbers").explain_one({"a": 1.0, "b": 100.0, "city": "city1"})
    assert answer["lower"] < answer["prediction"] < answer["upper"]
    assert answer["effects"]["a"] == pytest.approx(2, abs=0.5)
    with pytest.raises(InputError, match=r"cannot explain.* Fit it again"):
        load(folder / "ols.npz").explain_one({"a": 1.0})


@pytest.mark.parametrize(("run", "expected"), stored("shown"))
def test_it_has_the_same_counts_and_scores(run, expected, capsys):
    inspect.command(str(run), as_json=True)
    assert as_in(expected, figures(json.loads(capsys.readouterr().out))) == nearly(expected)


@pytest.mark.parametrize(("run", "expected"), stored("then"))
def test_it_goes_on_learning(run, expected, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    found = as_in(expected, figures(learn(copy, run.with_name("later.csv"))))
    if run.parent.name == f"version{VERSION}":
        assert found == nearly(expected)
    assert found | {"scores": None} == expected | {"scores": None}
    for name, scores in expected["scores"].items():  # by today's rules, so about as well as it did
        assert found["scores"][name] == pytest.approx(scores, rel=0.03), name


@pytest.mark.parametrize(("run", "expected"), [it for it in stored("shown") if it.id.endswith("waiting")])
def test_its_waiting_rows_and_labels_still_meet(run, expected):
    [engine] = (it.engine for it in runs_at(run, allow_pickle=False))
    before = expected["labels"]
    rows = [{"x": {"a": 1.0}, "id": i} for i in range(150, 160)]  # whose labels came first
    batch = from_records([*rows, *({"id": i, "y": "c1"} for i in range(20))])
    late = np.repeat([0, LABEL_PARTITIONS], [10, 20])
    engine.step(replace(batch, places=replace(batch.places, partition=late, timestamp=np.zeros(30, int))))
    assert (before["waiting"], before["labels_waiting"]) == (20, 10)
    assert (engine.waiting["waiting"], engine.waiting["labels_waiting"]) == (0, 0)
    assert engine.rows == expected["rows"] + 30


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_group_answers_the_same_and_its_partitions_go_on(version):
    group = Path(__file__).with_name(f"group{version}")
    expected = json.loads((group / "expected.json").read_text())
    asked = group.with_name(f"version{version}") / "asked.csv"
    for old, new in zip(expected, answers(group, asked), strict=True):
        assert as_in(old, new) == nearly(old)
    for run in runs_at(group, allow_pickle=False):
        feed(run, [row for row in mixed(200, seed=1) if "y" in row][:100])
        assert (run.engine.rows, run.copy().engine.digest()) == (250, run.engine.digest())
