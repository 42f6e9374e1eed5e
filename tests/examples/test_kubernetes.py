"""The Kubernetes manifest: valid, and its containers answer their own probes."""

import socket
from contextlib import suppress
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml

from tests.daemon.running import fill
from tests.support import free_port, line, until

RESOURCES = list(yaml.safe_load_all((Path(__file__).parents[2] / "kubernetes.yaml").read_text()))


@pytest.mark.parametrize("resource", RESOURCES, ids=lambda it: it["kind"])
def test_it_follows_the_schema(resource):
    kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(
            resource | {"spec": {"typo": 1}}, kubernetes_validate.latest_version(), strict=True
        )


def passes(probe, port):
    with suppress(OSError, httpx.TransportError):
        if "tcpSocket" in probe:
            return socket.create_connection(("127.0.0.1", port)).close() is None
        return httpx.get(f"http://127.0.0.1:{port}{probe['httpGet']['path']}", trust_env=False).is_success


def test_its_containers_become_ready(topic, bucket, spawn):
    local = {
        "kafka://kafka:9092/demand": fill(topic, line(200)),
        "s3://models/demand": bucket,
        "0.0.0.0": "127.0.0.1",
    }
    probes = []
    for resource in (it for it in RESOURCES if it["kind"] == "Deployment"):
        [container], port = resource["spec"]["template"]["spec"]["containers"], free_port()
        own = local | {str(container["ports"][0]["containerPort"]): port}
        spawn(*(own.get(it, it) for it in container["args"][1:]))
        probes += [(container[kind], port) for kind in ("readinessProbe", "livenessProbe")]
    until(lambda: all(passes(*probe) for probe in probes))
