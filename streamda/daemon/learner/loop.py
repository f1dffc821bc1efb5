"""The learner's main thread, which owns every adapter and carries out the server's orders."""

import gc
import os
import queue
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from streamda.daemon import logs
from streamda.daemon.counters import LEARNER_HEARTBEAT, QUEUED_ROWS, Counters
from streamda.daemon.learner.checkpoints import Checkpoints
from streamda.daemon.learner.commands import carry_out
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.metrics import Metrics
from streamda.daemon.learner.rollouts import Rollouts
from streamda.daemon.learner.sources import open_registry
from streamda.daemon.learner.tunings import LOOK_EVERY_SECONDS, Tunings, open_trainer
from streamda.daemon.learner.web import Web
from streamda.daemon.link import Command, Evict, Link, Open, Ready, Stop
from streamda.daemon.settings import Settings
from streamda.daemon.storage.store import Store

# The server's orders, and a None from any thread that has finished something. Putting never waits,
# whether or not the main thread still reads.
Inbox = queue.SimpleQueue[Any]


def learn(link: Link, files: dict[str, Path], settings: Settings, counters: Counters) -> None:
    # numpy gives up the GIL at every call, and a scrape would keep it for 5 ms each time.
    sys.setswitchinterval(0.0005)
    inbox = Inbox()
    threading.Thread(target=_receive, args=(link, inbox), name="link", daemon=True).start()
    wake = partial(inbox.put, None)
    try:
        store = Store(settings.state)
        registry, replaced = open_registry(store, files, settings.adaptation())
        checkpoints = Checkpoints(store, settings.checkpoint_every, wake)
        tunings = Tunings(*open_trainer(settings), settings, wake)
        rollouts = Rollouts(registry, store, checkpoints, tunings)
        fleet = Fleet(registry, settings, counters, checkpoints, tunings, rollouts)
        web = Web(settings.metrics, Metrics(fleet, counters, settings), counters)
        gc.freeze()
        fleet.restore(store)
        if replaced:  # whoever starts a new file expects no answer from the old one
            rollouts.finish()
        ready = Ready(fleet.for_server(), web.url, tunings.words, registry)
    except (ValueError, OSError) as error:
        link.send(error)
        return
    counters.beat(LEARNER_HEARTBEAT)
    with suppress(ConnectionError):  # the server has given up, and it has said why
        link.send(ready)
        del ready
        _obey(link, inbox, fleet, counters)
    tunings.close()


def _obey(link: Link, inbox: Inbox, fleet: Fleet, counters: Counters) -> None:
    """Until the order to stop. Between orders, keep checkpoints, rollouts and tunings going."""
    beat = partial(counters.beat, LEARNER_HEARTBEAT)

    def send(*answers: object) -> None:
        for message in (*fleet.updates(), *answers):
            link.send(message)

    while True:
        beat()
        fleet.tunings.advance(fleet.streams.values())
        busy = counters.daemon[QUEUED_ROWS] > 0 or not inbox.empty()
        wait = min(
            fleet.checkpoints.advance(), fleet.rollouts.advance(busy=busy), LOOK_EVERY_SECONDS
        )
        send()
        try:
            order = inbox.get(timeout=wait)
        except queue.Empty:
            continue
        match order:
            case list(batches):
                for batch in batches:
                    fleet.streams[batch.name].learn(batch)
                    beat()
                send(None)
            case Open(name):
                fleet.open(order)
                logs.info("stream opened", stream=name)
            case Evict(name):
                fleet.evict(name)
            case Command():
                carry_out(fleet, order, send)
            case Stop():
                send(fleet.checkpoints.save_all(on_progress=beat))
                return


def _receive(link: Link, inbox: Inbox) -> None:
    """The kernel closes the server's end however the server ends, and that ends this process."""
    with suppress(ConnectionError):
        while True:
            for message in link.receive():
                inbox.put(message)
    os._exit(1)
