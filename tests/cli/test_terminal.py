"""Terminals, pipes and spreadsheets, in all of which a user's text stays text."""

import os
import pty
import select
import subprocess
from pathlib import Path

from tests.comparison.comparing import QUICK_GMDH, plane
from tests.support import COMMAND, cli, read_csv, until, write_csv

ENDLESS = "synthetic:friedman?rows=1000000000000"
COLUMN, CLASSES = "[bold]\x1b[2J", ["=1+1", 'a,\n"b"', "-1", "\x1b[2J"]


def hostile():
    draws = [(row["a"], row["b"]) for row in plane(120)]
    return [
        {COLUMN: a, "b": b, "n": f"@{i}", "y": CLASSES[2 * (a > 0) + (b > 0)]}
        for i, (a, b) in enumerate(draws)
    ]


def on_terminal(*arguments, wanted):
    """What a terminal is sent until it holds the wanted text."""
    ours, theirs = pty.openpty()
    shown = bytearray()

    def arrived():
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 1 << 16))
        return wanted in shown

    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen([*COMMAND, *arguments], stdout=theirs, stderr=theirs, env=environment)
    try:
        until(arrived)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
    return shown.decode(errors="replace")


def test_a_terminal_gets_a_live_table(tmp_path):
    shown = on_terminal("learn", ENDLESS, "--out", tmp_path, wanted=b"baseline_last")
    assert "recent  overall" in shown
    assert "\x1b[" in shown


def test_a_pipe_gets_plain_lines_and_a_stop_is_clean(spawn, tmp_path):
    process = spawn("learn", ENDLESS, "--out", tmp_path / "run")
    until(lambda: "Recent (overall) RMSE: lms" in process.log.read_text())
    process.terminate()
    assert process.wait(120) == 0
    assert not {*b"\x1b\r"} & {*process.log.read_bytes()}


def test_no_command_prints_a_control_code_or_breaks_a_table(run):
    source = write_csv(Path("a.csv"), hostile())
    outputs = [
        run("preview", source),
        run("fit", source, "--id", "n"),
        run("learn", source, "--id", "n"),
        run("inspect", "runs/a"),
        run("compare", "runs/a", "--model", QUICK_GMDH),
        run("fit", source, "--target", "\x1b[2J", status=2),
    ]
    assert all(text.replace("\n", "").isprintable() for output in outputs for text in output)
    assert all(r"[bold]\x1b[2J" in outputs[i].out for i in (0, 1, 3))
    assert r'a,\n"b"' in outputs[3].out


def test_csv_is_safe_for_a_spreadsheet_and_a_terminal(run):
    run("fit", write_csv(Path("a.csv"), hostile()), "--id", "n", "--out", "m.npz")
    rows = read_csv(run("predict", "m.npz", "a.csv").out)
    assert {row["prediction"] for row in rows} == {"'=1+1", *CLASSES[1:]}
    assert [row["id"] for row in rows] == [f"'@{i}" for i in range(120)]
    assert "\x1b" not in on_terminal("predict", "m.npz", "a.csv", wanted=b"@119")


def test_a_name_outside_the_character_set_is_no_error():
    done = cli("preview", "-", input="温度,y\n1,2\n", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert r"\u6e29\u5ea6" in done.stdout
