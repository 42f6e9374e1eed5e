"""Older files whose state must be moved: long levels, and labels that wait in a run or a batch job."""

import json
from pathlib import Path

import pytest

from stream_learn import load
from stream_learn.pipeline.summary import summarise
from stream_learn.runs import upgrade
from stream_learn.runs.find import runs_at
from tests.support import feed, mixed
from tests.upgrade.record import answers, rows

STORED = Path(__file__).with_name("stored")
EXPECTED = {
    name: said for path in STORED.glob("*.json") for name, said in json.loads(path.read_text()).items()
}


@pytest.mark.parametrize("name", sorted(EXPECTED))
def test_it_answers_as_it_did(name):
    assert answers(STORED / name) == pytest.approx(EXPECTED[name], rel=1e-7)


@pytest.mark.parametrize("name", sorted(it for it in EXPECTED if "ols" not in it))
def test_it_goes_on_with_every_waiting_row_and_no_new_slot(name):
    [run] = runs_at(STORED / name, allow_pickle=False)
    slots, waiting = len(run.engine.encoder.slots), run.engine.waiting.get("waiting", 0)
    assert run.engine.rows + waiting == 300
    feed(run, rows(300, 400))
    assert run.engine.rows + run.engine.waiting.get("waiting", 0) == 400
    assert run.engine.rows > 390 and len(run.engine.encoder.slots) == slots


def test_ols_no_longer_gives_a_new_key_the_intercept_of_the_first():
    """It was fitted with `--by k` on `shops` of `test_ols_by_key.py`."""
    model = load(STORED / "2-keys-ols.npz")
    said = [model.predict_one({"k": key, "a": 1}) for key in ("p", "q", "r", "new")]
    assert said == pytest.approx([12, 22, 62, 32], abs=0.05)


def test_a_challenger_keeps_its_mistakes_and_gathers_log_losses_from_the_upgrade_on(monkeypatch):
    def with_a_challenger(manifest, *rest, real=upgrade.snapshot):
        manifest["state"]["scores"]["joined"] = {"svm": {"blend": [0.0, 0.0]}}
        real(manifest, *rest)

    monkeypatch.setattr(upgrade, "snapshot", with_a_challenger)
    [run] = runs_at(STORED.parents[1] / "released" / "version2" / "classes", allow_pickle=False)
    before = summarise([run])
    assert before["challengers"]["svm"]["error_rate"] == pytest.approx(
        1 - before["scores"]["svm"]["accuracy"]
    )
    feed(run, [row | {"kind": before["classes"][0]} for row in mixed(50)])
    after = summarise([run.copy()])
    old, new = (it["scores"]["svm"] for it in (before, after))
    since = (new["log_loss"] * new["rows"] - old["log_loss"] * old["rows"]) / (new["rows"] - old["rows"])
    assert after["challengers"]["svm"]["log_loss"] == pytest.approx(since)
