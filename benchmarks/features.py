"""Windows and text: their accuracy, their speed beside River, and the memory of a million keys.

STREAM_LEARN_DATA=FOLDER python -m benchmarks.features [fraud] [text] [keys]
"""

import logging
import runpy
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from river import feature_extraction, linear_model, optim, stats, utils
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.common import data_folder, heading, predictions, row, run_chosen, write_csv
from benchmarks.scale import measured
from benchmarks.speed import race
from stream_learn import learn

WINDOWS = {
    'count("10m", by=card)': ("card", "10min", "count", stats.Sum),
    'sum(amount, "1h", by=card)': ("card", "1h", "sum", stats.Sum),
    'mean(amount, "1h", by=merchant)': ("merchant", "1h", "mean", stats.Mean),
}
FLAGS = {"time": "at", "ignore": "at,card,merchant"}


def payments(rows):
    made = runpy.run_path(str(Path(__file__).parents[1] / "producers" / "payments.py"))["payments"]
    return pd.DataFrame(x | {"y": y} for x, y in made(rows, 1_700_000_000))


def beforehand(frame):
    indexed, columns = frame.set_index(pd.to_datetime(frame["at"], unit="s")), {}
    for i, (by, span, function, _) in enumerate(WINDOWS.values()):
        found = indexed.groupby(by)["amount"].rolling(span, closed="left", min_periods=0).agg(function)
        columns[f"window{i}"] = found.droplevel(0).sort_index().to_numpy()
    return frame.assign(**columns)


def river_windows(rows):
    windows = [
        feature_extraction.Agg(
            "amount", by, utils.TimeRolling(kind, timedelta(seconds=pd.Timedelta(span).seconds))
        )
        for by, span, _, kind in WINDOWS.values()
    ]
    for x in rows:
        at = datetime.fromtimestamp(x["at"], UTC).replace(tzinfo=None)
        for window in windows:
            window.transform_one(x)
            window.learn_one(x, t=at)


def fraud():
    frame = payments(1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        some, whole = frame[:200_000], write_csv(frame, Path(folder, "whole.csv"))
        plain, ready = (
            write_csv(some, Path(folder, "plain.csv")),
            write_csv(beforehand(some), Path(folder, "ready.csv")),
        )
        heading("Windows", "Average precision of `blend`")
        for name, source, more in (
            ("None", plain, []),
            ("Ours", plain, list(WINDOWS)),
            ("By pandas, beforehand", ready, []),
        ):
            said = predictions(source, feature=more, **FLAGS)[1][1:]
            row(name, f"{average_precision_score(said['y'], said['blend_probability']):.4f}")
        rows = frame[:50_000].to_dict("records")
        race(
            {
                (ours := "Three windows and `logistic`, from a CSV"): (
                    len(frame),
                    lambda: learn(
                        whole,
                        out=tempfile.mkdtemp(dir=folder),
                        model="logistic",
                        feature=list(WINDOWS),
                        **FLAGS,
                    ),
                ),
                (river := "River, three `Agg` with `TimeRolling`, no model"): (
                    len(rows),
                    lambda: river_windows(rows),
                ),
            },
            (ours, river),
        )


def river_text(frame):
    model, said = feature_extraction.TFIDF() | linear_model.LogisticRegression(optim.SGD(1.0)), []
    for review, score in zip(frame["review"], frame["score"], strict=True):
        said.append(model.predict_proba_one(review)[True])
        model.learn_one(review, score == "other")
    return said


def text():
    frame = pd.read_csv(source := data_folder() / "jobs" / "reviews.csv.gz")
    said, y = (
        predictions(source, target="score", positive="other")[1][1000:],
        frame["score"][1000:] == "other",
    )
    heading("ROC AUC of `logistic`", "`blend`", "River, `TFIDF` and logistic regression")
    series = said["logistic_probability"], said["blend_probability"], river_text(frame)[1000:]
    row(*(f"{roc_auc_score(y, each):.4f}" for each in series))
    with tempfile.TemporaryDirectory() as folder:
        pd.concat([frame] * 20).to_csv(longer := Path(folder, "reviews.csv"), index=False)

        race(
            {
                (ours := "`logistic` on text, from a CSV"): (
                    20 * len(frame),
                    lambda: learn(longer, target="score", model="logistic", out=tempfile.mkdtemp(dir=folder)),
                ),
                (river := "River, `TFIDF` and logistic regression"): (len(frame), lambda: river_text(frame)),
            },
            (ours, river),
        )


def keys():
    number = np.arange(3_000_000)
    frame = pd.DataFrame(
        {"at": 1.7e9 + number / 100, "card": number % 1_000_000, "amount": number % 97, "y": number % 7 / 2}
    )
    windows = ['count("1d", by=card)', 'mean(amount, "1d", by=card)', "std(amount, 10, by=card)"]
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--time", "at", "--ignore", "at,card", *(f"--feature={window}" for window in windows)]
        heading("Live keys", "Rows", "Time", "Peak memory")
        for rows in (1000, len(frame)):  # the first compiles
            found = measured(write_csv(frame[:rows], Path(folder, "rows.csv")), *flags)
        row("1,000,000", f"{len(frame):,}", *found)


if __name__ == "__main__":
    logging.getLogger("stream_learn").setLevel(logging.ERROR)
    run_chosen(keys, fraud, text)
