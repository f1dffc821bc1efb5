"""Ways to offer messages to a server. They use bare sockets, to take little of the machine."""

import json
import select
from collections import deque
from collections.abc import Iterator
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np
import zmq

from benchmarks.throughput.cameras import Message

PATIENCE = 120  # seconds for any one reply
ROUND_ROWS = 1024

_MORE, _EVENTS, _READABLE = int(zmq.SNDMORE), int(zmq.EVENTS), int(zmq.POLLIN)


class Latency(NamedTuple):
    """Round trips, in milliseconds."""

    median: float
    p99: float

    @classmethod
    def of(cls, seconds: list[float]) -> Self:
        return cls(*(1000 * np.percentile(seconds, [50, 99])).tolist())


class Rates(NamedTuple):
    """Rows a second."""

    answered: float
    learned: float


class Connection:
    def __init__(self, endpoint: str, context: zmq.Context | None = None) -> None:
        self._socket = (context or zmq.Context.instance()).socket(zmq.DEALER)
        self._socket.linger = self._socket.sndhwm = self._socket.rcvhwm = 0
        self._socket.rcvtimeo = 1000 * PATIENCE
        self._socket.connect(endpoint)

    def close(self) -> None:
        self._socket.close()

    def send(self, message: Message) -> None:
        self._socket.send(message[0], _MORE)
        self._socket.send(message[1])

    def receive(self) -> bytes:
        header, _ = self._socket.recv(), self._socket.recv()
        if b'"error":{' in header:
            raise RuntimeError(f"a request was refused: {header.decode()}")
        return header

    def has_reply(self) -> bool:
        return bool(self._socket.get(_EVENTS) & _READABLE)

    def wait(self, seconds: float) -> None:
        """After `has_reply` said no. ZeroMQ's own poll counts in whole milliseconds."""
        select.select([self._socket.FD], [], [], max(seconds, 0))

    def sync(self) -> None:
        self.send(_command("sync"))
        self.receive()

    def total(self, field: str) -> int:
        """A count from the status, over all streams. The echo has none."""
        self.send(_command("status"))
        return sum(each[field] for each in json.loads(self.receive()).get("streams", {}).values())

    def flood(self, messages: Iterator[Message], size: int, seconds: float) -> Rates:
        """As fast as replies come, with enough under way that the server never waits."""
        under_way = max(min(64, 512 // size), 1)
        before, started, answered = self.total("rows_learned"), perf_counter(), 0
        for _ in range(under_way):
            self.send(next(messages))
        while under_way:
            self.receive()
            answered += size
            if perf_counter() < started + seconds:
                self.send(next(messages))
            else:
                under_way -= 1
        rate = answered / (perf_counter() - started)
        learned = (self.total("rows_learned") - before) / (perf_counter() - started)
        self.sync()
        return Rates(rate, learned)

    def keep_learning(self, messages: Iterator[Message], size: int, seconds: float) -> float:
        """Rows a second when none may be skipped: each round ends in a sync, and two overlap."""
        before, skipped = self.total("rows_learned"), self.total("rows_skipped")
        started, rounds = perf_counter(), 0
        while (sending := perf_counter() < started + seconds) or rounds:
            if sending and rounds < 2:
                for _ in range(ROUND_ROWS // size):
                    self.send(next(messages))
                    while self.has_reply():
                        rounds -= b'"labels"' not in self.receive()
                self.send(_command("sync"))
                rounds += 1
            else:
                rounds -= b'"labels"' not in self.receive()
        elapsed = perf_counter() - started
        if self.total("rows_skipped") != skipped:
            raise RuntimeError(
                "rows were skipped, so this is not the rate at which all are learned"
            )
        return (self.total("rows_learned") - before) / elapsed

    def one_at_a_time(self, messages: Iterator[Message], seconds: float) -> list[float]:
        trips, deadline = [], perf_counter() + seconds
        while perf_counter() < deadline:
            message, started = next(messages), perf_counter()
            self.send(message)
            self.receive()
            trips.append(perf_counter() - started)
        self.sync()
        return trips

    def paced(self, messages: Iterator[Message], rate: float, seconds: float) -> list[float]:
        """Messages leave on schedule whether or not earlier ones have been answered."""
        total, started = max(round(rate * seconds), 1), perf_counter()
        departures: deque[float] = deque()
        trips: list[float] = []
        while len(trips) < total:
            sent = len(trips) + len(departures)
            if sent == total or self.has_reply():
                self.receive()
                trips.append(perf_counter() - departures.popleft())
            elif (early := started + sent / rate - perf_counter()) > 0:
                self.wait(early)
            else:
                message = next(messages)
                departures.append(perf_counter())
                self.send(message)
        self.sync()
        return trips


def _command(op: str) -> Message:
    return json.dumps({"v": 1, "op": op}).encode(), b""
