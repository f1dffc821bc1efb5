"""Ways to offer messages to a server. They use bare sockets, to take little of the machine."""

import json
import select
import selectors
from collections import deque
from collections.abc import Iterator
from itertools import cycle, islice
from time import perf_counter
from typing import Any

import zmq

from benchmarks.throughput.cameras import Message

PATIENCE = 120  # seconds for any one reply
ROUND_ROWS = 1024
UNDER_WAY = 64  # messages of a flood, so that the server never waits

_MORE, _READABLE = int(zmq.SNDMORE), int(zmq.POLLIN)


class Connection:
    def __init__(self, endpoint: str, context: zmq.Context | None = None) -> None:
        self._socket = (context or zmq.Context.instance()).socket(zmq.DEALER)
        self._socket.linger = self._socket.sndhwm = self._socket.rcvhwm = 0
        self._socket.rcvtimeo = 1000 * PATIENCE
        self._socket.connect(endpoint)

    def close(self) -> None:
        self._socket.close()

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: Message) -> None:
        self._socket.send(message[0], _MORE)
        self._socket.send(message[1])

    def receive(self) -> bytes:
        header, _ = self._socket.recv(), self._socket.recv()
        if b'"error":{' in header:
            raise RuntimeError(f"a request was refused: {header.decode()}")
        return header

    def has_reply(self) -> bool:
        return bool(self._socket.get(zmq.EVENTS) & _READABLE)

    def wait(self, seconds: float) -> None:
        self._socket.poll(1000 * seconds)

    def ask_for_sync(self) -> None:
        self.send(_command("sync"))

    def sync(self) -> None:
        self.ask_for_sync()
        self.receive()

    def status(self) -> dict[str, Any]:
        self.send(_command("status"))
        return json.loads(self.receive())["streams"]

    def total(self, field: str) -> int:
        """A count from the status, over all streams."""
        return sum(each[field] for each in self.status().values())

    def flood(self, messages: Iterator[Message], seconds: float) -> float:
        """Messages a second, sent as fast as replies come."""
        started, answered = perf_counter(), 0
        for message in islice(messages, under_way := UNDER_WAY):
            self.send(message)
        while under_way:
            self.receive()
            answered += 1
            if perf_counter() < started + seconds:
                self.send(next(messages))
            else:
                under_way -= 1
        rate = answered / (perf_counter() - started)
        self.sync()
        return rate

    def keep_learning(self, messages: Iterator[Message], size: int, seconds: float) -> float:
        """Rows a second when none may be skipped: each round ends in a sync, and two overlap.

        A row counts once its block has been learned from, or watched and sampled out.
        """
        before, started, rounds = self.status(), perf_counter(), 0
        while (sending := perf_counter() < started + seconds) or rounds:
            if sending and rounds < 2:
                for _ in range(ROUND_ROWS // size):
                    self.send(next(messages))
                    while self.has_reply():
                        rounds -= b'"labels"' not in self.receive()
                self.ask_for_sync()
                rounds += 1
            else:
                rounds -= b'"labels"' not in self.receive()
        elapsed, after = perf_counter() - started, self.status()

        def gain(field: str) -> int:
            return sum(after[name].get(field, 0) - before[name].get(field, 0) for name in after)

        if gain("rows_skipped"):
            raise RuntimeError("rows were skipped, so this is not a rate that can be kept up")
        return (gain("rows_learned") + gain("rows_sampled_out")) / elapsed

    def one_at_a_time(self, messages: Iterator[Message], seconds: float) -> list[float]:
        trips, deadline = [], perf_counter() + seconds
        while perf_counter() < deadline:
            message, started = next(messages), perf_counter()
            self.send(message)
            self.receive()
            trips.append(perf_counter() - started)
        self.sync()
        return trips


class Crowd:
    """Connections that take turns to send."""

    def __init__(self, endpoint: str, size: int) -> None:
        # First, since `select` takes only low descriptors. It alone waits less than a millisecond.
        self._selector = selectors.DefaultSelector()
        self._context = zmq.Context()
        self._context.max_sockets = size + 1
        self._departures = {Connection(endpoint, self._context): deque() for _ in range(size)}
        for connection in self._departures:
            connection.sync()
            self._selector.register(connection, selectors.EVENT_READ, connection)

    def close(self) -> None:
        self._selector.close()
        self._context.destroy()

    def paced(self, messages: Iterator[Message], rate: float, total: int) -> list[float]:
        """Round trips in seconds. A message leaves on schedule, whatever is still unanswered."""
        trips: list[float] = []
        started, turns = perf_counter(), zip(cycle(self._departures), islice(messages, total))
        for number, (connection, message) in enumerate(turns):
            while self._listen(trips, started + number / rate - perf_counter()):
                pass
            self._departures[connection].append(perf_counter())
            connection.send(message)
            self._collect(connection, trips)  # sending may have used up its signal
        deadline = perf_counter() + PATIENCE
        while len(trips) < total and self._listen(trips, deadline - perf_counter()):
            pass
        return trips

    def _listen(self, trips: list[float], seconds: float) -> bool:
        """False once the time has passed without a reply."""
        if not select.select([self._selector], [], [], max(seconds, 0))[0]:
            return False
        for key, _ in self._selector.select(0):
            self._collect(key.data, trips)
        return True

    def _collect(self, connection: Connection, trips: list[float]) -> None:
        while connection.has_reply():
            connection.receive()
            trips.append(perf_counter() - self._departures[connection].popleft())


def _command(op: str) -> Message:
    return json.dumps({"v": 1, "op": op}).encode(), b""
