"""Checking a camera's certificate, and opening a source that FFmpeg reads by itself."""

import errno
import re
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlsplit

import av
from av.container import InputContainer

from streamda.cameras.feeds.feed import PerhapsRefused, Refused
from streamda.pictures import video
from streamda.pictures.cameras_file import Camera
from streamda.pictures.stills import Unreadable

LOGIN_BYTES = 127  # FFmpeg cuts a longer user:password short, and so sends a wrong one.

_TLS_PORTS = {"rtsps": 322, "rtmps": 443}


def tls_context(camera: Camera) -> ssl.SSLContext:
    """Return a context that trusts the camera's CA, or its pinned certificate for any host."""
    context = ssl.create_default_context(cafile=camera.certificate or camera.ca)
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    context.check_hostname = not camera.certificate
    return context


@contextmanager
def tls_options(camera: Camera, host: str, port: int) -> Iterator[dict[str, str]]:
    """Check the certificate here, and yield options by which FFmpeg accepts only that one.

    FFmpeg says no more than "Input/output error" about a certificate, and PyAV's build of it looks
    for the system's CAs where only Red Hat keeps them.
    """
    with (
        socket.create_connection((host, port), camera.timeout) as plain,
        tls_context(camera).wrap_socket(plain, server_hostname=host) as secure,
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


@contextmanager
def open_stream(camera: Camera, options: dict[str, str]) -> Iterator[InputContainer]:
    """Open an RTSP or RTMP stream."""
    url = urlsplit(camera.source)
    address = url._replace(netloc=_with_short_login(url.netloc)).geturl()
    # Left to guess, FFmpeg may read %40d in an address as a series of numbered pictures.
    form = "rtsp" if url.scheme.startswith("rtsp") else "live_flv"
    socket.getaddrinfo(url.hostname, None)  # FFmpeg calls an unknown host an "Input/output error".
    with ExitStack() as stack:
        if port := _TLS_PORTS.get(url.scheme):
            checked = tls_options(camera, str(url.hostname), url.port or port)
            options = options | stack.enter_context(checked)
        began = time.monotonic()
        try:
            container = video.open_container(address, options, format=form, timeout=camera.timeout)
        except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
            hint = ", or asks for a SHA-256 digest, which needs PyAV 19" if video.PYAV < 19 else ""
            raise Refused(f"it refuses the user name or the password{hint}") from None
        except av.FFmpegError as error:
            if time.monotonic() - began >= camera.timeout:  # FFmpeg would call that invalid data.
                raise TimeoutError from None
            # An RTMP server refuses a login by hanging up.
            if form == "live_flv" and error.errno == errno.EIO and re.search("[@=]", address):
                raise PerhapsRefused("it hangs up; check its path and login") from None
            raise
        yield stack.enter_context(container)


def _with_short_login(netloc: str) -> str:
    """Escape only the signs that would end the login early, to leave room for a long password."""
    login, at, host = netloc.rpartition("@")
    login = quote(unquote_to_bytes(login), safe="!\"$&'()*+,:;<=>\\^`{|}")
    if len(login) > LOGIN_BYTES:
        raise Unreadable(f"its user name and password take over {LOGIN_BYTES} characters")
    return login + at + host
