"""`fit` and `predict`."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.comparison.comparing import plane
from tests.offline.fitting import by_python
from tests.support import line, message, mixed, read_csv, write_csv


def table(name, header, *rows):
    return write_csv(Path(name), [dict(zip(header.split(), row, strict=True)) for row in rows])


def predicted(run, *arguments):
    return [float(row["prediction"] or "nan") for row in read_csv(run("predict", *arguments).out)]


@pytest.mark.parametrize(
    ("header", "rows", "asked", "answer", "warning"),
    [
        ("t y", [(1.7e9 + i, 5 + 3 * i) for i in range(4)], (1.7e9 + 4, None), 17, ""),
        ("a b y", [(1, 2, 3), (2, 4, 6), (3, 6, 9)], (4, 8, None), 12, "b (with a)"),
        ("a y", [(1, 2.5)], (9, None), 2.5, ""),
        ("a y", [(1, 7), (2, 7), (3, 7)], (9, None), 7, ""),
    ],
    ids=["time stamps", "collinear", "one row", "constant"],
)
@pytest.mark.parametrize("model", ["ols", "gmdh"])
def test_hard_cases(run, model, header, rows, asked, answer, warning):
    output = run("fit", table("a.csv", header, *rows), "--model", model, "--out", "m.npz")
    assert warning in output.err or model == "gmdh"
    assert predicted(run, "m.npz", table("b.csv", header, asked)) == pytest.approx([answer])


def test_the_printed_formula_is_the_model_and_its_terms_serve_learn(run):
    grid = [(a, b, 1 + 2 * a * b) for a in range(-1, 3) for b in range(-1, 3)]
    found = run("fit", table("a.csv", "a b y", *grid), "--model", "gmdh", "--out", "m.npz", "--json")
    assert "Fitting gmdh, round 1" in found.err
    assert {"rows", "intercept", "coefficients", "formula", "cv_rmse"} <= found.json.keys()
    assert by_python(found.json["formula"], a=3, b=3) == pytest.approx(19)
    assert predicted(run, "m.npz", table("b.csv", "a b", (3, 3))) == pytest.approx([19])

    run("learn", table("c.csv", "a b y", *grid * 50), "--features-from", "m.npz", "--model", "lms")
    Path("m.npz").unlink()
    assert predicted(run, "runs/c", table("b.csv", "a b", (2, 2))) == pytest.approx([9], abs=0.05)


def test_a_polynomial_is_named_as_promised(run):
    source = table("a.csv", "x y", *((x, 10 + x + 0.5 * x**2) for x in range(16)))
    found = run("fit", source, "--model", "ols:degree=2,name=square", "--json").json
    assert (found["model"], found["rows"], found["intercept"]) == ("square", 16, pytest.approx(10))
    assert found["coefficients"] == pytest.approx({"x": 1, "x**2": 0.5})
    assert "Formula: 10 + 1*x + 0.5*x**2" in run("fit", source, "--model", "ols:degree=2").out


def test_a_stray_word_costs_a_cell_or_a_row_and_is_counted(run):
    rows = line(300)
    rows[1]["a"], rows[250]["y"] = "oops", "oops"
    output = run("fit", write_csv(Path("a.csv"), rows), "--json")
    assert (output.json["rows"], output.json["rejected"], output.json["strays"]) == (299, 1, {"a": 1})
    assert output.json["coefficients"]["a"] == pytest.approx(2)
    assert "count as missing: a (1)" in output.err


def test_known_variances_give_the_worked_value(run):
    rows = zip([0.5, 1, 2, 2, 3], [0.5, 1, 1, 3, 2], [4, 1, 0.25, 4, 0.25], strict=True)
    found = run(
        "fit", table("a.csv", "x y v", *rows), "--variance", "v", "--model", "ols:intercept=false", "--json"
    )
    assert found.json["coefficients"] == pytest.approx({"x": 0.6393063584})


def test_outside_its_domain_a_curve_gives_an_empty_prediction_and_a_warning(run):
    source = table("a.csv", "a y", *((a, 2 * np.log(a)) for a in range(1, 9)))
    run("fit", source, "--model", "curve", "--formula", "p*log(a)", "--start", "p=1", "--out", "m.npz")
    output = run("predict", "m.npz", table("b.csv", "a", (-1,), (1,)))
    assert [row["prediction"] for row in read_csv(output.out)] == ["", "0"]
    assert "undefined" in output.err


def test_every_record_gets_a_line_even_without_a_prediction(run):
    run("learn", write_csv(Path("a.csv"), line(300)))
    Path("b.jsonl").write_text('{"a": 0.5}\n{"a":\n{"a": "warm"}\n{"a": 0}\n')
    output = run("predict", "runs/a", "b.jsonl")
    assert [row["prediction"][:1] != "" for row in read_csv(output.out)] == [True, False, True, True]
    assert "offset 1" in output.err
    assert "'a' hold no number" in output.err
    Path("none.csv").write_text("a\n")
    assert run("predict", "runs/a", "none.csv").out == "prediction,lower,upper\n"


def test_a_source_may_be_spelt_unlike_the_one_that_was_learnt(run):
    rows = [{"Air Temp": i / 4, "day": f"2024-0{1 + i % 2}-15", "y": i + 100 * (i % 2)} for i in range(20)]
    run("fit", write_csv(Path("a.csv"), rows), "--out", "m.npz")
    Path("b.csv").write_text('extra,day,air_temp\nx,01/02/2024,"1,250"\n')
    assert predicted(run, "m.npz", "b.csv", "--decimal", ",", "--dates", "dmy")[0] > 50
    dotted, comma = (predicted(run, "m.npz", "b.csv", "--decimal", it, "--dates", "mdy")[0] for it in ".,")
    assert dotted - comma == pytest.approx(4 * (1250 - 1.25))


def test_an_id_is_passed_on_and_stays_a_feature_if_it_is_one(run):
    run("fit", write_csv(Path("a.csv"), line(20)), "--out", "m.npz")
    [row] = read_csv(run("predict", "m.npz", table("b.csv", "a", (0.5,)), "--id", "a").out)
    assert (row["id"], float(row["prediction"])) == ("0.5", pytest.approx(2))
    Path("b.jsonl").write_bytes(message({"a": 1}, id="first"))
    assert read_csv(run("predict", "m.npz", "b.jsonl").out)[0]["id"] == "first"


@pytest.mark.parametrize("command", ["fit", "learn"])
def test_the_threshold_decides_between_two_classes(run, command):
    source = write_csv(Path("a.csv"), mixed(400, classes=2))
    run(command, source, "--positive", "c1", "--out", "m")
    for flags, threshold in (((), 0.5), (("--threshold", 0.1), 0.1)):
        rows = read_csv(run("predict", "m", source, *flags).out)
        assert list(rows[0])[:2] == ["prediction", "probability"]
        assert all((row["prediction"] == "c1") == (float(row["probability_c1"]) >= threshold) for row in rows)
    assert any(0.1 < float(row["probability"]) < 0.5 for row in rows)


def test_lags_follow_on_from_the_rows_that_were_fitted(run):
    y = [0.0]
    for row in plane(60):
        y.append(0.5 * y[-1] + row["a"])
    rows = [{"a": row["a"], "y": it} for row, it in zip(plane(60), y[1:], strict=True)]
    Path("a.jsonl").write_bytes(b"\n".join(map(message, rows[:50])))
    run("fit", "a.jsonl", "--feature", "lag(y, 1)", "--out", "m.npz")
    later = table("b.csv", "a level", *(row.values() for row in rows[50:]))
    assert predicted(run, "m.npz", later, "--target", "level") == pytest.approx(y[51:])
    assert predicted(run, "m.npz", "a.jsonl")[1:] == pytest.approx(y[2:51])


def test_the_wild_files_are_read_and_fitted(run, public_data):
    for facts in json.loads((public_data / "wild" / "index.json").read_text()):
        path, index = public_data / "wild" / facts["file"], facts.get("target_index0")
        flags = ["--missing", "-200"] * ("target_mean_if_minus200_kept" in facts)
        found = run("preview", path, *flags, "--json").json
        target = facts["target"] if index is None else found["target"] or list(found["columns"])[index]
        column = found["columns"][target]
        assert (found["rows"], column["missing"]) == (facts["rows"], facts["target_missing"]), path
        assert column["mean"] == pytest.approx(facts["target_mean"])
        fitted = run("fit", path, "--target", target, *flags, "--json").json
        assert (fitted["rows"], fitted["rejected"]) == (facts["rows"] - facts["target_missing"], 0)
