"""`serve` lets other machines in only with a token, or when told to. Nothing here binds such an address."""

import pytest

import stream_learn
from stream_learn import InputError
from stream_learn.cli import serve
from stream_learn.web import service


@pytest.fixture
def served(monkeypatch, tmp_path):
    """Runs the command up to where it would listen, and gives the host and token that it would use."""
    calls = []
    monkeypatch.delenv("STREAM_LEARN_TOKEN", raising=False)
    monkeypatch.setattr(service, "listen", lambda _, host, port, token, stop: calls.append((host, token)))

    def run(**flags):
        serve.command(str(tmp_path), **flags)
        return calls.pop()

    return run


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0", "192.0.2.7"])
def test_an_open_address_needs_a_token_or_no_token(host, served, monkeypatch):
    for token in (None, ""):
        with pytest.raises(InputError, match="--no-token"):
            served(host=host, token=token)
    assert served(host=host, no_token=True) == (host, None)
    monkeypatch.setenv("STREAM_LEARN_TOKEN", "secret")
    assert served(host=host) == (host, "secret")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "::1"])
def test_loopback_needs_neither(host, served):
    assert served(host=host) == (host, None)


def test_no_token_beside_a_token_is_refused(served):
    with pytest.raises(InputError, match="contradicts"):
        served(token="secret", no_token=True)


def test_flags_are_config_keys_and_python_arguments(served, tmp_path):
    config = tmp_path / "serve.toml"
    config.write_text('host = "0.0.0.0"\nno-token = true\n')
    assert served(config=config) == ("0.0.0.0", None)
    assert served(config=config, host="::") == ("::", None)
    with pytest.raises(InputError, match="--no-token"):
        stream_learn.serve(tmp_path, host="0.0.0.0")
    with pytest.raises(InputError, match="no option 'folow'"):
        stream_learn.serve(tmp_path, folow=False)
