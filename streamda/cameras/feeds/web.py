"""Cameras at http:// and https:// addresses, which send snapshots or a stream.

httpx2 fetches for FFmpeg, whose own client fails on a snapshot without a length, knows SHA-256
digests only from PyAV 19 on, and does not check the certificates of a playlist's parts.
"""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email.utils import parsedate_to_datetime
from io import BytesIO
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

import av
import httpx2
from av.container import InputContainer

from streamda.cameras.feeds.connecting import tls_context
from streamda.cameras.feeds.feed import PerhapsRefused, Refused
from streamda.pictures import video
from streamda.pictures.cameras_file import Camera
from streamda.pictures.stills import Unreadable

SNAPSHOT_BYTES = 256_000_000

_PICTURE = re.compile(
    rb"\xff\xd8|\x89PNG|II\*|MM\0\*|BM|GIF8|P[56]\s|RIFF....WEBP|....ftypavif", re.S
)

logging.getLogger("httpx2").setLevel(logging.WARNING)  # It logs addresses, with their queries.


class Snapshot(NamedTuple):
    content: bytes
    changed_at: float  # when the camera last sent another picture than the one before
    date: str = ""  # as its server gives it
    age: float = 0  # in seconds, by its server's clock


class _Body:
    """A response as a file for FFmpeg. It keeps an error for later, since PyAV would print it."""

    def __init__(self, response: httpx2.Response) -> None:
        self.name, self.headers, self.close = str(response.url), response.headers, response.close
        self.error: Exception | None = None
        self._chunks, self._rest = response.iter_bytes(), b""

    def peek(self, size: int) -> bytes:
        try:
            while len(self._rest) < size and (chunk := next(self._chunks, b"")):
                self._rest += chunk
        except httpx2.HTTPError as error:
            self.error = error
        return self._rest

    def read(self, size: int) -> bytes:
        content = self.peek(1)
        self._rest = content[size:]
        return content[:size]


class WebSource:
    def __init__(self, camera: Camera) -> None:
        url = urlsplit(camera.source)
        login, _, host = url.netloc.rpartition("@")
        self._camera, self._address = camera, url._replace(netloc=host).geturl()
        self._login = unquote_to_bytes(login).partition(b":")[::2] if login else None
        self._auth: httpx2.Auth | None = None  # of the kind that the camera has asked for
        self._last = Snapshot(b"", time.monotonic())
        self._client = httpx2.Client(
            verify=tls_context(camera),
            timeout=camera.timeout,
            headers={"Connection": "close", "Cache-Control": "no-cache"},
            follow_redirects=True,
            trust_env=False,
        )

    @contextmanager
    def open(self, options: dict[str, str]) -> Iterator[Snapshot | InputContainer]:
        """Yield a snapshot, or a stream."""
        with closing(self._get(self._address)) as body:
            start, kind = body.peek(12), body.headers.get("content-type", "").lower()
            if _PICTURE.match(start) and not kind.startswith(("video/", "multipart/")):
                yield self._snapshot(body)
                return
            is_playlist = start.startswith(b"#EXTM3U")
            if not is_playlist:
                body.name = "stream"  # or FFmpeg would guess the format from the address
            try:
                with video.open_container(
                    body,
                    {**options, "protocol_whitelist": "none", "http_persistent": "0"},
                    format="hls" if is_playlist else None,
                    timeout=self._camera.timeout,
                    io_open=lambda address, *_: self._part(address, body),
                ) as container:
                    yield container
            except av.FFmpegError:
                # Cameras that take the password in the query refuse it with a page, and status 200.
                if "=" in self._address and re.search("text/|json", kind):
                    raise PerhapsRefused(
                        "it sends text, not a picture; check its path and login"
                    ) from None
                raise
            finally:
                if body.error:
                    raise body.error

    def _snapshot(self, body: _Body) -> Snapshot:
        """Return what arrives, and leave it to the decoder to say whether that is whole."""
        content, deadline = bytearray(), time.monotonic() + self._camera.timeout
        has_length = "content-length" in body.headers
        while time.monotonic() < deadline and (chunk := body.read(SNAPSHOT_BYTES - len(content))):
            content += chunk
            if not has_length and content[-4:].rstrip(b"\r\n").endswith(b"\xff\xd9"):
                break  # A JPEG ends here, and some cameras keep the connection open after it.
        # A server may go on sending a dead camera's last picture. Its date alone does not prove
        # that, because some cameras send the same date with every picture.
        if self._last.content not in (b"", content):
            self._last = Snapshot(bytes(content), time.monotonic())
            return self._last
        date, age = body.headers.get("last-modified", ""), 0.0
        with suppress(ValueError, TypeError):
            now = parsedate_to_datetime(body.headers.get("date", ""))
            age = (now - parsedate_to_datetime(date)).total_seconds()
        self._last = Snapshot(bytes(content), self._last.changed_at, date, age)
        return self._last

    def _part(self, address: str, playlist: _Body) -> _Body | BytesIO:
        """Fetch a part of a playlist. After a failure, FFmpeg gets nothing, and so gives up."""
        try:
            if not playlist.error:
                return self._get(address)
        except (httpx2.HTTPError, httpx2.InvalidURL, Unreadable) as error:
            playlist.error = error
        return BytesIO()

    def _get(self, address: str) -> _Body:
        request = self._client.build_request("GET", address)
        is_own = urlsplit(address).netloc == urlsplit(self._address).netloc
        response = self._client.send(request, auth=self._auth if is_own else None, stream=True)
        status, challenge = response.status_code, response.headers.get("www-authenticate", "")
        if response.is_success:
            return _Body(response)
        response.close()
        if status == 401 and self._login and is_own and not self._auth:
            is_digest = "digest " in challenge.lower()
            self._auth = (httpx2.DigestAuth if is_digest else httpx2.BasicAuth)(*self._login)
            return self._get(address)
        if status in (401, 403):
            self._auth = None
            raise Refused("it refuses the user name or the password")
        raise Unreadable(f"it answers {status} {httpx2.codes.get_reason_phrase(status)}".strip())
