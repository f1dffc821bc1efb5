"""Runs the HTTP server, with limits on its connections and on their time and memory."""

import asyncio
import gc
import logging
import socket
from collections.abc import Awaitable, Callable
from ssl import SSLContext

import uvloop
from aiohttp import web

from streamda.daemon.counters import Counters
from streamda.daemon.front.backend import Backend
from streamda.daemon.front.routes import Reserve, Routes
from streamda.daemon.keyring import Keyring
from streamda.daemon.link import Link
from streamda.wire.messages import Refusal

MAX_CONNECTIONS = 8192  # Each holds some memory, even before it has shown a token.
PATIENCE_SECONDS = 60  # for a request's headers, and again for its body and its reply
GOODBYE_SECONDS = 1  # for the replies that are still being written when the daemon stops
LIMIT_BYTES = 256 << 20  # of all requests under way, and of their replies
SHARE_BYTES = 64 << 10  # what a request may hold even past that limit


def serve_http(
    listener: socket.socket,
    tls: SSLContext | None,
    keyring: Keyring | None,
    counters: Counters,
    link: Link,
) -> None:
    """Serve from the time that the server sends its registry until it closes the link."""

    async def serve() -> None:
        backend = Backend(link, registry)
        server = limited_server(Routes(backend, keyring, counters, listener).answer)
        loop = asyncio.get_running_loop()
        listening = await loop.create_server(server, sock=listener, backlog=4096, ssl=tls)
        await backend.closed.wait()
        listening.close()
        server.pre_shutdown()
        await server.shutdown(GOODBYE_SECONDS)

    # The server reports on the keys, and a line for each request would flood the log.
    for name in ("streamda.daemon.keyring", "aiohttp.server", "aiohttp.access"):
        logging.getLogger(name).disabled = True
    if keyring:
        keyring.watch()
    while not (registries := link.receive()):
        pass
    registry = registries[-1]
    gc.freeze()
    uvloop.run(serve())


class CappedServer(web.Server):
    """Closes the oldest connection whenever there are too many."""

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        for oldest in self.connections[:-MAX_CONNECTIONS]:
            oldest.force_close()


def limited_server(
    answer: Callable[[web.BaseRequest, Reserve], Awaitable[web.Response]],
) -> web.Server:
    """Make a server whose requests share LIMIT_BYTES, and that closes connections which stall."""
    held_by_all = 0

    async def handle(request: web.BaseRequest) -> web.Response:
        nonlocal held_by_all
        held = 0

        def reserve(size: int) -> None:
            nonlocal held, held_by_all
            held, held_by_all = held + size, held_by_all + size
            if held > LIMIT_BYTES:
                advice = 'send fewer rows, or leave "probabilities" out of "outputs"'
                raise Refusal("too_large", f"the reply would be too large; {advice}")
            if held_by_all > LIMIT_BYTES and held > SHARE_BYTES:
                raise Refusal("busy", "too many large requests are under way; try again shortly")

        assert request.transport is not None
        timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, request.transport.abort)
        try:
            response = await answer(request, reserve)
            # A reply holds its memory until the client has read it, so it is written here.
            await response.prepare(request)
            await response.write_eof()
            return response
        finally:
            timer.cancel()
            held_by_all -= held

    return CappedServer(
        handle,
        handler_cancellation=True,
        keepalive_timeout=PATIENCE_SECONDS,
        read_bufsize=SHARE_BYTES,
    )
