"""A short, seeded `python -m tools.kill_test`."""

import pytest

from tools.kill_test import trial


def test_kills_and_a_broker_restart_change_nothing(own_broker, tmp_path):
    result = trial(own_broker, tmp_path, kills=4, rows=150_000, seed=1, job="everything")
    assert (result["differences"], result["rows"], result["kills_while_learning"]) == ([], 150_000, 4)
    assert result["rejected"] > 250


@pytest.mark.servers
def test_kills_leave_no_repeat_and_no_gap_in_transactions(own_broker, tmp_path):
    result = trial(own_broker, tmp_path, kills=20, rows=100_000, seed=1, exactly_once=True)
    assert (result["differences"], result["kills_while_learning"]) == ([], 20)
    assert result["predictions"] == result["predicted_rows"] == 100_000


@pytest.mark.servers
@pytest.mark.parametrize("job", ["forecasts", "anomalies"])
def test_kills_change_nothing_in_other_jobs(own_broker, tmp_path, job):
    result = trial(own_broker, tmp_path, kills=10, rows=100_000, seed=1, job=job)
    assert (result["differences"], result["rows"], result["kills_while_learning"]) == ([], 100_000, 10)
