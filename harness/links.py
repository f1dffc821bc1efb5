"""A TCP relay on loopback that can fail as a network does."""

import os
import select
import socket
import time
from contextlib import suppress
from threading import Thread


class Link:
    """While `fault` is "stalled" it holds bytes back, and while "damaged" it sends noise."""

    def __init__(self, target):
        self.fault, self._target = None, ("127.0.0.1", target)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True).start()

    def _relay(self, near):
        with near, suppress(OSError), socket.create_connection(self._target) as far:
            while True:
                for sender in select.select([near, far], [], [])[0]:
                    while self.fault == "stalled":
                        time.sleep(0.05)
                    if not (content := sender.recv(65_536)):
                        return
                    content = os.urandom(len(content)) if self.fault else content
                    (far if sender is near else near).sendall(content)
