"""The endpoints of the Open Inference Protocol, and who may use them."""

import asyncio
import socket
from collections.abc import Callable
from http import HTTPStatus
from ipaddress import ip_address
from time import monotonic
from typing import Any

from aiohttp import web

from streamda import __version__
from streamda.client.packing import in_parts, pack, unpack
from streamda.client.records import Prediction
from streamda.daemon import logs
from streamda.daemon.access import is_loopback
from streamda.daemon.counters import SERVER_HEARTBEAT, Counters
from streamda.daemon.front import tensors
from streamda.daemon.front.backend import Backend
from streamda.daemon.keyring import Keyring
from streamda.daemon.registry import Source
from streamda.inputs import as_rows
from streamda.wire import messages
from streamda.wire.keys import Key, public_key_of_token
from streamda.wire.messages import Message, Refusal, as_refusal, encode

MAX_BODY_BYTES = messages.MAX_PAYLOAD_BYTES + messages.MAX_HEADER_BYTES
# A larger request reaches the server in parts, between which it answers its other cameras.
PART_ROWS, PART_BYTES = 512, 256 << 10
# After its first parts, a huge request pauses this many times as long as each part took.
QUICK_PARTS, PAUSE_FACTOR = 4, 3
HUNG_SECONDS = 60
JSON_LENGTH = "Inference-Header-Content-Length"
PROBES = (("v2", "health", "live"), ("v2", "health", "ready"))  # These need no token.
STATUSES = {  # by a refusal's code. Any other is a bad request.
    "no_token": HTTPStatus.UNAUTHORIZED,
    "forbidden": HTTPStatus.FORBIDDEN,
    "bad_op": HTTPStatus.NOT_FOUND,
    "bad_source": HTTPStatus.NOT_FOUND,
    "too_large": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "internal": HTTPStatus.INTERNAL_SERVER_ERROR,
    "busy": HTTPStatus.SERVICE_UNAVAILABLE,
    "too_many_streams": HTTPStatus.SERVICE_UNAVAILABLE,
}

Reserve = Callable[[int], None]  # takes more bytes for a request, or raises a Refusal


class Routes:
    """Answers HTTP requests. It turns strangers away, and the server checks a token's rights."""

    def __init__(
        self, backend: Backend, keyring: Keyring | None, counters: Counters, listener: socket.socket
    ) -> None:
        self._backend, self._keyring, self._counters = backend, keyring, counters
        self._is_local = ip_address(listener.getsockname()[0]).is_loopback
        self._one_at_a_time = asyncio.Lock()  # for requests in parts

    async def answer(self, request: web.BaseRequest, reserve: Reserve) -> web.Response:
        try:
            return await self._route(request, reserve)
        except Exception as error:
            refusal = as_refusal(error)
            if refusal.id is None:  # The server's refusals have one, and it has counted them.
                self._backend.report(refusal)
                if refusal.code == "internal":
                    logs.error("request failed", error)
        response = _json({"error": refusal.message}, STATUSES.get(refusal.code, 400))
        if refusal.code == "no_token":
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    async def _route(self, request: web.BaseRequest, reserve: Reserve) -> web.Response:
        method = "GET" if request.method == "HEAD" else request.method
        path = tuple(filter(None, request.rel_url.parts[1:]))
        if method == "GET" and path in PROBES:
            if self._counters.seconds_since(SERVER_HEARTBEAT) > HUNG_SECONDS:
                raise Refusal("busy", "the daemon's server process hangs")
            return _json({"live": True, "ready": True})
        key = self._admit(request)
        match method, *path:
            case "POST", "v2", "models", name, "infer":
                return await self._infer(request, self._source(name, key), key, reserve)
            case "GET", "v2", "models", name:
                return _json(tensors.metadata(self._source(name, key)))
            case "GET", "v2", "models", name, "ready":
                return _json({"name": self._source(name, key).name, "ready": True})
            case "GET", "v2":
                about = {"name": "streamda", "version": __version__}
                return _json(about | {"extensions": ["binary_tensor_data"]})
        asked = f"{request.method} {request.path!r:.200}"
        raise Refusal("bad_op", f"there is no {asked}; send rows by POST to /v2/models/NAME/infer")

    def _admit(self, request: web.BaseRequest) -> Key | None:
        if self._keyring is not None:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            key = self._keyring.admitted.get(public_key_of_token(token.strip()))
            if key is None or scheme.lower() != "bearer":
                header = '"Authorization: Bearer TOKEN"'
                raise Refusal("no_token", f"send {header}, with a valid token from streamda keygen")
            return key
        # Any web page can make its visitor's browser send to loopback. The browser then names the
        # page in Origin, and after DNS rebinding also in Host.
        host = request.headers.get("Host", "localhost")
        if "Origin" in request.headers or (self._is_local and not is_loopback(host)):
            advice = "use the daemon's loopback address, or serve with --keys and send a token"
            raise Refusal("forbidden", f"this request may come from a web page; {advice}")
        return None

    def _source(self, name: str, key: Key | None) -> Source:
        if key is not None and key.source not in (None, name):
            raise Refusal("forbidden", f"this token reaches only the source {key.source!r}")
        return self._backend.registry.target(name)

    async def _infer(
        self, request: web.BaseRequest, source: Source, key: Key | None, reserve: Reserve
    ) -> web.Response:
        content = await _content(request, reserve)
        inference = tensors.read_request(source, content, request.headers.get(JSON_LENGTH))
        reserve(inference.reply_bytes(source))
        answer = await self._predict(inference, source, key.public_key if key else None)
        text, *binaries = tensors.write_response(inference, answer, source)
        if not binaries:
            return web.Response(body=text, content_type="application/json")
        headers = {JSON_LENGTH: str(len(text)), "Content-Type": "application/octet-stream"}
        return web.Response(body=b"".join([text, *binaries]), headers=headers)

    async def _predict(
        self, inference: tensors.Inference, source: Source, public_key: str | None
    ) -> Prediction:
        request, rows = inference.request, inference.rows
        if len(rows) <= PART_ROWS and rows.nbytes <= PART_BYTES:
            return unpack([await self._backend.ask(Message(request, rows.tobytes()), public_key)])
        # A bad row must be found before the first part is learned from. The server judges the
        # width, which may differ between streams, unless one row would already hold it up.
        as_rows(rows, source.width if rows[0].nbytes > PART_BYTES else None)
        replies = []
        async with self._one_at_a_time:
            for part in in_parts(pack(request, rows, None, request.refs, PART_ROWS, PART_BYTES)):
                started = monotonic()
                replies.append(await self._backend.ask(part, public_key))
                if part.request.more and len(replies) >= QUICK_PARTS:
                    await asyncio.sleep(PAUSE_FACTOR * (monotonic() - started))
        return unpack(replies)


async def _content(request: web.BaseRequest, reserve: Reserve) -> bytes:
    """Read the request's body. aiohttp decompresses it, no faster than it is read here."""
    chunks, size = list[bytes](), 0
    try:
        while max(size, request.content_length or 0) <= MAX_BODY_BYTES:
            if not size and request.headers.get("Expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            if not (chunk := await request.content.readany()):
                return b"".join(chunks)
            reserve(len(chunk))
            chunks.append(chunk)
            size += len(chunk)
    except web.RequestPayloadError:
        raise Refusal("bad_payload", "the body is cut short, or its compression is bad") from None
    limit = f"{MAX_BODY_BYTES >> 20} MiB"
    raise Refusal("too_large", f"the body is larger than {limit}; send fewer rows at a time")


def _json(fields: dict[str, Any], status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(body=encode(fields), status=status, content_type="application/json")
