"""`--from` and `--skip`: rollback, history before a live topic, and challengers."""

from datetime import UTC, datetime

import pytest

from stream_learn import InputError, compare
from stream_learn.runs.store import Store
from tests.broker import create_topic
from tests.daemon.running import drain, fill
from tests.support import line, mixed, write_csv

ROWS = mixed(500)
POISONED = [*ROWS[:250], *({"a": 1.0, "y": -50.0} for _ in range(50)), *ROWS[250:]]
BAD_TIMES = "2023-11-14T22:17:30Z..2023-11-14T22:18:19Z"  # of the rows 250 to 299


@pytest.fixture
def clean(tmp_path):
    """The digest of a run that never met the bad stretch."""
    return drain(write_csv(tmp_path / "clean.csv", ROWS), tmp_path / "clean")["digest"]


@pytest.mark.parametrize(
    ("start", "skip"),
    [
        ("/snapshots/000000000000200.npz", "250..299"),
        ("@2023-11-14T22:17:00Z", BAD_TIMES),
        ("", "0:250..299"),
        ("", BAD_TIMES),
    ],
)
def test_a_rollback_gives_the_model_that_never_met_the_bad_stretch(topic, tmp_path, clean, start, skip):
    old, new = tmp_path / "old", tmp_path / "new"
    assert drain(fill(topic, POISONED), old, snapshot_every=100)["digest"] != clean
    options = {"from_": f"{old}{start}", "skip": skip}
    drain(topic, new, until_rows=220, **options)
    assert drain(topic, new, **options)["digest"] == clean


def test_compare_replays_a_rollback_and_states_its_head_start(topic, tmp_path):
    drain(fill(topic, line(500)), tmp_path / "old", snapshot_every=100)
    drain(topic, tmp_path / "new", from_=tmp_path / "old", skip="250..299")
    result = compare(tmp_path / "new")
    assert (result["replay_exact"], result["head_start"], result["train_rows"]) == (True, 200, 200)
    assert any("head start" in note for note in result["notes"])


def test_a_rollback_goes_by_the_clock_too(tmp_path, clean):
    source, old = write_csv(tmp_path / "rows.csv", POISONED), tmp_path / "old"
    drain(source, old, until_rows=150)
    then = datetime.now(UTC).isoformat()
    drain(source, old)
    assert drain(source, tmp_path / "new", from_=f"{old}@{then}", skip="250..299")["digest"] == clean


def test_a_snapshot_that_has_learnt_the_stretch_cannot_skip_it(tmp_path):
    source, old = write_csv(tmp_path / "rows.csv", POISONED), tmp_path / "old"
    drain(source, old)
    with pytest.raises(InputError, match=r"has already read .*250\.\.299"):
        drain(source, tmp_path / "new", from_=Store(old).paths()[-1], skip="250..299")


def test_a_second_rollback_keeps_out_the_first_stretch(tmp_path):
    source = write_csv(tmp_path / "rows.csv", POISONED)
    drain(source, tmp_path / "first", skip="250..299", snapshot_every=200)
    second = drain(source, tmp_path / "second", from_=tmp_path / "first", skip="350..359")
    assert second["digest"] == drain(source, tmp_path / "both", skip=["250..299", "350..359"])["digest"]


def test_a_skip_may_name_one_partition(topic, tmp_path):
    fill(create_topic(topic, 2), line(40), partition=[0, 1] * 20)
    assert drain(topic, tmp_path / "one", skip="1:15..99")["rows"] == 35
    assert drain(topic, tmp_path / "all", skip="15..99")["rows"] == 30


def test_history_from_a_file_and_then_a_topic_are_one_stream(topic, tmp_path, clean):
    history = [{"demand" if name == "y" else name: v for name, v in row.items()} for row in ROWS[:300]]
    drain(write_csv(tmp_path / "history.csv", history), tmp_path / "history", target="demand")
    for part in (ROWS[300:400], ROWS[400:]):
        live = drain(fill(topic, part), tmp_path / "live", from_=tmp_path / "history")
    assert live["digest"] == clean


def test_a_challenger_starts_cold_and_leaves_the_champion_as_it_was(topic, tmp_path):
    drain(fill(topic, ROWS), tmp_path / "old", model="lms", until_rows=300)
    both = drain(topic, tmp_path / "new", from_=tmp_path / "old", model=["lms", "mlp:hidden=64,name=wide"])
    alone = drain(topic, tmp_path / "old")
    assert (both["weights"]["lms"], both["scores"]["lms"]) == (
        alone["weights"]["lms"],
        alone["scores"]["lms"],
    )
    assert both["scores"]["wide"]["rmse"] < both["scores"]["baseline_last"]["rmse"]
    with pytest.raises(InputError, match="lms had rate=auto"):
        drain(topic, tmp_path / "third", from_=tmp_path / "old", model="lms:rate=0.1")
