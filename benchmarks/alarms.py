"""Anomaly scores on NAB and SKAB, their speed against River's, and what watching the inputs costs.

STREAM_LEARN_DATA=FOLDER python -m benchmarks.alarms [nab] [skab] [speed] [shifts] [rates]
"""

import logging
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from river import anomaly, preprocessing
from sklearn.metrics import roc_auc_score

from benchmarks.common import data_folder, generated, heading, row, run_chosen, write_csv
from stream_learn import learn
from stream_learn.alarms.watch import Watch

FALSE_ALARM = 0.11  # what NAB's standard profile charges, against 1 for a missed window
SKAB_NORMAL_ROWS = 400


def answered(frame, **options):
    """A run's summary and predictions."""
    with tempfile.TemporaryDirectory() as folder:
        source, said = (
            write_csv(frame.reset_index(drop=True), Path(folder, "rows.csv")),
            Path(folder, "said.csv"),
        )
        summary = learn(source, out=Path(folder, "run"), predictions=said, **options)
        return summary, pd.read_csv(said)


def each_scored(file, by, clock):
    """Each series by itself, without its labels: those, and the predictions."""
    for _, series in pd.read_csv(data_folder() / "alarms" / file).groupby(by):
        said = answered(series.drop(columns=[by, "anomaly"]), task="anomaly", time=clock)[1]
        yield series["anomaly"].to_numpy(), said


def sigmoid(place):
    return 2 / (1 + np.exp(5 * np.minimum(place, 3))) - 1


def with_worth(labels, said):
    """The scored rows, each with its window, and with what an alarm there would earn."""
    edges = np.diff(labels, prepend=0, append=0)
    worth, windows = np.full(len(labels), -FALSE_ALARM), np.full(len(labels), np.nan)
    for start, stop in zip(np.flatnonzero(edges > 0), np.flatnonzero(edges < 0), strict=True):
        width = stop - start
        worth[start:stop] = sigmoid(np.arange(-width, 0) / width) / sigmoid(-1)
        worth[stop:] = FALSE_ALARM * sigmoid(np.arange(1, len(labels) - stop + 1) / width)
        windows[start:stop] = start
    return said.assign(worth=worth, window=windows)[min(int(0.15 * len(labels)), 750) :]


def standard_score(rows, alarms):
    windows = rows.groupby(["series", "window"]).ngroups
    earned = alarms.groupby(["series", "window"])["worth"].max()
    charged = alarms["worth"][alarms["window"].isna()].sum()
    return 100 * (earned.sum() + len(earned) + charged) / (2 * windows)


def nab():
    each = each_scored("nab.csv.gz", "series", "timestamp")
    rows = pd.concat(with_worth(*it).assign(series=number) for number, it in enumerate(each))
    highest = rows.nlargest(2000, "score")
    best = max(standard_score(rows, highest[highest["score"] >= it]) for it in highest["score"][::4])
    heading("NAB's standard score", "At the best threshold", "Of the alerts")
    row("stream-learn", f"{best:.1f}", f"{standard_score(rows, rows[rows['alert']]):.1f}")


def skab():
    late = slice(SKAB_NORMAL_ROWS, None)
    each = [
        roc_auc_score(labels[late], said["score"][late])
        for labels, said in each_scored("skab.csv.gz", "run", "datetime")
    ]
    heading("SKAB", "Mean ROC AUC")
    row("stream-learn", f"{np.mean(each):.3f}")


def sensors(rows, columns, a_day=1440):
    """Noise around a daily cycle, which is up to five times as large."""
    random = np.random.default_rng(0)
    cycles = np.sin(2 * np.pi * (np.arange(rows)[:, None] / a_day + random.random(columns)))
    cells = 20 + cycles * np.linspace(0, 5, columns) + random.normal(size=(rows, columns))
    frame = pd.DataFrame(cells.round(3), columns=[f"x{k}" for k in range(columns)])
    return frame.assign(at=1_704_067_200 + np.arange(rows) * (86_400 // a_day))


def cpu_seconds(source, **options):
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        learn(source, out=folder, **options)
        return time.process_time() - began


def river_rate(frame):
    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    rows, began = frame.to_dict("records"), time.process_time()
    for x in rows:
        model.score_one(x)
        model.learn_one(x)
    return len(rows) / (time.process_time() - began)


def speed():
    """Ours reads a file and writes its snapshot. River is given dicts, and takes turns with ours."""
    heading("Columns", "HalfSpaceTrees, rows a CPU second", "Ours from Parquet, times that", "From CSV")
    for columns in (1, 8, 20):
        frame, rates = sensors(300_000, columns), []
        with tempfile.TemporaryDirectory() as folder:
            sources = Path(folder, "rows.parquet"), write_csv(frame, Path(folder, "rows.csv"))
            frame.to_parquet(sources[0])
            for _ in range(3):
                ours = [len(frame) / cpu_seconds(it, task="anomaly", time="at") for it in sources]
                rates.append([river_rate(frame.drop(columns="at")[:10_000]), *ours])
        theirs, *ours = np.max(rates, axis=0)
        row(columns, f"{theirs:,.0f}", *(f"{rate / theirs:.0f}" for rate in ours))


def shifts():
    frame = sensors(1_000_000, 20).assign(y=np.nan)
    changed = frame.assign(x19=frame["x19"].where(frame.index < 900_000, 1.8 * frame["x19"] + 32))
    heading("A million rows of 20 columns", "Shift events", "Rows after the change")
    for name, rows in (("Steady", frame), ("°F from row 900,000", changed)):
        events = answered(rows, task="regression", model="lms")[0]["drift"]
        row(name, len(events), ", ".join(str(event["row"] - 900_000) for event in events))
    heading("Models", "The watch's share of a run's CPU time")
    for name, rows, options in (("Default", 100_000, {}), ("lms", 500_000, {"model": "lms"})):
        with tempfile.TemporaryDirectory() as folder:
            source = write_csv(
                frame[:rows].assign(y=frame["x3"] - frame["x9"] ** 2), Path(folder, "rows.csv")
            )
            row(name, f"{min(watch_share(source, time='at', **options) for _ in range(3)):.1%}")


def watch_share(source, **options):
    spent, add = [], Watch.add

    def timed(*arguments):
        began = time.thread_time()
        events = add(*arguments)
        spent.append(time.thread_time() - began)
        return events

    with mock.patch.object(Watch, "add", timed):
        whole = cpu_seconds(source, **options)
    return sum(spent) / whole


def rates():
    """Half-way, the sensors' noise starts to grow, and the clicks' concept changes."""
    readings = sensors(200_000, 8)
    readings.iloc[:, :4] = 20 + (readings.iloc[:, :4] - 20).mul(
        np.maximum(readings.index / 100_000, 1), axis=0
    )
    clicks = generated("synthetic:clicks?rows=200000&drift=100000&ids=1000")
    heading("--alert-rate 0.01", "Flagged", "Least in 20,000 rows", "Most")
    for name, frame, options in (("Anomalies", readings, {"task": "anomaly"}), ("Clicks", clicks, {})):
        flagged = answered(frame, alert_rate=0.01, **options)[1]["alert" if options else "blend"] == 1
        parts = flagged.to_numpy().reshape(-1, 20_000).mean(axis=1)
        row(name, *(f"{share:.2%}" for share in (flagged.mean(), parts.min(), parts.max())))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_chosen(nab, skab, speed, shifts, rates)
