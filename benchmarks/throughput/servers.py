"""Starts streamda or a peer with streams that are already warmed up, and watches what it uses."""

import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request

import psutil

from benchmarks.throughput import peers
from benchmarks.throughput.cameras import CLASSES, ages, scenery
from harness.daemons import Daemon, fetch, running_daemon
from harness.states import seed_state


class Server:
    def __init__(self, endpoint: str, pid: int) -> None:
        first = psutil.Process(pid)
        self.endpoint, self._processes = endpoint, [first, *first.children(recursive=True)]

    def megabytes(self) -> float:
        """Resident in the processes that it started with. What they share is counted in each."""
        total = 0
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total / 1e6

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._processes)


class Streamda(Server):
    def __init__(self, daemon: Daemon, state: Path, start_seconds: float) -> None:
        super().__init__(daemon.endpoint, daemon.process.pid)
        self.daemon, self.state, self.start_seconds = daemon, state, start_seconds

    def scraped(self, every: float) -> AbstractContextManager[list[float]]:
        """Scrape in the background, as Prometheus asks. The list gains each one's seconds."""
        request = Request(self.daemon.metrics_url, headers={"Accept-Encoding": "gzip"})

        def scrape() -> float:
            started = time.perf_counter()
            with fetch(request, timeout=60) as response:
                response.read()
            return time.perf_counter() - started

        return repeated(scrape, every, first_after=every / 2)

    def saved_since(self, moment: float) -> int:
        """How many streams have had a checkpoint written since this Unix time."""
        saved = 0
        for path in self.state.rglob("*.state"):
            try:
                saved += path.stat().st_mtime > moment
            except FileNotFoundError:  # A new checkpoint is replacing it at this moment.
                saved += 1
        return saved


@contextmanager
def repeated(
    measure: Callable[[], float], every: float, first_after: float = 0
) -> Iterator[list[float]]:
    """Measure in the background, into the list."""
    figures: list[float] = []
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(every if figures else first_after):
            figures.append(measure())

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(repeat)
        try:
            yield figures
        finally:
            done.set()
        job.result()


@contextmanager
def streamda(
    width: int, streams: int, *flags: object, classes: int = CLASSES
) -> Iterator[Streamda]:
    """The real daemon. Its streams are checkpoints of one adapter, each a few rows older."""
    model, rows = scenery(width, classes)
    with TemporaryDirectory() as folder:
        model_path, state = Path(folder, "model"), Path(folder, "state")
        model.save(model_path)
        if streams:
            last = seed_state(state, model, rows, ages(streams))
            if last.serving != "aligned" or not last.settled:
                raise RuntimeError(f"the streams have not adapted and settled: {last}")
        started = time.perf_counter()
        with running_daemon(model_path, "--tune-every", 3600, *flags, state=state) as daemon:
            yield Streamda(daemon, state, time.perf_counter() - started)
            daemon.process.kill()  # a clean stop would write every stream again


@contextmanager
def peer(kind: str, width: int, streams: int) -> Iterator[Server]:
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    if kind == "echo":
        process = spawn.Process(target=peers.echo, args=(theirs,))
    else:
        model, rows = scenery(width, CLASSES)
        arguments = theirs, kind, model, rows[: peers.WINDOW], ages(streams)
        process = spawn.Process(target=peers.loop, args=arguments)
    with theirs:
        process.start()
    try:
        yield Server(ours.recv(), process.pid)
    finally:
        process.kill()
        process.join()
