"""Whether tuning, checkpoints and scrapes reach the replies of a daemon at half its capacity."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from benchmarks.tables import print_table
from benchmarks.throughput import servers
from benchmarks.throughput.cameras import Cameras, ages
from benchmarks.throughput.load import Connection, Crowd
from harness.daemons import wait_for

STREAMS = 100
SIZES = (1, 64)
# Each stream is due again at once, so the trainer always has a job. A quiet one is saved in 5 s.
BUSY = ("--tune-every", 0.1, "--checkpoint-every", 0.8)
SCRAPE_SECONDS = 0.5


def run(width: int, seconds: float) -> None:
    header = ["rows a message", "offered rows/s", "calm p99 ms", "disturbed p99 ms", "ratio"]
    header += ["trainer CPU s", "streams saved", "scrapes", "skipped"]
    print_table(header, _lines(width, seconds))


def _lines(width: int, seconds: float) -> Iterator[list[object]]:
    rates, calm = {}, {}

    def p99(size: int) -> float:
        trips = crowd.paced(cameras.messages(size), rates[size], round(6 * seconds * rates[size]))
        link.sync()
        return 1000 * float(np.percentile(trips, 99))

    with _started(width) as (_, link, crowd, cameras):
        for size in SIZES:
            rates[size] = link.keep_learning(cameras.messages(size), size, 2 * seconds) / size / 2
            calm[size] = p99(size)

    with _started(width, *BUSY) as (server, link, crowd, cameras):
        link.keep_learning(cameras.messages(64), 64, seconds)
        wait_for(lambda: server.daemon.events("tuning finished"), timeout=300)
        for size in SIZES:
            started, skipped = time.time(), link.total("rows_skipped")
            trainer = server.daemon.processes()["trainer"]
            trained = sum(trainer.cpu_times()[:2])
            with server.scraped(SCRAPE_SECONDS) as scrapes:
                disturbed = p99(size)
            yield [
                size,
                f"{rates[size] * size:,.0f}",
                *(f"{figure:.2f}" for figure in (calm[size], disturbed, disturbed / calm[size])),
                f"{sum(trainer.cpu_times()[:2]) - trained:.1f}",
                server.saved_since(started),
                len(scrapes),
                link.total("rows_skipped") - skipped,
            ]


@contextmanager
def _started(
    width: int, *flags: object
) -> Iterator[tuple[servers.Streamda, Connection, Crowd, Cameras]]:
    with (
        servers.streamda(width, STREAMS, *flags) as server,
        closing(Connection(server.endpoint)) as link,
        closing(Crowd(server.endpoint, 1)) as crowd,
    ):
        yield server, link, crowd, Cameras(width, ages(STREAMS))
