"""The state depends on the rows alone: not on how they travel, how they are cut, or where the run stops."""

import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_learn.commands.learn import worker
from stream_learn.commands.learn.daemon import run_daemon
from stream_learn.commands.produce.sending import produce
from stream_learn.data.frames import from_records
from stream_learn.pipeline.reading import with_head
from stream_learn.pipeline.settings import Options
from tests.broker import fresh_url, read_raw
from tests.daemon.running import drain, fill
from tests.support import mixed, write_csv

ROWS = 400
SETTINGS = {
    "regression": (0, {}),
    "three classes": (3, {}),
    "delayed": (0, {"delay": "7", "feature": "lag(y, 8)"}),
    "by key": (2, {"by": "city"}),
}


def produced(path, url, format):
    produce(str(path), url, Options.of({}), threading.Event(), format)
    return url


def outcome(summary):
    return {key: summary[key] for key in ("digest", "rows", "unlabelled", "rejected", "scores")}


@pytest.mark.parametrize("classes", [0, 3])
def test_a_file_and_every_kind_of_message_teach_the_same(broker, client, classes, tmp_path):
    rows = mixed(ROWS, classes)
    path = write_csv(tmp_path / "rows.csv", rows)
    topics = [
        fill(fresh_url(broker), rows),
        *(produced(path, fresh_url(broker), f) for f in ("json", "arrow")),
    ]
    expected = outcome(drain(path, tmp_path / "file"))
    assert expected["rows"] == sum("y" in row for row in rows)
    for number, (topic, size) in enumerate(zip(topics, (8192, 3, 50), strict=True)):
        assert outcome(drain(topic, tmp_path / str(number), batch_size=size)) == expected


@pytest.fixture(scope="module", params=SETTINGS)
def whole(request, tmp_path_factory):
    """A file, its options, and the outcome and predictions of a run that nothing interrupts."""
    classes, options = SETTINGS[request.param]
    folder = tmp_path_factory.mktemp("whole")
    path = write_csv(folder / "rows.csv", mixed(ROWS, classes))
    summary = drain(path, folder / "run", predictions=folder / "said.csv", **options)
    return path, options, outcome(summary), (folder / "said.csv").read_text()


@settings(max_examples=4)
@given(stops=st.lists(st.tuples(st.integers(1, ROWS), st.integers(1, 200)), min_size=1, max_size=4))
def test_stopping_at_any_row_with_any_batch_size_changes_nothing(whole, tmp_path_factory, stops):
    path, options, expected, said = whole
    out = tmp_path_factory.mktemp("run")
    options = options | {"predictions": out / "said.csv"}
    for row, size in sorted(stops):
        drain(path, out, until_rows=row, batch_size=size, **options)
    assert outcome(drain(path, out, **options)) == expected
    assert (out / "said.csv").read_text() == said


@pytest.mark.parametrize(("lag", "size"), [(0, 10), (390, 100)])
def test_a_slow_fetch_is_not_taken_for_an_idle_topic(lag, size):
    first, rest = (from_records(mixed(count)) for count in (10, 390))
    head, _ = with_head(iter([first, first.slice(0, 0), rest]), patient=False, lag=lambda: lag)
    assert len(head) == size


def test_a_stop_inside_a_packed_message_resumes_at_its_next_row(topic, tmp_path):
    path = write_csv(tmp_path / "rows.csv", [row for row in mixed(ROWS) if "y" in row])
    assert len(read_raw(produced(path, topic, "arrow"))) < 5
    stopped = drain(topic, tmp_path / "run", until_rows=37)
    assert stopped["position"] == {"0": {"offset": 0, "row": 37}}
    assert outcome(drain(topic, tmp_path / "run")) == outcome(drain(path, tmp_path / "file"))


def test_only_quick_steps_grow_and_that_changes_nothing(tmp_path, monkeypatch):
    def learnt(seconds):
        sizes, options = [], Options.of({"model": "lms", "batch_size": 1000, "out": tmp_path / str(seconds)})
        monkeypatch.setattr(worker, "_STEP_SECONDS", seconds)
        observers = [lambda _, step: step and sizes.append(len(step.prepared.batch))]
        return sizes, run_daemon("synthetic:linear?rows=1300", options, threading.Event(), observers)[
            "digest"
        ]

    monkeypatch.setattr(worker, "_USUAL_ROWS", 200)
    (slow, digest), (quick, same) = learnt(0), learnt(10**6)
    assert (slow, quick, same) == ([200] * 6 + [100], [200, 1000, 100], digest)
