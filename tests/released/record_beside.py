"""Stores a group's run and pickled estimators, with what they answer. Run it after `record`.

python -m tests.released.record_beside 3
"""

import json
import pickle
import sys
from pathlib import Path

import stream_learn
from stream_learn import Producer
from tests.released.record import answers
from tests.support import cli, mixed
from tools.local_kafka import LocalKafka

HERE = Path(__file__).parent
REGRESSORS = {
    "LMS": {},
    "RLS": {},
    "MLPRegressor": {"hidden": 4},
    "TreesRegressor": {"trees": 2, "leaves": 4},
}
CLASSIFIERS = {
    "Perceptron": {},
    "LogisticRegression": {},
    "SVM": {},
    "MLPClassifier": {"hidden": 4},
    "TreesClassifier": {"trees": 2, "leaves": 4},
}


def pairs(count, classes):
    return [(row, row.pop("y", None)) for row in mixed(count, classes)]


def record_group(version):
    group, labelled = HERE / f"group{version}", [pair for pair in pairs(400, 0) if pair[1] is not None]
    with LocalKafka() as kafka:
        with Producer(url := f"kafka://{kafka.address}/rows", partitions=2) as producer:
            for i, (x, y) in enumerate(labelled[:300]):
                producer.send(x, y, key="ad"[i % 2])  # these hash to different partitions
        models = "--model", "lms", "--model", "mlp:hidden=4"
        cli("learn", url, "--group", "released", *models, "--until-end", "--out", group)
    for passing in (*group.rglob("lock"), *group.rglob("status.json")):
        passing.unlink()
    said = answers(group, HERE / f"version{version}" / "asked.csv")
    (group / "expected.json").write_text(json.dumps(said, indent=1) + "\n")


def record_estimators(version):
    stored = {}
    for name, options in (REGRESSORS | CLASSIFIERS).items():
        model, rows = getattr(stream_learn, name)(**options), pairs(305, 3 * (name in CLASSIFIERS))
        for x, y in rows[:300]:
            model.learn_one(x, y)
        asked = [x for x, _ in rows[300:]]
        answer = model.predict_proba_one if name in CLASSIFIERS else model.predict_one
        stored[name] = pickle.dumps(model), asked, list(map(answer, asked))
    (HERE / f"estimators{version}.pickle").write_bytes(pickle.dumps(stored))


def record_scikit_learn(version):
    import pandas as pd

    from stream_learn.sklearn import OnlineRegressor

    frame = pd.DataFrame(mixed(305)).dropna(subset="y")
    X, y = frame.drop(columns="y"), frame["y"]
    model = OnlineRegressor(model=["lms", "mlp:hidden=4"]).fit(X[:-5], y[:-5])
    stored = pickle.dumps(model), X[-5:].to_dict("list"), model.predict(X[-5:]).tolist()
    (HERE / f"sklearn{version}.pickle").write_bytes(pickle.dumps(stored))


if __name__ == "__main__":
    for record in (record_group, record_estimators, record_scikit_learn):
        record(int(sys.argv[1]))
