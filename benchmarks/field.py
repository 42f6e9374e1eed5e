"""Each model's loss over LightGBM's, on the tables whose `boosting*.json` holds LightGBM's.

STREAM_LEARN_DATA=FOLDER python -m benchmarks.field [late] [stored] [tables] [incumbent] [--set NAME]

`late` and `stored` are on the field tables, and `tables` is on the others, with labels 500 rows late.
`incumbent` is `late` with a refitted LightGBM's predictions as `--incumbent`, and its ratios are to those.
"""

import argparse
import json
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import refitted
from benchmarks.common import (
    column_flags,
    data_folder,
    geometric_mean,
    heading,
    loss,
    predictions,
    row,
    running_losses,
    streams,
)
from stream_learn import learn, load
from stream_learn.data.frames import from_frame
from stream_learn.learners.registry import DEFAULTS

UNSCORED = 5000
LEARNT = 0.8  # of the rows, before a model is stored


def flags_of(table, chosen):
    flags = column_flags(table) | ({"time": table["time"]} if table.get("time") else {})
    return flags | {"model": [*(chosen.model or DEFAULTS[flags["task"]]), *chosen.add]}


def lightgbm_losses(kind, file):
    return json.loads((data_folder() / kind / file).read_text())


def log_loss(probabilities, y):
    """Of labels that are 0 or 1, given the probabilities of 1."""
    probabilities = np.asarray(probabilities, float)
    right = np.where(np.asarray(y, float) == 1, probabilities, 1 - probabilities)
    return float(-np.mean(np.log(np.maximum(right, 1e-15))))


def probabilities_of_1(model, X):
    return [answer["probabilities"]["1"] for answer in model.answers(from_frame(X))]


def late(table, chosen):
    theirs = lightgbm_losses("field", "boosting.json")[table["name"]]["late"]
    ours = late_losses(table, table["path"], **flags_of(table, chosen))
    return {name: it / theirs for name, it in ours.items()}


def late_losses(table, source, **flags):
    summary, said = predictions(source, delay=table["delay"], **flags)
    suffix = "_probability" if table["task"] == "binary" else ""
    names = [name for name in summary["scores"] if name in said]
    return {name: late_loss(table, said[name + suffix], said["y"]) for name in names}


def late_loss(table, said, y):
    said, y = said[UNSCORED:], y[UNSCORED:]
    return log_loss(said, y) if table["task"] == "binary" else loss(table, said, y)


def incumbent(table, chosen):
    frame = pd.read_csv(table["path"], dtype=str, keep_default_na=False)
    y = frame[table["target"]]
    each = [lightgbm_predictions(table, name, chosen.keep) for name in refitted.SETTINGS]
    best = min(each, key=lambda said: late_loss(table, said, y))
    with tempfile.TemporaryDirectory() as folder:
        frame.assign(lightgbm=best).to_csv(source := Path(folder, "trial.csv"), index=False)
        ours = late_losses(table, source, incumbent="lightgbm", **flags_of(table, chosen))
    return {name: ours[name] / late_loss(table, best, y) for name in ("without_incumbent", "blend")}


def lightgbm_predictions(table, settings, folder):
    file = folder / f"{table['name']}-{settings}.csv"
    if not file.exists():
        said = refitted.predictions(table, refitted.SETTINGS[settings], UNSCORED)
        pd.DataFrame({"lightgbm": said}).to_csv(file)
    return pd.read_csv(file)["lightgbm"]


def stored(table, chosen):
    frame = pd.read_csv(table["path"], dtype=str, keep_default_na=False)
    split = int(len(frame) * LEARNT)
    with tempfile.TemporaryDirectory() as folder:
        frame[:split].to_csv(Path(folder, "first.csv"), index=False)
        summary = learn(Path(folder, "first.csv"), out=Path(folder, "run"), **flags_of(table, chosen))
        models = {
            name: load(Path(folder, "run"), name) for name in summary["scores"] if "baseline" not in name
        }
    X, y = frame[split:].drop(columns=table["target"]), frame[split:][table["target"]]
    theirs = lightgbm_losses("field", "boosting.json")[table["name"]]["stored"]
    if table["task"] == "binary":
        return {name: log_loss(probabilities_of_1(it, X), y) / theirs for name, it in models.items()}
    return {name: loss(table, it.predict_many(X), y) / theirs for name, it in models.items()}


def tables(table, chosen):
    theirs = lightgbm_losses("tables", "boosting_delay_500.json")[table["name"]]
    ours = running_losses(table, 1000, delay=500, model=flags_of(table, chosen)["model"])
    return {name: it / theirs.get("rmse", theirs.get("error_rate")) for name, it in ours.items()}


def show(measure, chosen):
    every = streams("tables" if measure is tables else "field")
    ratios = {name: measure(it, chosen) for name, it in every.items() if name in (chosen.set or every)}
    if not ratios:
        return
    ratios = pd.DataFrame(ratios).T
    heading(measure.__name__.capitalize(), *(f"`{name}`" for name in ratios))
    for name, own in ratios.iterrows():
        row(name, *("" if np.isnan(ratio) else f"{ratio:.3f}" for ratio in own))
    row("Geometric mean", *(f"{geometric_mean(ratios[name].dropna()):.3f}" for name in ratios))


if __name__ == "__main__":
    measures = {it.__name__: it for it in (late, stored, tables, incumbent)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"any of {', '.join(measures)}; all by default")
    parser.add_argument("--set", action="append", help="only this table; may be repeated")
    parser.add_argument("--model", action="append", help="a model in place of the default ones")
    parser.add_argument("--add", action="append", default=[], help="a model beside the default ones")
    parser.add_argument("--keep", type=Path, help="a folder that keeps LightGBM's predictions between runs")
    arguments = parser.parse_args()
    logging.getLogger("stream_learn").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        arguments.keep = arguments.keep or Path(scratch)
        for each in arguments.measures or measures:
            show(measures[each], arguments)
