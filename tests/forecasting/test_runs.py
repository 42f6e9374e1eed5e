"""A run with a horizon beside all else: restarts, `--from`, Kafka, groups, `predict` and `compare`."""

import io
import uuid

import numpy as np
import pandas as pd
import pytest

from stream_learn import InputError, compare, forecast, learn, load
from stream_learn.runs.find import runs_at
from tests.broker import create_topic, fresh_url, send_raw
from tests.daemon.running import drain
from tests.forecasting.made_up import ahead, beside_truth, days, learnt, messages, shops, waves
from tests.support import cli, state

FLAGS = {"time": "at", "by": "k", "horizon": 7}


def test_batches_and_restarts_change_no_bit(tmp_path):
    frame = shops(70, 4).sample(frac=0.9, random_state=0).sort_index()
    frame.loc[frame.index[::17], "price"] = None
    frame.loc[frame.index[::23], "y"] = None
    frame.loc[frame.index > 200, "k"] += "new"  # which take the places of the others
    how = {"max_keys": 4, "quantiles": 0.5}
    whole = learnt(tmp_path, frame, **how)
    for rows in (1, 50, 131, None):
        parts = learnt(
            tmp_path, frame if rows == 1 else None, out="parts", until_rows=rows, batch_size=7, **how
        )
    assert (parts["digest"], parts["by_step"]) == (whole["digest"], whole["by_step"])
    assert state(*runs_at(tmp_path / "parts", allow_pickle=False)) == state(
        *runs_at(tmp_path / "run", allow_pickle=False)
    )
    assert ahead(tmp_path).k.unique().tolist() == ["s0new", "s1new", "s2new", "s3new"]
    with pytest.raises(InputError, match="--horizon was 7"):
        learnt(tmp_path, None, 8)


def test_another_run_goes_on_from_it_and_may_change_its_models(tmp_path):
    frame = shops(100)
    whole = learnt(tmp_path, frame, out="whole", model="lms")
    learnt(tmp_path, frame[:400], model="lms")
    frame[400:].to_csv(rest := tmp_path / "rest.csv", index=False)
    scores = learn(rest, from_=tmp_path / "run", out=tmp_path / "on")["scores"]
    assert scores["lms"] == pytest.approx(whole["scores"]["lms"], rel=1e-9)
    changes = {"model": ["lms", "trees"], "quantiles": 0.5, "feature": "price**2"}
    learn(rest, from_=tmp_path / "run", out=tmp_path / "other", **changes)
    said = ahead(tmp_path, out="other")
    assert said.prediction.equals(ahead(tmp_path, out="whole").prediction) and said["q0.5"].notna().all()
    refused = {"--horizon was 7": {"horizon": 9}, "--delay cannot": {"delay": 3}, "drop": {"ignore": "price"}}
    for words, options in refused.items():
        with pytest.raises(InputError, match=words):
            learn(rest, from_=tmp_path / "run", out=tmp_path / "refused", **options)


def test_the_command_predict_and_load_agree(tmp_path):
    frame = shops(68)
    learnt(tmp_path, frame[:360], model="lms")
    frame[360:].drop(columns="y").to_csv(future := tmp_path / "future.csv", index=False)
    printed = pd.read_csv(io.StringIO(cli("forecast", tmp_path / "run", future, "--key", "s1").stdout))
    assert printed.columns.tolist() == ["k", "at", "step", "prediction", "lower", "upper"]
    done = cli("predict", tmp_path / "run", future)
    predicted = pd.read_csv(io.StringIO(done.stdout))[1::6].to_numpy()
    np.testing.assert_array_equal(predicted[:7], printed.iloc[:, 3:])
    assert np.isnan(predicted[7]).all() and "--horizon of 1 week" in done.stderr
    many = load(tmp_path / "run").predict_many(pd.read_csv(future)[1:42:6])
    np.testing.assert_allclose(many, printed.prediction, rtol=1e-12)
    with pytest.raises(InputError, match="no label for the k 'nobody'"):
        forecast(tmp_path / "run", key="nobody")


def test_compare_judges_the_last_rows_and_draws_the_series(tmp_path):
    learnt(tmp_path, waves(days(200)).replace({"s1": "<b>$s$</b>"}))
    result = compare(tmp_path / "run")
    assert (result["replay_exact"], result["train_rows"], result["test_rows"]) == (True, 480, 120)
    assert "below that of repeating the last season" in result["verdict"]["text"]
    assert len(result["by_step"]) == 7
    page = (tmp_path / "run/report.html").read_text()
    assert page.count("<figure") == 4 and "<b>" not in page
    with pytest.raises(InputError, match="do not forecast"):
        compare(tmp_path / "run", model="ols")


def test_a_group_goes_on_from_a_history_and_each_series_is_with_its_partition(broker, tmp_path):
    frame, topic = waves(days(127), 4), create_topic(fresh_url(broker), partitions=2)
    learnt(tmp_path, frame[:320])
    for number in (0, 1):
        send_raw(topic, messages(frame[320 + number : 480 : 2]), partition=number)
    summary = drain(topic, tmp_path / "group", group=uuid.uuid4().hex, from_=tmp_path / "run")
    assert summary["rows"] == 480 and sum(it["scores"]["blend"]["rows"] for it in summary["by_step"]) == 160
    both = beside_truth(ahead(tmp_path, out="group"), frame)
    assert (both["at"].min(), len(both)) == (pd.Timestamp("2021-05-01"), 28) and both.error.mean() < 0.07
    assert compare(tmp_path / "group")["test_rows"] == 32


def test_a_topic_gives_the_same_forecasts_as_a_file(topic, tmp_path):
    frame = waves(days(60)).round({"y": 3})
    learnt(tmp_path, frame)
    send_raw(topic, messages(frame))
    drain(topic, tmp_path / "topic", **FLAGS)
    assert forecast(tmp_path / "topic") == forecast(tmp_path / "run")
