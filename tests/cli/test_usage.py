"""What holds for every command: messages, exit statuses, help and the manual."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from stream_learn import fit, learn
from stream_learn.cli import app
from tests.support import COMMAND, line, write_csv

COMMANDS = typer.main.get_command(app).commands
MANUAL = Path(__file__).parents[2] / "docs" / "commands.md"

WRONG = {
    "nonsense": "No such command",
    "fit": "Missing argument 'SOURCE'",
    "fit rows.csv --colums a": "--columns",
    "fit gone.csv": "There is no file gone.csv",
    "learn https://me:secret@127.0.0.1/rows.csv": "not read from https:// addresses",
    "fit run": "run is a folder",
    "fit synthetic:nope": "Choose from linear",
    "fit rows.csv --target z": "no column 'z' for --target. The columns are: a, y",
    "fit rows.csv --task guess": "--task: 'guess' is none of 'regression', 'classification'",
    "fit rows.csv --model lms": "no model 'lms'. Choose from ols",
    "fit rows.csv --model ols --model gmdh": "one --model",
    "fit rows.csv --model ols:order=2": "no option 'order'. Its options are",
    "fit rows.csv --model ols:degree=0": ">= 1 - at `degree`",
    "fit rows.csv --model descent:solver=magic": "'magic' is none of 'gradient'",
    "fit rows.csv --model curve": "--formula",
    "fit rows.csv --model curve --formula p*a --start p": "NAME=NUMBER",
    "fit rows.csv --formula p*a": "belong to --model curve",
    "fit rows.csv --feature a+": "'a+' cannot be read",
    "fit rows.csv --feature a*y": "cannot use the target",
    "fit rows.csv --features-from ols.npz": "no fitted GMDH model",
    "fit rows.csv --out rows.csv": "names the source",
    "fit rows.csv --out run": "names the folder",
    "fit empty.csv": "no labelled rows",
    "learn": "Name a SOURCE",
    "learn rows.csv --config gone.toml": "Cannot read gone.toml",
    "learn rows.csv --config rows.csv": "line 1",
    "learn rows.csv --batch-size many": "--batch-size",
    "learn rows.csv --threshold 2": "--threshold",
    "learn rows.csv --snapshot-every often": "not a duration",
    "learn rows.csv --out new --by y": "would leak it",
    "learn rows.csv --out new --skip 5:0..10": "names a partition",
    "learn rows.csv --predictions -": "a CSV file or a topic",
    "learn rows.csv --predictions said.parquet": "a CSV file or a topic",
    "learn rows.csv --model ols": "for fit and compare",
    "learn localhost:9092/rows": "write kafka://localhost:9092/rows",
    "predict rows.csv ols.npz": "no snapshot or fitted model",
    "predict . rows.csv": "holds no run",
    "predict run rows.csv --model ols": "Choose from lms, mlp, trees, fm, gam, blend. The batch models",
    "predict run other.csv": "none of the model's columns: a",
    "predict run rows.csv --id z": "no column 'z' for --id",
    "predict run rows.csv --threshold 0.3": "this model is a regression",
    "inspect gone": "gone holds no run",
    "inspect ols.npz": "no snapshot of a run",
    "inspect run --key 3": "--by",
    "compare run/origin.npz": "Name the run's folder",
    "compare run --every 5": "not a duration",
    "compare run --every 0s": "more than 0",
    "compare later --every 1s --model nope": "no model 'nope'",
    "serve gone.npz": "Cannot read gone.npz",
    "serve run --port 99999": "--port",
    "demo --kafka 127.0.0.1:port": "as host:port",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("usage")
    learn(write_csv(folder / "rows.csv", line(50)), out=folder / "run")
    fit(folder / "rows.csv", out=folder / "ols.npz")
    write_csv(folder / "other.csv", [{"b": 1.5}])
    (folder / "empty.csv").touch()
    return folder


@pytest.mark.parametrize(("typed", "words"), WRONG.items(), ids=WRONG)
def test_wrong_usage_gets_one_message_and_status_2(run, folder, monkeypatch, typed, words):
    monkeypatch.chdir(folder)
    output = run(*shlex.split(typed), status=2)
    [message] = re.findall("^Error: .*", output.err, re.MULTILINE)
    assert (words in message, output.out) == (True, ""), message


def test_a_failure_while_running_has_status_1(run, folder, monkeypatch):
    assert (
        "Cannot write" in run("fit", folder / "rows.csv", "--out", folder / "empty.csv/m.npz", status=1).err
    )
    monkeypatch.setattr("stream_learn.commands.fit.fit", lambda *_, **__: 1 / 0)
    assert run("fit", "rows.csv", status=1).err.startswith("Error: Unexpected ZeroDivisionError")


def test_a_reader_that_leaves_early_causes_no_noise(folder):
    command = [*COMMAND, "predict", folder / "ols.npz", write_csv(folder / "long.csv", line(50_000))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"prediction,lower,upper\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "learn", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "typer" in imported
    heavy = {"numpy", "numba", "scipy", "pyarrow", "river", "kafka", "matplotlib", "fastapi"}
    assert not heavy & imported


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_has_help_and_is_in_the_manual(run, name):
    sections = dict(re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", MANUAL.read_text(), re.MULTILINE))
    shared = (
        text for title, text in sections.items() if f"(#{title.lower().replace(' ', '-')})" in sections[name]
    )
    documented = set(re.findall(r"--[a-z-]+", "".join([sections[name], *shared])))
    assert (
        set(re.findall(r"^  (--[a-z-]+)", run(name, "--help").out, re.MULTILINE)) - {"--help"} <= documented
    )
    assert all(parameter.help for parameter in COMMANDS[name].params)


def test_the_manual_names_no_flag_that_is_gone():
    flags = {flag for command in COMMANDS.values() for parameter in command.params for flag in parameter.opts}
    assert set(re.findall(r"`(--[a-z-]+)", MANUAL.read_text())) <= flags | {"--help", "--version"}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_every_flag_once_and_in_short_sections(run, name):
    sections = re.findall(r"^(\w.*):\n((?:  .*\n)+)", run(name, "--help").out, re.MULTILINE)
    listed = {title: re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE) for title, text in sections}
    flags = [it.opts[0] for it in COMMANDS[name].params if it.param_type_name == "option"]
    assert sorted(flag for own in listed.values() for flag in own) == sorted([*flags, "--help"])
    assert max(map(len, listed.values())) <= 8
    if name == "learn":
        assert next(filter(None, listed.values()))[:2] == ["--target", "--out"]
        assert listed["Other options"] == ["--help"]
