import pytest

from tools.fuzz import TARGETS, fuzz


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_gives_a_result_or_a_clear_error(target):
    assert fuzz(target, lambda tried: tried < 60, seed=0) == (60, {})
