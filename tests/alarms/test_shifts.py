"""The watch on inputs, and drift events on errors that have a cycle."""

import logging

import numpy as np
import pandas as pd
import pytest

from stream_learn import learn
from stream_learn.alarms.shifts import BLOCK_ROWS
from stream_learn.alarms.tracks import LASTING
from stream_learn.alarms.watch import _sampled
from stream_learn.web.report import compare
from tests.alarms.plant import in_pieces, learnt, plant, times, whole_state

ROWS, AT = 9000, 6000


def labelled(rows=ROWS, **how):
    frame = plant(rows, **how)
    return frame.assign(y=3 * frame["temperature"] + 0.1 * frame["pressure"])


def shifts(frame, **options):
    return learnt(frame, model="lms", **options).engine.watch.events


CHANGES = {
    "units": ("temperature", "level", lambda cells: 1.8 * cells + 32),
    "noise": ("pressure", "spread", lambda cells: 50 + 3 * (cells - 50)),
    "stuck": ("pressure", "spread", lambda cells: 50.0),
    "gaps": ("speed", "missing", lambda cells: cells.where(cells.index % 3 == 0)),
    "gone": ("mode", "missing", lambda cells: None),
    "levels": ("mode", "mix", lambda cells: cells.where(cells != "idle", "IDLE")),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_without_labels_is_one_event_within_300_rows(name):
    column, change, changed = CHANGES[name]
    frame = labelled()
    frame.loc[AT - 500 :, "y"] = np.nan
    frame.loc[AT:, column] = changed(frame[column][AT:])
    [event] = shifts(frame, time="at")
    assert (event["column"], event["change"]) == (column, change)
    assert AT < event["row"] <= AT + 300


def test_what_it_was_and_is_are_the_means_of_the_sampled_rows():
    frame = labelled()
    frame.loc[AT:, "pressure"] += 10
    [event] = shifts(frame)
    sampled = frame["pressure"][_sampled(0, event["row"])]
    first = -(-event["row"] // BLOCK_ROWS) - LASTING
    assert event["was"] == pytest.approx(sampled[sampled.index < AT].mean(), abs=0.05)  # less stray blocks
    assert event["is"] == pytest.approx(sampled[sampled.index >= (first + 1) * BLOCK_ROWS].mean(), rel=1e-12)


def test_a_small_shift_is_noticed_later_and_a_burst_never():
    frame = labelled(40_000)
    frame.loc[20_000:, "pressure"] += 0.6
    frame.loc[10_000:10_100, "speed"] = 1e9
    assert [(event["column"], event["row"] > 20_000) for event in shifts(frame)] == [("pressure", True)]


@pytest.mark.parametrize("a_day", [24, 288, 1440, 86_400])
def test_a_daily_cycle_is_no_shift(a_day):
    random, days = np.random.default_rng(0), np.arange(200_000)[:, None] / a_day
    cycles = np.sin(2 * np.pi * (days + random.random(8))) * [0, 0.5, 1, 2, 3, 5, 10, 20]
    assert shifts(pd.DataFrame(cycles + random.normal(size=cycles.shape), columns=[*"abcdefgy"])) == []


def test_a_weekend_is_no_shift_and_without_times_only_its_first_is():
    frame = labelled(60_000, a_day=1440)
    frame["pressure"] -= 20 * (frame.index // 1440 % 7 >= 5)
    assert shifts(frame, time="at") == []
    assert [event["row"] // 1440 for event in shifts(frame.drop(columns="at"))] == [5, 7]


def test_a_change_of_units_is_not_taken_for_the_first_weekend():
    frame, saturday = labelled(9000, a_day=1440), 5 * 1440
    frame.loc[saturday:, "temperature"] = 1.8 * frame["temperature"] + 32
    [event] = shifts(frame, time="at")
    assert saturday < event["row"] <= saturday + 300


def test_a_cycle_of_many_sharp_steps_soon_falls_quiet():
    rows = np.arange(40_000)
    frame = pd.DataFrame({"shift": np.array([*"abcde"])[rows // 1500 % 5], "y": rows / 7})
    assert max(event["row"] for event in shifts(frame)) < 10 * 1500


def test_a_fault_and_its_repair_hide_no_smaller_one():
    frame = labelled(12_000)
    frame.loc[3000:6000, "pressure"] += 50
    frame.loc[9000:, "pressure"] += 20
    assert [event["row"] // 3000 for event in shifts(frame)] == [1, 2, 3]


def test_the_columns_that_are_watched_are_the_first_whatever_the_batches():
    late = {f"c{k}": pd.Series(k if k % 2 else "on", range(300 - 5 * k, 400)) for k in range(50)}
    frame, options = (
        pd.DataFrame(late).assign(y=0.5),
        {"model": "lms", "max_features": 16, "task": "regression"},
    )
    frame = frame.sort_index().reset_index(drop=True)
    whole = learnt(frame, **options)
    assert sorted(whole.engine.watch.dump()[0]["numbers"]) == sorted(f"c{k}" for k in range(19, 50, 2))
    assert whole_state(in_pieces(frame, 37, **options)) == whole_state(whole)


def test_rare_flags_gaps_and_heavy_tails_are_no_shifts():
    random, rows = np.random.default_rng(0), 200_000
    columns = {f"flag{share}": 1.0 * (random.random(rows) < share) for share in (0.002, 0.02, 0.1)}
    columns["gaps"] = np.where(random.random(rows) < 0.03, np.nan, 1.0)
    columns["tail"], columns["y"] = np.exp(2 * random.normal(size=rows)), np.arange(rows) / 7
    columns["city"] = np.char.add("c", random.zipf(1.5, rows).clip(0, 99).astype(str))
    assert shifts(pd.DataFrame(columns)) == []


@pytest.mark.parametrize("options", [{}, {"delay": 50}])
def test_batches_and_restarts_change_nothing(options):
    frame = labelled(3000)
    frame["late"] = frame["pressure"].where(frame.index > 700)
    frame.loc[2200:, ["late", "mode"]] = 99.0, "off"
    whole = learnt(frame, model="lms", time="at", **options)
    assert [event["column"] for event in whole.engine.watch.events] == ["late", "mode"]
    assert whole_state(in_pieces(frame, 37, model="lms", time="at", **options)) == whole_state(whole)


def test_events_are_ranked_by_their_effect_in_the_summary_the_log_and_the_report(tmp_path, caplog):
    frame = labelled(AT + 500)[["temperature", "pressure", "y"]]
    frame["y"] += np.random.default_rng(1).normal(0, 0.05, len(frame))
    frame.loc[AT:, "y"] = np.nan
    frame.loc[AT:, ["pressure", "temperature"]] += 20
    frame.to_csv(tmp_path / "plant.csv", index=False)
    with caplog.at_level(logging.WARNING):
        summary = learn(tmp_path / "plant.csv", model="lms", out=tmp_path / "run")
    found, slopes = summary["drift"], summary["weights"]["lms"]["coefficients"]
    assert [(event["column"], "model" in event) for event in found] == [
        ("temperature", False),
        ("pressure", False),
    ]
    moved = [slopes[event["column"]] * (event["is"] - event["was"]) for event in found]
    assert [event["effect"] for event in found] == pytest.approx(moved, rel=0.05)
    assert [line.split("'")[1] for line in caplog.messages if line.startswith("Shift")] == [
        "temperature",
        "pressure",
    ]
    assert compare(tmp_path / "run")["shifts"] == found
    assert "Shifted inputs" in (tmp_path / "run" / "report.html").read_text()


def noisy_afternoons(days=40):
    rows = days * 1440
    hours, noise = np.arange(rows) / 60, np.random.default_rng(0).normal(size=(2, rows))
    size = np.where((hours % 24 > 13) & (hours % 24 < 17), 3.0, 0.5)
    return pd.DataFrame({"at": times(rows, 1440), "a": noise[0], "y": noise[0] + size * noise[1]})


@pytest.mark.parametrize(
    ("options", "first"), [({"time": "at"}, 1), ({"time": "at", "delay": 30}, 1), ({}, 2)]
)
def test_a_daily_rise_of_the_error_is_drift_only_at_first_or_when_it_is_far_higher(options, first):
    frame = noisy_afternoons()
    frame.loc[30 * 1440 + 800 :, "y"] *= 20
    events = learnt(frame, model="lms", columns="a", **options).engine.board.events
    assert [event["row"] // 1440 for event in events if event["row"] < 31 * 1440] == [*range(first), 30]


def test_spells_of_weather_are_no_drift_and_a_change_among_them_is():
    random, rows = np.random.default_rng(0), np.arange(20_000)
    weather = np.interp(rows / 100, np.arange(201), random.normal(size=201))
    frame = pd.DataFrame({"a": random.normal(size=len(rows)), "y": weather + 30 * (rows >= 19_000)})
    [event] = learnt(frame, model="lms", delay=200).engine.board.events
    assert 19_000 < event["row"] < 19_100


def test_regular_rises_within_a_day_are_each_drift():
    frame = noisy_afternoons(14).assign(at=times(14 * 1440, 86_400))
    frame["y"] = frame["a"] + np.where(frame.index % 4000 < 3700, 0.1, 3.0) * frame["a"][::-1].to_numpy()
    events = learnt(frame, model="lms", time="at", columns="a").engine.board.events
    assert [event["row"] // 4000 for event in events] == [0, 1, 2, 3, 4]
