"""The front's end of its link to the server."""

import asyncio
from contextlib import suppress
from itertools import count

from streamda.client.records import Reply
from streamda.daemon.link import Link
from streamda.daemon.registry import Registry
from streamda.wire.messages import Message, Refusal, encode


class Backend:
    """Sends wire messages to the server, and hands each reply to the request that waits for it."""

    def __init__(self, link: Link, registry: Registry) -> None:
        self.registry, self.closed = registry, asyncio.Event()
        self._link, self._loop = link, asyncio.get_running_loop()
        self._ids = count(1)
        self._waiting: dict[int, asyncio.Future[Reply]] = {}
        link.connection.setblocking(False)
        self._loop.add_reader(link.connection, self._read)

    async def ask(self, message: Message, public_key: str | None) -> Reply:
        """Return the server's reply, or raise its refusal."""
        message.request.id = id = next(self._ids)
        self._waiting[id] = self._loop.create_future()
        try:
            self._send(([public_key], [encode(message.request), message.payload]))
            return (await self._waiting[id]).accepted()
        except ConnectionError:
            raise Refusal("busy", "the daemon is stopping") from None
        finally:
            del self._waiting[id]

    def report(self, refusal: Refusal) -> None:
        """Have the server count and log a refusal that the front made, as it does its own."""
        with suppress(ConnectionError):
            self._send(([None], refusal))

    def _send(self, message: object) -> None:
        self._link.send(message)
        if self._link.unsent:
            self._loop.add_writer(self._link.connection, self._write_rest)

    def _write_rest(self) -> None:
        with suppress(ConnectionError):  # `_read` reports that the server has gone.
            self._link.flush()
            if self._link.unsent:
                return
        self._loop.remove_writer(self._link.connection)

    def _read(self) -> None:
        try:
            messages = self._link.receive()
        except ConnectionError as error:
            self._loop.remove_reader(self._link.connection)
            self.closed.set()
            for waiting in self._waiting.values():
                if not waiting.done():
                    waiting.set_exception(error)
            return
        for message in messages:
            if isinstance(message, Registry):
                self.registry = message
            elif reply := Reply.read(message):
                future = self._waiting.get(reply.header["id"])
                if future and not future.done():  # Its client may have left.
                    future.set_result(reply)
