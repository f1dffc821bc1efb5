"""Checking a camera's certificate against the system's CAs, the camera's CA, or a pinned copy."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import NamedTemporaryFile
from typing import Any

from streamda.pictures.cameras_file import Camera


def context_for(camera: Camera) -> ssl.SSLContext:
    """A pinned certificate is trusted whatever host it names, since cameras rarely name theirs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if trusted := camera.certificate or camera.ca:
        context.load_verify_locations(trusted)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    else:
        context.load_default_certs()
    context.check_hostname = not camera.certificate
    return context


@contextmanager
def ffmpeg_options(camera: Camera, host: str, port: int) -> Iterator[dict[str, str]]:
    """Check the certificate here, and yield options by which FFmpeg accepts only that one.

    FFmpeg says no more than "Input/output error" about a certificate, and PyAV's build of it looks
    for the system's CAs where only Red Hat keeps them.
    """
    with (
        socket.create_connection((host, port), camera.timeout) as plain,
        context_for(camera).wrap_socket(plain, server_hostname=host) as secure,
    ):
        fields: Any = secure.getpeercert()
        certificate = ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True) or b"")
    names = [
        name.replace("*", "any")
        for kind, name in (*fields.get("subjectAltName", ()), *sum(fields["subject"], ()))
        if kind in ("DNS", "IP Address", "commonName")
    ]
    with NamedTemporaryFile("w", suffix=".pem") as file:
        file.write(certificate)
        file.flush()
        yield {"tls_verify": "1", "ca_file": file.name, "verifyhost": [*names, host][0]}
