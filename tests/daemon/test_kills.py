"""A short, seeded `python -m tools.kill_test`."""

from tools.kill_test import trial


def test_kills_and_a_broker_restart_change_nothing(own_broker, tmp_path):
    result = trial(own_broker, tmp_path, kills=4, rows=300_000, seed=1)
    assert (result["differences"], result["rows"], result["kills_while_learning"]) == ([], 300_000, 4)
    assert result["rejected"] > 500
