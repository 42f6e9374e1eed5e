"""`--task anomaly`: what it notices, for how long, and its kernel's parts against plain NumPy."""

import numpy as np
import pandas as pd
import pytest

from stream_learn.alarms.anomaly import blocks, bounds, detector
from stream_learn.alarms.anomaly import normals as at
from stream_learn.base.arrays import section
from stream_learn.data.rows import Rows
from tests.alarms.plant import DAY, in_pieces, learnt, plant, run_for, steps, times, whole_state

AT = 21 * DAY + 216  # the coldest time of a Monday


def answers(frame, **options):
    run = run_for(frame, task="anomaly", time="at" if "at" in frame else None, **options)
    written = [run.engine.written(step) for step in steps(run, frame)]
    return pd.concat(
        [pd.DataFrame({name: it.to_pylist() for name, it in part.items()}) for part in written],
        ignore_index=True,
    )


def alerts(frame, since=1000, **options):
    said = answers(frame, **options)[since:]
    return list(said["column"][said["alert"]].items())


FAULTS = {
    "beyond the usual": ("pressure", 1, lambda cells: 58.0),
    "wrong for its time": ("temperature", 1, lambda cells: 23.0),
    "a small lasting shift": ("pressure", 4000, lambda cells: cells + 2.5),
    "a shift within the cycle": ("temperature", 600, lambda cells: cells + 4),
    "stuck": ("pressure", 4000, lambda cells: 50.25),
    "gone": ("pressure", 4000, lambda cells: np.nan),
    "a rare level": ("mode", 1, lambda cells: "purge"),
    "a new level that stays": ("mode", 500, lambda cells: "purge"),
    "a broken relation": ("current", 300, lambda cells: 40 - cells),
}


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_one_alert_that_blames_its_column(name):
    column, rows, changed = FAULTS[name]
    frame = plant(AT + 4000)
    frame.loc[AT : AT + rows - 1, column] = changed(frame[column][AT : AT + rows])
    [(row, blamed)] = alerts(frame)
    assert AT <= row <= AT + (15 if rows > 1 else 0)
    assert blamed in ({"speed", "current"} if column == "current" else {column})


def test_a_stuck_column_that_breaks_a_relation_is_blamed_in_the_end():
    for column, value in (("current", 20.0), ("speed", 100.0)):
        frame = plant(AT + 600)
        frame.loc[AT:, column] = value
        *earlier, (_, blamed) = alerts(frame)
        assert (blamed, len(earlier) <= 1) == (column, True)


def test_a_steady_plant_with_gaps_weekends_and_pauses_has_few_alerts():
    frame = plant(60_000, a_day=1440)
    frame["pressure"] -= 20 * (frame.index // 1440 % 7 >= 5)
    frame["speed"] = frame["speed"].mask(np.random.default_rng(1).random(len(frame)) < 0.05)
    frame = frame[frame.index % 5000 > 400].reset_index(drop=True)
    assert len(alerts(frame, since=14 * 1440)) <= 2 * 4  # each weekend's two edges


def test_a_fault_that_lasts_is_strange_for_800_rows_and_then_normal():
    frame = plant(AT + 6000).drop(columns=["at", "temperature"])
    frame.loc[AT:, "pressure"] += 20
    scores = answers(frame)["score"]
    assert scores[AT : AT + 800].min() > 0.5 > scores[AT + 2200 :].quantile(0.99)


def test_neither_a_huge_spike_nor_a_lasting_fault_deafens_it():
    frame = plant(AT + 3000)
    frame.loc[[AT, AT + 300, AT + 600], "pressure"] = 1e300, 58, 58
    frame.loc[AT + 1000 :, "pressure"] = 50.0
    frame.loc[AT + 1400, "temperature"] = 40
    assert [(row - AT) // 100 for row, _ in alerts(frame)] == [0, 3, 6, 10, 14]


@pytest.mark.parametrize("gap", [30, 100])
def test_each_of_many_spikes_is_an_alert(gap):
    frame, spikes = plant(AT + 2000), range(AT - 2000, AT + 2000, gap)
    frame.loc[spikes, "pressure"] += 10
    assert alerts(frame) == [(row, "pressure") for row in spikes]


def test_a_fault_that_comes_and_goes_is_one_alert():
    frame = plant(AT + 700)
    frame.loc[[row for row in range(AT, AT + 600) if (row - AT) % 60 < 10], "pressure"] += 10
    assert alerts(frame) == [(AT, "pressure")]


def test_endless_new_names_reach_a_cap_whatever_the_batches():
    frame = pd.DataFrame({f"c{row}": {row: 1.0} for row in range(60)}).assign(a=np.arange(60) / 7)
    whole = learnt(frame, task="anomaly", max_features=16)
    assert len(whole.engine.detector.fields) == 16
    assert whole_state(in_pieces(frame, 7, task="anomaly", max_features=16)) == whole_state(whole)


def fleet(machines, rows):
    each = [plant(rows, seed).assign(machine=f"m{seed}") for seed in range(machines)]
    for number, frame in enumerate(each):
        frame["pressure"] += 30 * number
    return pd.concat(each).sort_values("at", kind="stable").reset_index(drop=True)


def test_each_machine_has_its_own_normal():
    frame = fleet(3, 3000)
    frame.loc[7500, "pressure"] += 30  # as the next machine's
    together = answers(frame, by="machine")
    assert together.loc[7500, ["alert", "column"]].tolist() == [True, "pressure"]
    alone = answers(frame[frame["machine"] == "m0"].drop(columns="machine"))
    assert together["score"][::3].tolist() == alone["score"].tolist()


def test_a_key_that_takes_another_s_place_starts_anew():
    frame = pd.concat([plant(1500, seed).assign(machine=f"m{seed}") for seed in range(2)], ignore_index=True)
    frame.loc[1500:, "pressure"] += 30
    assert answers(frame, by="machine", max_keys=1)["score"][2000:].median() > 0.1
    assert "pressure" not in dict(alerts(frame, by="machine", max_keys=1)).values()


def test_keys_beyond_the_memory_share_one_normal(monkeypatch):
    monkeypatch.setattr(detector, "MOST_BYTES", 120_000)
    frame = fleet(6, 100)
    run = run_for(frame, task="anomaly", by="machine")
    [step] = steps(run, frame)
    assert run.snapshot().arrays["detector/keys"]["rows"].tolist() == [400, 100, 100]
    assert "no room for more keys" in "".join(run.engine.warnings(step))


@pytest.mark.parametrize("options", [{}, {"by": "machine", "max_keys": 3, "alert_rate": 0.02}])
def test_batches_and_restarts_change_nothing(options):
    frame = fleet(3, 1000)
    frame["late"], frame["kind"] = (
        frame["speed"].where(frame.index > 700),
        "k" + (frame.index // 200).astype(str),
    )
    frame.loc[1800:, "machine"] = frame["machine"].replace("m1", "m7")
    frame.loc[2500, "pressure"] = 500
    whole = learnt(frame, task="anomaly", **options)
    assert whole.engine.alert_count
    assert whole_state(in_pieces(frame, 37, task="anomaly", **options)) == whole_state(whole)


def arrays_of(frame, **options):
    return section(learnt(frame, task="anomaly", **options).snapshot().arrays, "detector")


def test_the_bounds_are_those_that_five_of_the_latest_blocks_reach():
    cells = np.sin(np.arange(9000) / 7) + np.random.default_rng(0).normal(0, 0.1, 9000)
    arrays = arrays_of(pd.DataFrame({"a": cells}))
    view, end = arrays["views"][0, 0, at.VALUE, :, 0], len(cells) - arrays["keys"]["block_rows"][0]
    latest = (cells - cells[0])[end - at.KEPT * blocks.BLOCK_ROWS : end].reshape(at.KEPT, -1)
    youth = 1 + bounds._YOUTH / view[at.BLOCKS]
    assert view[at.CENTRE] + view[at.ABOVE] / youth == pytest.approx(np.sort(latest.max(axis=1))[-5])
    assert view[at.CENTRE] - view[at.BELOW] / youth == pytest.approx(np.sort(latest.min(axis=1))[4])


@pytest.mark.parametrize("missing", [[], [2]])
def test_a_relation_s_error_is_that_of_least_squares(missing):
    random = np.random.default_rng(0)
    cells = random.normal(size=(33, 6)) + random.normal(size=(33, 1))
    frame = pd.DataFrame(cells, columns=[*"abcdef"])
    found = learnt(frame[:32], task="anomaly").engine.detector
    row = Rows(
        np.zeros(1),
        np.zeros(1),
        {name: frame[name][32:].to_numpy() for name in frame.columns.delete(missing)},
    )
    found.ask(row, stored := found.stored(fresh=False), in_turn=False)

    def predicted(column, known):
        others = np.column_stack([np.ones(33), cells[:, known]])
        return others[32] @ np.linalg.lstsq(others[:32], cells[:32, column])[0]

    for column in missing:
        cells[32, column] = predicted(column, np.delete(range(6), missing))
    errors = [cells[32, column] - predicted(column, np.delete(range(6), column)) for column in range(6)]
    assert stored.sight.values[:, at.RELATION].ravel()[:6] == pytest.approx(errors, abs=1e-4)


def test_an_hour_s_usual_value_is_its_mean_over_the_days():
    cells = np.random.default_rng(0).normal(size=(4, 24)) + np.arange(24)
    profile = arrays_of(pd.DataFrame({"at": times(97, 24), "a": [*cells.ravel(), 0]}), time="at")["profiles"]
    assert profile[0, 0, :24, at.USUAL, 0] + cells[0, 0] == pytest.approx(cells.mean(axis=0))
