import subprocess
import sys
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest

from stream_learn.base.errors import InputError
from stream_learn.streams.open import open_source
from stream_learn.streams.synthetic import GENERATORS


def frame(address, start=None, stop=None):
    batches = open_source(f"synthetic:{address}").batches(start or {}, stop)
    return pa.concat_tables(pa.table(batch.columns) for batch in batches).to_pandas()


def least_squares(rows):
    x = np.column_stack([np.ones(len(rows)), rows.filter(regex=r"^x\d")])
    weights = np.linalg.lstsq(x, rows.y)[0]
    return weights, np.std(rows.y - x @ weights)


@pytest.mark.parametrize("name", GENERATORS)
def test_a_row_depends_only_on_the_address_and_its_number(name):
    whole = frame(f"{name}?rows=20000&seed=3&drift=9000")
    part = frame(f"{name}?rows=inf&seed=3&drift=9000", {0: (8000, 0)}, {0: (17000, 0)})
    assert len(whole) == 20_000
    assert part.equals(whole[8000:17000].reset_index(drop=True))
    assert not whole[:100].equals(frame(f"{name}?rows=100&seed=4"))
    steady = frame(f"{name}?rows=20000&seed=3")
    assert whole[:9000].equals(steady[:9000])
    assert not whole.y[9000:].equals(steady.y[9000:])


def test_an_endless_generator_starts_anywhere():
    batches = open_source("synthetic:xor?rows=0").batches({0: (10**15 + 1, 0)})
    assert next(batches).places.offset[0] == 10**15 + 1
    assert len(list(islice(batches, 3))) == 3


def test_the_concepts_are_the_documented_ones():
    weights, noise = least_squares(frame("linear?rows=5000&features=3&noise=0.5"))
    assert (len(weights), weights[0], noise) == pytest.approx((4, 1, 0.5), abs=0.03)
    r = frame("friedman?rows=100&noise=0")
    assert np.allclose(r.y, 10 * np.sin(np.pi * r.x1 * r.x2) + 20 * (r.x3 - 0.5) ** 2 + 10 * r.x4 + 5 * r.x5)
    r = frame("xor?rows=5000&noise=0.1")
    assert np.mean(r.y != (r.x1 * r.x2 < 0)) == pytest.approx(0.1, abs=0.015)


def test_clicks_are_rare_and_depend_on_skewed_ids():
    rows = frame("clicks?rows=400000")
    assert rows.y.mean() == pytest.approx(0.005, rel=0.1)
    assert rows.ad.nunique() > 80_000
    common = rows.groupby("ad").y.agg(["mean", "size"]).query("size > 2000")
    assert common["mean"].max() > 5 * common["mean"].min()


def test_each_device_of_a_fleet_is_linear_down_to_the_noise():
    rows = frame("fleet?rows=20000&devices=20")
    assert np.mean([least_squares(own)[1] for _, own in rows.groupby("device")]) == pytest.approx(
        0.25, abs=0.01
    )
    assert least_squares(rows)[1] > 0.35


@pytest.mark.parametrize(
    "address",
    ["sine", "xor?row=5", "xor?rows=-1", "xor?rows=nan", "xor?seed=a", "friedman?features=2", "xor?rows"],
)
def test_a_bad_address_is_refused(address):
    with pytest.raises(InputError):
        open_source(f"synthetic:{address}")


def test_no_kafka_client_is_imported_until_a_topic_is_opened():
    program = """
import sys
from stream_learn.streams import open, producer
from stream_learn.streams.kafka import address, options
open.open_source("synthetic:xor")
assert not {"kafka", "confluent_kafka"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
