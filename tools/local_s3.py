"""A real S3 server on loopback: MinIO, from the PATH or else from conda-forge through micromamba."""

import os
import secrets
import shutil
import subprocess
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Self

from filelock import FileLock

from tools.local_kafka import HOST, START_SECONDS, cache, free_ports

BUCKET = "models"


def program() -> str:
    if found := shutil.which("minio"):
        return found
    home = cache() / "minio"
    with FileLock(home.with_suffix(".lock")):
        if not (home / "bin" / "minio").exists():
            create = ["micromamba", "create", "-y", "-q", "-p", str(home)]
            subprocess.run([*create, "-c", "conda-forge", "minio-server"], check=True, capture_output=True)
    return str(home / "bin" / "minio")


class LocalS3:
    """A server with one bucket, at `url`, that lasts until `close`. A client needs its `environment`."""

    def __init__(self) -> None:
        self._program, self._temporary = program(), tempfile.TemporaryDirectory(prefix="local-s3-")
        self._address, self.url = f"{HOST}:{free_ports(1)[0]}", f"s3://{BUCKET}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{self._address}",
            "AWS_ACCESS_KEY_ID": f"learner{secrets.token_hex(4)}",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(12),
        }
        Path(self._temporary.name, BUCKET).mkdir()
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> Self:
        settings = {
            "MINIO_ROOT_USER": self.environment["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.environment["AWS_SECRET_ACCESS_KEY"],
            **dict.fromkeys(("MINIO_BROWSER", "MINIO_UPDATE", "MINIO_CALLHOME_ENABLE"), "off"),
        }
        command = [self._program, "server", self._temporary.name, "--address", self._address, "--quiet"]
        self.process = subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), direct.open(f"http://{self._address}/minio/health/cluster"):
                return self
            time.sleep(0.1)
        self.kill()
        raise RuntimeError(f"MinIO did not start on {self._address}.")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.kill()
        self._temporary.cleanup()
