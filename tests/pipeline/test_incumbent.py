"""`--incumbent`: another model's predictions, scored beside ours and built on."""

from itertools import pairwise

import numpy as np
import pytest

from stream_learn import explain, learn, load
from stream_learn.base.errors import InputError
from stream_learn.data.frames import from_records
from stream_learn.pipeline.summary import summarise
from stream_learn.runs.run import Run
from tests.support import feed, new_run, state, write_csv

TWO = ["lms", "lms:name=slow,rate=0.001"]  # quick models, which have a blend
OURS, BLEND, THEIRS = -5, -4, -3  # among the series


def trial(n, old=lambda truth, a, i: truth - a, classes=False, seed=0):
    """Only the incumbent knows one part of the truth. By default it misses the part that `a` tells."""
    random, rows = np.random.default_rng(seed), []
    for i, (a, hidden, noise) in enumerate(random.normal(size=(n, 3)).tolist()):
        truth = a + 2 * hidden
        said = old(truth, a, i)
        if classes:
            y = "spam" if random.random() < chance(truth) else "ham"
            rows.append({"a": a, "old": chance(said) if isinstance(said, float) else said, "y": y})
        else:
            rows.append({"a": a, "old": said, "y": truth + 0.1 * noise})
    return rows


def chance(log_odds):
    return float(1 / (1 + np.exp(-log_odds)))


def learnt(rows, **options):
    run = new_run(rows, **{"incumbent": "old", "model": TWO} | options)
    return run, feed(run, rows)


def stored(run, rows):
    engine = run.engine
    return engine.predict(engine.intake.ask(engine.schema.read(from_records(rows), grow=False)))


def rmse(said, rows):
    return float(np.sqrt(np.mean((said[:, 0] - [row["y"] for row in rows]) ** 2)))


def log_loss(run, said, rows):
    places = [run.engine.classes.index(row["y"]) for row in rows]
    return float(-np.log(said[np.arange(len(rows)), places]).mean())


def gaps(truth, a, i):
    return None if i % 3 == 1 else truth - a


@pytest.mark.parametrize(
    ("old", "most"),
    [
        (lambda truth, a, i: truth, 0.11),
        (lambda truth, a, i: truth - a + 3, 0.25),
        (lambda truth, a, i: 1000 * truth, 0.25),
        (lambda truth, a, i: 1000 * truth if i > 200 else truth, 0.3),
        (lambda truth, a, i: -9999 if i % 200 == 150 else truth, 0.35),
        (lambda truth, a, i: np.sin(i * i), 2.1),
        (lambda truth, a, i: 3 * np.sin(i * i) if i > 1500 else truth, 2.1),
    ],
    ids=["right", "biased", "other units", "new units", "glitches", "useless", "gone bad"],
)
def test_both_mixes_make_the_most_of_it(old, most):
    """The noise is 0.1, and without the incumbent 2 is the best that can be done."""
    rows = trial(4000, old)
    run, said = learnt(rows[:3000], delay=50)
    assert rmse(said[BLEND, 2000:], rows[2000:3000]) < most
    answer, y = stored(run, rows[3000:])["blend"], np.array([row["y"] for row in rows[3000:]])
    assert rmse(answer.values, rows[3000:]) < most
    assert np.mean((answer.lower <= y) & (y <= answer.upper)) > 0.85
    assert np.median(answer.upper - answer.lower) < 8 * most


def test_a_stored_interval_holds_from_soon_after_it_goes_bad():
    rows = trial(5500, lambda truth, a, i: 3 * np.sin(i * i) if i >= 3000 else truth)
    run, _ = learnt(rows[:3000], delay=50, model="lms")
    asked, y = rows[5000:], np.array([row["y"] for row in rows[5000:]])
    for start, stop in pairwise([3000, 3200, 3500, 4000, 5000]):
        feed(run, rows[start:stop])
        run = Run.restore(None, run.apart(), allow_pickle=False)
        ours, blend = stored(run, asked).values()
        assert rmse(blend.values, asked) < 1.1 * rmse(ours.values, asked)
        assert np.mean((blend.lower <= y) & (y <= blend.upper)) > 0.85
        assert np.median(blend.upper - blend.lower) < 1.25 * np.median(ours.upper - ours.lower)


def test_an_overconfident_probability_is_corrected():
    rows = trial(4000, lambda truth, a, i: 3 * (truth - a), classes=True)
    run, said = learnt(rows[:3000], delay=50)
    best = [
        row["old"] if row["y"] == "spam" else 1 - row["old"] for row in trial(4000, lambda t, *_: t, True)
    ]
    assert log_loss(run, said[BLEND, 2000:], rows[2000:3000]) < 1.05 * -np.log(best[2000:3000]).mean()
    answers = stored(run, rows[3000:])["blend"].values
    assert log_loss(run, answers, rows[3000:]) < 1.05 * -np.log(best[3000:]).mean()


def test_its_certainty_is_never_the_blends():
    rows = trial(1500, lambda truth, a, i: truth, classes=True)
    run, _ = learnt(rows)
    for fresh in (False, True):
        asked = run.engine.schema.read(from_records([{"a": 0, "old": 0}, {"a": 0, "old": 1}]), grow=False)
        spam = run.engine.predict(asked, fresh=fresh)["blend"].values[:, run.engine.positive]
        assert 1e-4 < spam[0] < 0.1 < 0.9 < spam[1] < 1 - 1e-4


@pytest.mark.parametrize("options", [{}, {"delay": 30}, {"model": "lms"}], ids=str)
@pytest.mark.parametrize("classes", [False, True])
def test_a_row_without_it_gets_the_answer_of_a_run_that_never_had_it(classes, options):
    rows = trial(600, lambda truth, a, i: None if i >= 400 else gaps(truth, a, i), classes)
    run, said = learnt(rows, **options)
    plain, expected = learnt(rows, **options, incumbent=None, ignore="old")
    lacking = np.array([row["old"] is None for row in rows])
    np.testing.assert_array_equal(said[OURS], expected[-3])
    np.testing.assert_array_equal(said[BLEND, lacking], expected[-3, lacking])
    ours, theirs = stored(run, [{"a": 1}])["blend"], stored(plain, [{"a": 1}])[plain.engine.names[-1]]
    np.testing.assert_array_equal(ours.values, theirs.values)
    np.testing.assert_array_equal(ours.at([0.05, 0.95]), theirs.at([0.05, 0.95]))


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (False, {"delay": 17, "by": "k", "weight": "w", "quantiles": 0.5}),
        (True, {"delay": 17, "alert_rate": 0.1}),
    ],
)
def test_batches_and_restarts_change_no_bit(classes, options):
    rows = trial(300, lambda truth, a, i: int(truth > 0) if i < 120 else gaps(truth, a, i), classes)
    for i, row in enumerate(rows):
        size = 100 ** (i % 2)
        row |= {"k": f"k{i % 2}", "w": 1 + i % 3}
        row |= {"y": "odd" if i == 250 else row["y"]} if classes else {"y": size * row["y"]}
    whole, said = learnt(rows, **options)
    parts = new_run(rows, incumbent="old", model=TWO, **options)
    feed(parts, rows[:150], 7)
    parts = Run.restore(None, parts.apart(), allow_pickle=False)
    np.testing.assert_array_equal(feed(parts, rows[150:], 13), said[:, 150:])
    assert state(parts) == state(whole)


def test_batches_and_restarts_change_no_bit_while_it_goes_bad():
    rows = trial(500, lambda truth, a, i: truth + 9 * (i >= 300))
    whole, _ = learnt(rows, model="lms")
    parts = new_run(rows, incumbent="old", model="lms")
    feed(parts, rows[:312], 104)
    parts = Run.restore(None, parts.apart(), allow_pickle=False)
    feed(parts, rows[312:], 13)
    assert state(parts) == state(whole)


def test_each_keys_incumbent_is_in_its_own_units():
    rows = trial(1500, lambda truth, a, i: truth)
    for row in rows[::2]:
        row |= {"k": "large", "old": 500 + 100 * row["old"], "y": 500 + 100 * row["y"]}
    for row in rows[1::2]:
        row["k"] = "small"
    run, said = learnt(rows, by="k", delay=20)
    for answers in (said[BLEND, 1000:], stored(run, rows[1000:])["blend"].values):
        assert rmse(answers[::2], rows[1000::2]) < 11
        assert rmse(answers[1::2], rows[1001::2]) < 0.11


def test_the_verdict_goes_by_the_rows_that_it_answered():
    """It declines the hard rows, and so looks best in `scores`."""
    rows = trial(1200, lambda truth, a, i: a + 1 if abs(truth - a) < 1 else None)
    for i, row in enumerate(rows):
        row["w"] = 1 + i % 4
    run, said = learnt(rows, weight="w")
    summary, shared = summarise([run]), ~np.isnan(said[THEIRS, :, 0])
    found, scores = summary["incumbent"], summary["scores"]
    assert scores["incumbent"]["rmse"] < scores["without_incumbent"]["rmse"]
    assert found["rows"] == scores["incumbent"]["rows"] == sum(row["old"] is not None for row in rows[1:])
    y, weights = np.array([(row["y"], row["w"]) for row in rows])[shared].T
    for name, at in (("without_incumbent", OURS), ("blend", BLEND), ("incumbent", THEIRS)):
        expected = np.average((said[at, shared, 0] - y) ** 2, weights=weights) ** 0.5
        assert found["losses"][name] == pytest.approx(expected)
    assert found["gaps"]["without_incumbent"]["gap"] < -0.2
    assert found["text"].count("better (more than noise)") == 2
    assert run.engine.board.standings().best() != "incumbent"


def test_a_few_rows_bear_no_verdict():
    found = summarise([learnt(trial(200, lambda truth, a, i: 99.0 if i < 30 else None))[0]])["incumbent"]
    assert found["text"].startswith("Too little evidence on the incumbent: 29 rows")
    assert not found["gaps"]["blend"]["beyond_noise"]


@pytest.mark.parametrize(
    ("no", "yes", "says_no", "says_yes"),
    [
        ("ham", "spam", "ham", "spam"),
        ("ham", "spam", 0, 1),
        (2, 1, 2, 1),
        (-1, 1, -1, 1),
        (0, 1, False, True),
    ],
)
def test_hard_predictions_are_classes(no, yes, says_no, says_yes):
    """It is wrong in one row of 20. So rare a class would call for the log loss, which it cannot have."""
    rows = [
        {
            "a": i % 7,
            "old": says_yes if (i % 12 == 5) != (i % 20 == 19) else says_no,
            "y": [no, yes][i % 12 == 5],
        }
        for i in range(401)
    ]
    summary = summarise([learnt(rows, task="classification")[0]])
    assert (summary["measure"], summary["incumbent"]["measure"]) == ("log_loss", "error_rate")
    assert summary["scores"]["incumbent"].keys() == {"accuracy", "precision", "recall", "rows"}
    assert summary["incumbent"]["losses"]["incumbent"] == pytest.approx(0.05)
    assert not summary["strays"]


@pytest.mark.parametrize("name", [int, "c{}".format], ids=["numbers", "words"])
def test_of_many_classes_it_holds_the_predicted_one(name):
    """It always mixes two of them up."""
    drawn = np.random.default_rng(0).integers(4, size=1000).tolist()
    rows = [{"a": i % 5, "old": name([0, 1, 3, 2][k]), "y": name(k)} for i, k in enumerate(drawn)]
    run, _ = learnt(rows, task="classification")
    scores = summarise([run])["scores"]
    assert [run.engine.knows("old", level) for level in (str(name(2)), "c9")] == [True, False]
    assert scores["incumbent"]["accuracy"] == pytest.approx(0.5, abs=0.05)
    assert scores["blend"]["accuracy"] > 0.9


@pytest.mark.parametrize("classes", [False, True])
def test_a_cell_that_is_no_prediction_is_counted_and_answered(classes):
    rows = trial(300, classes=classes)
    rows[200]["old"], rows[250]["old"] = "timeout", 37.5 if classes else "error"
    run = new_run(rows, incumbent="old", model="lms")
    step = run.engine.step(from_records(rows))
    said = step.arrivals.predictions[:, [200, 250]]
    assert np.isnan(said[THEIRS]).all()
    np.testing.assert_array_equal(said[BLEND], said[OURS])
    assert run.engine.counts.strays == {"old": 2}
    assert any("cells of 'old'" in warning for warning in run.engine.warnings(step))


def test_under_an_alert_rate_it_has_its_own_threshold():
    rows = trial(3000, lambda truth, a, i: truth - 6, classes=True)
    assert summarise([learnt(rows, alert_rate=0.1, model="lms")[0]])["scores"]["incumbent"]["recall"] > 0.15


def test_an_alert_rate_leaves_its_classes_as_they_are():
    rows = trial(1000, lambda truth, a, i: "spam" if truth > 0 else "ham", classes=True)
    run, _ = learnt(rows, alert_rate=0.05, model="lms")
    right = np.mean([row["old"] == row["y"] for row in rows[1:]])
    assert summarise([run])["scores"]["incumbent"]["accuracy"] == pytest.approx(right)
    assert run.engine.threshold("incumbent") == 1


def test_a_perfect_one_is_not_taken_for_a_leak(caplog):
    rows = [row | {"old": row["y"]} for row in trial(300)]
    _, said = learnt(rows, columns="a")
    assert "leak" not in caplog.text
    assert rmse(said[BLEND, 100:], rows[100:]) < 0.01


@pytest.mark.parametrize(
    ("change", "options", "error"),
    [
        ({}, {"incumbent": "olds"}, "no column 'olds' for --incumbent"),
        ({}, {"incumbent": "y"}, "'y' is the --target"),
        ({}, {"by": "old"}, "'old' is the --by"),
        ({}, {"feature": "a*old"}, "A --feature uses 'old'"),
        ({}, {"model": "lms:name=incumbent"}, "'incumbent' is taken"),
        ({}, {"task": "anomaly"}, "--incumbent cannot go with --task anomaly"),
        ({}, {"horizon": 3, "time": "a"}, "--incumbent cannot go with --horizon"),
        ({"old": ["low", "high"]}, {}, "holds no numbers"),
        ({"old": [0.5, 72.5], "y": ["no", "yes"]}, {}, "from 0 to 1, or a class, and 'old' holds 72.5"),
        ({"old": [3, 72], "y": [0, 1]}, {}, "from 0 to 1, or a class, and 'old' holds 3"),
        ({"old": [0.2, 0.7], "y": ["x", "y", "z"]}, {}, "must hold the predicted class"),
    ],
)
def test_what_cannot_work_is_refused(change, options, error, tmp_path):
    rows = [row | {name: it[i % len(it)] for name, it in change.items()} for i, row in enumerate(trial(60))]
    with pytest.raises(InputError, match=error):
        learn(write_csv(tmp_path / "rows.csv", rows), out=tmp_path / "run", **{"incumbent": "old"} | options)


def test_a_stored_run_answers_and_explains(tmp_path):
    source = write_csv(tmp_path / "rows.csv", trial(800))
    learn(source, out=tmp_path / "run", incumbent="old", model="lms")
    model = load(tmp_path / "run")
    answer = model.explain_one({"a": 1, "old": 2})
    assert answer["prediction"] == pytest.approx(3, abs=0.3)
    assert answer["effects"] == pytest.approx({"a": 1, "old": 2}, abs=0.4)
    assert model.predict_one({"a": 1, "old": 2}) == answer["prediction"]
    [without] = model.answers(model.batch_of([{"a": 1}]))
    [ours] = load(tmp_path / "run", "lms").answers(model.batch_of([{"a": 1, "old": 2}]))
    assert without == ours | {"missing_fields": ["old"]}
    past = explain(tmp_path / "run", "0:700")
    assert past["exact"]
    assert past["effects"]["old"] == pytest.approx(past["features"]["old"], abs=0.4)


@pytest.mark.parametrize("delay", [None, 20])
def test_the_flag_is_added_and_dropped_with_from(delay, tmp_path):
    source, flags = write_csv(tmp_path / "rows.csv", trial(900)), {"model": TWO, "delay": delay}
    plain = learn(source, out=tmp_path / "plain", ignore="old", **flags)
    learn(source, out=tmp_path / "before", ignore="old", until_rows=200, **flags)
    added = learn(source, out=tmp_path / "added", from_=tmp_path / "before", incumbent="old", until_rows=700)
    assert added["incumbent"]["rows"] == 500 - (delay or 0)
    assert added["incumbent"]["gaps"]["blend"]["gap"] < 0
    with pytest.raises(InputError, match="--incumbent was old"):
        learn(source, out=tmp_path / "added", incumbent="a")
    dropped = learn(source, out=tmp_path / "dropped", from_=tmp_path / "added", incumbent="")
    assert list(dropped["scores"]) == list(plain["scores"])
    assert dropped["weights"]["slow"] == plain["weights"]["slow"]
    assert delay or dropped["digest"] == plain["digest"]


def test_another_incumbent_is_scored_afresh(tmp_path):
    source = write_csv(tmp_path / "rows.csv", [row | {"new": row["y"] + 1} for row in trial(300)])
    learn(source, out=tmp_path / "old", model="lms", incumbent="old", ignore="new", until_rows=200)
    found = learn(source, out=tmp_path / "new", from_=tmp_path / "old", incumbent="new")
    assert found["scores"]["incumbent"] == pytest.approx({"rmse": 1, "mae": 1, "rows": 100})
    assert list(found["weights"]["lms"]["coefficients"]) == ["a"]


def test_a_feature_becomes_the_incumbent_and_then_nothing(tmp_path):
    source = write_csv(tmp_path / "rows.csv", trial(900))
    learn(source, out=tmp_path / "before", model="lms", until_rows=200)
    learn(source, out=tmp_path / "added", from_=tmp_path / "before", incumbent="old", until_rows=700)
    dropped = learn(source, out=tmp_path / "dropped", from_=tmp_path / "added", incumbent="")
    assert list(dropped["weights"]["lms"]["coefficients"]) == ["a"]
    for model in (load(tmp_path / "added", "lms"), load(tmp_path / "dropped")):
        assert model.predict_one({"a": 1, "old": 2}) == model.predict_one({"a": 1})
