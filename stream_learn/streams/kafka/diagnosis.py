"""Why a connection failed. Clients report only that they timed out, so we try its first steps ourselves."""

import re
import socket
import ssl

from kafka import errors

from stream_learn.base.errors import InputError
from stream_learn.streams.kafka.options import ClientOptions

SECONDS = 1.5


def cause_of(error: BaseException | None) -> str:
    """One of kafka-python's errors in plain words. Its own text is full of class names and objects.

    >>> cause_of(errors.KafkaConnectionError("<node=1>")), cause_of(errors.LeaderNotAvailableError())
    ('no connection', 'leader not available')
    """
    if isinstance(error, errors.KafkaConnectionError | errors.NodeNotReadyError):
        return "no connection"
    if isinstance(error, errors.KafkaTimeoutError | errors.RequestTimedOutError | TimeoutError):
        return "no answer"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return " ".join(re.findall("[A-Z][a-z]+", type(error).__name__.removesuffix("Error"))).lower()


def tls_context(options: ClientOptions) -> ssl.SSLContext:
    """The certificates that the options name. Without `ssl.ca.location`, the system's are trusted."""
    try:
        context = ssl.create_default_context(cafile=options.get("ssl.ca.location"))
        if certificate := options.get("ssl.certificate.location"):
            password = options.get("ssl.key.password") or ""  # None would prompt for one
            context.load_cert_chain(certificate, options.get("ssl.key.location"), password)
    except OSError as error:
        raise InputError(
            f"The TLS files cannot be loaded ({error.strerror}). ssl.ca.location, ssl.certificate.location "
            "and ssl.key.location must name PEM files, and ssl.key.password must open the key."
        ) from None
    context.check_hostname = options.get("ssl.endpoint.identification.algorithm") != "none"
    return context


def diagnose(servers: str, options: ClientOptions) -> str:
    """The cause and the fix, as the first of the brokers shows them."""
    host, _, port = servers.split(",")[0].rpartition(":")
    host = host.strip("[]")
    try:
        connection = socket.create_connection((host, int(port)), SECONDS)
    except OSError as error:
        reason = error.strerror or "no answer"
        return (
            f"Cannot reach Kafka at {servers} ({reason}). Check the address, and that the broker is running."
        )
    with connection:
        handshake = _handshake(connection, host, options)
    untrusted = isinstance(handshake, ssl.SSLCertVerificationError)
    if not options.tls and (handshake is None or untrusted):
        return f"Kafka at {servers} expects TLS. Pass --kafka-option security.protocol=SSL, or SASL_SSL."
    if isinstance(handshake, ssl.SSLCertVerificationError):
        return (
            f"The certificate of Kafka at {servers} is not trusted ({handshake.verify_message.rstrip('.')}). "
            "Use a host name that it covers, and name its authority with --kafka-option ssl.ca.location=FILE."
        )
    if options.tls and handshake is not None:
        return f"{servers} does not answer in TLS. Check the port and the Kafka option security.protocol."
    return (
        f"{servers} takes the connection, but does not answer as Kafka. Check the port and the Kafka option "
        "security.protocol: the broker may want a SASL login or a client certificate."
    )


def _handshake(connection: socket.socket, host: str, options: ClientOptions) -> OSError | None:
    try:
        tls_context(options).wrap_socket(connection, server_hostname=host).close()
    except OSError as error:
        return error
    return None
