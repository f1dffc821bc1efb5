"""The front's end of its link to the server."""

import asyncio
from itertools import count

from streamda.client.records import Reply
from streamda.daemon.link import Link, Signature
from streamda.wire.messages import Message, Refusal, encode


class Backend:
    """Sends the server wire messages, and knows what each source model takes and answers."""

    def __init__(self, link: Link) -> None:
        self.sources: dict[str, Signature] = {}
        self.described, self.closed = asyncio.Event(), asyncio.Event()
        self._link, self._loop = link, asyncio.get_running_loop()
        self._numbers = count(1)
        self._waiting: dict[int, asyncio.Future[Reply | None]] = {}
        link.connection.setblocking(False)
        self._loop.add_reader(link.connection, self._read)

    async def ask(self, message: Message, peer: str | None = None) -> Reply:
        """The server's reply, whose refusal is raised. `peer` is the sender's public key."""
        reply: Reply | None = None
        if not self.closed.is_set():
            message.request.id = number = next(self._numbers)
            self._waiting[number] = waiting = self._loop.create_future()
            self._send([peer, encode(message.request), message.payload])
            reply = await waiting
        if reply is None:
            raise Refusal("busy", "the daemon is stopping")
        return reply.accepted()

    def report(self, refusal: Refusal) -> None:
        """Have the server count and log a refusal that the front made, as it does its own."""
        self._send(Refusal(refusal.code, refusal.message))

    def _send(self, message: object) -> None:
        """A lone request leaves at once. Under load, those of one turn of the loop go together."""
        is_first = not self._link.unsent
        self._link.queue(message)
        if is_first and len(self._waiting) > 1:
            self._loop.call_soon(self._write)
        elif is_first:
            self._write()

    def _write(self) -> None:
        try:
            self._link.flush()
        except ConnectionError:  # `_read` notices that too
            self._link.unsent.clear()
        if self._link.unsent:
            self._loop.add_writer(self._link.connection, self._write_rest)

    def _write_rest(self) -> None:
        self._loop.remove_writer(self._link.connection)
        self._write()

    def _read(self) -> None:
        try:
            messages = self._link.receive()
        except ConnectionError:
            self._loop.remove_reader(self._link.connection)
            self.described.set()
            self.closed.set()
            for number in list(self._waiting):
                self._settle(number, None)
            return
        for message in messages:
            if isinstance(message, dict):
                self.sources = message
                self.described.set()
            elif reply := Reply.read(message):
                self._settle(reply.header["id"], reply)

    def _settle(self, number: int, reply: Reply | None) -> None:
        if not (waiting := self._waiting.pop(number)).cancelled():  # its client may have left
            waiting.set_result(reply)
