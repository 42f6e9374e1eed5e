"""`--label-time`: a file's backtest of two topics."""

from datetime import UTC, datetime

import numpy as np
import pytest

from stream_learn import InputError, Producer, compare, learn, load
from tests.broker import fresh_url, read_raw
from tests.daemon.running import drain
from tests.support import feed, new_run, read_csv, state, write_csv

RANDOM = np.random.default_rng(0)
ROWS = [
    {
        "a": a,
        "k": f"k{i % 7 + i // 300}",
        "at": 1.7e9 + 10 * i,
        "known": 1.7e9 + 10 * i + int(40 * abs(y + 9)) + 0.5 + i / 2000,
        "y": y,
    }
    for i, (a, noise) in enumerate(RANDOM.normal(size=(900, 2)).tolist())
    for y in [2 * a + noise]
]
FLAGS = {"time": "at", "label_time": "known", "columns": "a"}


@pytest.mark.parametrize(
    "more", [{}, {"label_wait": "6m"}, {"label_wait": "6m", "default_label": 5}, {"max_waiting": 30}]
)
def test_it_predicts_what_two_topics_would(more, topic, broker, tmp_path):
    with Producer(topic) as rows, Producer(labels := fresh_url(broker)) as late:
        for i, row in enumerate(ROWS):
            rows.send({"a": row["a"]}, id=i, time=row["at"])
        for i, row in sorted(enumerate(ROWS), key=lambda it: it[1]["known"]):
            late.send_label(i, row["y"], time=row["known"])
    live = drain(topic, tmp_path / "live", labels=labels, predictions=tmp_path / "live.csv", **more)
    source = write_csv(tmp_path / "rows.csv", ROWS)
    filed = learn(source, out=tmp_path / "filed", predictions=tmp_path / "filed.csv", **FLAGS, **more)
    said = (
        [row["blend"] for row in read_csv((tmp_path / f"{name}.csv").read_text())]
        for name in ("live", "filed")
    )
    assert next(said) == next(said)
    assert (filed["rows"], filed["scores"]) == (live["rows"], live["scores"])


@pytest.mark.parametrize(
    "more", [{}, {"label_wait": "6m", "default_label": 5}, {"by": "k", "max_keys": 5, "feature": "lag(a, 1)"}]
)
def test_batches_and_restarts_change_nothing(more, monkeypatch):
    monkeypatch.setattr("stream_learn.engine.waiting.held.ALL_RECALLED", 20)
    whole, pieces = (new_run(ROWS, **FLAGS, **more) for _ in range(2))
    feed(whole, ROWS)
    for start in range(0, 900, 130):
        feed(pieces, ROWS[start : start + 130], 1 + start // 20)
        pieces = pieces.copy()
    np.testing.assert_equal(state(pieces), state(whole))


def test_it_works_with_compare_from_and_load(tmp_path):
    source = write_csv(tmp_path / "rows.csv", ROWS)
    whole = learn(source, out=tmp_path / "whole", time="at", label_time="known")
    assert (whole["rows"], "known" in whole["weights"]["lms"]["coefficients"]) == (900, False)
    assert compare(tmp_path / "whole")["replay_exact"]
    learn(source, out=tmp_path / "half", time="at", label_time="known", until_rows=400)
    assert learn(source, out=tmp_path / "rest", from_=tmp_path / "half")["digest"] == whole["digest"]
    assert load(tmp_path / "whole").predict_one(ROWS[-1]) == pytest.approx(2 * ROWS[-1]["a"], abs=0.6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"time": None}, "--time"),
        ({"label_time": "nope"}, "no column 'nope' for --label-time"),
        ({"label_time": "k"}, "holds no times"),
        ({"label_time": "at"}, "a column of its own"),
        ({"delay": 3}, "--delay imitates late labels"),
        ({"feature": "lag(y, 1)"}, "before its --label-time"),
    ],
)
def test_what_cannot_work_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        new_run(ROWS, **FLAGS | change)


def test_a_backfill_without_times_is_explained(topic, broker, tmp_path, caplog):
    with Producer(topic) as rows, Producer(labels := fresh_url(broker)) as late:
        for i, row in enumerate(ROWS):
            rows.send({"a": row["a"]}, id=i, time=1.7e9)
            late.send_label(i, row["y"], time=1.71e9)
    assert drain(topic, tmp_path, labels=labels)["scores"]["blend"]["rmse"] is None
    assert "If rows were backfilled" in caplog.text
    with pytest.raises(InputError, match="If rows were backfilled"):
        compare(tmp_path)


@pytest.mark.parametrize("format", ["json", "arrow"])
def test_a_record_gets_the_time_that_it_is_sent_with(format, topic, client):
    times = [
        86_400.25,
        "1970-01-03T01:00:00+01:00",
        datetime(1970, 1, 4),
        datetime(1970, 1, 5, tzinfo=UTC),
        np.datetime64("1970-01-06"),
        1.7e15,
    ]
    with Producer(topic, format=format) as producer:
        for time in times:
            producer.send({"a": 1}, 2, time=time)
        for bad in (1e30, -1, "soon", float("nan")):
            with pytest.raises(InputError, match=r"time= takes|is not a time"):
                producer.send({"a": 1}, 2, time=bad)
    assert [it.timestamp for it in read_raw(topic)] == [
        86_400_250,
        *(86_400_000 * day for day in (2, 3, 4, 5)),
        1.7e12,
    ]
