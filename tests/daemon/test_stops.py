"""Signals, failed writes and a second process."""

import json
import resource
import signal

import pytest

from stream_learn import InputError, StreamLearnError
from stream_learn.runs.store import Store
from tests.broker import create_topic
from tests.daemon.running import drain, fill, following, rows_saved, saved
from tests.support import cli, free_port, line, mixed, read_csv, until, write_csv


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_stops_cleanly(topic, tmp_path, spawn, number):
    out, said = tmp_path / "run", tmp_path / "said.csv"
    flags = ["--out", out, "--snapshot-every", "1h", "--predictions", said, "--json"]
    process = spawn("learn", fill(topic, line(150)), *flags)
    until(lambda: said.exists() and said.read_text().count("\n") == 151)
    assert not Store(out).paths()
    process.send_signal(number)
    assert process.wait(60) == 0
    log = process.log.read_text()
    assert json.loads(log[log.index("{") :])["rows"] == rows_saved(out) == 150


def test_a_stop_before_the_columns_are_settled_saves_nothing(topic, tmp_path, caplog):
    caplog.set_level("INFO")
    with following(fill(topic, line(30)), tmp_path / "run") as wait:
        wait(lambda: "Waiting for 100 records" in caplog.text)
    assert wait.summary["rows"] == 0
    fill(topic, line(100), first=30)
    assert drain(topic, tmp_path / "run")["digest"] == drain(topic, tmp_path / "whole")["digest"]


@pytest.mark.parametrize("second", [{}, {"group": "pool"}])
def test_a_second_process_is_refused(topic, tmp_path, second):
    options = {"metrics_port": free_port(), "snapshot_every": "1h"}
    with following(fill(topic, line(100)), tmp_path, **options) as wait:
        wait((tmp_path / "status.json").exists)
        with pytest.raises(InputError, match=r"Another process is already|--group was not set"):
            drain(topic, tmp_path, **second or options)
    assert wait.summary["rows"] == 100


@pytest.mark.parametrize("culprit", ["npz", "csv"])
def test_a_full_disk_leaves_the_last_snapshot_whole(tmp_path, culprit):
    """The limit on a file's size fails a write part of the way through, as a full disk does."""
    source, out = write_csv(tmp_path / "rows.csv", mixed(2000)), tmp_path / "run"
    options = {"predictions": tmp_path / "said.csv"} if culprit == "csv" else {}
    whole = drain(source, tmp_path / "whole", predictions=tmp_path / "whole.csv")
    before = drain(source, out, until_rows=100, **options)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, usual[1]))
    try:
        with pytest.raises(StreamLearnError, match=rf"Cannot write .*\.{culprit}: File too large") as caught:
            drain(source, out, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (caught.value.exit_status, saved(out)["digest"]) == (1, before["digest"])
    assert not list(out.rglob("*.partial"))
    assert drain(source, out, **options)["digest"] == whole["digest"]
    assert not options or options["predictions"].read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_predictions_may_go_down_a_pipe(tmp_path):
    source = write_csv(tmp_path / "rows.csv", line(20))
    done = cli("learn", source, "--out", tmp_path / "run", "--predictions", "/dev/stdout")
    assert [row["offset"] for row in read_csv(done.stdout)[:20]] == list(map(str, range(20)))


def test_an_unreachable_broker_and_an_unknown_topic_each_give_one_message(topic, tmp_path):
    nowhere = f"kafka://127.0.0.1:{free_port()}/rows"
    hasty = ["--kafka-option", "socket.connection.setup.timeout.ms=500"]
    for arguments, cause in (([nowhere, *hasty], "Cannot reach Kafka"), ([topic], "There is no topic")):
        done = cli("learn", *arguments, status=2, cwd=tmp_path)
        (said,) = done.stderr.splitlines()
        assert cause in said and not done.stdout
    assert not list(tmp_path.iterdir())
    assert drain(create_topic(topic), tmp_path)["rows"] == 0
