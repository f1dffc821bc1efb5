"""The loop that answers cameras. It waits for nothing but their next message."""

import select
import time
from functools import partial
from typing import Any

from streamda.daemon import logs
from streamda.daemon.access import Access
from streamda.daemon.counters import (
    DROPPED_REPLIES,
    LEARNER_HEARTBEAT,
    QUEUED_ROWS,
    SERVER_HEARTBEAT,
    SERVING,
    Counters,
)
from streamda.daemon.link import Answer, Link, Phase, Update
from streamda.daemon.registry import Registry
from streamda.daemon.server.backlog import HAND_OVER_ROWS, TURN_ROWS
from streamda.daemon.server.fleet import Fleet
from streamda.daemon.server.front import Front
from streamda.daemon.server.inbox import Inbox, Refused
from streamda.daemon.server.router import Frames, Router
from streamda.daemon.server.waiting import Waiting
from streamda.wire import messages
from streamda.wire.messages import RequestId

BURST_SECONDS = 0.001  # of answering, before the learner gets a look
# A hand-over costs both processes as much as ten rows do. Unless it is full or a request waits for
# its rows, an idle learner gets one no more often than this.
HAND_OVER_SECONDS = 0.05
IDLE_MILLISECONDS = 250  # the longest wait before a signal is noticed
LOG_REFUSALS_SECONDS = 60
STALLED_SECONDS = 30  # without a sign of life from the learner, after which a stop gives up

Door = Inbox | Front  # where a request comes in, and its reply goes out
# A door, an envelope, a header and a payload; and for a prediction, when its request was read.
Reply = tuple[Door, Frames, bytes, bytes, float | None]


class Server:
    """Each message is answered on its own, so no reply depends on what arrived beside it."""

    def __init__(
        self,
        router: Router,
        front: Front | None,
        access: Access,
        fleet: Fleet,
        counters: Counters,
        link: Link,
    ) -> None:
        self._router, self._front, self._access, self._fleet = router, front, access, fleet
        self._counters, self._link = counters, link
        self._outcome: bool | OSError = False  # of the last order that was awaited
        self._inbox, self._waiting = Inbox(router), Waiting(fleet, link)
        self._handed_over = 0.0
        self._outbox: list[Reply] = []
        self._logged: dict[str, float] = {}
        self._signals = 0
        self._poller = select.poll()
        self._poller.register(link.connection, select.POLLIN)

    def stop(self, *_: object) -> None:
        """A signal handler. The first call lets the queued rows be learned; a second skips them."""
        self._signals += 1

    def run(self) -> None:
        """Serve until stopped, and all is learned."""
        backlog = self._fleet.backlog
        self._poller.register(self._router.descriptor, select.POLLIN)
        self._counters.beat(SERVER_HEARTBEAT)
        self._counters.daemon[SERVING] = 1
        while not self._signals:
            self._turn(more=self._answer_bursts())
        self._counters.daemon[SERVING] = 0
        # What has arrived is still answered, but a flood must not hold up the stop.
        deadline = time.monotonic() + 0.2
        while self._answer_bursts() and time.monotonic() < deadline:
            pass
        self._poller.unregister(self._router.descriptor)
        if self._front:
            self._front.hang_up(self._poller)
            self._front = None

        logs.info("stopping", queued_rows=backlog.rows)
        while backlog.rows or self._fleet.learning or self._waiting.commands:
            if self._signals > 1:
                backlog.skip()
                self._waiting.release()
            self._wait_for_learner()

    def await_order(self, order: Phase) -> None:
        """Wait until the learner has carried it out. This does not use the public socket."""
        self._outcome = False
        self._link.send(order)
        while not self._outcome:
            self._wait_for_learner()
        if isinstance(self._outcome, OSError):
            raise self._outcome

    def _wait_for_learner(self) -> None:
        if self._counters.seconds_since(LEARNER_HEARTBEAT) > STALLED_SECONDS:
            raise TimeoutError(
                f"gave up stopping cleanly: the learner has done nothing for {STALLED_SECONDS} s. "
                "Streams that were not saved will go on from their last checkpoints"
            )
        self._turn()

    def _turn(self, more: bool = False) -> None:
        """Give the learner work, wait unless there is `more` to do, and act on its answers."""
        link, backlog = self._link, self._fleet.backlog
        timeout: float = 0 if more else IDLE_MILLISECONDS
        while self._may_hand_over():
            early = self._handed_over + HAND_OVER_SECONDS - time.monotonic()
            if early > 0 and backlog.rows < HAND_OVER_ROWS and not self._waiting.for_rows:
                timeout = min(timeout, 1000 * early)
                break
            self._hand_over()
        if self._waiting.commands:
            self._waiting.release_commands()
        self._counters.daemon[QUEUED_ROWS] = backlog.rows
        self._counters.beat(SERVER_HEARTBEAT)

        wanted = select.POLLIN | select.POLLOUT if link.unsent else select.POLLIN
        self._poller.modify(link.connection, wanted)
        if self._front:
            self._front.prepare(self._poller)
        for descriptor, events in self._poller.poll(timeout):
            if descriptor == link.connection.fileno():
                for message in link.receive() if events & ~select.POLLOUT else ():
                    self._hear_learner(message)
                link.flush()
            elif descriptor != self._router.descriptor and self._front:
                self._front.transfer(self._poller, events)
        if self._outbox:
            self._send_replies()

    def _hear_learner(self, message: Any) -> None:
        if isinstance(message, Update):
            waiting = self._fleet.backlog.rows
            self._fleet.apply(message)
            if self._fleet.backlog.rows < waiting:  # they were another extractor's
                self._waiting.release()
        elif isinstance(message, Registry):
            self._fleet.follow(message)
        elif isinstance(message, Answer):
            self._waiting.answered(message)
        elif message is None:
            self._fleet.learning.popleft()
            self._waiting.release()
        else:
            self._outcome = message

    def _may_hand_over(self) -> bool:
        """Rows stay back during a control, whose outcome may be that they are not to be learned.

        If many wait, a busy learner gets one hand-over ahead, so that it need not pause for it.
        """
        rows = self._fleet.backlog.rows
        room = 2 if rows >= TURN_ROWS else 1 if rows else 0
        return len(self._fleet.learning) < room and not self._waiting.controls

    def _hand_over(self) -> None:
        self._handed_over = time.monotonic()
        self._link.send(self._fleet.hand_over())

    def _answer_bursts(self) -> bool:
        """ZeroMQ and HTTP take turns, so neither waits for more than one burst of the other."""
        more = self._answer_burst(self._inbox)
        return (self._front is not None and self._answer_burst(self._front)) or more

    def _answer_burst(self, door: Door) -> bool:
        """Answer what has arrived. True if more may be waiting.

        The first reply leaves at once. The others leave together, since waking ZeroMQ's thread
        for each would cost more than working them out.
        """
        receive, until = door.next, 0.0
        while (frames := receive()) is not None:
            started = time.perf_counter()
            if isinstance(frames, Refused):
                self._respond(door, frames.envelope, None, frames.refusal)
            else:
                self._answer(door, frames, started)
            if not until:
                self._send_replies()
                until = started + BURST_SECONDS
            elif started > until:
                break
        # Sending may use up the socket's signal, so it has to be followed by another look.
        more = frames is not None or bool(self._outbox)
        self._send_replies()
        return more

    def _answer(self, door: Door, frames: Frames, started: float) -> None:
        envelope, body = messages.split(frames)
        id = key = None
        try:
            request, rows = messages.decode(body)
            id, op = request.id, request.op
            # The front answers health probes, which carry no token, by saying hello.
            if self._access.keyed and not (op == "hello" and door is self._front):
                key = self._access.authorise(door.peer(frames), op, request.stream)
                if key is not None and key.source is not None:
                    self._fleet.confine(request, key.source)
            if op == "predict":
                header, payload = self._fleet.accept(request, rows, key)
                self._outbox.append((door, envelope, header, payload, started))
            elif op == "learn":
                header, _ = self._fleet.accept(request, rows, key)
                if id is not None:
                    self._outbox.append((door, envelope, header, b"", None))
            elif op == "sync":
                self._waiting.sync(request, key, partial(self._respond, door, envelope, id))
            elif op == "hello":
                self._respond(
                    door, envelope, id, messages.ok(id, hello=self._fleet.registry.hello())
                )
            else:
                if self._may_hand_over():  # a command does not overtake rows that only linger
                    self._hand_over()
                respond = partial(self._respond, door, envelope, id)
                self._waiting.command(request, rows, body[1], key, respond)
        except ConnectionError:
            raise
        except Exception as error:  # A fault in one request must not take every camera down.
            self._respond(door, envelope, id, error)

    def _respond(
        self,
        door: Door,
        envelope: Frames,
        id: RequestId | None,
        reply: bytes | Exception,
        payload: bytes = b"",
    ) -> None:
        """Queue a reply's header and payload, or the refusal that an error amounts to."""
        try:
            header = self._refused(id, reply) if isinstance(reply, Exception) else reply
            # A wrong type must show now, and not once half of the reply has been sent.
            self._outbox.append((door, envelope, bytes(header), bytes(payload), None))
        except Exception as error:
            self._outbox.append((door, envelope, self._refused(id, error), b"", None))

    def _refused(self, id: RequestId | None, error: Exception) -> bytes:
        """The header of an error reply. The refusal is counted, and logged now and then."""
        refusal = messages.as_refusal(error)
        header, now = messages.refused(id, refusal), time.monotonic()
        self._counters.count_rejection(refusal.code)
        # `watch` asks about each new camera before its first frame, which is no fault.
        if refusal.code != "unknown_stream" and now >= self._logged.get(refusal.code, 0):
            self._logged[refusal.code] = now + LOG_REFUSALS_SECONDS
            if refusal is error:
                logs.warning("refused", code=refusal.code, reason=refusal.message)
            else:
                logs.error("request failed", error)
        return header

    def _send_replies(self) -> None:
        for door, envelope, header, payload, started in self._outbox:
            if not door.send(envelope, header, payload):
                self._counters.daemon[DROPPED_REPLIES] += 1
            if started is not None:
                self._counters.count_reply(time.perf_counter() - started)
        self._outbox.clear()
