"""How every kafka-python client connects."""

from typing import Any

from stream_learn.streams.kafka import patches
from stream_learn.streams.kafka.diagnosis import tls_context
from stream_learn.streams.kafka.options import ClientOptions, Role


def python_config(servers: str, options: ClientOptions, role: Role) -> dict[str, Any]:
    """The arguments of a consumer, producer or admin client."""
    tls = tls_context(options) if options.tls else None
    own = {"bootstrap_servers": servers.split(","), "ssl_context": tls}
    return options.for_python(role) | own | patches.client_arguments()
