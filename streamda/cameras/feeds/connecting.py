"""Opening a source that FFmpeg reads by itself: RTSP, RTMP or a device."""

import errno
import re
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import quote, unquote_to_bytes, urlsplit

import av
from av.container import InputContainer

from streamda.cameras.feeds import tls
from streamda.cameras.feeds.causes import PerhapsRefused, Refused
from streamda.pictures import video
from streamda.pictures.cameras_file import Camera
from streamda.pictures.stills import Unreadable

LOGIN_BYTES = 127  # FFmpeg cuts a longer user:password short, and so sends a wrong one

_TLS_PORTS = {"rtsps": 322, "rtmps": 443}


@contextmanager
def open_stream(camera: Camera, options: dict[str, str]) -> Iterator[InputContainer]:
    with ExitStack() as stack:
        address, demuxer = camera.source, None
        if camera.is_address:
            url = urlsplit(address)
            host = url.hostname or ""
            socket.getaddrinfo(host, None)  # FFmpeg calls an unknown host an "Input/output error".
            if port := _TLS_PORTS.get(url.scheme):
                checked = tls.ffmpeg_options(camera, host, url.port or port)
                options = options | stack.enter_context(checked)
            address = url._replace(netloc=_with_short_login(url.netloc)).geturl()
            # Left to guess, FFmpeg may read %40d in an address as a series of numbered pictures.
            demuxer = "rtsp" if url.scheme.startswith("rtsp") else "live_flv"
        began = time.monotonic()
        try:
            container = video.open_container(
                address, options, format=demuxer, timeout=camera.timeout
            )
        except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
            hint = ", or asks for a SHA-256 digest, which needs PyAV 19" if video.PYAV < 19 else ""
            raise Refused(f"it refuses the user name or the password{hint}") from None
        except av.FFmpegError as error:
            if time.monotonic() - began >= camera.timeout:  # FFmpeg would call that invalid data
                raise TimeoutError from None
            # An RTMP server refuses a login by hanging up.
            if demuxer == "live_flv" and error.errno == errno.EIO and re.search("[@=]", address):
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
