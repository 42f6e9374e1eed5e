"""Damaged, newer, mismatched and old snapshots."""

import time
from itertools import pairwise

import numpy as np
import pytest

from stream_learn import InputError
from stream_learn.runs import files, format
from stream_learn.runs.format import Damaged, Snapshot
from stream_learn.runs.store import Store
from tests.daemon.running import drain
from tests.support import mixed, write_csv

DAY = 86_400
TINY = Snapshot({"kind": "run"}, {"weights": np.arange(3.0)})


@pytest.fixture
def source(tmp_path):
    return write_csv(tmp_path / "rows.csv", mixed(600))


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda c: c[: len(c) // 2], lambda c: flipped(c, len(c) // 2), lambda c: b""]
)
def test_a_damaged_snapshot_falls_back_to_the_one_before(source, tmp_path, caplog, damage):
    out, said = tmp_path / "run", tmp_path / "said.csv"
    whole = drain(source, out, snapshot_every=200, predictions=said)
    predictions, newest = said.read_bytes(), Store(out).paths()[-1]
    newest.write_bytes(damage(newest.read_bytes()))
    (newest.parent / ".killed-while-writing.partial").write_bytes(b"PK")
    assert drain(source, out, predictions=said) == whole
    assert said.read_bytes() == predictions
    assert f"{newest} is damaged" in caplog.text and "Falling back" in caplog.text
    assert newest.with_suffix(".damaged").exists()
    assert not list(out.rglob("*.partial"))


def test_every_flipped_bit_is_noticed(tmp_path):
    path = tmp_path / "tiny.npz"
    files.write(path, TINY)
    content = path.read_bytes()
    for at in range(len(content)):
        path.write_bytes(flipped(content, at))
        with pytest.raises(Damaged):
            files.read(path)


def test_a_newer_format_is_refused_and_left_untouched(source, tmp_path):
    drain(source, tmp_path, snapshot_every=200)
    newest = Store(tmp_path).paths()[-1]
    manifest, arrays = files.read(newest)
    files.write(newest, Snapshot(manifest | {"format_version": format.VERSION + 1}, arrays))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.npz")}
    with pytest.raises(InputError, match=f"{newest.name} has format version {format.VERSION + 1}"):
        drain(source, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.npz")} == before


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": "mlp"}, "the models were lms"),
        ({"model": "lms:rate=0.1"}, "lms had rate=auto"),
        ({"target": "a"}, "--target was y"),
        ({"ignore": "city"}, "--ignore was not set"),
        ({"skip": "1..2"}, "--skip was not set"),
    ],
)
def test_other_settings_are_refused_by_name(source, tmp_path, change, named):
    stopped = drain(source, tmp_path, model="lms", until_rows=10)
    with pytest.raises(InputError, match=named):
        drain(source, tmp_path, **change)
    assert drain(source, tmp_path, until_rows=10) == stopped


def test_keep_limits_how_far_back_snapshots_reach(source, tmp_path):
    drain(source, tmp_path, snapshot_every=100, until_rows=250)
    for path, days in zip(Store(tmp_path).paths(), (9, 3), strict=False):
        manifest, arrays = files.read(path)
        files.write(path, Snapshot(manifest | {"time": time.time() - days * DAY}, arrays))
    drain(source, tmp_path, snapshot_every=50, keep="7d")
    assert int(Store(tmp_path).paths()[0].stem) == 200
    assert (tmp_path / "origin.npz").exists()


def save_at(store, records, moment, monkeypatch):
    """Its modification time says nothing, as in a copy of a run."""
    files.write(store.snapshot_after(records), Snapshot({"time": moment}, {}))
    monkeypatch.setattr(time, "time", lambda: moment)
    store.thin(30 * DAY)


def test_thinning_keeps_few_snapshots_and_leaves_no_wide_hole(tmp_path, monkeypatch):
    store, now = Store(tmp_path), 40 * DAY
    for moment in range(0, now + 1, 1800):
        save_at(store, moment, moment, monkeypatch)
    ages = [now - int(path.stem) for path in store.paths()]
    assert len(ages) < 25
    assert 10 * DAY < ages[0] <= 30 * DAY
    assert all(older <= 3 * newer for older, newer in pairwise(ages[:-1]))


def test_a_stale_writer_does_not_cost_the_history_after_it(tmp_path, monkeypatch):
    store = Store(tmp_path)
    for moment in range(0, DAY, 600):
        save_at(store, moment, moment, monkeypatch)
    history = set(store.paths())
    save_at(store, 1, DAY - 600, monkeypatch)
    assert history <= set(store.paths())
