import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import COMMAND
from tools.local_s3 import LocalS3

pytest_plugins = ["tests.broker", "tests.registry"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, with `streams`, `nist` and `wild` in it."""
    if not os.environ.get("STREAM_LEARN_DATA"):
        pytest.skip("STREAM_LEARN_DATA does not name the folder of public data sets")
    return Path(os.environ["STREAM_LEARN_DATA"])


@pytest.fixture(scope="session")
def local_s3():
    if not (shutil.which("minio") or shutil.which("micromamba") or os.environ.get("CI")):
        pytest.skip("Runs in S3 are tested with MinIO. Put `minio` or `micromamba` on the PATH.")
    with LocalS3() as server:
        yield server


@pytest.fixture
def bucket(local_s3, monkeypatch):
    """A new prefix, with the variables set to reach it."""
    for name, value in local_s3.environment.items():
        monkeypatch.setenv(name, value)
    return f"{local_s3.url}/{uuid.uuid4().hex}"


@pytest.fixture
def spawn(tmp_path):
    """Starts the command in the background, with its output in `process.log`. Whatever is left is killed."""
    processes = []

    def start(*arguments):
        log = tmp_path / f"process-{len(processes)}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                [*COMMAND, *map(str, arguments)], stdout=file, stderr=subprocess.STDOUT
            )
        process.log = log
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()
