"""The README and docs/, followed literally: their examples run, and their links and flags exist."""

import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import typer

from stream_learn.cli import app
from tests.broker import create_topic, send_raw
from tests.forecasting.made_up import shops
from tests.support import cli, free_port, message, until, write_csv

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FIRST_READ = ("README.md", "tutorial.md", "python.md")  # the others run with the slow tests
NOT_RUN = ("make ", "pip ", "python -m benchmarks", "broker:9093")  # installs, benchmarks, a made-up cluster
DEMAND = [
    {"temp": i % 17 - 3.5, "city": ["Oslo", "Bern"][i % 2], "demand": 1200 - 9 * (i % 17) + i % 5}
    for i in range(300)
]


def examples(page):
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in blocks if not any(words in code for words in NOT_RUN)]


def provide(text, folder, cluster, runs):
    """The files, topics and run that a page takes the reader to have."""
    for name in ("demand", "history", "tomorrow"):
        write_csv(folder / f"{name}.csv", DEMAND)
    write_csv(folder / "root.csv", [{"x": x, "y": 2 * (x + 3) ** 0.5 + x % 2 / 100} for x in range(20)])
    if "sales.csv" in text:
        sales = shops(114).rename(columns={"at": "day", "k": "shop", "y": "sold"})
        sales[:600].to_csv(folder / "sales.csv", index=False)
        sales[600:].drop(columns="sold").to_csv(folder / "prices.csv", index=False)
    if "runs/demand" in text:
        topic = create_topic(f"kafka://{cluster}demand", partitions=3)
        send_raw(
            topic, [message({"temp": it["temp"], "city": it["city"], "y": it["demand"]}) for it in DEMAND]
        )
        cli("learn", topic, "--until-end", "--out", folder / f"{runs}demand")
    if "--labels kafka" in text:
        send_raw(f"kafka://{cluster}views", [message({"site": i % 3}, id=i) for i in range(200)])
        send_raw(f"kafka://{cluster}clicks", [b'{"id": 7, "y": 1}'])


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(it, marks=[pytest.mark.servers] * (it.name not in FIRST_READ))
        for it in filter(examples, PAGES)
    ],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, broker, tmp_path):
    prefix, port, servers = uuid.uuid4().hex[:8], free_port(), []
    cluster, runs = f"{broker}/{prefix}-", f"runs/{prefix}-"  # a run is named after its topic
    provide("".join(code for _, code in examples(page)), tmp_path, cluster, runs)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    how = {"cwd": tmp_path, "env": os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}}
    try:
        for language, code in examples(page):
            code = (
                code.replace("localhost:9092/", cluster).replace("runs/", runs).replace(":8080", f":{port}")
            )
            if language == "python":
                subprocess.run([sys.executable, "-c", code], check=True, timeout=300, **how)
                continue
            if serving := re.match(r"stream-learn serve .*", code):
                servers.append(subprocess.Popen(f"exec {serving[0]} --port {port}", shell=True, **how))
                health = ["curl", "-sf", f"http://127.0.0.1:{port}/health"]
                until(lambda health=health: subprocess.run(health, **how).returncode == 0)
                code = code[serving.end() :]
            code = code.replace("stream-learn learn ", "stream-learn learn --until-end ")
            subprocess.run(["bash", "-ec", code.replace("curl ", "curl -f ")], check=True, timeout=300, **how)
    finally:
        for server in servers:
            server.kill()
            server.wait()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / name if name else page).read_text()
        headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings], name


def test_the_reference_has_every_flag_and_no_other():
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for it in commands for option in it.params for flag in option.opts if flag.startswith("--")}
    named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", (ROOT / "docs/commands.md").read_text()))
    assert named == flags | {"--help", "--version"}
