"""LightGBM as a team would run it on a field table: refitted whenever the history has grown by a fifth."""

import math

import lightgbm
import numpy as np
import pandas as pd

GROWTH = 1.2
FEWEST = 200  # rows that are fitted on
SETTINGS = {
    "default": {},
    "careful": {
        "learning_rate": 0.05,
        "lambda_l2": 20,
        "min_data_in_leaf": 50,
        "feature_fraction": 0.7,
        "cat_smooth": 30,
        "cat_l2": 30,
    },
}


def predictions(table, settings, refit_at):
    """Each row's number, probability of 1, or class. One of the fits is at the row `refit_at`."""
    X, y = _read(table)
    random, said = np.random.default_rng(0), np.full(len(y), None)
    steps_back = int(math.log(refit_at / (table["delay"] + FEWEST), GROWTH))
    for step in range(-steps_back, math.ceil(math.log(len(y) / refit_at, GROWTH))):
        start, stop = int(refit_at * GROWTH**step), int(refit_at * GROWTH ** (step + 1))
        known = start - table["delay"]
        said[start:stop] = _predicted(table, settings, X[:known], y[:known], X[start:stop], random)
    return said


def _read(table):
    X = pd.read_csv(table["path"]).drop(columns=table["drop"])
    y = X.pop(table["target"]).to_numpy()
    if table["time"]:
        time = pd.to_datetime(X.pop(table["time"])).dt
        X = X.assign(time_hour=time.hour + time.minute / 60, time_weekday=time.weekday, time_month=time.month)
    words = {*table["categorical"], *X.select_dtypes(exclude="number")}
    return X.astype(dict.fromkeys(words, "category")), y


def _predicted(table, settings, X, y, asked, random):
    """It stops early on a random tenth of the rows."""
    held, objective = random.random(len(y)) < 0.1, {"objective": table["task"]}
    if table["task"] == "multiclass":
        classes, y = np.unique(y, return_inverse=True)
        objective["num_class"] = max(len(classes), 2)
    model = lightgbm.train(
        objective | settings | {"num_threads": 1, "verbose": -1},
        lightgbm.Dataset(X[~held], y[~held]),
        num_boost_round=500,
        valid_sets=[lightgbm.Dataset(X[held], y[held])],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    said = model.predict(asked, num_threads=1)
    return classes[said.argmax(axis=1)] if table["task"] == "multiclass" else said
