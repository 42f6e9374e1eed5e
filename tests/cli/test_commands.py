"""`demo`, `learn --config`, `inspect` and `preview`."""

import re
from pathlib import Path

import pytest

from tests.comparison.comparing import QUICK_GMDH, plane
from tests.support import line, mixed, write_csv


def test_the_demo_ends_with_its_reports_and_is_the_same_through_kafka(run, broker):
    through_kafka = run("demo", "--kafka", broker, "--json").json
    assert [it["task"] for it in through_kafka.values()] == ["classification", "regression"]
    assert all(it["replay_exact"] and it["source"].startswith("kafka://") for it in through_kafka.values())
    output = run("demo")  # in the same folder
    assert all(it["verdict"]["text"] in output.out for it in through_kafka.values())
    assert Path(output.out.splitlines()[-1].removeprefix("Report: ")).is_file()
    assert not re.search("round|Warning", output.err)


def test_the_demo_removes_no_folder_that_it_did_not_make(run):
    (precious := Path("mine/phishing")).mkdir(parents=True)
    assert "no demo made it" in run("demo", "--out", "mine", status=2).err
    assert precious.exists()


def test_a_config_file_stands_for_flags_and_flags_win(run):
    write_csv(Path("rows.csv"), [row | {"n": i} for i, row in enumerate(plane(200))])
    Path("a.toml").write_text(
        'source = "rows.csv"\nmodel = ["lms:rate=0.1", "rls"]\nignore = ["n"]\nuntil-rows = 150\n'
        "json = true\n"
    )
    flags = ["--model", "lms:rate=0.1", "--model", "rls", "--ignore", "n", "--until-rows", 150, "--json"]
    assert (
        run("learn", "--config", "a.toml").json["digest"]
        == run("learn", "rows.csv", "--out", "b", *flags).json["digest"]
    )
    overruled = run("learn", "--config", "a.toml", "--out", "c", "--model", "lms", "--until-rows", 20).json
    assert (overruled["rows"], list(overruled["weights"])) == (20, ["lms"])


def test_the_json_of_learn_inspect_and_compare_has_the_promised_shape(run):
    write_csv(Path("rows.csv"), mixed(300))
    learnt, inspected = run("learn", "rows.csv", "--json").json, run("inspect", "runs/rows", "--json").json
    for key in ("task", "rows", "unlabelled", "rejected", "digest", "scores", "weights"):
        assert learnt[key] == inspected[key]
    assert learnt["rows"] + learnt["unlabelled"] == 300
    assert learnt["scores"]["baseline_last"].keys() == {"rmse", "mae", "rows"}
    assert "city=city0" in learnt["weights"]["lms"]["coefficients"]
    compared = run("compare", "runs/rows", "--model", QUICK_GMDH, "--json").json
    assert compared["train_rows"] + compared["test_rows"] == learnt["rows"]
    assert {"lms", "lms_frozen", "ols", "gmdh", "baseline_mean"} <= compared["scores"].keys()
    printed = run("compare", "runs/rows", "--model", QUICK_GMDH).out
    assert re.search(r"^weight +lms +ols$", printed, re.MULTILINE)
    assert printed.startswith(compared["verdict"]["text"])
    assert printed.endswith(f"Report: {compared['report']}\n")


def test_a_figure_that_does_not_exist_is_null(run):
    write_csv(Path("one.csv"), [{"a": 1, "y": "on"}])
    assert run("learn", "one.csv", "--json").json["scores"]["logistic"]["accuracy"] is None
    assert run("inspect", "runs/one", "--json").json["rows"] == 1
    assert re.search(r"^logistic +- ", run("inspect", "runs/one").out, re.MULTILINE)
    write_csv(Path("one.csv"), line(2)[1:])
    assert run("fit", "one.csv", "--json").json["noise"] is None


def test_inspect_ranks_weights_by_their_effect_and_says_how_full_the_table_is(run):
    rows = [
        {"wide": 1e6 * row["a"], "narrow": 1e-6 * row["b"], "user": f"u{i % 50}", "y": row["y"]}
        for i, row in enumerate(plane(1000))
    ]
    run("learn", write_csv(Path("rows.csv"), rows), "--max-features", 20, "--model", "lms")
    shown, table = (
        run("inspect", "runs/rows", "--top", 2).out,
        run("inspect", "runs/rows", "--json").json["table"],
    )
    assert re.search(r"^intercept .*\nwide .*\nnarrow .*\n17 weaker", shown, re.MULTILINE)
    assert f"20 of 20 named slots, and {table['hashed_used']} of {table['hashed_slots']:,} hashed" in shown
    assert 0 < table["hashed_used"] <= 33


def test_inspect_shows_the_weights_of_one_key(run):
    rows = [
        {"k": i % 2, "a": row["a"], "y": row["a"] * (1 + 2 * (i % 2))} for i, row in enumerate(plane(900))
    ]
    run("learn", write_csv(Path("rows.csv"), rows), "--by", "k")
    for key, slope in ((0, 1), (1, 3)):
        found = run("inspect", "runs/rows", "--key", key, "--json").json
        assert found["weights"]["lms"]["coefficients"] == pytest.approx({"a": slope}, abs=0.05)
    assert re.search("^keys +2$", run("inspect", "runs/rows").out, re.MULTILINE)
    assert "no k '7'" in run("inspect", "runs/rows", "--key", 7, status=2).err


def test_inspect_shows_the_quantiles_that_were_asked_for(run):
    run("learn", write_csv(Path("rows.csv"), line(200)), "--model", "lms", "--quantiles", "0.9,0.1")
    assert "--quantiles 0.1,0.9" in run("inspect", "runs/rows").out


def test_preview_needs_no_target(run):
    Path("a.csv").write_text("temp;city;day\n1,5;Oslo;14.03.2024\nn/a;Rome;15.03.2024\n3,5;Oslo;\n")
    found = run("preview", "a.csv", "--json").json
    assert [it["kind"] for it in found["columns"].values()] == ["number", "category", "time"]
    assert (found["rows"], found["columns"]["temp"]["missing"], found["columns"]["temp"]["mean"]) == (
        3,
        1,
        2.5,
    )
    assert re.search(r"^temp +number +1 +0 +2.5 ", run("preview", "a.csv").out, re.MULTILINE)
