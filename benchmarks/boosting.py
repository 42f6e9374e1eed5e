"""The default models beside LightGBM, refitted on all history, and River's best forest.

STREAM_LEARN_DATA=FOLDER python -m benchmarks.boosting [tables] [stored] [late] [drift]
"""

import logging
import warnings

import lightgbm
import numpy as np
import pandas as pd
from river import forest

from benchmarks.common import (
    data_folder,
    geometric_mean,
    heading,
    loss,
    predictions,
    row,
    run_chosen,
    running_losses,
    stored_losses,
    streams,
)
from stream_learn import TreesRegressor

UNSCORED = 1000
FOREST_ROWS = 3000  # River's forest is scored on no more, since it is slow
ORDERED = (
    "bike_hour beijing_pm25 california_housing elec2 noaa_weather covertype_15k "
    "flights hotel_rates movie_ratings"
)


def read(table):
    frame = pd.read_csv(table["path"]).drop(columns=table["drop"]).dropna(subset=table["target"])
    y = frame.pop(table["target"]).to_numpy()
    words = {*table["categorical"], *frame.select_dtypes(exclude="number")}
    return frame.astype(dict.fromkeys(words, "category")), y


def fitted(table, X, y, random, **objective):
    """It stops early on a random tenth of the rows."""
    regression, held = table["task"] == "regression", random.random(len(y)) < 0.1
    held &= regression or np.isin(y, y[~held])
    kind = lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier
    stopping = {"eval_set": [(X[held], y[held])], "callbacks": [lightgbm.early_stopping(20, verbose=False)]}
    return kind(n_estimators=500, n_jobs=1, verbose=-1, **objective).fit(X[~held], y[~held], **stopping)


def refitted(table, X, y, delay, **objective):
    """Fitted again whenever the history has grown by a tenth."""
    random, said, start = np.random.default_rng(0), [], UNSCORED
    while start < len(y):
        known, stop = start - delay, int(start * 1.1)
        said.append(fitted(table, X[:known], y[:known], random, **objective).predict(X[start:stop]))
        start = stop
    return np.concatenate(said)


def river_forest(table, X, y):
    words = list(X.select_dtypes("category"))
    if table["task"] == "regression":  # its linear leaves take no words
        model = forest.ARFRegressor(seed=0, nominal_attributes=words, leaf_prediction="mean")
    else:
        model = forest.ARFClassifier(seed=0, nominal_attributes=words)
    said = []
    for x, label in zip(X[:FOREST_ROWS].to_dict("records"), y.tolist(), strict=False):
        x = {name: value for name, value in x.items() if value == value}
        said.append(model.predict_one(x))
        model.learn_one(x, label)
    return said[UNSCORED:]


def tables():
    late = ("LightGBM, 500 late", "`trees`, 500 late", "`blend`, 500 late")
    heading("Table", "LightGBM", "`trees`", "`blend`", *late, "River's forest")
    ratios = []
    for name, table in streams("tables").items():
        (X, y), cells, found = read(table), [], []
        for delay in (0, 500):
            said = refitted(table, X, y, delay)
            theirs, ours = loss(table, said, y[UNSCORED:]), running_losses(table, UNSCORED, delay=delay)
            found += [ours["trees"] / theirs, ours["blend"] / theirs]
            cells += [f"{theirs:.4g}", *(f"{ratio:.3f}" for ratio in found[-2:])]
            if not delay:
                first = y[UNSCORED:FOREST_ROWS]
                river = loss(table, river_forest(table, X, y), first) / loss(table, said[: len(first)], first)
        ratios.append([*found, river])
        row(name, *cells, f"{river:.3f}")
    means = [f"{ratio:.3f}" for ratio in geometric_mean(ratios)]
    row("Geometric mean", "", *means[:2], "", *means[2:])


def stored():
    heading(
        "Stream", "`ols`", "`lms` or `logistic`", "`mlp`", "`trees`", "`fm`", "`gam`", "`blend`", "LightGBM"
    )
    every, ratios = streams() | streams("tables"), []
    for name in ORDERED.split():
        *ours, ols = list(stored_losses(every[name]).values())[-7:]  # without the perceptron
        X, y = read(every[name])
        split = int(0.8 * len(y))
        said = fitted(every[name], X[:split], y[:split], np.random.default_rng(0)).predict(X[split:])
        ratios.append(np.array([*ours, loss(every[name], said, y[split:])]) / ols)
        row(name, f"{ols:.4g}", *(f"{ratio:.3f}" for ratio in ratios[-1]))
    row("Geometric mean", "", *(f"{ratio:.3f}" for ratio in geometric_mean(ratios)))


def late():
    flags = {"target": "arr_delay", "time": "scheduled", "label_time": "landed"}
    scores = predictions(data_folder() / "jobs" / "landings.csv.gz", **flags)[0]["scores"]
    heading(*(f"`{name}`" for name in scores))
    row(*(f"{figures['rmse']:.2f}" for figures in scores.values()))


def drift():
    """A sum of products of steps that is drawn afresh every 50,000 rows, with noise of 0.3."""
    random, model, losses = np.random.default_rng(0), TreesRegressor(), []
    for _ in range(100):
        X, y = random.normal(size=(52_000, 10)), 0.3 * random.normal(size=52_000)
        for _ in range(4):
            (i, j), (s, t) = random.choice(10, 2, replace=False), random.normal(size=2) * 0.3
            y += np.sign(X[:, i] - s) * np.sign(X[:, j] - t) * random.choice([-1, 1])
        new = TreesRegressor()
        for each in (model, new):
            each.learn_many(X[:50_000], y[:50_000])
        losses.append(
            [np.sqrt(np.mean((each.predict_many(X[50_000:]) - y[50_000:]) ** 2)) for each in (model, new)]
        )
    heading("Concepts", "RMSE at the end of each", "Of a new model that has learnt only that one")
    for first in range(0, 100, 25):
        row(
            f"{first + 1} to {first + 25}",
            *(f"{mean:.3f}" for mean in np.mean(losses[first : first + 25], axis=0)),
        )


if __name__ == "__main__":
    logging.getLogger("stream_learn").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "The argument .eval_set")  # its successor needs the newest LightGBM
    run_chosen(tables, stored, late, drift)
