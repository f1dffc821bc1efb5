"""The front's end of its link to the server."""

import asyncio
from contextlib import suppress
from itertools import count

from streamda.client.records import Reply
from streamda.daemon.link import Link
from streamda.daemon.registry import Registry
from streamda.wire.messages import Message, Refusal, encode


class Backend:
    """Sends the server wire messages. A write may wait, since the server never stops reading."""

    def __init__(self, link: Link, registry: Registry) -> None:
        self.registry, self.closed = registry, asyncio.Event()
        self._link, self._loop = link, asyncio.get_running_loop()
        self._ids = count(1)
        self._waiting: dict[int, asyncio.Future[Reply]] = {}
        self._loop.add_reader(link.connection, self._read)

    async def ask(self, message: Message, public_key: str | None) -> Reply:
        """Return the server's reply, or raise its refusal."""
        message.request.id = id = next(self._ids)
        self._waiting[id] = self._loop.create_future()
        try:
            self._link.send(([public_key], [encode(message.request), message.payload]))
            return (await self._waiting[id]).accepted()
        except ConnectionError:
            raise Refusal("busy", "the daemon is stopping") from None
        finally:
            del self._waiting[id]

    def report(self, refusal: Refusal) -> None:
        """Have the server count and log a refusal that the front made, as it does its own."""
        with suppress(ConnectionError):
            self._link.send(([None], refusal))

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
