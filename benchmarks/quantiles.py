"""Intervals, quantiles, counts and reasons.

STREAM_LEARN_DATA=FOLDER python -m benchmarks.quantiles [coverage] [pinball] [counts] [cost] [reasons]
"""

import logging
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import PoissonRegressor

from benchmarks import live
from benchmarks.boosting import UNSCORED, read, refitted
from benchmarks.common import (
    column_flags,
    data_folder,
    generated,
    geometric_mean,
    heading,
    predictions,
    row,
    run_chosen,
    streams,
    write_csv,
)
from stream_learn import learn, load
from stream_learn.pipeline.settings import Options
from tools.local_kafka import free_ports

LEVELS, DELAYS = (0.1, 0.5, 0.9), (0, 500)


def regressions(kind):
    return {
        name: it for name, it in streams(kind).items() if it["task"] == "regression" and it["rows"] > 3000
    }


def running(table, levels, delay):
    return predictions(table["path"], **column_flags(table), quantiles=levels, delay=delay)[1][UNSCORED:]


def covered(said, lower="q0.05", upper="q0.95"):
    return ((said[lower] <= said["y"]) & (said["y"] <= said[upper])).mean()


def stored_coverage(table):
    """Of the last fifth of the rows, by a model that has learnt the others."""
    frame = pd.read_csv(table["path"], dtype=str, keep_default_na=False)
    split = len(frame) * 4 // 5
    with tempfile.TemporaryDirectory() as folder:
        frame[:split].to_csv(first := Path(folder, "first.csv"), index=False)
        frame[split:].to_csv(rest := Path(folder, "rest.csv"), index=False)
        learn(first, out=Path(folder, "run"), **column_flags(table))
        said = pd.concat(map(pd.DataFrame, load(Path(folder, "run")).tables(str(rest), Options.of({}))))
    said["y"] = pd.to_numeric(frame[table["target"]][split:], errors="coerce").to_numpy()
    return covered(said.dropna(subset="y"), "lower", "upper")


def coverage():
    heading("Set", "Instant labels", "500 late", "Stored")
    for name, table in (regressions("streams") | regressions("tables")).items():
        shares = [covered(running(table, (0.05, 0.95), delay)) for delay in DELAYS]
        row(name, *(f"{share:.1%}" for share in (*shares, stored_coverage(table))))


def pinball_loss(y, quantiles):
    errors = np.asarray(y, float)[:, None] - np.asarray(quantiles)
    return np.maximum(errors * LEVELS, errors * np.subtract(LEVELS, 1)).mean()


def pinball():
    heading("Table", "LightGBM", "`blend`", "LightGBM, 500 late", "`blend`")
    ratios = []
    for name, table in regressions("tables").items():
        (X, y), cells = read(table), []
        for delay in DELAYS:
            each = [refitted(table, X, y, delay, objective="quantile", alpha=level) for level in LEVELS]
            theirs, said = pinball_loss(y[UNSCORED:], np.transpose(each)), running(table, LEVELS, delay)
            ratios.append(pinball_loss(said["y"], said[[f"q{level}" for level in LEVELS]]) / theirs)
            cells += [f"{theirs:.4g}", f"{ratios[-1]:.3f}"]
        row(name, *cells)
    instant, late = geometric_mean(np.reshape(ratios, (-1, 2)))
    row("Geometric mean", "", f"{instant:.3f}", "", f"{late:.3f}")


def counts():
    source = data_folder() / "jobs" / "pizzas.csv.gz"
    flags = {"target": "sold", "time": "hour", "by": "pizza", "delay": "24h", "quantiles": (0.05, 0.95)}
    said, frame = predictions(source, **flags)[1], pd.read_csv(source, parse_dates=["hour"])
    earlier = frame.groupby(["pizza", frame["hour"].dt.hour])["sold"]
    mean = (earlier.cumsum() - frame["sold"]) / earlier.cumcount()
    rmse = (np.sqrt(np.mean((it - frame["sold"])[mean.notna()] ** 2)) for it in (said["blend"], mean))
    heading(
        "Pizzas: RMSE", "Of a running mean by pizza and hour", "Least answer or bound", "Coverage at noon"
    )
    least, noon = said[["blend", "q0.05"]].min(axis=None), covered(said[frame["hour"].dt.hour == 12])
    row(*(f"{it:.4f}" for it in rmse), f"{least:g}", f"{noon:.1%}")

    heading(
        "Rows of shop × hour", "`blend`: distance from the true rate", "Poisson regression on all of them"
    )
    random = np.random.default_rng(0)
    shops, hours = np.exp(random.normal(size=50)), np.exp(random.normal(size=24))
    grid = pd.MultiIndex.from_product([range(50), range(24)], names=["shop", "hour"]).to_frame(index=False)
    rates, indicators = shops[grid.shop] * hours[grid.hour], pd.get_dummies(grid.astype(str))
    for rows in (3000, 30_000, 300_000):
        cells = random.integers(len(grid), size=rows)
        frame = grid.iloc[cells].assign(y=random.poisson(rates[cells]))
        theirs = PoissonRegressor(alpha=1 / rows, solver="newton-cholesky").fit(
            indicators.iloc[cells], frame.y
        )
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(source := Path(folder, "sales.csv"), index=False)
            learn(source, out=Path(folder, "run"), categorical=["shop", "hour"], task="regression")
            both = load(Path(folder, "run")).predict_many(grid), theirs.predict(indicators)
        row(f"{rows:,}", *(f"{np.sqrt(np.mean((it - rates) ** 2)):.3f}" for it in both))


def cost():
    with tempfile.TemporaryDirectory() as folder:
        source, seconds = write_csv(generated("synthetic:friedman?rows=300000"), Path(folder, "rows.csv")), []
        for turn, levels in enumerate([(), LEVELS] * 6):
            began = time.process_time()
            learn(source, out=Path(folder, str(turn)), quantiles=levels)
            seconds.append(time.process_time() - began)
    plain, asked = np.median(np.reshape(seconds[2:], (-1, 2)), axis=0)
    heading("A default run's processor time", "With three quantiles", "Ratio")
    row(f"{plain:.2f} s", f"{asked:.2f} s", f"{asked / plain:.2f}")


def reasons():
    heading("Table", "Columns", "A prediction over HTTP", "An explanation", "Ratio")
    for name, table in streams("tables").items():
        [port], X = free_ports(1), read(table)[0]
        body = f'{{"x": {X.iloc[-1].to_json()}}}'
        with tempfile.TemporaryDirectory() as run:
            learn(table["path"], out=run, **column_flags(table))
            with live.running("serve", run, "--port", port):
                while not live.answers(port):
                    time.sleep(0.5)
                paths = ("/predict", "/predict?explain=true")
                turns = [[live.ask(port, body, 0.3, path) for path in paths] for _ in range(7)]
        assert all(snapshot for turn in turns for asked in turn for _, snapshot in asked)
        plain, why = np.median(
            [[np.median([it[0] for it in asked]) for asked in turn] for turn in turns], axis=0
        )
        row(name, X.shape[1], f"{1000 * plain:.2f} ms", f"{1000 * why:.2f} ms", f"{why / plain:.1f}")


if __name__ == "__main__":
    logging.getLogger("stream_learn").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "The argument .eval_set")
    run_chosen(coverage, pinball, counts, cost, reasons)
