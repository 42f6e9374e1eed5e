"""Data frames as the source of `learn` and `fit`."""

import json
import shutil
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_learn import InputError, Producer, compare, explain, fit, forecast, learn, load
from tests.comparison.comparing import QUICK_GMDH
from tests.forecasting.made_up import shops
from tests.support import cli, mixed


def sales(rows=300):
    """pandas' own types, with gaps."""
    frame, at = pd.DataFrame(mixed(rows)), np.arange(rows)
    frame["city"] = frame["city"].astype("category")
    frame["count"] = pd.Series(at % 7, dtype="Int64").mask(at % 11 == 0)
    frame["member"] = pd.Series(at % 3 == 0, dtype="boolean").mask(at % 13 == 0)
    frame["channel"] = pd.Series(np.where(at % 2, "web", "shop"), dtype="string").mask(at % 17 == 0)
    frame["at"] = pd.date_range("2026-03-20", periods=rows, freq="5h", tz="Europe/Oslo")
    frame["day"] = [date(2026, 1, 1 + i % 28) for i in range(rows)]
    return frame


@pytest.fixture
def digest(tmp_path_factory):
    def of(source, **options):
        return learn(source, **{"model": "lms", "out": tmp_path_factory.mktemp("run")} | options)["digest"]

    return of


def test_every_kind_of_frame_is_learnt_as_its_file_is(tmp_path, digest):
    frame = sales()
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_parquet(tmp_path / "rows.parquet")
    table, polars = pa.table(frame), pl.from_pandas(frame)
    chunked = pa.Table.from_batches(table.to_batches(70))
    frames = [
        frame,
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype(object),
        polars,
        polars.lazy(),
    ]
    frames += [table, chunked, table.to_batches()[0], chunked.to_reader()]
    expected = digest(tmp_path / "rows.csv")
    assert [digest(it) for it in (tmp_path / "rows.parquet", *frames)] == [expected] * (1 + len(frames))
    assert digest(frame[:-1]) != expected
    assert len({fit(it)["formula"] for it in (frame, polars, tmp_path / "rows.csv")}) == 1


def test_mixed_objects_and_names_that_are_no_text(tmp_path, digest):
    cells = [1, 2.5, "3", None, Decimal("4.25"), pd.NA, "oops", np.float64(6), pd.NaT, np.nan] * 20
    frame = pd.DataFrame({0: cells, 2.5: ["a", 1, True, None] * 50, "y": np.arange(200.0) % 10})
    frame[7] = pd.Categorical([1, "a", 2.5, None] * 50)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    assert digest(frame) == digest(tmp_path / "rows.csv", header="yes")
    objects = pl.DataFrame([pl.Series("a", cells, pl.Object), pl.Series("y", frame["y"])])
    assert digest(objects) == digest(frame[[0, "y"]].rename(columns={0: "a"}))
    numbered = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)))
    assert fit(numbered, target=0)["formula"] == fit(numbered.rename(columns=str), target="0")["formula"]


def test_the_bins_of_cut_are_named_as_in_a_file(tmp_path):
    size = np.arange(120) % 10  # of which 9 is in no bin
    frame = pd.DataFrame({"bin": pd.cut(size, [-1, 4, 8]), "y": np.digitize(size, [5, 9]) * 3.25})
    learn(frame, model="lms", out=tmp_path)
    assert load(tmp_path).predict_many(frame[5:6]) == load(tmp_path).predict_one({"bin": "(4, 8]"})
    assert load(tmp_path).predict_one({"bin": "(4, 8]"}) == pytest.approx(3.25, abs=0.1)
    assert load(tmp_path).predict_one({"bin": "(-1, 4]"}) == pytest.approx(0, abs=0.1)


def test_categories_that_are_read_as_amounts_are_named(digest, caplog):
    frame = sales().assign(zone=pd.Categorical(np.arange(300) % 20 * 100))
    digest(frame, categorical="zone")
    assert "as categories" not in caplog.text
    digest(frame)
    assert "The frame has zone as categories, but" in caplog.text


def test_columns_may_be_given_as_a_frame_lists_them(digest):
    frame = sales()
    expected = digest(frame, columns="a,b")
    for columns in (frame[["a", "b"]].columns, np.array(["a", "b"]), {"b", "a"}):
        assert digest(frame, columns=columns, batch_size=np.int64(200)) == expected


def test_an_index_counts_if_it_has_a_name_or_holds_times(tmp_path, digest):
    frame = sales()
    plain = digest(frame)
    assert digest(frame.set_axis(np.arange(300)[::-1])) == plain
    assert digest(frame.set_index(["at", "channel"])) == digest(frame.set_index("at", drop=False)) == plain
    unnamed = frame.set_index("at").rename_axis(None)
    unnamed.to_parquet(tmp_path / "rows.parquet")
    assert digest(unnamed) == digest(tmp_path / "rows.parquet") != digest(frame.drop(columns="at"))


def test_a_longer_frame_resumes_and_other_rows_are_refused(tmp_path, digest):
    first = sales().assign(whole=1)
    longer = pd.concat([first, sales(100).assign(whole=0.5, new=2.0)], ignore_index=True)
    run = {"model": "lms", "out": tmp_path / "run"}
    assert learn(first, **run)["digest"] == learn(pl.from_pandas(first), **run)["digest"]
    kept = (tmp_path / "run/frame.parquet").read_bytes()
    changed = [first.assign(a=first["a"].mask(first.index == 200, 0)), first.assign(channel="web")]
    for other in (*changed, first[:-1], first[::-1], first.drop(columns="b"), longer[1:]):
        with pytest.raises(InputError, match="does not begin with the 300 rows"):
            learn(other, **run)
    assert (tmp_path / "run/frame.parquet").read_bytes() == kept
    assert learn(longer, **run)["digest"] == digest(longer)
    assert len(pq.read_table(tmp_path / "run/frame.parquet")) == 400


def test_from_goes_on_where_the_run_stood_or_else_with_all_rows(tmp_path, digest):
    frame = sales()
    digest(frame[:200], out=tmp_path)
    assert digest(frame, from_=tmp_path) == digest(frame[200:], from_=tmp_path) == digest(frame)


def test_a_run_goes_live_on_a_topic(tmp_path, digest, topic):
    frame = sales()
    digest(frame[:200], out=tmp_path)
    with Producer(topic) as producer:
        producer.send_many(frame[200:].drop(columns="y"), frame["y"][200:])
    assert digest(topic, from_=tmp_path, until_end=True) == digest(frame)


def test_a_run_that_has_moved_is_compared_from_its_copy_of_the_columns_in_use(tmp_path):
    frame = sales().assign(email="someone@example.com", order=np.arange(300), w=2.0, spare=1.0)
    options = {"model": "lms", "id": "order", "weight": "w", "by": "channel", "time": "at", "delay": 3}
    options |= {"columns": "a,city", "feature": ["a*b", 'mean(y, "2d", by=member)']}
    learn(frame, out=tmp_path / "run", **options)
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    assert {"email", "spare"}.isdisjoint(pq.read_schema(moved / "frame.parquet").names)
    assert compare(moved, model=QUICK_GMDH)["replay_exact"]
    (moved / "frame.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="pass the run's data frame to learn"):
        compare(moved)
    learn(frame, out=moved)
    assert explain(moved, "0:250")["features"]


@pytest.mark.servers
def test_the_command_line_compares_it_as_it_does_the_file(tmp_path):
    sales().to_parquet(tmp_path / "rows.parquet")
    learn(tmp_path / "rows.parquet", out=tmp_path / "file")
    learn(sales(), out=tmp_path / "run")
    result = json.loads(cli("compare", tmp_path / "run", "--json").stdout)
    assert result["replay_exact"] and result["scores"] == compare(tmp_path / "file")["scores"]


@pytest.mark.servers
def test_a_run_in_a_bucket_keeps_its_copy_there(bucket, digest):
    digest(sales()[:200], out=bucket)
    assert digest(sales(), out=bucket) == digest(sales())
    assert compare(bucket, model=QUICK_GMDH)["replay_exact"]


@pytest.mark.servers
def test_forecasts_from_a_frame(tmp_path, digest):
    frame, options = shops(60), {"time": "at", "by": "k", "horizon": 3, "model": None}
    frame.to_parquet(tmp_path / "rows.parquet")
    expected = digest(tmp_path / "rows.parquet", out=tmp_path / "file", **options)
    assert digest(frame.set_index("at"), out=tmp_path / "run", **options) == expected
    future = shops(63)[len(frame) :].drop(columns="y")
    assert forecast(tmp_path / "run", future.set_index("at")) == forecast(tmp_path / "file", future)
    assert compare(tmp_path / "run")["scores"] == compare(tmp_path / "file")["scores"]


def test_a_loaded_model_reads_the_index_that_it_learnt(tmp_path):
    frame = sales()
    learn(frame.set_index("channel"), model="lms", out=tmp_path)
    said = load(tmp_path).predict_many
    assert said(frame.set_index("channel")).tolist() == said(pl.from_pandas(frame).lazy()).tolist()
    assert said(frame).tolist() != said(frame.drop(columns="channel")).tolist()


def test_rows_and_joined_tables_may_each_be_a_frame(tmp_path, digest):
    frame, cities = sales(), pd.DataFrame({"city": [f"city{i}" for i in range(7)], "size": np.arange(7) % 3})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    cities.to_csv(tmp_path / "cities.csv", index=False)
    of_file, run = {"city": tmp_path / "cities.csv"}, tmp_path / "run"
    expected = digest(tmp_path / "rows.csv", join=of_file)
    assert digest(frame, join=of_file) == expected != digest(frame)
    digest(frame[:200], join={"city": cities.set_index("city")}, out=run)
    assert digest(frame, join={"city": cities}, out=run) == expected
    assert explain(run, "0:250")["features"]["size"] == int(frame["city"][250][-1]) % 3
    with pytest.raises(InputError, match="--join was"):
        digest(frame, join={"city": cities.assign(size=1)}, out=run)
    assert digest(frame, join={"city": cities.assign(size=1)}, from_=run)
    with pytest.raises(InputError, match="Pass it in join="):
        digest(frame, time="at", from_=run)


@pytest.mark.parametrize(
    "source", [np.eye(3), [{"y": 1}], pd.Series([1.0]), pl.Series([1.0]), None], ids=type
)
def test_what_is_no_frame_is_named(tmp_path, source):
    with pytest.raises(InputError, match=f"Arrow frame, not this {type(source).__name__}"):
        learn(source, out=tmp_path)


def test_what_needs_a_topic_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="--group needs a Kafka topic as the source, and the data frame is"):
        learn(sales(), group="all", out=tmp_path)
