"""Requests that wait: for the learner's answer, or until earlier rows have been learned."""

import time
from collections.abc import Callable
from functools import partial
from itertools import count
from math import inf
from typing import Any, NamedTuple

from streamda.daemon.link import Answer, Command, Link
from streamda.daemon.server.fleet import Fleet
from streamda.daemon.server.stream import Stream
from streamda.wire.keys import Key
from streamda.wire.messages import Refusal, Request, Rows, ok
from streamda.wire.ops import OPS

MAX_COMMANDS, MAX_SYNCS = 256, 4096  # waiting at one time
MAX_PAYLOADS_BYTES = 64 << 20  # of the waiting commands
# Under overload a command goes ahead of its stream's rows after this long, or nobody could label.
FOLLOW_SECONDS = 1.0

Respond = Callable[[bytes | Refusal, bytes], None]  # with a header and a payload


class Sync(NamedTuple):
    arrivals: int
    stream: Stream | None
    then: Callable[[], None]
    deadline: float = inf


class Waiting:
    def __init__(self, fleet: Fleet, link: Link) -> None:
        self._fleet, self._link = fleet, link
        self._numbers = count()
        self._syncs: list[Sync] = []
        self._followers: list[Sync] = []  # commands that wait for their stream's rows
        self.commands: dict[int, tuple[Command, Stream | None, Respond]] = {}
        self.controls = 0  # among the commands

    def sync(self, request: Request, key: Key | None, respond: Respond) -> None:
        if len(self._syncs) >= MAX_SYNCS:
            raise Refusal("busy", f"{MAX_SYNCS:,} syncs are waiting already; try again shortly")
        stream = self._fleet.streams.get(request.stream or "")
        arrivals = self._fleet.backlog.arrivals
        confirm = partial(self._confirm, request, key, arrivals, respond)
        if (stream or not request.stream) and self._fleet.has_unlearned_rows(arrivals, stream):
            self._syncs.append(Sync(arrivals, stream, confirm))
        else:
            confirm()

    def _confirm(self, request: Request, key: Key | None, arrivals: int, respond: Respond) -> None:
        """A sync's rows are learned. If they brought labels, it also waits for the disk."""
        scope = self._fleet.streams.get(request.stream) if request.stream else self._fleet
        if scope is None or scope.recorded <= scope.saved:
            respond(ok(request.id), b"")
            return

        def saved(header: bytes | Refusal, payload: bytes) -> None:
            if isinstance(header, bytes) and (request.stream or key is None):
                scope.saved = max(scope.saved, arrivals)
            respond(header, payload)

        self._pass_on(request, b"", key, saved)

    def command(
        self, request: Request, rows: Rows, frame: Any, key: Key | None, respond: Respond
    ) -> None:
        """Pass a request on to the learner."""
        op, held = OPS[request.op], sum(len(each.payload) for each, _, _ in self.commands.values())
        if len(self.commands) >= MAX_COMMANDS or held > MAX_PAYLOADS_BYTES:
            raise Refusal("busy", "too many commands are waiting already; try again shortly")
        stream = self._fleet.streams.get(request.stream or "") if request.op == "control" else None
        if stream and request.action == "reset":
            self._fleet.give_up_rows(stream)
        moves = request.action == "forget" and request.have
        if stream and moves and self._fleet.has_unlearned_rows(stream.recorded, stream):
            raise Refusal("busy", "the stream was sent labels while it was copied; move it again")
        if op.payload == "rows" or op.opens_stream:
            rows = self._fleet.admit(request, rows)
        payload = rows.tobytes() if op.payload == "rows" else bytes(frame) if op.payload else b""
        self._pass_on(request, payload, key, respond)

    def _pass_on(self, request: Request, payload: bytes, key: Key | None, respond: Respond) -> None:
        names = [request.stream] if request.stream else self._fleet.visible(key)
        command = Command(
            next(self._numbers), request, names, payload, *((key.name, key.role) if key else ())
        )
        stream = self._fleet.streams.get(request.stream or "")
        self.commands[command.number] = command, stream, respond
        self.controls += request.op == "control"
        if stream is not None:
            stream.commands += 1
        if OPS[request.op].follows_rows and stream is not None:
            then, deadline = partial(self._link.send, command), time.monotonic() + FOLLOW_SECONDS
            self._followers.append(Sync(self._fleet.backlog.arrivals, stream, then, deadline))
            self.release_commands()
        else:
            self._link.send(command)

    def answered(self, answer: Answer) -> None:
        command, stream, respond = self.commands.pop(answer.number)
        request = command.request
        if stream is not None:
            stream.commands -= 1
            if OPS[request.op].opens_stream and not answer.applied:
                self._fleet.evict_if_unused(stream)
        if request.op == "control":
            self.controls -= 1
            if stream is not None and answer.applied and request.action == "forget":
                self._fleet.remove(stream)
            self.release()
        respond(answer.header, answer.payload)

    @property
    def for_rows(self) -> bool:
        """Whether any request waits for rows to be learned."""
        return bool(self._syncs or self._followers)

    def release(self) -> None:
        """Answer the syncs whose rows are neither queued nor with the learner."""
        _release(self._syncs, self._fleet.has_unlearned_rows)

    def release_commands(self) -> None:
        """Pass on those whose rows have left the queue. The learner takes such rows first."""
        _release(self._followers, self._fleet.backlog.holds)


def _release(syncs: list[Sync], must_wait: Callable[[int, Stream | None], bool]) -> None:
    """Go on with the requests that need not wait any longer, and keep the others in the list."""
    waiting, syncs[:], now = syncs[:], [], time.monotonic()
    for each in waiting:
        if now < each.deadline and must_wait(each.arrivals, each.stream):
            syncs.append(each)
        else:
            each.then()
