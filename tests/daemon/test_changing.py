"""Changing the features and models of a run that goes on."""

import numpy as np
import pandas as pd
import pytest

from stream_learn import InputError, learn, load
from tests.daemon.running import drain, fill
from tests.support import cli, line, write_csv

BASE = {"ignore": "t,shop,note", "feature": "lag(a, 1)"}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("changing"), np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(4000, 2)), columns=["a", "b"])
    frame = frame.assign(
        t=1.7e12 + 60_000 * frame.index, shop=random.choice(list("pqr"), 4000), note="so it goes"
    )
    frame["y"] = frame["a"] + frame["b"] + 2 * frame["a"].shift(3).fillna(0) + 3 * (frame["shop"] == "p")
    frame.to_csv(folder / "rows.csv", index=False)
    learn(folder / "rows.csv", out=folder / "run", until_rows=1000, **BASE)
    return folder


def going_on(parent, folder, **changes):
    summary = learn(
        parent / "rows.csv", from_=parent / "run", out=folder, predictions=folder / "said.csv", **changes
    )
    return summary, pd.read_csv(folder / "said.csv")


@pytest.mark.parametrize(
    "changes",
    [
        {"feature": ["lag(a, 1)", "lag(a, 3)", "lag(b, 2)"]},
        {"feature": ["lag(a, 1)", 'mean(a, "3m")'], "time": "t"},
        {"ignore": "t", "text": "note"},
        {"columns": "a,b,shop"},
    ],
)
def test_an_addition_leaves_the_next_prediction_as_it_was_and_is_then_learnt(parent, tmp_path, changes):
    (_, before), (summary, after) = (
        going_on(parent, tmp_path / "same"),
        going_on(parent, tmp_path / "new", **changes),
    )
    assert after.iloc[0].to_dict() == pytest.approx(before.iloc[0].to_dict(), abs=1e-9)
    errors = [(said["blend"] - said["y"])[-1000:].std() for said in (before, after)]
    assert errors[1] < 0.9 * errors[0]
    assert (
        learn(parent / "rows.csv", from_=parent / "run", out=tmp_path / "new", **changes)["digest"]
        == summary["digest"]
    )


def test_what_is_dropped_no_longer_counts(parent, tmp_path, caplog):
    caplog.set_level("INFO", "stream_learn")
    summary, _ = going_on(parent, tmp_path, feature="", ignore="t,shop,note,b", until_rows=1001)
    model = load(tmp_path)
    assert (list(summary["weights"]["lms"]["coefficients"]), list(summary["importance"]["trees"])) == (
        ["a"],
        ["a"],
    )
    assert "Dropped: b, lag(a, 1)." in caplog.text
    assert model.predict_one({"a": 1, "b": 3}) == model.predict_one({"a": 1}) == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize("served", [["lms"], ["lms", "mlp", "trees"]])
def test_a_shadow_is_scored_beside_the_champion_and_changes_no_answer(parent, tmp_path, served):
    _, before = going_on(parent, tmp_path / "same", model=served)
    shadows = ["rls:shadow=true"]
    summary, after = going_on(parent, tmp_path / "new", model=[*served, *shadows])
    champion = before.columns[-1]
    assert after[champion].equals(before[champion]) and load(tmp_path / "new").name == champion
    assert [summary["scores"][name]["rows"] for name in ("rls", champion)] == [3000, 3999]
    losses = [np.sqrt(np.mean((after[name] - after["y"]) ** 2)) for name in ("rls", champion)]
    expected = {"rows": 3000, "rmse": losses[0], "champion": champion, "champion_rmse": losses[1]}
    assert summary["challengers"] == {"rls": pytest.approx(expected)}
    assert "champion_rmse" in cli("inspect", tmp_path / "new").stdout
    promoted = learn(
        parent / "rows.csv", from_=tmp_path / "new", out=tmp_path / "next", model=[*served, "rls"]
    )
    assert promoted["weights"]["rls"] == summary["weights"]["rls"] and "blend" in promoted["scores"]


def test_a_column_takes_the_kind_that_is_now_declared(tmp_path):
    source = write_csv(tmp_path / "rows.csv", line(2000))
    learn(source, out=tmp_path / "levels", model="lms", categorical="a", until_rows=100)
    summary = learn(source, out=tmp_path / "number", from_=tmp_path / "levels", numeric="a")
    assert summary["weights"]["lms"]["coefficients"] == pytest.approx({"a": 2}, abs=0.05)
    with pytest.raises(InputError, match="more than one of"):
        learn(source, out=tmp_path / "both", numeric="a", text="a")


def test_a_river_model_may_be_a_shadow_but_not_every_model(tmp_path):
    source = write_csv(tmp_path / "rows.csv", line(200))
    models = ["lms", "river:linear_model.LinearRegression:shadow=true"]
    for _ in range(2):
        assert list(learn(source, out=tmp_path / "run", model=models, allow_pickle=True)["challengers"]) == [
            "LinearRegression"
        ]
    with pytest.raises(InputError, match="none would answer"):
        learn(source, out=tmp_path / "other", model="lms:shadow=true")


def test_a_column_that_appears_is_logged_and_can_be_left_out(topic, tmp_path, caplog):
    drain(fill(topic, line(200)), tmp_path / "before", model="lms")
    fill(topic, [row | {"refund": row["y"]} for row in line(200)], 200)
    drain(topic, tmp_path / "leaking", from_=tmp_path / "before")
    assert "New and now learnt from: refund." in caplog.text
    mended = drain(topic, tmp_path / "mended", from_=tmp_path / "before", ignore="refund")
    assert (mended["rows"], list(mended["weights"]["lms"]["coefficients"])) == (400, ["a"])


def test_a_group_takes_windows_only_by_its_own_key(topic, tmp_path):
    fill(topic, line(200, k="p"))
    with pytest.raises(InputError, match=r"With --group, count\(5, by=k\)"):
        drain(topic, tmp_path / "refused", group="g", feature="count(5, by=k)")
    assert (
        drain(topic, tmp_path / "run", group=topic[-12:], by="k", feature="count(5, by=k)", model="lms")[
            "rows"
        ]
        == 200
    )
