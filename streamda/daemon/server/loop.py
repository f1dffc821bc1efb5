"""The loop that answers cameras. It waits for nothing but their next message."""

import select
import time
from functools import partial
from typing import Any

from streamda.daemon import counters, logs
from streamda.daemon.keyring import Keyring
from streamda.daemon.link import Answer, Link, Phase, Update
from streamda.daemon.registry import Registry
from streamda.daemon.server.commands import Commands
from streamda.daemon.server.fleet import Fleet
from streamda.daemon.server.front import Front
from streamda.daemon.server.inbox import Inbox
from streamda.daemon.server.router import Router
from streamda.wire import messages
from streamda.wire.messages import Frames, Refusal, RequestId

BURST_SECONDS = 0.001  # of answering, before the learner gets a look
HAND_OVERS_AHEAD = 2  # The learner holds a second one, so that it need not pause for the next.
IDLE_SECONDS = 0.25  # the longest wait before a signal is noticed
LAST_REQUESTS_SECONDS = 0.2  # A stop answers what has arrived, but a flood must not hold it up.
LOG_REFUSALS_SECONDS = 60
STALLED_SECONDS = 30  # without a sign of life from the learner, after which a stop gives up

Door = Inbox | Front  # where a request comes in, and its reply goes out
# A door, an envelope, a header and a payload; and for a prediction, when its request was read.
Reply = tuple[Door, Frames, bytes, bytes, float | None]


class Server:
    """Each message is answered on its own, so no reply depends on what arrived beside it."""

    def __init__(
        self, keyring: Keyring | None, fleet: Fleet, counts: counters.Counters, link: Link
    ) -> None:
        self._keyring, self._fleet, self._counters, self._link = keyring, fleet, counts, link
        self._commands = Commands(fleet, link)
        self._front: Front | None = None
        self._hand_overs = 0  # that the learner has not finished
        self._outcome: bool | OSError = False  # of the last order that was awaited
        self._outbox: list[Reply] = []
        self._logged: dict[str, float] = {}
        self._signals = 0
        self._poller = select.poll()

    def stop(self, *_: object) -> None:
        """Handle a signal. The first lets the queued rows be learned, and a second skips them."""
        self._signals += 1

    def run(self, router: Router, front: Front | None) -> None:
        """Serve until a signal comes or the front ends, and then until all rows are learned."""
        inbox, self._front = Inbox(router), front

        def answer_bursts() -> bool:
            """ZeroMQ and HTTP take turns, so neither waits for more than one burst of the other."""
            more = self._answer_burst(inbox)
            return (front is not None and self._answer_burst(front)) or more

        self._poller.register(router.descriptor, select.POLLIN)
        self._counters.daemon[counters.SERVING] = 1
        while not (self._signals or (front and front.has_ended)):
            self._turn(0 if answer_bursts() else IDLE_SECONDS)
        self._counters.daemon[counters.SERVING] = 0
        deadline = time.monotonic() + LAST_REQUESTS_SECONDS
        while answer_bursts() and time.monotonic() < deadline:
            pass
        self._poller, self._front = select.poll(), None
        if front:
            front.link.connection.close()  # on which it refuses what is under way, and leaves

        logs.info("stopping", queued_rows=self._fleet.backlog.rows)
        while self._fleet.backlog.rows or self._hand_overs or self._commands.unanswered:
            if self._signals > 1:
                for stream in self._fleet.streams.values():
                    self._fleet.give_up_rows(stream)
            self._wait_for_learner()

    def await_order(self, order: Phase) -> None:
        """Give the learner an order, and wait until it is carried out."""
        self._outcome = False
        self._link.send(order)
        while not self._outcome:
            self._wait_for_learner()
        if isinstance(self._outcome, OSError):
            raise self._outcome

    def _wait_for_learner(self) -> None:
        if self._counters.seconds_since(counters.LEARNER_HEARTBEAT) > STALLED_SECONDS:
            raise TimeoutError(
                f"gave up stopping cleanly: the learner has done nothing for {STALLED_SECONDS} s. "
                "Streams that were not saved will go on from their last checkpoints"
            )
        self._turn(IDLE_SECONDS)

    def _turn(self, timeout: float) -> None:
        """Give the learner work, wait for anything to happen, and act on the learner's answers."""
        backlog, commands = self._fleet.backlog, self._commands
        while backlog.rows and self._hand_overs < HAND_OVERS_AHEAD:
            if (wait := backlog.seconds_until_due()) > 0 and not commands.behind_rows:
                timeout = min(timeout, wait)
                break
            urgent = commands.behind_rows[0].stream if commands.behind_rows else None
            self._link.send(backlog.take(urgent))
            self._hand_overs += 1
            commands.release()
        commands.release()
        self._counters.daemon[counters.QUEUED_ROWS] = backlog.rows
        self._counters.beat(counters.SERVER_HEARTBEAT)

        for link in (self._link, self._front.link) if self._front else (self._link,):
            writing = select.POLLOUT if link.unsent else 0
            self._poller.register(link.connection, select.POLLIN | writing)
        events = dict(self._poller.poll(1000 * timeout)).get(self._link.connection.fileno(), 0)
        self._link.flush()
        if events & ~select.POLLOUT:
            for message in self._link.receive():
                self._hear_learner(message)
            self._send_replies()

    def _hear_learner(self, message: Any) -> None:
        if isinstance(message, Update):
            self._fleet.apply(message)
        elif isinstance(message, Registry):
            self._fleet.follow(message)
            if self._front:
                self._front.link.queue(message)
        elif isinstance(message, Answer):
            self._commands.answered(message)
        elif message is None:
            self._hand_overs -= 1
        else:
            self._outcome = message

    def _answer_burst(self, door: Door) -> bool:
        """Answer the requests that have arrived, and return whether more may be waiting.

        The first reply leaves at once. The others leave together, since waking ZeroMQ's thread
        for each would cost more than working them out.
        """
        until = 0.0
        while (request := door.next()) is not None:
            started = time.perf_counter()
            self._answer(door, *request, started)
            if not until:
                self._send_replies()
                until = started + BURST_SECONDS
            elif started > until:
                break
        # Sending may use up the socket's signal, so it has to be followed by another look.
        more = request is not None or bool(self._outbox)
        self._send_replies()
        return more

    def _answer(self, door: Door, envelope: Frames, body: Frames | Refusal, started: float) -> None:
        id = key = None
        try:
            if isinstance(body, Refusal):
                raise body
            request, rows = messages.decode(body)
            id, op = request.id, request.op
            if self._keyring:
                key = self._keyring.authorise(door.public_key(envelope, body), op, request.stream)
                if key.source is not None:
                    self._fleet.confine(request, key.source)
            if op == "predict":
                header, payload = self._fleet.accept(request, rows, key)
                self._outbox.append((door, envelope, header, payload, started))
            elif op == "learn":
                header, _ = self._fleet.accept(request, rows, key)
                if id is not None:
                    self._respond(door, envelope, id, header)
            elif op == "hello":
                header = messages.ok(id, hello=self._fleet.registry.hello())
                self._respond(door, envelope, id, header)
            else:
                respond = partial(self._respond, door, envelope, id)
                self._commands.add(request, rows, body, key, respond)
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
        """Return the header of an error reply. The refusal is counted, and logged now and then."""
        refusal = messages.as_refusal(error)
        header, now = messages.refused(id, refusal), time.monotonic()
        self._counters.count_rejection(refusal.code)
        # `watch` asks about each new camera before its first frame, which is no fault.
        if refusal.code != "unknown_stream" and now >= self._logged.get(refusal.code, 0):
            self._logged[refusal.code] = now + LOG_REFUSALS_SECONDS
            if refusal.code == "internal" and refusal is not error:
                logs.error("request failed", error)
            else:
                logs.warning("refused", code=refusal.code, reason=refusal.message)
        return header

    def _send_replies(self) -> None:
        for door, envelope, header, payload, started in self._outbox:
            if not door.send(envelope, header, payload):
                self._counters.daemon[counters.DROPPED_REPLIES] += 1
            if started is not None:
                self._counters.count_reply(time.perf_counter() - started)
        self._outbox.clear()
