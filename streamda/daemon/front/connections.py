"""HTTP connections, with limits on their number, their time and the memory that they hold."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from aiohttp import web

from streamda.wire.messages import Refusal, encode

MAX_CONNECTIONS = 4096
PATIENCE_SECONDS = 60  # for a request's body and its reply, and again for the next request
LIMIT_BYTES = 256 << 20  # of all requests under way, and of their replies
SHARE_BYTES = 64 << 10  # what a request may hold even past that limit
MALFORMED = "this is not valid HTTP, a header is over 8 KB, or the body cannot be decompressed"

Reserve = Callable[[int], None]  # takes more bytes for a request, or raises a Refusal
Answer = Callable[[web.BaseRequest, Reserve], Awaitable[web.Response]]


class Connection(web.RequestHandler):
    def handle_error(self, *arguments: Any, **named: Any) -> web.StreamResponse:
        """Refuse what aiohttp cannot parse with the protocol's error, and not in plain text."""
        response = super().handle_error(*arguments, **named)
        assert isinstance(response, web.Response)
        response.body = encode({"error": MALFORMED})
        response.content_type = "application/json"
        return response


class Connections(web.Server):
    """The connection that has gone longest without progress is closed first."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(self._handle, handler_cancellation=True)
        self._answer, self._held = answer, 0
        # Each connection's transport, and when it last began or ended a request; oldest first.
        self._open: dict[web.RequestHandler, tuple[asyncio.Transport, float]] = {}
        self._close_stalled()

    def __call__(self) -> Connection:
        return Connection(self, loop=asyncio.get_running_loop(), read_bufsize=SHARE_BYTES)

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._open[handler] = transport, monotonic()
        if len(self._open) > MAX_CONNECTIONS:
            self._open.pop(next(iter(self._open)))[0].abort()

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._open.pop(handler, None)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        held = 0

        def reserve(size: int) -> None:
            nonlocal held
            held, self._held = held + size, self._held + size
            if self._held > LIMIT_BYTES and held > SHARE_BYTES:
                raise Refusal("busy", "too many large requests are under way; try again shortly")

        self._renew(request.protocol)
        try:
            response = await self._answer(request, reserve)
            # A reply holds its memory until the client has read it, so it is written here.
            await response.prepare(request)
            await response.write_eof()
            return response
        finally:
            self._held -= held
            self._renew(request.protocol)

    def _renew(self, handler: web.RequestHandler) -> None:
        if entry := self._open.pop(handler, None):
            self._open[handler] = entry[0], monotonic()

    def _close_stalled(self) -> None:
        deadline = monotonic() - PATIENCE_SECONDS
        for transport in [each for each, since in self._open.values() if since < deadline]:
            transport.abort()
        asyncio.get_running_loop().call_later(1, self._close_stalled)
