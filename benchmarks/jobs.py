"""Two recipes, measured.

STREAM_LEARN_DATA=FOLDER python -m benchmarks.jobs [clicks] [fleet]
"""

import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import vowpalwabbit
from sklearn.metrics import roc_auc_score

from benchmarks.common import generated, heading, predictions, row, run_chosen
from stream_learn import LMS, learn

CLICKS = "synthetic:clicks?rows=2000000&ids=1000000&rate=0.005&seed=1"
FLEET, NOISE = "synthetic:fleet?rows=300000&devices=1000&noise=0.25&seed=1", 0.25


def clicks():
    rows = generated(CLICKS)
    y = rows.pop("y").to_numpy()
    rare = (rows.groupby("ad", observed=True).cumcount() < 100).to_numpy()
    heading("Model", "ROC AUC", "Its own figure", "On an id's first 100 rows")

    def report(name, said, own="-"):
        exact = (roc_auc_score(y[among][1:], said[among][1:]) for among in (slice(None), rare))
        row(name, f"{next(exact):.4f}", own, f"{next(exact):.4f}")

    summary, said = predictions(CLICKS)
    for model in ("logistic", "blend"):
        report(
            f"`{model}`",
            said[f"{model}_probability"].to_numpy(),
            f"{summary['scores'][model]['roc_auc']:.4f}",
        )
    with tempfile.TemporaryDirectory() as folder:
        text, out = Path(folder, "clicks.vw"), Path(folder, "said")
        lines = (
            f"{2 * label - 1} | ad{a} site{b} device{c} slot{d}\n"
            for label, (a, b, c, d) in zip(y, rows.values, strict=True)
        )
        text.write_text("".join(lines))
        for rate in (0.5, 0.1, 0.25, 1):
            vowpalwabbit.Workspace(
                f"-d {text} -p {out} -b 24 --loss_function logistic -l {rate}", quiet=True
            ).finish()
            report(
                f"Vowpal Wabbit `-b 24 -l {rate}`" + " (its default rate)" * (rate == 0.5), np.loadtxt(out)
            )

    heading("Ids to draw from", "`logistic`, rows a second")
    for ids in (1000, 1_000_000, 50_000_000):
        with tempfile.TemporaryDirectory() as folder:
            generated(f"synthetic:clicks?rows=2000000&ids={ids}").to_csv(
                source := Path(folder, "clicks.csv"), index=False
            )
            began = time.perf_counter()
            learn(source, model="logistic", out=Path(folder, "run"))
            row(f"{ids:,}", f"{2e6 / (time.perf_counter() - began):,.0f}")


def fleet():
    rows = generated(FLEET)
    first, last = rows.groupby("device", observed=True).cumcount() < 20, rows.index >= 0.8 * len(rows)
    heading(
        "`lms`",
        "RMSE on each device's first 20 rows",
        "On the last fifth of the rows",
        "That, over the noise",
    )

    def report(name, said):
        early, late = (
            np.sqrt(np.nanmean((pd.Series(said) - rows["y"])[among] ** 2)) for among in (first, last)
        )
        row(name, f"{early:.3f}", f"{late:.3f}", f"{late / NOISE:.3f}")

    for name, options in {
        "`--by device`": {"by": "device"},
        "One pooled model": {"ignore": "device"},
        "Pooled, with the device as a category": {},
    }.items():
        report(name, predictions(FLEET, model="lms", **options)[1]["lms"])
    models, said = defaultdict(LMS), []
    for x in rows.to_dict("records"):
        model, y = models[x.pop("device")], x.pop("y")
        said.append(model.predict_one(x))
        model.learn_one(x, y)
    report("A model for each device", said)


if __name__ == "__main__":
    run_chosen(clicks, fleet)
