"""Two daemons that can be killed and started again, either as processes or within this one."""

from contextlib import ExitStack, contextmanager

import numpy as np

from harness.daemons import running_daemon
from harness.local_daemon import LocalDaemon
from harness.synthetic import World
from streamda import Client, SourceModel

WIDTH, NARROW, CLASSES = 16, 8, 3


class RealDaemon:
    """`streamda serve`, with the same three methods as a `LocalDaemon`."""

    def __init__(self, model_path, state):
        self._model_path, self._state = model_path, state
        self.start()

    def start(self):
        self._running = ExitStack()
        self._daemon = self._running.enter_context(
            running_daemon(self._model_path, state=self._state)
        )
        self._client = self._running.enter_context(Client(self._daemon.endpoint, 120))

    def stop(self, *, kill):
        for process in self._daemon.processes().values() if kill else ():
            process.kill()
        self._running.close()

    def ask(self, op, stream=None, payload=b"", **fields):
        return self._client.ask(self._daemon.endpoint, op, stream, payload, **fields)


KINDS = {"local": LocalDaemon, "real": RealDaemon}


@contextmanager
def fleet_of_two(kind, folder):
    """Yields two daemons, and the files of three models, of which the last has narrower rows."""
    world, rng, files = World(width=WIDTH, classes=CLASSES), np.random.default_rng(0), []
    for width in WIDTH, WIDTH, NARROW:
        rows, labels = world.draw(120, rng)
        files.append(SourceModel.fit(rows[:, :width], labels).to_bytes())
    (first := folder / "source.sda").write_bytes(files[0])
    with ExitStack() as stack:
        daemons = []
        for side in range(2):
            daemons.append(kind(first, folder / f"state-{side}"))
            stack.callback(daemons[-1].stop, kill=True)
        yield daemons, files
