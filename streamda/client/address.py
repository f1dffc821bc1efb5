"""Resolves a daemon's host name on a thread, so that no call waits for DNS."""

import re
import socket
from collections.abc import Callable
from threading import Event, Thread

CONNECT_SECONDS = 5
RETRY_SECONDS, RECHECK_SECONDS = 0.5, 5  # after a look that found no daemon, and one that did

_NAMED = re.compile(r"tcp://([\w.-]*[a-zA-Z][\w.-]*):(\d+)")
_NUMERIC = re.compile(r"tcp://\[?([^;\]]+)\]?:(\d+)")


class Address:
    """A daemon's address. `current` is its numeric endpoint, or None while it takes no connection.

    ZeroMQ is never given a name. It would resolve it on the one thread that moves every daemon's
    bytes, in one address family, and try only the first address.
    """

    def __init__(
        self, endpoint: str, in_doubt: Callable[[], bool], on_look: Callable[[], None]
    ) -> None:
        self.is_name = bool(named := _NAMED.fullmatch(endpoint))
        self.current = None if named else endpoint
        self.failure: str | None = None
        self._tcp = named or _NUMERIC.fullmatch(endpoint)
        self._in_doubt, self._on_look = in_doubt, on_look
        self._thread, self.closed = Thread(), Event()

    def check(self) -> None:
        """Keep looking, on a thread, for as long as the address is in doubt."""
        if self._tcp and self._in_doubt() and not self._thread.is_alive():
            self._thread = Thread(target=self._watch, args=[self._tcp], daemon=True)
            self._thread.start()

    def _watch(self, tcp: re.Match[str]) -> None:
        while self._in_doubt() and not self.closed.is_set():
            try:
                found, self.failure = _first_reachable(*tcp.groups()), None
            except (OSError, UnicodeError) as error:
                found, self.failure = None, f"its name does not resolve: {error}"
            self.current = found if self.is_name else found and tcp.string
            self._on_look()
            self.closed.wait(RECHECK_SECONDS if found else RETRY_SECONDS)


def _first_reachable(host: str, port: str) -> str | None:
    # Sorted, so that IPv4 comes first and a network with broken IPv6 costs no time.
    for family, *_, address in sorted(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)):
        number, _port = socket.getnameinfo(address, socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)
        try:
            socket.create_connection((number, int(port)), CONNECT_SECONDS).close()
        except OSError:
            continue
        return f"tcp://[{number}]:{port}" if family == socket.AF_INET6 else f"tcp://{number}:{port}"
    return None
