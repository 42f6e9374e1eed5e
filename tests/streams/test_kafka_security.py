"""Addresses, options, TLS and SASL."""

import logging
import socket
import ssl
import time
import traceback

import pytest

from stream_learn.base.errors import InputError
from stream_learn.streams.kafka.address import Address
from stream_learn.streams.kafka.options import ClientOptions, parse_options
from stream_learn.streams.kafka.sink import TopicSink
from stream_learn.streams.kafka.source import KafkaSource
from tests.broker import fresh_url
from tests.streams.topics import pairs, read
from tools.local_kafka import HOST

SECRET = "correct-horse"


def login(broker, protocol, mechanism="PLAIN"):
    return {
        "security.protocol": protocol,
        "ssl.ca.location": str(broker.certificate),
        "sasl.mechanism": mechanism,
        "sasl.username": broker.username,
        "sasl.password": broker.password,
    }


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", ""),
        ("SASL_PLAINTEXT", "PLAIN"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
    ],
)
def test_secured_listeners_carry_rows_and_log_no_secret(own_broker, client, protocol, mechanism, caplog):
    caplog.set_level(logging.DEBUG, "stream_learn")
    url, options = fresh_url(own_broker.addresses[protocol]), login(own_broker, protocol, mechanism)
    with TopicSink(url, options) as sink:
        sink.send(pairs([1, 2]))
    assert read(url, options=options)[0] == [1, 2]
    assert own_broker.password not in caplog.text


@pytest.mark.parametrize(
    ("listener", "changes", "message"),
    [
        ("SASL_PLAINTEXT", {"sasl.password": SECRET}, "refused the login"),
        ("SASL_SSL", {"sasl.password": SECRET, "sasl.mechanism": "SCRAM-SHA-256"}, "refused the login"),
        ("SSL", {"ssl.ca.location": ""}, "not trusted"),
        ("SSL", {"ssl.ca.location": __file__}, "TLS files cannot be loaded"),
        ("SSL", {"security.protocol": "PLAINTEXT"}, "expects TLS"),
        ("PLAINTEXT", {"security.protocol": "SSL"}, "does not answer in TLS"),
        ("PLAINTEXT", {"security.protocol": "SASL_PLAINTEXT"}, "SASL"),
        ("SASL_PLAINTEXT", {"security.protocol": "PLAINTEXT"}, "SASL login"),
    ],
)
def test_a_wrong_setting_gives_one_clear_message(own_broker, listener, changes, message, capfd):
    options = login(own_broker, listener) | changes | {"socket.connection.setup.timeout.ms": "2000"}
    with pytest.raises(InputError, match=message) as caught:
        KafkaSource(fresh_url(own_broker.addresses[listener]), options)
    assert options["sasl.password"] not in "".join(traceback.format_exception(caught.value))
    assert capfd.readouterr().err == ""


def test_a_refusal_is_heard_though_the_broker_has_hung_up_since(own_broker, monkeypatch):
    receive = ssl.SSLSocket.recv
    monkeypatch.setattr(ssl.SSLSocket, "recv", lambda *arguments: time.sleep(0.15) or receive(*arguments))
    options = login(own_broker, "SASL_SSL") | {"sasl.password": SECRET}
    with pytest.raises(InputError, match="refused the login"):
        KafkaSource(fresh_url(own_broker.addresses["SASL_SSL"]), options)


@pytest.mark.parametrize("connect", [KafkaSource, TopicSink])
def test_an_unreachable_broker_is_named(connect):
    with socket.socket() as deaf:  # holds a port, and does not listen on it
        deaf.bind((HOST, 0))
        server = f"{HOST}:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match=f"Cannot reach Kafka at {server}"):
            connect(fresh_url(server), {"socket.connection.setup.timeout.ms": "300"})


@pytest.mark.parametrize(
    "url",
    [
        f"kafka://ada:{SECRET}@host:9092/topic",
        f"kafka://host/topic?password={SECRET}",
        f"kafka://ada:{SECRET}/topic",
        "kafka://host:9092",
        "kafka:///topic",
        "kafka://host:99999/topic",
        "kafka://host/..",
        "host:9092/topic",
    ],
)
def test_a_bad_url_is_refused_without_an_echo(url):
    with pytest.raises(InputError) as caught:
        Address.parse(url)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (SECRET, "KEY=VALUE"),
        (f"sasl.pasword={SECRET}", "Did you mean sasl.password"),
        (f"sasl.password:{SECRET}==", "no Kafka option"),
        (f"sasl.password {SECRET}==", "no Kafka option"),
        ("enable.auto.commit=true", "no Kafka option"),
        (f"linger.ms={SECRET}", "whole number"),
        (f"sasl.mechanism={SECRET}", "must be one of"),
        (f"ssl.key.location={SECRET}", "PEM file"),
        ("security.protocol=sasl_ssl", "needs the Kafka options sasl.username"),
    ],
)
def test_a_bad_option_is_refused_without_its_value(item, message):
    with pytest.raises(InputError, match=message) as caught:
        ClientOptions(parse_options([item]))
    assert SECRET not in str(caught.value)


def test_flags_win_over_the_environment_in_any_spelling(monkeypatch):
    monkeypatch.setenv("STREAM_LEARN_KAFKA_SASL_PASSWORD", SECRET)
    monkeypatch.setenv("STREAM_LEARN_KAFKA_LINGER_MS", "7")
    options = ClientOptions({"linger_ms": "9", "fetch.max.wait.ms": "20", "session.timeout.ms": "3000"})
    assert options.for_python("writer")["linger_ms"] == 9
    assert options.for_python("writer")["sasl_plain_password"] == SECRET
    assert options.for_confluent("reader")["fetch.wait.max.ms"] == 20
    assert "session.timeout.ms" not in options.for_confluent("reader")
    assert SECRET not in repr(options)
