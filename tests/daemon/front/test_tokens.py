"""Tokens and certificates."""

import shutil
import ssl
import subprocess

import pytest

from harness.daemons import running_daemon, wait_for
from streamda.daemon.access import check_addresses, tls_context
from streamda.daemon.settings import Settings
from streamda.wire import keys
from tests.daemon.front.web import HTTP, INFER, call, inference


def test_a_token_has_the_rights_of_its_key_file(streamda, tmp_path, model_path, shifted):
    streamda("keygen", "daemon")
    assert "Bearer $(cat keys/gate.token)" in streamda("keygen", "gate", "--token").out
    streamda("keygen", "admin", "--token", "--operator")
    streamda("keygen", "porter", "--token", "--labeller")
    streamda("keygen", "other", "--token", "--stream", "gate", "--source", "other")
    folder = tmp_path / "keys"
    tokens = {path.stem: path.read_text().strip() for path in folder.glob("*.token")}
    assert (folder / "gate.token").stat().st_mode & 0o077 == 0
    assert tokens["gate"] not in (folder / "gate.key").read_text()

    def status(token, stream="gate", path=INFER):
        body = inference(stream, shifted.rows[:1]) if path == INFER else None
        return call(daemon, path, body, {"Authorization": f"Bearer {token}"}).status

    with running_daemon(model_path, *HTTP, "--keys", folder, "--insecure") as daemon:
        allowed = {
            name: (status(x), status(x, "lobby"), status(x, path="/v2/models/source"))
            for name, x in tokens.items()
        }
        assert allowed == {
            "gate": (200, 403, 200),
            "admin": (200, 200, 200),
            "porter": (403, 403, 200),
            "other": (403, 403, 403),
        }
        for wrong in "", "ü", keys.read(folder / "admin.key").public_key:
            assert status(wrong) == status(wrong, path="/v2") == 401
        assert call(daemon, body=inference("gate", shifted.rows[:1])).status == 401
        assert call(daemon, "/v2/health/ready").status == 200
        (folder / "gate.key").unlink()
        wait_for(lambda: status(tokens["gate"]) == 401)
        assert not any(token in daemon.log for token in tokens.values())


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "localhost.example.com"])
def test_an_address_beyond_loopback_needs_keys_and_a_certificate(host, tmp_path):
    """The addresses are only judged as text."""
    address, certificate = f"{host}:8000", tmp_path / "certificate.pem"
    with pytest.raises(ValueError, match="--keys"):
        check_addresses(Settings(http=address, http_tls_cert=certificate))
    for local in "127.0.0.1", "::1", "localhost":
        check_addresses(Settings(http=f"{local}:8000"))
    check_addresses(Settings(http=address, keys=tmp_path, http_tls_cert=certificate))
    with pytest.raises(ValueError, match="--http-tls-cert"):
        check_addresses(Settings(http=address, keys=tmp_path))
    check_addresses(Settings(http=address, keys=tmp_path, insecure=True))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_certificate_encrypts_the_traffic(tmp_path, model_path, shifted):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=streamda -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    for wrong in (certificate, None), (key, certificate), (tmp_path / "missing", key):
        with pytest.raises(ValueError, match="cannot use the certificate"):
            tls_context(Settings(http_tls_cert=wrong[0], http_tls_key=wrong[1]))
    flags = "--http-tls-cert", certificate, "--http-tls-key", key
    with running_daemon(model_path, *HTTP, *flags) as daemon:
        assert daemon.http_url.startswith("https://")
        with pytest.raises(ConnectionError):
            call(daemon, "/v2")
        trusting = ssl.create_default_context(cafile=certificate)
        assert call(daemon, body=inference("gate", shifted.rows[:1]), tls=trusting).status == 200
