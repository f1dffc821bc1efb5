"""A fleet as it really is, each camera on a connection of its own, and what a camera costs."""

import time
from contextlib import closing
from itertools import cycle, islice
from typing import NamedTuple

import zmq

from benchmarks.tables import print_table
from benchmarks.throughput import servers
from benchmarks.throughput.cameras import Cameras
from benchmarks.throughput.load import Connection
from streamda.daemon.settings import Settings

WIDTH = 768
ROWS_A_SECOND = 5  # from each camera of the larger fleet; the smaller one sends as many in all
SCRAPE_SECONDS = 15
CHECKPOINT_SECONDS = Settings.model_fields["checkpoint_every"].default


class Usage(NamedTuple):
    cameras: int
    sent: int
    answered: int
    learned: int
    skipped: int
    seconds_behind: float  # from the last reply until its row was learned
    saved: int
    microseconds: float  # of CPU, a row
    idle_share: float
    megabytes: float
    checkpoint_megabytes: float
    series: int
    scrape_seconds: float


_LINES = {
    "cameras": "{0.cameras:,}",
    "rows sent": "{0.sent:,}",
    "rows answered": "{0.answered:,}",
    "rows learned": "{0.learned:,}",
    "rows skipped": "{0.skipped:,}",
    "learning behind at the end, s": "{0.seconds_behind:.2f}",
    "streams checkpointed": "{0.saved:,}",
    "CPU a row, µs": "{0.microseconds:.0f}",
    "CPU when idle, of a core": "{0.idle_share:.2%}",
    "memory, MB": "{0.megabytes:,.0f}",
    "one checkpoint, MB": "{0.checkpoint_megabytes:.2f}",
    "metric series": "{0.series:,}",
    "one scrape, s": "{0.scrape_seconds:.2f}",
}


def run(cameras: int, seconds: float) -> None:
    small, large = (
        measure(count, ROWS_A_SECOND * cameras, 30 * seconds) for count in (cameras // 10, cameras)
    )
    print_table(
        ["", "smaller fleet", "larger fleet"],
        ([words, form.format(small), form.format(large)] for words, form in _LINES.items()),
    )
    each = (large.megabytes - small.megabytes) / (large.cameras - small.cameras)
    print(f"Growth in the cost of a row: {large.microseconds / small.microseconds - 1:+.0%}")
    print(f"Memory: {small.megabytes - each * small.cameras:.0f} MB and {each:.2f} MB a camera\n")
    header = ["cameras", "daemons", "cores in use", "memory, GB", "disk, GB", "writes, MB/s"]
    print_table([*header, "metric series"], (_sized(large, daemons) for daemons in (1, 10, 100)))


def _sized(daemon: Usage, daemons: int) -> list[str]:
    """Daemons share nothing, so a larger fleet is so many times one of them."""
    cameras = daemons * daemon.cameras
    return [
        f"{cameras:,}",
        f"{daemons}",
        f"{cameras * ROWS_A_SECOND * daemon.microseconds / 1e6:,.1f}",
        f"{daemons * daemon.megabytes / 1000:,.1f}",
        f"{2 * cameras * daemon.checkpoint_megabytes / 1000:,.1f}",
        f"{cameras * daemon.checkpoint_megabytes / CHECKPOINT_SECONDS:,.1f}",
        f"{daemons * daemon.series:,}",
    ]


def measure(count: int, rate: float, seconds: float) -> Usage:
    """Every stream's checkpoint falls due in the run, which is sooner than by default."""
    with (
        servers.streamda(WIDTH, count, "--checkpoint-every", 0.75 * seconds) as server,
        closing(Connection(server.endpoint)) as operator,
        zmq.Context() as context,
    ):
        context.max_sockets = count + 1
        connections = [Connection(server.endpoint, context) for _ in range(count)]
        try:
            for connection in connections:
                connection.sync()
            idle = server.cpu_seconds()
            time.sleep(seconds / 10)
            idle = server.cpu_seconds() - idle

            before, started = operator.total("rows_learned"), time.time()
            sent, cpu = round(rate * seconds), server.cpu_seconds()
            with server.scraped(SCRAPE_SECONDS) as scrapes:
                answered = _play(connections, Cameras(WIDTH, count), rate, sent)
                finished = time.perf_counter()
                operator.sync()
                behind, cpu = time.perf_counter() - finished, server.cpu_seconds() - cpu
        finally:
            for connection in connections:
                connection.close()
        return Usage(
            cameras=count,
            sent=sent,
            answered=answered,
            learned=operator.total("rows_learned") - before,
            skipped=operator.total("rows_skipped"),
            seconds_behind=behind,
            saved=server.saved_since(started),
            microseconds=1e6 * cpu / sent,
            idle_share=idle / (seconds / 10),
            megabytes=server.megabytes(),
            checkpoint_megabytes=next(server.state.rglob("*.state")).stat().st_size / 1e6,
            series=len(server.daemon.samples()),
            scrape_seconds=max(scrapes),
        )


def _play(connections: list[Connection], cameras: Cameras, rate: float, total: int) -> int:
    """Each camera reads its last reply and then sends its next row. Returns the replies read."""
    started, answered = time.perf_counter(), 0
    turns = zip(cycle(connections), islice(cameras.messages(1), total))
    for number, (connection, message) in enumerate(turns):
        if (early := started + number / rate - time.perf_counter()) > 0:
            time.sleep(early)
        if number >= len(connections):
            answered += b'"labels"' in connection.receive()
        connection.send(message)
    return answered + sum(b'"labels"' in each.receive() for each in connections[:total])
