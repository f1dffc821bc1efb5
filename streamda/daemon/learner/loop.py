"""The learner's main thread, which owns every adapter and carries out the server's orders."""

import ctypes
import gc
import os
import queue
import sys
import threading
import time
from collections import deque
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from streamda.daemon.counters import LEARNER_HEARTBEAT, QUEUED_ROWS, Counters
from streamda.daemon.learner.commands import carry_out
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.metrics import scrape, serve_metrics
from streamda.daemon.learner.restoring import open_registry, restore
from streamda.daemon.learner.rollouts import end_switch, switch_all, switch_next
from streamda.daemon.learner.stream import Stream
from streamda.daemon.link import Batch, Command, Link, Notice, Open, Ready, Restored
from streamda.daemon.settings import Settings
from streamda.daemon.storage.store import Store

IDLE_SECONDS = 1.0  # the longest wait for an order
TRIM_EVERY_SECONDS = 3
# Streams keep replacing arrays of many sizes, which leaves a tenth of the heap in holes. glibc
# gives those back to the system only if it is asked.
_trim_heap = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)


def learn(link: Link, files: dict[str, Path], settings: Settings, counters: Counters) -> None:
    """Restore the streams, hand them to the server, and obey it until it says to stop."""
    # numpy gives up the GIL at every call, and a scrape would keep it for 5 ms each time.
    sys.setswitchinterval(0.0005)
    learner = Learner(link)
    try:
        store = Store(settings.state)
        registry, replaced = open_registry(store, files, settings.adaptation())
        fleet = learner.fleet = Fleet(store, registry, settings, counters, learner.wake)
        url = serve_metrics(settings.metrics, partial(scrape, fleet), counters)
        restore(fleet)
        if replaced:  # After a start with a new file, the old model must give no answer.
            switch_all(fleet)
    except (ValueError, OSError) as error:
        link.send(error)
        return
    gc.freeze()  # A full collection would walk over every stream's objects.
    learner.beat()
    with closing(fleet.tunings), suppress(ConnectionError):  # The server says why it gave up.
        link.send(Ready(len(fleet.streams), url, fleet.tunings.words, registry))
        for slot, stream in enumerate(fleet.streams.values()):
            opened = Open(stream.name, stream.source.fingerprint, slot)
            link.send(Restored(opened, stream.progress.receipts, stream.update()))
        learner.run()


class Learner:
    """Carries out the server's orders on the main thread.

    A second thread reads the orders, and answers `status` and `history` itself. Every thread holds
    `_sending` while it sends, so a status never tells of a model before the server has it.
    """

    fleet: Fleet  # It is set before the server's first order.

    def __init__(self, link: Link) -> None:
        self._link, self._sending = link, threading.RLock()
        self._orders = queue.SimpleQueue[Any]()  # None says that another thread has finished a job.
        self._line: deque[Stream | None] = deque()  # These have rows due; None ends a hand-over.
        self._trimmed = self._next_switch = time.monotonic()
        threading.Thread(target=self._read, name="link", daemon=True).start()

    def beat(self) -> None:
        self.fleet.counters.beat(LEARNER_HEARTBEAT)

    def wake(self) -> None:
        """Say that a job has ended. At a stop, finished writes are the only sign of life."""
        self._orders.put(None)
        self.beat()

    def run(self) -> None:
        """Obey until told to stop. Between orders, learn, save, roll out and tune."""
        fleet, order = self.fleet, None
        while order != "stop":
            self._obey(order)
            while self._line:
                self._learn_block()
                if not self._orders.empty():  # A command waits for one block, not for all.
                    break
            self.beat()
            fleet.tunings.advance(fleet.streams.values())
            wait = min(fleet.saver.advance(), self._roll_out(), IDLE_SECONDS)
            self._publish()
            order = None
            with suppress(queue.Empty):
                order = self._orders.get(timeout=wait)
                while order is None:  # A command behind a wake-up must not wait for a block.
                    order = self._orders.get_nowait()
        self._publish(fleet.save_all() or True)

    def _roll_out(self) -> float:
        """Switch a stream's model if it is time, and return the seconds until the next is due."""
        end_switch(self.fleet)
        if self.fleet.switching or not self.fleet.to_switch:
            return IDLE_SECONDS
        busy = self._line or self.fleet.counters.daemon[QUEUED_ROWS] or not self._orders.empty()
        if (now := time.monotonic()) < self._next_switch and busy:
            return self._next_switch - now
        switch_next(self.fleet)
        self._next_switch = 2 * time.monotonic() - now  # Waiting rows get as long as this took.
        return 0

    def _obey(self, order: object) -> None:
        fleet, streams = self.fleet, self.fleet.streams
        match order:
            case list():
                for batch in order:
                    self._take(batch, to_learn=True)
                self._line.append(None)
            case Batch():
                self._take(order, to_learn=False)
            case Stream():
                fleet.open(order)
            case Notice("count lost", name) if name in streams:
                streams[name].lose_count("the camera has sent rows that did not come here")
                fleet.changed(streams[name])
            case Notice("evicted", name) if name in streams:
                (stream := streams[name]).learn_held()
                fleet.evict(name, stream.source.fingerprint, had_rows=stream.status.rows > 0)
            case Command(request=request):
                while self._line and request.op == "sync" and request.stream is None:
                    self._learn_block()
                while request.stream in streams and streams[request.stream].is_due:
                    streams[request.stream].learn_block()
                answer = carry_out(fleet, order)
                self._publish()
                answer.add_done_callback(lambda done: self._send(done.result()))
            case "begin":  # A start that fails before this point leaves the counts certain.
                fleet.store.delete_final_counts()
                self._send(True)

    def _take(self, batch: Batch, *, to_learn: bool) -> None:
        if (stream := self.fleet.streams.get(batch.name)) is None:  # It has been forgotten.
            return
        source = self.fleet.registry.sources.get(batch.source, stream.source)
        # A rollout to another extractor may have overtaken the rows.
        if to_learn and (source is stream.source or source.kind.matches(stream.source.kind)):
            stream.hold(batch, len(self.fleet.streams))
            if stream.is_due:
                self._line.append(stream)
        else:
            stream.keep_labels(batch, source)

    def _learn_block(self) -> None:
        """Learn one block of the first stream in line. Then report any hand-over that is done."""
        if (stream := self._line[0]) and stream.is_due:
            stream.learn_block()
            self.beat()
            self._publish()
        while self._line and not ((stream := self._line[0]) and stream.is_due):
            if self._line.popleft() is None:
                self._publish(None)
        if time.monotonic() > self._trimmed + TRIM_EVERY_SECONDS:
            _trim_heap(ctypes.c_size_t(0))
            self._trimmed = time.monotonic()

    def _publish(self, *messages: object) -> None:
        """Tell the server of all changes to the streams, and then send these messages."""
        with self._sending:
            self._send(*self.fleet.updates(), *messages)

    def _send(self, *messages: object) -> None:
        with self._sending:
            for message in messages:
                self._link.send(message)

    def _read(self) -> None:
        """Read orders until the server's socket closes, and then end this process."""
        with suppress(ConnectionError):
            while True:
                for order in self._link.receive():
                    self._sort(order)
        os._exit(1)

    def _sort(self, order: object) -> None:
        if isinstance(order, Open):  # A status may name it before the main thread gets to it.
            order = self.fleet.arriving[order.name] = self.fleet.create(order)
        if isinstance(order, Command) and order.request.op in ("status", "history"):
            with self._sending:
                self._send(carry_out(self.fleet, order).result())
        else:
            self._orders.put(order)
