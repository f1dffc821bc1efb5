"""The requests that the learner answers, on their way to it and back."""

import time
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

MAX_COMMANDS, MAX_BYTES = 4096, 64 << 20  # that wait at one time
# Under overload a command goes ahead of its stream's rows after this long, or nobody could label.
FOLLOW_SECONDS = 1.0

Respond = Callable[[bytes | Refusal, bytes], None]  # with a header and a payload


class Waiting(NamedTuple):
    command: Command
    stream: Stream | None
    respond: Respond
    size: int
    arrivals: int  # the messages with rows that came before it
    deadline: float  # until which it waits for those rows


class Commands:
    """Holds each command until its stream's earlier rows have gone, and until it is answered."""

    def __init__(self, fleet: Fleet, link: Link) -> None:
        self._fleet, self._link = fleet, link
        self._numbers, self._bytes = count(), 0
        self.unanswered: dict[int, Waiting] = {}
        self.behind_rows: list[Waiting] = []  # those that have not gone to the learner yet

    def add(
        self, request: Request, rows: Rows, body: Frames, key: Key | None, respond: Respond
    ) -> None:
        """Take a request for the learner. `respond` is called with its answer."""
        if len(self.unanswered) >= MAX_COMMANDS or self._bytes > MAX_BYTES:
            raise Refusal("busy", "too many commands are waiting already; try again shortly")
        fleet, op = self._fleet, OPS[request.op]
        if op.payload == "rows" or op.opens_stream:
            rows = fleet.admit(request, rows)
        payload = rows.tobytes() if op.payload == "rows" else bytes(body[1]) if op.payload else b""
        if request.stream:
            names = [request.stream]
        else:
            names = list(fleet.labelled) if request.op == "sync" else fleet.visible(key)
        if request.op == "sync":  # It waits for the disk only where rows have brought labels.
            names = [name for name in names if name in fleet.labelled]
        sender = (key.name, key.role) if key else ()
        command = Command(next(self._numbers), request, names, payload, *sender)

        if stream := fleet.streams.get(request.stream):
            stream.commands += 1
            if request.op == "control" and request.action in ("reset", "forget"):
                fleet.give_up_rows(stream)
        size = len(body[0]) + len(payload)
        deadline = inf if request.op == "sync" else time.monotonic() + FOLLOW_SECONDS
        waiting = Waiting(command, stream, respond, size, fleet.backlog.arrivals, deadline)
        self.unanswered[command.number] = waiting
        self._bytes += size
        if op.follows_rows and (stream or not request.stream):
            self.behind_rows.append(waiting)
            self.release()
        else:
            self._link.send(command)

    def release(self) -> None:
        """Pass on the commands whose rows have left the backlog. The learner takes those first."""
        backlog, behind, self.behind_rows = self._fleet.backlog, self.behind_rows, []
        for each in behind:
            if time.monotonic() < each.deadline and backlog.holds(each.arrivals, each.stream):
                self.behind_rows.append(each)
            else:
                self._link.send(each.command)

    def answered(self, answer: Answer) -> None:
        command, stream, respond, size, *_ = self.unanswered.pop(answer.number)
        fleet, request = self._fleet, command.request
        self._bytes -= size
        if stream is not None:
            stream.commands -= 1
            if answer.applied and request.op == "control" and request.action == "forget":
                fleet.remove(stream)
            opened_in_vain = OPS[request.op].opens_stream and not answer.applied
            if opened_in_vain and not stream.counts[RECEIVED] and fleet.is_unused(stream):
                fleet.remove(stream, evicted=True)
        respond(answer.header, answer.payload)
