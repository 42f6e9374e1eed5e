"""What the live page and `inspect` show of a young run, and of late labels."""

import pytest

from stream_learn import InputError, compare
from stream_learn.runs.store import STATUS
from tests.broker import send_raw
from tests.comparison.comparing import learnt, plane
from tests.support import cli, message
from tests.web.looking import check_readable, number, table_in
from tests.web.test_live import learning, see, try_out

SILENT = "The labels have stopped coming"


def test_losses_show_before_the_first_snapshot(page, serving, topic, tmp_path):
    send_raw(topic, map(message, plane(300)))
    page.goto(str(serving(tmp_path / "run").base_url))
    with learning(topic, out=tmp_path / "run", model="lms", snapshot_every="1h"):
        see(page, "#rows", "300")
        see(page, "#losses", "lms")
        see(page, "#notes", "The run has made no snapshot yet")
        losses = {name: number(it["overall"]) for name, it in table_in(page.locator("#losses")).items()}
        assert losses["lms best"] < 1 < losses["baseline_mean"]


def test_an_outage_of_labels_shows_after_the_run_has_stopped(page, serving, tmp_path):
    rows = []
    for i, row in enumerate(plane(2000)):
        clicked = row["a"] > 1.3 and i < 1200
        rows.append(
            {"id": i, "at": i, "a": row["a"], "y": 1 if clicked else "", "known": i + 5 if clicked else ""}
        )
    clicks = sum(row["y"] == 1 for row in rows)
    late = {"id": "id", "time": "at", "label_time": "known", "label_wait": "1m", "default_label": 0}
    run = learnt(tmp_path, [*rows[:10], rows[9], *rows[10:]], model="logistic", alert_rate=0.05, **late)
    (run / STATUS).unlink()  # or the learner is taken to be at work for some seconds more
    page.goto(str(serving(run).base_url))
    assert f"Learning was held up at the snapshot. {SILENT}" in page.inner_text("#notes")
    counts = {name: number(it["count"]) for name, it in table_in(page.locator("#outcomes")).items()}
    assert (counts["rows that met their label"], counts["rows that came again, and count once"]) == (
        clicks,
        1,
    )
    assert 700 < counts["rows dropped while the labels were silent"] < 800
    assert "set to catch 5% of recent rows" in page.inner_text("#flagged")
    assert "“1” is chosen from a probability of 0." in try_out(page, {"a": "2"}).inner_text()
    check_readable(page)

    assert SILENT in cli("inspect", run).stdout
    with pytest.raises(InputError, match=f"No held-out row has a label. {SILENT}"):
        compare(run)
