"""Starts streamda or a peer with streams that are already warmed up, and watches what it uses."""

import multiprocessing
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.throughput import peers
from benchmarks.throughput.cameras import ages, scenery
from harness.daemons import Daemon, running_daemon
from harness.states import seed_state


@dataclass(frozen=True)
class Server:
    endpoint: str
    pid: int

    def megabytes(self) -> float:
        """Resident in all of its processes. What they share is counted in each."""
        return sum(process.memory_info().rss for process in self._processes()) / 1e6

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._processes())

    def _processes(self) -> list[psutil.Process]:
        first = psutil.Process(self.pid)
        return [first, *first.children(recursive=True)]


@dataclass(frozen=True)
class Streamda(Server):
    daemon: Daemon
    state: Path

    @contextmanager
    def scraped(self, every: float) -> Iterator[list[float]]:
        """Scrape in the background. The list gains each scrape's length in seconds."""
        lengths: list[float] = []
        done = threading.Event()

        def scrape() -> None:
            while not lengths or not done.wait(every):
                started = time.perf_counter()
                self.daemon.scrape()
                lengths.append(time.perf_counter() - started)

        (thread := threading.Thread(target=scrape)).start()
        try:
            yield lengths
        finally:
            done.set()
            thread.join()

    def saved_since(self, moment: float) -> int:
        """How many streams have had a checkpoint written since this Unix time."""
        return sum(path.stat().st_mtime > moment for path in self.state.rglob("*.state"))


@contextmanager
def streamda(width: int, streams: int, *flags: object) -> Iterator[Streamda]:
    """The real daemon. Its streams are checkpoints of one adapter, each a few rows older."""
    model, rows = scenery(width)
    with TemporaryDirectory() as folder:
        model_path, state = Path(folder, "model"), Path(folder, "state")
        model.save(model_path)
        if (status := seed_state(state, model, rows, ages(streams))).serving != "aligned":
            raise RuntimeError(f"the streams do not adapt, so they cost too little: {status}")
        with running_daemon(model_path, "--tune-every", 3600, *flags, state=state) as daemon:
            yield Streamda(daemon.endpoint, daemon.process.pid, daemon, state)
            daemon.process.kill()  # a clean stop would write every stream again


@contextmanager
def peer(kind: str, width: int, streams: int) -> Iterator[Server]:
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    if kind == "echo":
        process = spawn.Process(target=peers.echo, args=(theirs,))
    else:
        model, rows = scenery(width)
        arguments = theirs, kind, model, rows[: peers.WINDOW], ages(streams)
        process = spawn.Process(target=peers.loop, args=arguments)
    with theirs:
        process.start()
    try:
        yield Server(ours.recv(), process.pid)
    finally:
        process.kill()
        process.join()
