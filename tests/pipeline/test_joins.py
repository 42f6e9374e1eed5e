"""`--join` with files, and the table's history against a naive one."""

import random

import numpy as np
import pyarrow as pa
import pytest

from stream_learn import InputError, compare, explain, fit, learn, load
from stream_learn.features.joins import table, versions
from stream_learn.features.joins.versions import VersionLayer, Versions
from stream_learn.runs.find import runs_at
from tests.comparison.comparing import predictions
from tests.support import read_csv, sampled, state, write_csv

START = 1_700_000_000
SHOPS = [{"shop": f"s{i}", "size": i * i % 11, "region": "ns"[i % 2], "a": 10 - i} for i in range(10)]


def sales(count, first=0):
    draw = random.Random(first)
    return [
        {"at": START + 60 * i, "shop": f"s{draw.randrange(11)}", "a": draw.random()}
        for i in range(first, first + count)
    ]


def by_hand(rows, shops):
    """With the label, and with what the join should add."""
    labelled, joined = [], []
    for row in rows:
        earlier = [it for it in shops if it["shop"] == row["shop"] and it.get("at", 0) <= row["at"]]
        shop = max(reversed(earlier), key=lambda it: it.get("at", 0), default={})
        labelled.append(row | {"y": row["a"] + 3 * shop.get("size", 0) + 0.5})
        added = {"size": shop.get("size"), "region": shop.get("region"), "shop.a": shop.get("a")}
        joined.append(labelled[-1] | added)
    return labelled, joined


def dated():
    return [
        it | {"at": START + 6000 * day - 1, "size": it["size"] + day} for day in (2, 0, 1) for it in SHOPS
    ]


@pytest.mark.parametrize("compares", sampled([False, True], 2))
@pytest.mark.parametrize("shops", [dated(), [*SHOPS, SHOPS[0] | {"size": 7}]], ids=["dated", "latest"])
def test_every_command_gives_what_it_would_for_rows_joined_by_hand(tmp_path, shops, compares):
    rows, joined = by_hand(sales(400), shops)
    join = f"shop={write_csv(tmp_path / 'shops.csv', shops)}"
    same = {"time": "at", "feature": ["a*size", 'mean(size, "1h", by=region)']}
    results = []
    for name, content, more in (("own", rows, {"join": join}), ("hand", joined, {})):
        source, run = write_csv(tmp_path / f"{name}.csv", content[:300]), tmp_path / name
        new = write_csv(tmp_path / "new.csv", content[300:])
        summary = learn(source, out=run, model="rls", **same, **more)
        fitted = fit(source, out=tmp_path / "ols.npz", **same, **more)
        asked = {column: value for column, value in content[300].items() if column != "y"}
        results.append(
            [
                summary["digest"],
                fitted["coefficients"],
                compares and (compare(run)["scores"], predictions(load(run / "batch/ols.npz"), new)),
                [predictions(load(it), new) for it in (run, tmp_path / "ols.npz")],
                load(run).predict_one(asked),
                explain(run, 250)["features"],
            ]
        )
        if more:
            lacked = {"shop": sum(row["shop"] == "s10" for row in rows[:300])}
            assert summary["missing_keys"] == fitted["missing_keys"] == lacked
    assert results[0] == results[1]


def test_a_run_is_the_same_across_stops_and_keeps_its_table(tmp_path, caplog):
    source = write_csv(tmp_path / "rows.csv", by_hand(sales(300), dated())[0])
    options = {"join": f"shop={write_csv(tmp_path / 'shops.csv', dated())}", "time": "at", "model": "lms"}
    learn(source, out=tmp_path / "whole", delay=5, **options)
    learn(source, out=tmp_path / "cut", delay=5, until_rows=70, batch_size=7, **options)
    write_csv(tmp_path / "shops.csv", SHOPS)
    learn(source, out=tmp_path / "cut", until_rows=150, **options)
    assert "keeps the table as it was" in caplog.text
    (tmp_path / "shops.csv").unlink()
    learn(source, out=tmp_path / "cut")
    whole, cut = (runs_at(tmp_path / it, allow_pickle=False)[0] for it in ("whole", "cut"))
    assert state(whole) == state(cut)


def test_appended_rows_are_read_and_from_takes_another_table_or_none(tmp_path):
    source, shops = write_csv(tmp_path / "rows.csv", by_hand(sales(2500), SHOPS)[0]), tmp_path / "shops.csv"

    def added(run):
        found = load(tmp_path / run).explain_one({"shop": "s3"})
        assert "size" not in found.get("missing_fields", ())
        return found.get("features", {}), found.get("missing_keys")

    learn(source, out=tmp_path / "plain", model="lms", until_rows=2200)
    write_csv(shops, SHOPS[:3])
    learn(source, out=tmp_path / "a", from_=tmp_path / "plain", join=f"shop={shops}", until_rows=2300)
    assert added("a")[1] == {"shop": "s3"}
    write_csv(shops, SHOPS)
    learn(source, out=tmp_path / "a", until_rows=2400)
    assert added("a") == ({"size": 9, "region": "s", "shop.a": 7}, None)
    write_csv(shops, [{"shop": "s3", "size": 1}])
    learn(source, out=tmp_path / "b", from_=tmp_path / "a", join=f"shop={shops}")
    assert added("b") == ({"size": 1}, None)
    learn(source, out=tmp_path / "c", from_=tmp_path / "a", join="")
    assert load(tmp_path / "c").schema.kinds().keys() == {"a", "at", "shop"}


def test_a_table_is_read_in_its_own_spelling_and_never_gives_the_label_or_the_id(tmp_path):
    rows = [{"id": i, "shop": 7 if i < 150 else 8, "y": i % 3 + 0.5} for i in range(200)]
    (tmp_path / "shops.csv").write_text("Shop;size;y;id;region\n8;1,5;4;9;n\n9;2.000,5;5;9;s\n")
    regions = write_csv(tmp_path / "regions.csv", [{"region": "n", "tax": 0.25}])
    joins, said = [f"shop={tmp_path / 'shops.csv'}", f"region={regions}"], tmp_path / "said.csv"
    source = write_csv(tmp_path / "rows.csv", rows + rows[-1:])
    options = {"id": "id", "feature": "size*tax", "model": "lms", "predictions": said}
    assert learn(source, out=tmp_path / "run", join=joins, **options)["repeated"] == 1
    assert [(int(it["id"]), float(it["y"])) for it in read_csv(said.read_text())] == [
        (it["id"], it["y"]) for it in rows
    ]
    expected = {"size": 1.5, "shop.y": 4, "shop.id": "9", "size*tax": 0.375}
    assert explain(tmp_path / "run", 199)["features"].items() > expected.items()


def test_a_join_that_cannot_work_is_refused_by_name(tmp_path, monkeypatch):
    source, shops = write_csv(tmp_path / "rows.csv", by_hand(sales(50), SHOPS)[0]), tmp_path / "shops.csv"
    write_csv(shops, SHOPS)
    for join, words in [
        (str(shops), "COL=SOURCE"),
        (f"store={shops}", "no column 'store' for --join"),
        (f"at={shops}", "has no column 'at'"),
        (f"y={shops}", "the target"),
        ("shop=nowhere.csv", "no file"),
        ("shop=synthetic:linear", "a file or a topic"),
    ]:
        with pytest.raises(InputError, match=words):
            learn(source, out=tmp_path / "run", join=join, model="lms")
    learn(source, out=tmp_path / "run", join=f"shop={shops}", model="lms")
    with pytest.raises(InputError, match="--join goes by"):
        predictions(load(tmp_path / "run"), write_csv(tmp_path / "new.csv", [{"a": 1, "at": START}]))
    monkeypatch.setattr(table, "MOST_BYTES", 100)
    with pytest.raises(InputError, match="is over"):
        fit(source, join=f"shop={shops}")


@pytest.mark.parametrize("horizon", [-np.inf, 20])
def test_versions_are_found_as_a_naive_table_finds_them(horizon, monkeypatch):
    monkeypatch.setattr(versions, "_FEW", 50)
    draw, kept, whole = np.random.default_rng(0), Versions(), Versions()
    keys, times = draw.integers(20, size=600).astype(np.uint64), draw.integers(40, size=600).astype(float)
    times[300:] += 20
    every = VersionLayer(keys, np.sort(times), draw.random(600) < 0.2, {"n": pa.array(np.arange(600))})
    whole.add(every, -np.inf)
    for part in np.split(np.arange(600), np.unique(draw.integers(1, 600, size=40))):
        kept.add(every.only(part), horizon)
    asked = [(key, time) for key in range(21) for time in range(int(max(horizon, -1)), 62)]
    expected = []
    for key, time in asked:
        last = max((i for i in range(600) if keys[i] == key and every.times[i] <= time), default=None)
        expected.append(None if last is None or every.deleted[last] else last)
    for table_ in (kept, Versions(kept.dump())):
        held, cells = table_.find(
            *(np.array(asked)[:, i].astype(kind) for i, kind in enumerate(("u8", "f8")))
        )
        assert (cells["n"].to_pylist(), held.tolist()) == (expected, [it is not None for it in expected])
    assert len(kept) < len(whole) if horizon > 0 else kept.dump().tobytes() == whole.dump().tobytes()
