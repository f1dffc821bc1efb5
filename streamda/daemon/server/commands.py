"""The requests that the learner answers, on their way to it and back."""

import time
from collections import Counter, deque
from collections.abc import Callable
from itertools import count
from math import inf
from typing import NamedTuple

from streamda.daemon.counters import RECEIVED
from streamda.daemon.link import Answer, Command, Link
from streamda.daemon.server.fleet import Fleet
from streamda.daemon.server.stream import Stream
from streamda.wire.keys import Key
from streamda.wire.messages import Frames, Refusal, Request, Rows
from streamda.wire.ops import OPS

# Syncs are limited apart from other commands, so that an operator's work never refuses a camera's.
MOST_WAITING = {"sync": 4096, "command": 256}
MOST_BYTES = 64 << 20  # of the waiting requests of each kind
# Under overload a command goes ahead of its stream's rows after this long, or nobody could label.
FOLLOW_SECONDS = 1.0
RELEASE_SECONDS = 0.1  # A look at thousands of syncs after every message would hold up replies.

Respond = Callable[[bytes | Refusal, bytes], None]  # with a header and a payload
Line = tuple[Stream | None, str]  # a stream, or None for the whole fleet, and a kind of request


class Waiting(NamedTuple):
    """A request that the learner has not answered yet."""

    command: Command
    line: Line
    respond: Respond
    size: int
    arrivals: int  # how many messages with rows came before it
    deadline: float  # when it stops waiting for those rows


class Commands:
    """Holds each command until its stream's earlier rows have gone, and until it is answered."""

    def __init__(self, fleet: Fleet, link: Link) -> None:
        self._fleet, self._link = fleet, link
        self._numbers = count()
        self._counts, self._bytes = Counter[str](), Counter[str]()  # by kind
        self.unanswered: dict[int, Waiting] = {}
        self.behind_rows: dict[Line, deque[Waiting]] = {}  # These have not gone to the learner yet.
        self._next_release = 0.0

    def add(
        self, request: Request, rows: Rows, body: Frames, key: Key | None, respond: Respond
    ) -> None:
        """Take a request for the learner. `respond` is called with its answer."""
        kind = "sync" if request.op == "sync" else "command"
        if self._counts[kind] >= MOST_WAITING[kind] or self._bytes[kind] > MOST_BYTES:
            raise Refusal("busy", f"too many {kind}s are waiting already; try again shortly")
        fleet, op = self._fleet, OPS[request.op]
        if op.payload == "rows" or op.opens_stream:
            rows = fleet.admit(request, rows)
        payload = rows.tobytes() if op.payload == "rows" else bytes(body[1]) if op.payload else b""
        sender = (key.name, key.role) if key else ()
        command = Command(next(self._numbers), request, self._names(request, key), payload, *sender)

        if stream := fleet.streams.get(request.stream):
            stream.commands += 1
        line, size = (stream, kind), len(body[0]) + len(payload)
        deadline = inf if kind == "sync" else time.monotonic() + FOLLOW_SECONDS
        waiting = Waiting(command, line, respond, size, fleet.backlog.arrivals, deadline)
        self.unanswered[command.number] = waiting
        self._counts[kind] += 1
        self._bytes[kind] += size
        if op.follows_rows and (stream or not request.stream):
            self.behind_rows.setdefault(line, deque()).append(waiting)
            self._release(line)
        else:
            self._link.send(command)

    def _names(self, request: Request, key: Key | None) -> list[str]:
        """Return the streams that a request is about. A sync saves only those that got labels."""
        fleet = self._fleet
        if request.op != "sync":
            return [request.stream] if request.stream else fleet.visible(key)
        if request.stream:
            return [request.stream] if request.stream in fleet.labelled else []
        return [name for name in fleet.labelled if key is None or key.reaches(name)]

    def release(self) -> None:
        """Pass on the commands whose rows have left the backlog. The learner takes those first."""
        for line in list(self.behind_rows):
            self._release(line)
        self._next_release = time.monotonic() + RELEASE_SECONDS

    def release_if_due(self) -> None:
        """Look now and then for commands whose time is up, or whose rows were skipped."""
        if self.behind_rows and time.monotonic() >= self._next_release:
            self.release()

    def _release(self, line: Line) -> None:
        behind, (stream, _) = self.behind_rows[line], line
        while behind:
            if self._fleet.backlog.holds(behind[0].arrivals, stream):
                if time.monotonic() < behind[0].deadline:
                    return
                request = behind[0].command.request
                if stream and request.op == "control" and request.action in ("reset", "forget"):
                    self._fleet.give_up_rows(stream)  # They must not be learned after it.
            self._link.send(behind.popleft().command)
        del self.behind_rows[line]

    def answered(self, answer: Answer) -> None:
        """Reply with the learner's answer, and remove a stream that the command has left empty."""
        command, (stream, kind), respond, size, *_ = self.unanswered.pop(answer.number)
        fleet, request = self._fleet, command.request
        self._counts[kind] -= 1
        self._bytes[kind] -= size
        if stream is not None:
            stream.commands -= 1
            if answer.applied and request.op == "control" and request.action == "forget":
                fleet.remove(stream)
            opened_in_vain = OPS[request.op].opens_stream and not answer.applied
            if opened_in_vain and not stream.counts[RECEIVED] and fleet.is_unused(stream):
                fleet.remove(stream, evicted=True)
        respond(answer.header, answer.payload)
