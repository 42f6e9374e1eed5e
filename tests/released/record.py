"""Stores runs and fitted models in the present format, with what they answer, for later versions to open.

Run `python -m tests.released.record` once for each new format version. An older folder never changes.
"""

import json
import shutil
import tempfile
from pathlib import Path

from stream_learn import load
from stream_learn.pipeline.settings import Options
from stream_learn.pipeline.tables import to_csv
from stream_learn.runs.format import VERSION
from tests.broker import fresh_url, send_raw
from tests.support import cli, message, mixed, read_csv, write_csv
from tools.local_kafka import LocalKafka

LAGS = ["--time", "at", "--feature", "lag(y, 4)", "--feature", 'lag(a, "2h")', "--feature", "a*b"]
RUNS = {
    "numbers": [
        "--ignore",
        "kind,theirs",
        "--model",
        "lms",
        "--model",
        "rls",
        "--model",
        "mlp:hidden=4x3,momentum=0.5",
    ],
    "forecast": [
        "--ignore",
        "kind,theirs",
        "--model",
        "lms",
        "--delay",
        "3",
        "--quantiles",
        "0.2,0.5",
        "--by",
        "city",
        *LAGS,
    ],
    "trees": [
        *("--ignore", "kind,theirs", "--time", "at", "--label-time", "known", "--text", "city"),
        *("--feature", 'mean(y, "9h", by=city)', "--feature", "std(a, 5)", "--model", "rls:shadow=true"),
        *("--model", "trees:trees=3,leaves=8", "--model", "lms"),
    ],
    "classes": [
        *("--target", "kind", "--ignore", "y,theirs", "--max-features", "16"),
        *(
            f"--model={model}"
            for model in ("perceptron", "logistic", "svm", "mlp:hidden=4", "trees:trees=2,leaves=4")
        ),
    ],
    "sums": ["--ignore", "kind,known,theirs", "--time", "at", "--model", "gam", "--model", "fm"],
    "class_sums": ["--target", "kind", "--columns", "a,b,city", "--model", "gam", "--model", "fm"],
    "trial": ["--columns", "a,b,city,theirs", "--incumbent", "theirs", "--model", "lms", "--delay", "3"],
    "joined": ["--columns", "a,b,size", "--join", "city={cities}", "--model", "lms"],
    "horizon": ["--columns", "a", "--time", "at", "--horizon", "6h", "--model", "lms"],
    "anomalies": ["--task", "anomaly", "--columns", "a,b,city", "--time", "at", "--alert-rate", "0.05"],
}
JOBS = {
    **{
        job: ["--columns", "a,b,city", "--model", job]
        for job in ("ols", "gmdh", "descent", "rbf", "additive", "pursuit", "cascade")
    },
    "curve": ["--model", "curve", "--formula", "p*a + q*a*b", "--start", "p=1,q=0"],
    "ols_classes": ["--target", "kind", "--columns", "a,b,city"],
}


def answers(model, rows):
    """What `predict` prints, with numbers as numbers."""
    [columns] = load(model).tables(str(rows), Options.of({}))
    printed = read_csv(to_csv(columns, header=True).decode())
    return [{name: _as_number(cell) for name, cell in row.items()} for row in printed]


def _as_number(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def learn(run, rows, *flags):
    """From standard input, so that the run names no file."""
    return json.loads(cli("learn", "-", "--out", run, "--json", *flags, input=rows.read_text()).stdout)


def figures(summary):
    counts = {name: summary.get(name) for name in ("rows", "unlabelled", "rejected", "labels")}
    scores = {
        name: {key: it for key, it in own.items() if key != "rows"} for name, own in summary["scores"].items()
    }
    return counts | {"scores": scores}


def _hour(i):
    return f"2026-01-{1 + i // 24:02}T{i % 24:02}:00Z"


def _write_rows(folder):
    rows = [
        row | {"kind": other.get("y"), "at": _hour(i), "known": _hour(i + 1 + i % 5)}
        for i, (row, other) in enumerate(zip(mixed(405), mixed(405, classes=3), strict=True))
    ]
    for row in rows:
        row["theirs"] = row.get("y", 0.0) + row.get("a", 1.0) / 2
    parts = {"first": rows[:300], "later": rows[300:400], "asked": rows[400:]}
    return [write_csv(folder / f"{name}.csv", part) for name, part in parts.items()]


def _wait_for_labels(run):
    rows = mixed(150, classes=2)
    with LocalKafka() as kafka:
        views, labels = fresh_url(kafka.address), fresh_url(kafka.address)
        send_raw(views, [message(row | {"y": None}, id=i) for i, row in enumerate(rows)])
        late = [json.dumps({"id": i, "y": rows[i % 150].get("y", "c0")}).encode() for i in range(20, 160)]
        send_raw(labels, late)
        cli("learn", views, "--labels", labels, "--model", "logistic", "--until-end", "--out", run)


def main():
    (folder := Path(__file__).with_name(f"version{VERSION}")).mkdir()
    first, later, asked = _write_rows(folder)
    expected = {}
    for name, flags in JOBS.items():
        cli("fit", "-", "--out", model := folder / f"{name}.npz", *flags, input=first.read_text())
        expected[model.name] = {"answers": answers(model, asked)}
    with tempfile.TemporaryDirectory() as spare:  # a run must need its table no more
        cities = write_csv(Path(spare, "cities.csv"), [{"city": f"city{i}", "size": i % 3} for i in range(9)])
        for name, flags in RUNS.items():
            learn(folder / name, first, *(flag.format(cities=cities) for flag in flags))
    _wait_for_labels(folder / "waiting")
    for name in (*RUNS, "waiting"):
        for passing in ("lock", "status.json"):
            (folder / name / passing).unlink(missing_ok=True)
        shown = json.loads(cli("inspect", folder / name, "--json").stdout)
        expected[name] = {"answers": answers(folder / name, asked), "shown": figures(shown)}
    for name in RUNS:
        with tempfile.TemporaryDirectory() as spare:
            expected[name]["then"] = figures(learn(shutil.copytree(folder / name, Path(spare, name)), later))
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
