"""Test-then-train loss on the public streams, beside River and Vowpal Wabbit with their defaults.

STREAM_LEARN_DATA=FOLDER python -m benchmarks.accuracy
"""

import json
import logging

import numpy as np
import pandas as pd
import vowpalwabbit
from river import linear_model, preprocessing

from benchmarks.common import column_flags, data_folder, heading, predictions, row, streams

UNSCORED = 20  # the first labelled rows


def read(stream):
    """For the peers: each labelled row's numbers and its levels, and the labels."""
    frame = pd.read_csv(stream["path"], na_values=stream["missing_tokens"]).drop(columns=stream["drop"])
    frame = frame.dropna(subset=stream["target"])
    labels, categories = frame.pop(stream["target"]), frame[stream["categorical"]]
    numbers = frame.drop(columns=categories.columns).select_dtypes("number").to_numpy()
    rows = [
        (
            {f"x{j}": value for j, value in enumerate(values.tolist()) if value == value},
            {f"c{j}_{level}".replace(" ", "_"): 1.0 for j, level in enumerate(levels) if level == level},
        )
        for values, levels in zip(numbers, categories.to_numpy(), strict=True)
    ]
    return rows, labels.to_numpy(float) if stream["task"] == "regression" else pd.factorize(
        labels, sort=True
    )[0]


def river(task, rows, labels):
    kinds = {"regression": linear_model.LinearRegression, "binary": linear_model.LogisticRegression}
    scaler, model = preprocessing.StandardScaler(), kinds.get(task, linear_model.SoftmaxRegression)()
    for (numbers, levels), y in zip(rows, labels.tolist(), strict=True):
        scaler.learn_one(numbers)
        x = scaler.transform_one(numbers) | levels
        yield model.predict_one(x)
        model.learn_one(x, bool(y) if task == "binary" else y)


def vowpal_wabbit(task, rows, labels):
    flags = {"regression": "", "binary": "--loss_function logistic --binary"}
    model = vowpalwabbit.Workspace(flags.get(task, f"--oaa {labels.max() + 1}"), quiet=True)
    for (numbers, levels), y in zip(rows, labels.tolist(), strict=True):
        x = " | " + " ".join(f"{name}:{value}" for name, value in (numbers | levels).items())
        said = model.predict(x)
        yield {"regression": said, "binary": said > 0}.get(task, said - 1)
        model.learn(f"{ {'regression': y, 'binary': 2 * y - 1}.get(task, y + 1) }{x}")
    model.finish()


def loss(task, said, labels):
    said, labels = np.array(list(said), object)[UNSCORED:], np.asarray(labels, object)[UNSCORED:]
    return np.sqrt(np.mean((said - labels) ** 2)) if task == "regression" else np.mean(said != labels)


def ours(stream):
    """The losses of the default models, and of the two baselines."""
    task, said = stream["task"], predictions(stream["path"], **column_flags(stream))[1]
    y = said["y"].reset_index(drop=True)
    usual = y.expanding().mean() if task == "regression" else pd.get_dummies(y).cumsum().idxmax(axis=1)
    series = said["lms" if task == "regression" else "logistic"], said["mlp"], said["trees"], said["blend"]
    return [loss(task, each, y) for each in (*series, usual.shift(), y.shift())]


def main():
    tuned = json.loads((data_folder() / "streams" / "peers.json").read_text())
    names = (
        "`lms` or `logistic`",
        "`mlp`",
        "`trees`",
        "`blend`",
        "Mean or majority",
        "Last label",
        "River",
        "Vowpal Wabbit",
    )
    heading("Stream", *names, "Best tuned linear")
    table = []
    for name, stream in streams().items():
        task, (rows, labels) = stream["task"], read(stream)
        peers = [loss(task, peer(task, rows, labels), labels) for peer in (river, vowpal_wabbit)]
        table.append([*ours(stream), *peers, tuned[name]["linear_tuned"]])
        row(name, *(f"{each:.4g}" for each in table[-1]))
    losses = np.array(table)
    row(
        "Geometric mean, over the best tuned",
        *(f"{r:.3g}" for r in np.exp(np.log(losses / losses[:, -1:]).mean(0))),
    )
    worst = (losses[:, 0] / losses[:, 6:8].min(axis=1)).max()
    print(f"\nAt worst, the linear learner has {worst:.3f} times the loss of the better peer's default.")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main()
