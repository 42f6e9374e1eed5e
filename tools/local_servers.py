"""The real servers that stand beside Kafka, on loopback: a schema registry, OAuth, PostgreSQL and Debezium.

They need Java 17+ and Maven, and PostgreSQL's programs on the PATH.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from tools.local_kafka import HOST, JAVA, START_SECONDS, BrokerError, fetched, free_ports, run


@contextmanager
def serving(command: Sequence[object], port: int, folder: Path, **how: Any) -> Iterator[None]:
    """Run a server from when it listens until the block ends."""
    log = folder / "server.log"
    with (
        log.open("wb") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, cwd=folder, **how) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BrokerError(f"A server did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.1)
            yield
        finally:
            process.send_signal(signal.SIGKILL if command[0] == "java" else signal.SIGINT)


def _listens(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex((HOST, port)) == 0


@contextmanager
def registry(port: int | None = None) -> Iterator[str]:
    """The URL of Apicurio's Confluent-compatible API."""
    port = port or free_ports(1)[0]
    with tempfile.TemporaryDirectory(prefix="local-registry-") as name:
        with tarfile.open(next(fetched("registry").iterdir())) as archive:
            archive.extractall(name, filter="data")
        listening = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={port}"]
        with serving([*JAVA, *listening, "-jar", next(Path(name).glob("*-runner.jar"))], port, Path(name)):
            yield f"http://{HOST}:{port}/apis/ccompat/v7"


@contextmanager
def oauth(seconds: int) -> Iterator[str]:
    """The URL of an issuer whose tokens last so long. It trusts any client, and a scope is the audience."""
    (port,) = free_ports(1)
    mappings = [
        {"requestParam": "scope", "match": scope, "claims": {"sub": "learner", "aud": [scope]}}
        for scope in ("kafka", "elsewhere")
    ]
    tokens = [{"issuerId": "default", "tokenExpiry": seconds, "requestMappings": mappings}]
    settings = {
        "SERVER_HOSTNAME": HOST,
        "SERVER_PORT": str(port),
        "JSON_CONFIG": json.dumps({"tokenCallbacks": tokens}),
    }
    command = [
        *JAVA,
        "-cp",
        fetched("oauth") / "*",
        "no.nav.security.mock.oauth2.StandaloneMockOAuth2ServerKt",
    ]
    with (
        tempfile.TemporaryDirectory(prefix="local-oauth-") as name,
        serving(command, port, Path(name), env=os.environ | settings),
    ):
        yield f"http://{HOST}:{port}/default"


class Database(NamedTuple):
    port: int

    def execute(self, sql: str) -> None:
        run("psql", "-X", "-h", HOST, "-p", self.port, "-U", "postgres", "-v", "ON_ERROR_STOP=1", "-c", sql)


@contextmanager
def postgres() -> Iterator[Database]:
    """An empty database with logical replication."""
    (port,), user = free_ports(1), "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="local-postgres-") as name:
        shutil.chown(name, user or os.geteuid())
        subprocess.run(
            ["initdb", "-U", "postgres", "--no-locale", "-E", "UTF8", "data"],
            cwd=name,
            user=user,
            check=True,
            capture_output=True,
        )
        command = ["postgres", "-D", "data", "-h", HOST, "-p", port, "-k", name, "-c", "wal_level=logical"]
        with serving(command, port, Path(name), user=user):
            while "ready to accept" not in Path(name, "server.log").read_text():
                time.sleep(0.1)
            yield Database(port)


@contextmanager
def debezium(broker: str, database: Database, connectors: Mapping[str, Mapping[str, str]]) -> Iterator[None]:
    """Kafka Connect, with a connector for each topic prefix, which has those further settings."""
    (port,) = free_ports(1)
    with tempfile.TemporaryDirectory(prefix="local-debezium-") as name:
        settings = {
            "worker": {
                "bootstrap.servers": broker,
                "listeners": f"http://{HOST}:{port}",
                "key.converter": "org.apache.kafka.connect.json.JsonConverter",
                "value.converter": "org.apache.kafka.connect.json.JsonConverter",
                "offset.storage.file.filename": "offsets",
                "plugin.discovery": "service_load",
            }
        }
        for prefix, more in connectors.items():
            settings[prefix] = {
                "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                "plugin.name": "pgoutput",
                "database.hostname": HOST,
                "database.port": str(database.port),
                **dict.fromkeys(("database.user", "database.password", "database.dbname"), "postgres"),
                **dict.fromkeys(("name", "topic.prefix", "slot.name", "publication.name"), prefix),
                **more,
            }
        for file, values in settings.items():
            Path(name, file).write_text("".join(f"{key}={value}\n" for key, value in values.items()))
        command = [*JAVA, "-cp", fetched("debezium") / "*", "org.apache.kafka.connect.cli.ConnectStandalone"]
        with serving([*command, *settings], port, Path(name)):
            yield


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a schema registry until Ctrl-C.")
    parser.add_argument("--port", type=int, default=8081)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), registry(parser.parse_args().port) as url:
        print(f"A schema registry is ready at {url}. Ctrl-C stops it and deletes its schemas.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
