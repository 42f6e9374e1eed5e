"""OAUTHBEARER: tokens from an endpoint or a provider, and logins to a broker that checks them."""

import base64
import time
import traceback

import pytest

from stream_learn import InputError, Producer, StreamLearnError
from stream_learn.streams.kafka.options import ClientOptions
from stream_learn.streams.kafka.source import KafkaSource
from tests.broker import fresh_url, read_raw
from tests.daemon.running import drain, fill, following, rows_saved
from tests.daemon.test_secrets import contents
from tests.registry import answering
from tests.support import free_port, line
from tools import local_servers
from tools.local_kafka import LocalKafka

SECRET, SECONDS = "correct horse", 8
BEARER = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}


def login(endpoint, scope="kafka"):
    return BEARER | {
        "sasl.oauthbearer.token.endpoint.url": endpoint,
        "sasl.oauthbearer.client.id": "learner",
        "sasl.oauthbearer.client.secret": SECRET,
        "sasl.oauthbearer.scope": scope,
    }


def test_a_token_is_shared_renewed_at_half_life_and_outlasts_an_outage(monkeypatch):
    asked, now = [], [1.7e9]

    def endpoint(path, headers, body):
        asked.append((base64.b64decode(headers["Authorization"].split()[1]), body))
        return (200, {"access_token": f"t{len(asked)}", "expires_in": 100}) if len(asked) < 3 else (503, None)

    def token_after(seconds):
        now[0] += seconds
        return ClientOptions(login(url)).tokens.token()

    monkeypatch.setattr("stream_learn.streams.kafka.tokens.time.time", lambda: now[0])
    with answering(endpoint) as url:
        assert [token_after(seconds) for seconds in (0, 49, 2, 60)] == ["t1", "t1", "t2", "t2"]
        with pytest.raises(StreamLearnError, match="not available"):
            token_after(60)
    assert asked[0] == (b"learner:correct+horse", b"grant_type=client_credentials&scope=kafka")


def test_a_provider_may_tell_its_expiry_in_milliseconds():
    options = {
        "sasl.oauthbearer.token.provider": lambda: ("t", 1.7e12),
        "sasl.oauthbearer.extensions": "a=1, b=2",
    }
    given = ClientOptions(BEARER | options).for_confluent("reader")["oauth_cb"](None)
    assert given == ("t", 1.7e9, "stream-learn", {"a": "1", "b": "2"})


def test_no_token_is_a_clear_message():
    with answering(lambda *_: (401, {"error": "invalid_client", "error_description": SECRET})) as url:
        for options, message in (
            (login(url), r"refused the login \(invalid_client\)"),
            (login(f"http://127.0.0.1:{free_port()}"), "token endpoint .* does not answer"),
            (BEARER, "needs the Kafka options"),
            (BEARER | {"sasl.oauthbearer.token.provider": lambda: {}[SECRET]}, r"gave no token \(KeyError\)"),
        ):
            with pytest.raises(InputError, match=message) as caught:
                KafkaSource(f"kafka://127.0.0.1:{free_port()}/rows", options)
            assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.fixture(scope="module")
def guarded():
    """A broker that ends a session with its token, and the endpoint whose short tokens it takes."""
    with local_servers.oauth(SECONDS) as issuer, LocalKafka(secured=True, issuer=issuer) as broker:
        yield broker, f"{issuer}/token"


def behind(broker, url):
    return url.replace(broker.address, broker.addresses["SASL_PLAINTEXT"])


@pytest.mark.servers
@pytest.mark.parametrize("more", [{}, {"exactly_once": True, "group": "pool"}], ids=["plain", "group"])
def test_a_daemon_outlives_its_tokens_and_keeps_none(guarded, client, more, tmp_path, caplog):
    caplog.set_level("DEBUG", "stream_learn")
    (broker, endpoint), (rows, said) = guarded, (fresh_url(guarded[0].address) for _ in range(2))
    options = more | {"kafka_option": login(endpoint), "predictions": behind(broker, said), "model": "lms"}
    with following(behind(broker, fill(rows, line(150))), tmp_path, **options) as wait:
        wait(lambda: rows_saved(tmp_path) == 150)
        time.sleep(2.5 * SECONDS)
        fill(rows, line(50), 150)
        wait(lambda: rows_saved(tmp_path) == 200)
    assert len(read_raw(said)) == 200 and "Waiting for it to come back" not in caplog.text
    if client != "confluent":  # whose transactions now and then stall for some seconds with such short tokens
        assert "Waiting for it" not in caplog.text
    for secret in (SECRET, "eyJ"):  # as every JWT begins
        assert secret not in f"{wait.summary}{caplog.text}"
    assert not any(SECRET.encode() in content for content in contents(tmp_path))


@pytest.mark.servers
def test_a_callers_provider_logs_in(guarded, client, tmp_path):
    class Provider:
        def token(self):
            return ClientOptions(login(guarded[1])).tokens.token()

    url, options = (
        fresh_url(guarded[0].addresses["SASL_PLAINTEXT"]),
        {"sasl_oauth_token_provider": Provider()},
    )
    with Producer(url, kafka_options=BEARER | options) as producer:
        for row in line(120):
            producer.send({"a": row["a"]}, row["y"])
    assert drain(url, tmp_path, kafka_options=BEARER | options, model="lms")["rows"] == 120


@pytest.mark.servers
def test_a_token_that_the_broker_refuses_is_no_time_out(guarded):
    url = fresh_url(guarded[0].addresses["SASL_PLAINTEXT"])
    for options in (
        login(guarded[1], "elsewhere"),
        BEARER | {"sasl.oauthbearer.token.provider": lambda: "a.b.c"},
    ):
        with pytest.raises(InputError, match=r"refused the login.*audience"):
            KafkaSource(url, options)
