"""Whether tuning, checkpoints and scrapes reach the replies of a daemon at half its capacity."""

import time
from collections.abc import Iterator
from contextlib import closing

from benchmarks.tables import print_table
from benchmarks.throughput import servers
from benchmarks.throughput.cameras import Cameras
from benchmarks.throughput.load import Connection, Latency
from harness.daemons import wait_for

WIDTH, STREAMS = 768, 100
SIZES = (1, 64)
# Each stream is due again at once, so the trainer always has a job.
BUSY = ("--tune-every", 0.1, "--checkpoint-every", 5)
SCRAPE_SECONDS = 0.5


def run(seconds: float) -> None:
    header = ["rows a message", "offered rows/s", "calm p99 ms", "disturbed p99 ms", "ratio"]
    print_table([*header, "trainer CPU s", "streams saved", "scrapes", "skipped"], _lines(seconds))


def _lines(seconds: float) -> Iterator[list[object]]:
    rates, calm, cameras = {}, {}, Cameras(WIDTH, STREAMS)
    with servers.streamda(WIDTH, STREAMS) as server, closing(Connection(server.endpoint)) as link:
        for size in SIZES:
            messages = cameras.messages(size)
            rates[size] = link.keep_learning(messages, size, seconds) / size / 2
            calm[size] = Latency.of(link.paced(messages, rates[size], 4 * seconds)).p99

    cameras = Cameras(WIDTH, STREAMS)
    with (
        servers.streamda(WIDTH, STREAMS, *BUSY) as server,
        closing(Connection(server.endpoint)) as link,
    ):
        link.keep_learning(cameras.messages(64), 64, seconds / 2)
        wait_for(lambda: server.daemon.events("tuning finished"), timeout=300)
        for size in SIZES:
            started, skipped = time.time(), link.total("rows_skipped")
            trainer = server.daemon.processes()["trainer"]
            trained = sum(trainer.cpu_times()[:2])
            with server.scraped(SCRAPE_SECONDS) as scrapes:
                p99 = Latency.of(link.paced(cameras.messages(size), rates[size], 4 * seconds)).p99
            yield [
                size,
                f"{rates[size] * size:,.0f}",
                *(f"{figure:.2f}" for figure in (calm[size], p99, p99 / calm[size])),
                f"{sum(trainer.cpu_times()[:2]) - trained:.1f}",
                server.saved_since(started),
                len(scrapes),
                link.total("rows_skipped") - skipped,
            ]
