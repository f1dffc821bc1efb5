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
from streamda.daemon.server.inbox import Front, Inbox
from streamda.daemon.server.router import Router
from streamda.wire import messages
from streamda.wire.messages import Frames, Refusal, Request, RequestId, Rows

ANSWER_SECONDS = 0.001  # ZeroMQ and HTTP take turns of this length, and the learner comes between.
HAND_OVERS_AHEAD = 2  # The learner holds a second one, so that it need not pause for the next.
IDLE_SECONDS = 0.25  # the longest wait before a signal is noticed
LAST_REQUESTS_SECONDS = 0.2  # A stop answers what has arrived, but a flood must not hold it up.
LOG_REFUSALS_SECONDS = 60
STALLED_SECONDS = 30  # without a sign of life from the learner, after which a stop gives up

Door = Inbox | Front  # where a request comes in, and its reply goes out
Decoded = tuple[Request, Rows] | Exception
Reply = tuple[Door, Frames, bytes, bytes]  # with its envelope, its header and its payload


class Server:
    """Each message's answer is worked out on its own, so none depends on what arrived beside it."""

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
        doors: list[Door] = [Inbox(router), front] if front else [Inbox(router)]
        self._front = front
        self._poller.register(router.descriptor, select.POLLIN)
        self._counters.daemon[counters.SERVING] = 1
        while not (self._signals or (front and front.has_ended)):
            more = [self._answer_bursts(door) for door in doors]  # Each door has its turn.
            self._turn(0 if any(more) else IDLE_SECONDS)
        self._counters.daemon[counters.SERVING] = 0
        deadline = time.monotonic() + LAST_REQUESTS_SECONDS
        for door in doors:
            while self._answer_bursts(door) and time.monotonic() < deadline:
                pass
        self._poller, self._front = select.poll(), None
        if front:
            front.close()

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
            urgent, _ = next(iter(commands.behind_rows), (None, None))
            self._link.send(backlog.take(urgent))
            self._hand_overs += 1
            commands.release()
        commands.release_if_due()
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

    def _answer_bursts(self, door: Door) -> bool:
        """Answer the requests that have arrived, and return whether more may be waiting.

        Each step is done for a whole burst before the next. Its code then stays in the processor's
        caches, which saves a quarter of the time, and ZeroMQ's thread is woken only once.
        """
        until = time.perf_counter() + ANSWER_SECONDS
        while burst := door.take():
            started = time.perf_counter()
            requests = [_decoded(body) for _, body in burst]
            predictions = 0
            for (envelope, body), request in zip(burst, requests, strict=True):
                predictions += self._answer(door, envelope, body, request)
            self._send_replies()
            ended = time.perf_counter()
            self._counters.count_replies(predictions, ended - started)
            if ended > until:
                return True
        return False

    def _answer(self, door: Door, envelope: Frames, body: Any, decoded: Decoded) -> bool:
        """Answer a request or pass it on to the learner. Return whether it got a prediction."""
        if isinstance(decoded, Exception):
            self._respond(door, envelope, None, decoded, b"")
            return False
        request, rows = decoded
        id, op, key = request.id, request.op, None
        try:
            if self._keyring:
                key = self._keyring.authorise(door.public_key(envelope, body), op, request.stream)
                if key.source is not None:
                    self._fleet.confine(request, key.source)
            if op in ("predict", "learn"):
                header, payload = self._fleet.accept(request, rows, key)
                if op == "predict" or id is not None:
                    self._outbox.append((door, envelope, header, payload))
                return op == "predict"
            respond = partial(self._respond, door, envelope, id)
            if op == "hello":
                respond(messages.ok(id, hello=self._fleet.registry.hello()), b"")
            else:
                self._commands.add(request, rows, body, key, respond)
        except ConnectionError:
            raise
        except Exception as error:  # A fault in one request must not take every camera down.
            self._respond(door, envelope, id, error, b"")
        return False

    def _respond(
        self, door: Door, envelope: Frames, id: Any, reply: bytes | Exception, payload: bytes
    ) -> None:
        """Queue a reply's header and payload, or the refusal that an error amounts to."""
        try:
            header = self._refused(id, reply) if isinstance(reply, Exception) else reply
            # A wrong type must show now, and not once half of the reply has been sent.
            self._outbox.append((door, envelope, bytes(header), bytes(payload)))
        except Exception as error:
            self._outbox.append((door, envelope, self._refused(id, error), b""))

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
        for door, envelope, header, payload in self._outbox:
            if not door.send(envelope, header, payload):
                self._counters.daemon[counters.DROPPED_REPLIES] += 1
        self._outbox.clear()


def _decoded(body: Frames | Refusal) -> Decoded:
    try:
        return body if isinstance(body, Refusal) else messages.decode(body)
    except Refusal as refusal:  # Its traceback would keep the whole burst in memory.
        return Refusal(*refusal.args)
    except Exception as error:
        return error
