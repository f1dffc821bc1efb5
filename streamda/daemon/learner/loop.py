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
from streamda.daemon.learner.metrics import scrape
from streamda.daemon.learner.restoring import open_registry, restore
from streamda.daemon.learner.stream import Stream
from streamda.daemon.learner.tunings import LOOK_EVERY_SECONDS, Tunings, open_trainer
from streamda.daemon.learner.web import serve_metrics
from streamda.daemon.link import Batch, Command, Link, Notice, Open, Ready
from streamda.daemon.settings import Settings
from streamda.daemon.storage.store import Store

TRIM_EVERY_SECONDS = 3
# Streams keep replacing arrays of many sizes, which leaves a tenth of the heap in holes. glibc
# gives those back to the system only if it is asked.
_trim_heap = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)


def learn(link: Link, files: dict[str, Path], settings: Settings, counters: Counters) -> None:
    # numpy gives up the GIL at every call, and a scrape would keep it for 5 ms each time.
    sys.setswitchinterval(0.0005)
    orders = Orders(link)
    wake = partial(orders.inbox.put, None)
    try:
        store = Store(settings.state)
        registry, replaced = open_registry(store, files, settings.adaptation())
        tunings = Tunings(*open_trainer(settings), settings, wake)
        fleet = Fleet(registry, settings, counters, store, tunings, wake)
        url = serve_metrics(settings.metrics, partial(scrape, fleet, counters), counters)
        gc.freeze()
        restore(fleet)
        if replaced:  # whoever starts a new file expects no answer from the old one
            fleet.rollouts.finish()
    except (ValueError, OSError) as error:
        link.send(error)
        return
    counters.beat(LEARNER_HEARTBEAT)
    with closing(tunings), suppress(ConnectionError):  # the server has given up, and said why
        orders.fleet = fleet
        with orders.sending:
            link.send(Ready(len(fleet.streams), url, tunings.words, registry))
            for restored in fleet.for_server():
                link.send(restored)
        _obey(orders, fleet, counters)


def _obey(orders: "Orders", fleet: Fleet, counters: Counters) -> None:
    """Until the order to stop. Between orders, keep checkpoints, rollouts and tunings going."""
    beat, inbox = partial(counters.beat, LEARNER_HEARTBEAT), orders.inbox
    hand_overs: deque[dict[str, Batch]] = deque()  # what is left of each
    trimmed = time.monotonic()

    def send(*answers: object) -> None:
        with orders.sending:
            for message in (*fleet.updates(), *answers):
                orders.link.send(message)

    def learn_block(batches: dict[str, Batch], name: str) -> None:
        nonlocal trimmed
        stream = fleet.streams[name]
        source = fleet.registry.sources.get(batches[name].source, stream.source)
        if source is stream.source or source.kind.matches(stream.source.kind):
            first, rest = stream.cut(batches[name])
            if rest is None:
                del batches[name]
            else:
                batches[name] = rest
            if stream.learn(first, len(fleet.streams)):
                beat()
                send()
        else:  # a rollout has overtaken these rows
            stream.keep_labels(batches.pop(name), source)
        while hand_overs and not hand_overs[0]:
            hand_overs.popleft()
            send(None)
            if time.monotonic() > trimmed + TRIM_EVERY_SECONDS:
                _trim_heap(ctypes.c_size_t(0))
                trimmed = time.monotonic()

    def catch_up(name: str | None) -> None:
        for batches in list(hand_overs):
            while name in batches:
                learn_block(batches, name)

    while True:
        while hand_overs:
            learn_block(hand_overs[0], next(iter(hand_overs[0])))
            if not inbox.empty():  # a command waits for one block, not for all
                break
        beat()
        fleet.tunings.advance(fleet.streams.values())
        busy = bool(hand_overs) or counters.daemon[QUEUED_ROWS] > 0 or not inbox.empty()
        writes = fleet.records.advance(), fleet.checkpoints.advance()
        wait = min(*writes, fleet.rollouts.advance(busy=busy), LOOK_EVERY_SECONDS)
        send()
        try:
            order = inbox.get(timeout=wait)
            while order is None:  # word of a finished write must not cost a command another block
                order = inbox.get_nowait()
        except queue.Empty:
            continue
        match order:
            case list():
                if known := {batch.name: batch for batch in order if batch.name in fleet.streams}:
                    hand_overs.append(known)
                else:  # Its streams have just been forgotten.
                    send(None)
            case Stream():
                fleet.open(order)
            case Notice("count lost", name) if name in fleet.streams:
                fleet.streams[name].lose_count("the camera has sent rows that did not come here")
            case "begin":  # only now, so that a start that fails leaves the counts certain
                fleet.store.delete_final_counts()
                send(True)
            case Notice("evicted", name):
                catch_up(name)
                fleet.evict(name)
            case Batch(name=name) if name in fleet.streams:
                catch_up(name)
                fleet.streams[name].keep_labels(order, fleet.registry.sources[order.source])
            case Command(request=request):
                while hand_overs and request.op == "sync" and not request.stream:
                    catch_up(next(iter(hand_overs[0])))
                catch_up(request.stream)
                carry_out(fleet, order, send)
            case "stop":
                send(fleet.save_all(on_progress=beat) or True)
                return


class Orders:
    """The thread that reads the server's orders, and answers `status` and `history`.

    `inbox` gets the other orders, and a None from any thread that has finished something.
    Whoever sends holds `sending`. So a status never tells of a model before the server has it.
    """

    fleet: Fleet  # set before the server hears `Ready`, and so before its first order

    def __init__(self, link: Link) -> None:
        self.link, self.sending = link, threading.Lock()
        self.inbox = queue.SimpleQueue[Any]()  # putting never waits
        threading.Thread(target=self._read, name="link", daemon=True).start()

    def _read(self) -> None:
        """However the server ends, the kernel closes its socket, and that ends this process."""
        with suppress(ConnectionError):
            while True:
                for order in self.link.receive():
                    self._take(order)
        os._exit(1)

    def _take(self, order: object) -> None:
        if isinstance(order, Open):  # a status may name it before the main thread gets to it
            stream = self.fleet.arriving[order.name] = self.fleet.create(order)
            self.inbox.put(stream)
        elif isinstance(order, Command) and order.request.op in ("status", "history"):
            with self.sending:
                carry_out(self.fleet, order, self.link.send)
        else:
            self.inbox.put(order)
