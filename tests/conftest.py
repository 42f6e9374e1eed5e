import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.broker"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, with `streams`, `nist` and `wild` in it."""
    if not os.environ.get("STREAM_LEARN_DATA"):
        pytest.skip("STREAM_LEARN_DATA does not name the folder of public data sets")
    return Path(os.environ["STREAM_LEARN_DATA"])
