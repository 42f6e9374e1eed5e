"""Whatever a released version has stored still opens, answers the same, and goes on learning."""

import json
import shutil
from pathlib import Path

import pytest

from stream_learn.runs.format import VERSION
from tests.released.record import answers, figures, learn
from tests.support import cli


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


@pytest.mark.parametrize(("model", "expected"), stored("answers"))
def test_it_predicts_the_same(model, expected):
    assert answers(model, model.with_name("asked.csv")) == list(map(nearly, expected))


@pytest.mark.parametrize(("run", "expected"), stored("shown"))
def test_it_has_the_same_counts_and_scores(run, expected):
    assert figures(json.loads(cli("inspect", run, "--json").stdout)) == nearly(expected)


@pytest.mark.parametrize(("run", "expected"), stored("then"))
def test_it_goes_on_learning(run, expected, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    assert figures(learn(copy, run.with_name("later.csv"))) == nearly(expected)
