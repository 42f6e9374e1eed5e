"""A password reaches no file, log or error."""

import io
import zipfile

from stream_learn import compare
from stream_learn.pipeline.settings import Options
from tests.broker import fresh_url, read_raw, send_raw
from tests.daemon.running import drain, fill
from tests.support import cli, line


def contents(folder):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        yield path.read_bytes()
        if path.suffix == ".npz":
            yield zipfile.ZipFile(io.BytesIO(path.read_bytes())).read("manifest.npy").replace(b"\0", b"")


def test_a_secured_run_stores_and_says_no_password(own_broker, tmp_path, caplog):
    caplog.set_level("DEBUG")
    plain = [fresh_url(own_broker.address) for _ in range(3)]
    send_raw(fill(plain[0], line(200)), [b"{"])
    source, said, letters = (
        url.replace(own_broker.address, own_broker.addresses["SASL_SSL"]) for url in plain
    )
    login = {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": own_broker.certificate,
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": own_broker.username,
        "sasl.password": own_broker.password,
    }
    summary = drain(source, tmp_path, kafka_option=login, predictions=said, dead_letters=letters)
    result = compare(tmp_path, kafka_option=login)
    records = read_raw(plain[1]) + read_raw(plain[2])
    assert (summary["rows"], len(records), result["replay_exact"]) == (200, 201, True)
    assert own_broker.password not in f"{summary}{result}{records}{caplog.text}"
    assert not any(own_broker.password.encode() in content for content in contents(tmp_path))


def test_a_wrong_password_in_a_settings_file_is_named_and_not_repeated(own_broker, tmp_path):
    (tmp_path / "learn.toml").write_text(
        f'source = "kafka://{own_broker.addresses["SASL_PLAINTEXT"]}/rows"\n[kafka_option]\n'
        'security.protocol = "SASL_PLAINTEXT"\nsasl.username = "learner"\nsasl.password = "hunter2"\n'
    )
    done = cli("learn", "--config", "learn.toml", status=2, cwd=tmp_path)
    assert "refused the login" in done.stderr
    assert "hunter2" not in done.stderr + done.stdout


def test_options_show_no_password_among_the_locals_of_a_traceback():
    assert "hunter2" not in repr(Options.of({"kafka_option": {"sasl.password": "hunter2"}}))
