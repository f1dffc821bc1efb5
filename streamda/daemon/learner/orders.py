"""The learner's thread that reads the server's orders, and answers `status` and `history`."""

import os
import queue
import threading
from contextlib import suppress
from typing import Any

from streamda.daemon.learner.commands import carry_out
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.link import Command, Link, Open, Order


class Orders:
    """`inbox` gets the other orders, and a None from any thread that has finished something.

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

    def _take(self, order: Order) -> None:
        if isinstance(order, Open):  # a status may name it before the main thread gets to it
            stream = self.fleet.arriving[order.name] = self.fleet.create(order)
            self.inbox.put(stream)
        elif isinstance(order, Command) and order.request.op in ("status", "history"):
            with self.sending:
                carry_out(self.fleet, order, self.link.send)
        else:
            self.inbox.put(order)
