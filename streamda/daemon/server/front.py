"""The server's end of the HTTP front, whose process it starts, restarts and stops."""

import json
import os
import select
import socket
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any

from streamda.daemon import logs
from streamda.daemon.access import is_loopback, listen
from streamda.daemon.link import FrontOptions, Link, Signature
from streamda.daemon.registry import Registry
from streamda.daemon.server.fleet import Fleet
from streamda.daemon.server.inbox import Refused
from streamda.daemon.server.router import Frames
from streamda.daemon.settings import Settings
from streamda.wire.messages import Refusal

RESTART_SECONDS = 1  # between two starts
EXIT_SECONDS = 3


class Front:
    """Gives the server HTTP's requests as an `Inbox` gives it ZeroMQ's. Only `close` waits.

    A request's envelope is its sender's public key. The listening socket stays open in the server,
    so clients that connect during a restart only have to wait.
    """

    def __init__(self, address: tuple[str, int], settings: Settings, fleet: Fleet) -> None:
        self._settings, self._fleet = settings, fleet
        self._listener, place = listen(address, "HTTP", "--http")
        self.url = f"{'https' if settings.http_tls_cert else 'http'}://{place}"
        self._requests: deque[Frames | Refusal] = deque()
        self._link: Link | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._described: Registry | None = None
        self._next_start = 0.0

    def next(self) -> Frames | Refused | None:
        request = self._requests.popleft() if self._requests else None
        return Refused([None], request) if isinstance(request, Refusal) else request

    def peer(self, frames: Frames) -> Any:
        return frames[0]

    def send(self, envelope: Frames, header: bytes, payload: bytes) -> bool:
        if self._link is not None:
            self._link.queue([header, payload])
        return self._link is not None

    def prepare(self, poller: "select.poll") -> None:
        """Before each poll: start the process if none runs, write replies, and choose events."""
        if self._link is None and time.monotonic() >= self._next_start:
            self._next_start = time.monotonic() + RESTART_SECONDS
            try:
                self._start()
            except OSError as error:
                logs.error("HTTP front failed", reason=str(error))
        if (link := self._link) is None:
            return
        if (registry := self._fleet.registry) is not self._described:
            self._described, sources = registry, map(registry.target, registry.plans)
            link.queue({each.name: Signature(each.width, each.classes) for each in sources})
        if link.unsent:
            with suppress(ConnectionError):  # `transfer` notices that too
                link.flush()
        # What the server has no time for yet stays with the front, which bounds it.
        wanted = (0 if self._requests else select.POLLIN) | (select.POLLOUT if link.unsent else 0)
        poller.register(link.connection, wanted)

    def transfer(self, poller: "select.poll", events: int) -> None:
        """Read and write what the link is ready for."""
        assert self._link is not None
        try:
            if events & ~select.POLLOUT:
                self._requests += self._link.receive()
            self._link.flush()
        except ConnectionError:
            self.hang_up(poller)
            logs.error("HTTP front ended", status=self._end(seconds=0))

    def hang_up(self, poller: "select.poll") -> None:
        """Close the link, on which the process refuses what is under way, and leaves."""
        if self._link is not None:
            with suppress(ConnectionError):
                self._link.flush()
            poller.unregister(self._link.connection)
            self._link.connection.close()
        self._link = None
        self._requests.clear()

    def close(self) -> None:
        self._listener.close()
        self._end(EXIT_SECONDS)

    def _start(self) -> None:
        settings, (ours, theirs) = self._settings, socket.socketpair()
        paths = settings.keys, settings.http_tls_cert, settings.http_tls_key
        descriptors = self._listener.fileno(), theirs.fileno()
        is_local = is_loopback(self.url.partition("://")[2])
        options = FrontOptions(*descriptors, is_local, settings.log_format, *paths)
        argument = json.dumps(options, default=str)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "streamda.daemon.front", argument],
                pass_fds=descriptors,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is for the server to handle
            )
        ours.setblocking(False)
        self._link, self._described = Link(ours), None

    def _end(self, seconds: float) -> int | None:
        """Give the process so long to leave, and return its exit status."""
        if self._process is None:
            return None
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self._process.kill()
        return self._process.wait()
