"""What a row costs with many classes, and how long `status` takes while they are fitted."""

from contextlib import ExitStack, closing
from itertools import islice
from time import perf_counter

import numpy as np

from benchmarks.tables import print_table
from benchmarks.throughput import servers
from benchmarks.throughput.cameras import PERIOD_ROWS, WARM_ROWS, Cameras
from benchmarks.throughput.load import Connection
from benchmarks.throughput.spread import interleaved, spread

FEW, MANY = 100, 1000
ROUNDS, MESSAGE_ROWS = 3, 64
STATUS_SECONDS = 0.1


class Daemon:
    """One daemon, which gets a new stream in each round."""

    def __init__(self, stack: ExitStack, width: int, classes: int) -> None:
        self._width, self._classes = width, classes
        self.server = stack.enter_context(servers.streamda(width, 0, classes=classes))
        self.camera, self._operator = (
            stack.enter_context(closing(Connection(self.server.endpoint))) for _ in range(2)
        )
        self.waits: list[float] = []  # for a status
        self._streams = 0

    def play(self) -> list[float]:
        """The daemon's microseconds of CPU a row, while the stream is young and afterwards."""
        self._streams += 1
        cameras = Cameras(self._width, {f"camera-{self._streams}": 0}, self._classes)
        messages, costs = cameras.messages(MESSAGE_ROWS), []
        for rows in WARM_ROWS, PERIOD_ROWS:
            before = self.server.cpu_seconds()
            for message in islice(messages, rows // MESSAGE_ROWS):
                self.camera.send(message)
                self.camera.receive()
            self.camera.ask_for_sync()
            while not self.camera.has_reply():
                asked = perf_counter()
                self._operator.status()
                self.waits.append(perf_counter() - asked)
                self.camera.wait(STATUS_SECONDS)
            self.camera.receive()
            costs.append(1e6 * (self.server.cpu_seconds() - before) / rows)
        return costs


def run(width: int) -> None:
    with ExitStack() as stack:
        daemons = {classes: Daemon(stack, width, classes) for classes in (FEW, MANY)}
        costs = interleaved({n: daemon.play for n, daemon in daemons.items()}, ROUNDS)
        lines = []
        for age, words in enumerate((f"first {WARM_ROWS:,} rows", f"the next {PERIOD_ROWS:,}")):
            few, many = (each[:, age] for each in costs.values())
            cells = spread(few, ",.0f"), spread(many, ",.0f"), spread(many / few, ".1f")
            lines.append([f"CPU a row, µs: {words}", *cells])
        facts = [_facts(daemon) for daemon in daemons.values()]
        lines += [[words, *(each[words] for each in facts), ""] for words in facts[0]]
    print_table([f"width {width:,}", f"{FEW:,} classes", f"{MANY:,} classes", "ratio"], lines)


def _facts(daemon: Daemon) -> dict[str, str]:
    streams = daemon.camera.status().values()
    if any(each["rows_skipped"] or each["error"] for each in streams):
        raise RuntimeError("rows were skipped, so they cost too little")
    return {
        "fits a stream": f"{np.mean([each['refreshes'] for each in streams]):.0f}",
        "`status` meanwhile, ms": spread(1000 * np.array(daemon.waits), ",.0f"),
    }
