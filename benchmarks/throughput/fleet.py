"""A fleet as it really is, each camera on a connection of its own, and what a camera costs."""

import time
from contextlib import closing
from typing import NamedTuple

import numpy as np

from benchmarks.tables import print_table
from benchmarks.throughput import servers
from benchmarks.throughput.cameras import CLASSES, Cameras, ages
from benchmarks.throughput.load import Connection, Crowd
from benchmarks.throughput.spread import spread

ROWS_A_SECOND = 2  # from each camera of the larger fleet; the smaller one sends as many in all
SMALLER = 100
SCRAPE_SECONDS = 15
WINDOWS = 9  # into which a run is cut, to show how its p99 varies


class Usage(NamedTuple):
    cameras: int
    sent: int
    answered: int
    skipped: int
    median: float  # round trip, in milliseconds
    p99: float
    p99_by_window: str
    seconds_behind: float  # from the last reply until its row was learned
    saved: int
    microseconds: float  # of CPU, a row
    idle_share: float
    megabytes: float
    checkpoint_megabytes: float
    series: int
    scrape_seconds: str
    start_seconds: float
    stop_seconds: float


_LINES = {
    "cameras": "{0.cameras:,}",
    "rows sent": "{0.sent:,}",
    "rows answered": "{0.answered:,}",
    "rows lost to overload": "{0.skipped:,}",
    "median round trip, ms": "{0.median:.2f}",
    "p99, ms": "{0.p99:.2f}",
    f"p99 of each of {WINDOWS} windows, ms": "{0.p99_by_window}",
    "learning behind at the end, s": "{0.seconds_behind:.2f}",
    "streams checkpointed": "{0.saved:,}",
    "CPU a row, µs": "{0.microseconds:.0f}",
    "CPU when idle, of a core": "{0.idle_share:.2%}",
    "most memory, MB": "{0.megabytes:,.0f}",
    "one checkpoint, MB": "{0.checkpoint_megabytes:.2f}",
    "metric series": "{0.series:,}",
    "one scrape, s": "{0.scrape_seconds}",
    "start, s": "{0.start_seconds:.1f}",
    "clean stop, s": "{0.stop_seconds:.1f}",
}


def run(width: int, cameras: int, seconds: float) -> None:
    rate = ROWS_A_SECOND * cameras
    small, large = (measure(width, count, rate, 45 * seconds) for count in (SMALLER, cameras))
    print_table(
        [f"width {width:,}, {CLASSES} classes", "smaller fleet", "larger fleet"],
        ([words, form.format(small), form.format(large)] for words, form in _LINES.items()),
    )
    each = (large.megabytes - small.megabytes) / (large.cameras - small.cameras)
    print(f"The larger fleet's p99 is {large.p99 / small.p99:.2f} times the smaller's.")
    print(f"It takes {rate * large.microseconds / 1e6:.2f} cores.")
    print(f"Memory: {small.megabytes - each * small.cameras:.0f} MB and {each:.2f} MB a camera.\n")


def measure(width: int, count: int, rate: float, seconds: float) -> Usage:
    """Every stream's checkpoint falls due in the run, which is sooner than by default."""
    flags = "--checkpoint-every", 2 * seconds / 3, "--max-streams", count
    with (
        servers.streamda(width, count, *flags) as server,
        closing(Connection(server.endpoint)) as operator,
        closing(Crowd(server.endpoint, count)) as crowd,
    ):
        idle = server.cpu_seconds()
        time.sleep(seconds / 15)
        idle = server.cpu_seconds() - idle

        messages, sent = Cameras(width, ages(count)).messages(1), round(rate * seconds)
        started, cpu = time.time(), server.cpu_seconds()
        with servers.repeated(server.megabytes, 0.5) as megabytes:
            with server.scraped(SCRAPE_SECONDS * seconds / 45) as scrapes:
                trips = 1000 * np.array(crowd.paced(messages, rate, sent))
                finished = time.perf_counter()
                operator.sync()
                behind, cpu = time.perf_counter() - finished, server.cpu_seconds() - cpu
            saved, skipped = server.saved_since(started), operator.total("rows_skipped")
            series = sum(not line.startswith("#") for line in server.daemon.scrape().splitlines())
            # So that the stop has every stream to save.
            crowd.paced(messages, rate, count)
            stopping = time.perf_counter()
            if status := server.daemon.stop():
                raise RuntimeError(f"the daemon stopped with status {status}")
            stop_seconds = time.perf_counter() - stopping
        windows = [np.percentile(each, 99) for each in np.array_split(trips, WINDOWS)]
        sizes = [path.stat().st_size for path in server.state.rglob("*.state")]
        return Usage(
            cameras=count,
            sent=sent,
            answered=len(trips),
            skipped=skipped,
            median=float(np.median(trips)),
            p99=float(np.percentile(trips, 99)),
            p99_by_window=spread(windows),
            seconds_behind=behind,
            saved=saved,
            microseconds=1e6 * cpu / sent,
            idle_share=idle / (seconds / 15),
            megabytes=max(megabytes),
            checkpoint_megabytes=float(np.mean(sizes)) / 1e6,
            series=series,
            scrape_seconds=spread(scrapes),
            start_seconds=server.start_seconds,
            stop_seconds=stop_seconds,
        )
