"""Every figure of a comparison, against the same figure reached another way."""

import json
import math

import numpy as np
import pytest
from sklearn import metrics

from stream_learn import InputError, fit, learn, load
from stream_learn.commands.compare import notes, verdict
from stream_learn.commands.compare.verdict import judge
from stream_learn.engine.measure import Measure
from stream_learn.offline.registry import JOBS
from tests.comparison.comparing import QUICK_GMDH, compared, learnt, plane, predictions, rmse
from tests.support import mixed, read_csv, write_csv


def test_a_regression_is_scored_as_by_hand(tmp_path):
    rows = plane(1000)
    result = compared(learnt(tmp_path, rows, predictions=tmp_path / "said.csv"))
    assert (result["train_rows"], result["test_rows"], result["replay_exact"]) == (800, 200, True)
    assert result["notes"] == []
    scores, held_out = {name: it["rmse"] for name, it in result["scores"].items()}, rows[800:]

    said = read_csv((tmp_path / "said.csv").read_text())[800:]
    stopped = learnt(tmp_path / "stopped", rows[:800])
    for label in ("lms", "mlp", "blend"):
        assert scores[label] == pytest.approx(rmse([it[label] for it in said], held_out))
        frozen = predictions(load(stopped, label), tmp_path / "rows.csv")[800:]
        assert scores[f"{label}_frozen"] == pytest.approx(rmse(frozen, held_out))

    x, y = np.array([[1, row["a"], row["b"]] for row in rows]), np.array([row["y"] for row in rows])
    weights = np.linalg.lstsq(x[:800], y[:800])[0]
    assert scores["ols"] == pytest.approx(rmse(x[800:] @ weights, held_out))
    assert scores["baseline_last"] == pytest.approx(rmse(y[799:-1], held_out))
    assert list(result["weights"]["ols"]["coefficients"].values()) == pytest.approx(weights[1:])
    assert result["weights"]["lms"]["coefficients"] == pytest.approx({"a": 2, "b": -1}, abs=0.1)


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_are_scored_as_by_scikit_learn(tmp_path, classes):
    rows = mixed(900, classes)
    run = learnt(tmp_path, rows, predictions=tmp_path / "said.csv", threshold=0.3)
    result, labelled = compared(run), [i for i, row in enumerate(rows) if "y" in row]
    assert result["train_rows"] + result["test_rows"] == len(labelled)
    held_out = labelled[result["train_rows"] :]
    truth, said = [rows[i]["y"] for i in held_out], read_csv((tmp_path / "said.csv").read_text())
    found = {label: [it[label] for it in said] for label in ("perceptron", "logistic", "mlp", "blend")}
    found |= {
        label: predictions(load(path), tmp_path / "rows.csv") for label, path in result["saved"].items()
    }
    for label, chosen in found.items():
        accuracy = metrics.accuracy_score(truth, [chosen[i] for i in held_out])
        assert result["scores"][label]["accuracy"] == pytest.approx(accuracy)
        assert accuracy > 0.6
    assert "roc_auc" in result["scores"]["ols"]  # of three classes too, since a threshold singles one out
    for counts in result["figures"]["confusion"].values():
        assert np.sum(counts, axis=1).tolist() == [truth.count(it) for it in result["figures"]["classes"]]


@pytest.mark.parametrize("others", [["a"], ["a", "b"]])
def test_a_class_may_first_come_among_the_held_out_rows(tmp_path, others):
    rows = [{"x": i % 7, "y": others[i % len(others)] if i < 180 else "new"} for i in range(200)]
    result = compared(learnt(tmp_path, rows))
    assert result["scores"]["ols"]["accuracy"] <= 0.5 < result["scores"]["baseline_last"]["accuracy"] + 0.1
    assert result["figures"]["classes"] == [*others, "new"]


def test_held_out_labels_reach_no_batch_or_frozen_model(tmp_path):
    rows = plane(500)
    spoilt = rows[:400] + [row | {"y": 50 - row["y"]} for row in rows[400:]]
    clean, other = (compared(learnt(tmp_path / name, it)) for name, it in (("a", rows), ("b", spoilt)))
    assert clean["weights"] == other["weights"]
    assert clean["batch"]["gmdh"]["formula"] == other["batch"]["gmdh"]["formula"]
    assert other["scores"]["lms"]["rmse"] < other["scores"]["lms_frozen"]["rmse"] * 0.8


def test_a_lead_that_comes_from_following_a_change_is_explained(tmp_path):
    rows = [row | {"y": row["y"] + 3 * math.sin(i / 40)} for i, row in enumerate(plane(1000))]
    result = compared(learnt(tmp_path, rows, model="lms"))
    assert result["verdict"]["gaps"]["lms"]["gap"] < -0.5
    assert "better (more than noise)" in result["verdict"]["text"]
    assert "lms leads because it keeps learning" in result["notes"][0]


@pytest.mark.parametrize(("worse", "noted"), [(1.5, True), (1.02, False), (0.7, False)])
def test_a_stored_blend_that_trails_one_of_its_models_is_pointed_out(worse, noted):
    squares = np.random.default_rng(0).normal(size=400) ** 2
    losses = {"lms_frozen": 9 * squares, "trees_frozen": squares, "blend_frozen": worse**2 * squares}
    judged = verdict.judge(Measure("rmse"), losses | {"ols": squares}, [], ["ols"], None)
    said = list(notes.on_serving(judged, losses, ["lms", "trees", "blend"]))
    assert ["--model trees" in it for it in said] == [True] * noted


def test_every_batch_method_competes_and_is_saved_for_predict(tmp_path):
    rows = plane(300)
    methods = [
        "descent",
        "curve",
        "rbf",
        "additive",
        "pursuit",
        "cascade",
        "boosting",
        "ols:degree=2,name=a/b",
    ]
    result = compared(learnt(tmp_path, rows), *methods, formula="p*a + q*b + r", start="p=1,q=1,r=0")
    assert result["batch"].keys() == {*JOBS, "a/b"}
    assert result["saved"].keys() == result["batch"].keys() - {"boosting"}
    assert result["scores"]["curve"] == pytest.approx(result["scores"]["ols"])
    assert result["scores"]["boosting"]["rmse"] < result["scores"]["baseline_mean"]["rmse"] / 2
    for label, path in result["saved"].items():
        said = predictions(load(path, label), tmp_path / "rows.csv")[240:]
        assert result["scores"][label]["rmse"] == pytest.approx(rmse(said, rows[240:]))
    assert all(cost["seconds"] > 0 for cost in result["costs"].values())
    json.dumps(result, allow_nan=False)


def test_a_model_cannot_be_best_by_leaving_rows_unanswered(tmp_path):
    rows = [{"a": a, "y": a**0.5 if a > 0 else 9.0} for a in [*np.linspace(1, 50, 90), *[-1.0] * 10]]
    result = compared(learnt(tmp_path, rows), "curve", formula="p*sqrt(a)", start="p=2")
    assert result["verdict"]["best_batch"] != "curve"
    assert "curve has no prediction for 10 held-out rows" in " ".join(result["notes"])


def test_weights_and_rejects_count_as_in_fit(tmp_path):
    rows = [row | {"w": [1, 5, 0, -1][i % 4]} for i, row in enumerate(plane(400))]
    result = compared(learnt(tmp_path, rows, weight="w"))
    assert (result["train_rows"], result["test_rows"]) == (160, 40)
    alone = fit(write_csv(tmp_path / "first.csv", rows[:320]), weight="w")
    assert result["weights"]["ols"]["coefficients"] == pytest.approx(alone["coefficients"])


@pytest.mark.parametrize("delay", [None, 3])
def test_lags_are_those_that_the_learners_saw(tmp_path, delay):
    y = [0.0]
    for noise in np.random.default_rng(0).normal(size=1499):
        y.append(0.95 * y[-1] + noise)
    rows = [{"c": i % 2, "y": it} for i, it in enumerate(y)]
    options = {"feature": "lag(y, 1..4)", "delay": delay, "predictions": tmp_path / "said.csv"}
    result = compared(learnt(tmp_path, rows, model="lms", **options))
    known = 1200 - (delay or 0)  # at the split, the last labels have not come yet
    assert (result["train_rows"], result["test_rows"], result["replay_exact"]) == (known, 300, True)
    said = [it["lms"] for it in read_csv((tmp_path / "said.csv").read_text())]
    assert result["scores"]["lms"]["rmse"] == pytest.approx(rmse(said[1200:], rows[1200:]))
    floor = sum(0.95 ** (2 * k) for k in range(delay or 1)) ** 0.5  # what is unknown that far ahead
    assert result["scores"]["ols"]["rmse"] == pytest.approx(floor, rel=0.15)
    again = predictions(load(result["saved"]["ols"]), tmp_path / "rows.csv")
    assert result["scores"]["ols"]["rmse"] == pytest.approx(rmse(again[1200:], rows[1200:]))


def test_a_baseline_that_no_learner_beats_is_pointed_out(tmp_path):
    walk = np.random.default_rng(0).normal(size=(2, 600)).cumsum(axis=1)
    run = learnt(
        tmp_path, [{"a": a, "the level": y} for a, y in walk.T], target="the level", model="lms:rate=0.001"
    )
    note = compared(run)["notes"][-1]
    assert "No online learner beats baseline_last" in note
    assert """--feature 'lag(col["the level"], 1)'""" in note


def test_a_batch_job_takes_the_key_for_a_category(tmp_path):
    rows = [row | {"device": f"d{i % 5}", "y": row["y"] + i % 5} for i, row in enumerate(plane(1500))]
    result = compared(learnt(tmp_path, rows, by="device", model="lms"))
    assert result["replay_exact"]
    assert all(result["scores"][label]["rmse"] < 0.2 for label in ("lms", "lms_frozen", "ols", "gmdh"))
    said = load(result["saved"]["ols"]).predict_one({"a": 0, "b": 0, "device": "d3"})
    assert said == pytest.approx(4, abs=0.05)


def test_levels_that_the_batch_jobs_cannot_tell_apart_are_pointed_out(tmp_path):
    rows = [row | {"user": f"u{i % 300}"} for i, row in enumerate(plane(400))]
    assert "only 256 levels of user" in compared(learnt(tmp_path, rows, model="lms"))["notes"][0]


def test_a_wide_category_moves_neither_the_split_nor_the_weights(tmp_path):
    rows = [row | {"user": f"u{i // 2}"} for i, row in enumerate(plane(1750))]
    figures = compared(learnt(tmp_path, rows, model="lms"))["figures"]
    assert (figures["split"], figures["curves"]["lms"][-1][0]) == (1400, 1750)
    ends = {name: path[-1] for name, path in figures["weight_paths"]["paths"].items()}
    assert ends == {"a": pytest.approx([1400, 2], abs=0.1), "b": pytest.approx([1400, -1], abs=0.1)}


def test_each_linear_model_shows_a_key_the_weights_that_its_rows_get(tmp_path):
    slopes = {"p": 5, "q": -5, "r": 1}
    rows = [
        {"k": key, "a": row["a"] + 3, "y": slopes[key] * (row["a"] + 3) + 0.1 * row["b"]}
        for row, key in zip(plane(1500), "pqr" * 500, strict=True)
    ]
    by_key = compared(learnt(tmp_path, rows, by="k", model=["rls", "lms"]))["by"]["weights"]
    for key, slope in slopes.items():
        for name in ("rls", "lms", "ols"):
            found = by_key[key][name]
            assert [found["intercept"], found["coefficients"]["a"]] == pytest.approx([0, slope], abs=0.15), (
                name
            )


def test_the_reference_is_the_commonest_level_whatever_its_column_is_called(tmp_path):
    rows = [row | {"k=v": "pqqr"[i % 4], "y": row["y"] + i % 4} for i, row in enumerate(plane(300))]
    run = learnt(tmp_path, rows, model="lms", feature="a >= 0")
    assert compared(run)["references"] == {"k=v": "q"}
    model = load(run)
    [answer] = model.answers(model.batch_of([{"a": 0, "b": 0, "k=v": "r"}]), explain=True)
    assert answer["effects"]["k=v"] == pytest.approx(3 - 1.5, abs=0.3)


def test_rare_positives_get_curves_of_log_loss(tmp_path):
    rows = [row | {"y": "fraud" if row["y"] > 5 else "fine"} for row in plane(2000)]
    run = learnt(tmp_path, rows, model="logistic", positive="fraud", predictions=tmp_path / "said.csv")
    result, said = compared(run), read_csv((tmp_path / "said.csv").read_text())
    assert (result["verdict"]["measure"], result["positive"]) == ("log_loss", "fraud")
    (start, _), (end, loss) = result["figures"]["curves"]["logistic"][-2:]
    last = slice(int(start), int(end))
    truth, chances = (
        [row["y"] == "fraud" for row in rows[last]],
        [float(it["logistic_probability"]) for it in said[last]],
    )
    assert loss == pytest.approx(metrics.log_loss(truth, chances), rel=0.05)
    assert result["figures"]["levels"]["ols"] == pytest.approx(result["scores"]["ols"]["log_loss"])


SHORT = {
    "there are only 10 held-out rows": plane(50),
    "there is only 1 held-out row,": plane(5),
    "no held-out row is of the class 'yes'": [
        row | {"y": "yes" if row["y"] > 4 and i < 300 else "no"} for i, row in enumerate(plane(500))
    ],
}


@pytest.mark.parametrize("reason", SHORT)
def test_too_little_evidence_gets_no_verdict(tmp_path, reason):
    verdict = compared(learnt(tmp_path, SHORT[reason]))["verdict"]
    assert verdict["text"].startswith(f"Too little evidence: {reason}")
    assert not any([verdict["enough"], *(it["beyond_noise"] for it in verdict["gaps"].values())])


@pytest.mark.parametrize(("rows", "helps"), [(50, False), (99, False), (100, True), (240, True)])
def test_a_larger_holdout_is_advised_only_where_it_would_do(rows, helps):
    assert ("raise --holdout" in verdict.shortage(np.zeros(rows // 5), (), rows)) == helps


def test_a_wide_gap_from_one_row_is_not_called_noise():
    losses = {"ols": np.ones(100), "lms": np.append(np.ones(99), 1e12)}
    text = judge(Measure("rmse"), losses, ["lms"], ["ols"], None)["text"]
    assert text.endswith("there is too little evidence on lms, whose gap rests on a few rows.")


def test_the_band_and_its_scores_are_those_of_the_running_predictions(tmp_path):
    rows = plane(1000)
    run = learnt(tmp_path, rows, model="lms", quantiles="0.05,0.5,0.95", predictions=tmp_path / "said.csv")
    result, said = compared(run), read_csv((tmp_path / "said.csv").read_text())[800:]
    y, levels = np.array([row["y"] for row in rows[800:]]), (0.05, 0.5, 0.95)
    lower, _, upper = quantiles = np.array([[float(it[f"q{level}"]) for it in said] for level in levels])
    pinball = [
        metrics.mean_pinball_loss(y, it, alpha=level) for it, level in zip(quantiles, levels, strict=True)
    ]
    expected = np.mean((lower <= y) & (y <= upper)), np.mean(upper - lower), np.mean(pinball)
    assert [result["scores"]["lms"][it] for it in ("coverage", "width", "pinball")] == pytest.approx(expected)
    assert (result["scores"]["ols"]["coverage"], result["scores"]["ols"]["pinball"]) == (
        pytest.approx(0.9, abs=0.06),
        None,
    )
    band = result["figures"]["band"]
    assert np.array(band["rows"])[:, [1, 3, 4]] == pytest.approx(np.column_stack([y, lower, upper])[-120:])
    assert band["coverage"] == [[200, pytest.approx(expected[0])]]


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (["lms"], {}, "no model 'lms'"),
        (["ols:name=lms"], {}, "name 'lms' is taken"),
        (["ols:name=lms_frozen"], {}, "is taken"),
        ([QUICK_GMDH], {}, "Two models have the label 'gmdh'"),
        (["curve"], {}, "--formula"),
        ([], {"formula": "p*a"}, "belong to --model curve"),
        ([], {"holdout": 1}, "--holdout"),
        ([], {"holdout": 0.001}, "too few labelled rows"),
        ([], {"window": 1}, "too few labelled rows"),
    ],
)
def test_wrong_usage(tmp_path, models, options, message):
    learn("synthetic:linear?rows=50", out=tmp_path, model="lms")
    with pytest.raises(InputError, match=message):
        compared(tmp_path, *models, **options)


def test_a_lead_over_a_hopeless_batch_model_is_no_news():
    losses = {"lms": np.full(100, 1.0), "ols": np.full(100, 100.0), "baseline_mean": np.full(100, 4.0)}
    assert judge(Measure("rmse"), losses, ["lms"], ["ols"], hopeless=["ols"])["text"] == (
        "No batch model beats baseline_mean: the best is ols, with an RMSE of 10 on the held-out rows "
        "against 2. Learning online, and set against baseline_mean, lms is 50.0% better (more than noise)."
    )
