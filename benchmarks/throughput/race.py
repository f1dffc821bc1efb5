"""streamda and its peers, one after the other, on the same messages."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from benchmarks.tables import print_table
from benchmarks.throughput import servers
from benchmarks.throughput.cameras import Cameras
from benchmarks.throughput.load import Connection, Latency, Rates

SERVERS = ("streamda", "echo", "IncrementalPCA", "skada")
OFFERED = {1: 2000, 64: 100}  # for each size of message, how many are offered in a second
QUEUE_MEGABYTES = 32  # fills early, so that most of a flood pays for skipping rows


class Lap(NamedTuple):
    """One size of message. There is no latency at a rate that the server cannot keep up with."""

    flood: Rates
    latency: Latency | None


class Result(NamedTuple):
    laps: dict[int, Lap]
    round_trip: Latency  # of single rows, one at a time
    all_learned: float  # rows a second in messages of 64, with none skipped
    megabytes: float


Results = dict[tuple[int, int], dict[str, Result]]  # by width and streams, then by server


def run(
    widths: Sequence[int], counts: Sequence[int], names: Sequence[str], seconds: float
) -> Results:
    results: Results = {(width, streams): {} for width in widths for streams in counts}

    def lines() -> Iterator[list[object]]:
        for (width, streams), found in results.items():
            for name in names:
                found[name] = measure(name, width, streams, seconds)
                yield [f"{width:,}", f"{streams:,}", name, *_cells(found[name])]

    per_size = ("answered/s", "learned/s", "median ms", "p99 ms")
    columns = [f"{size}: {column}" for size in OFFERED for column in per_size]
    print_table(
        ["width", "streams", "server", *columns, "round trip ms", "all learned/s", "MB"], lines()
    )
    if "streamda" in names:
        print_table(["width", "streams", *_RATIOS], _ratios(results))
    return results


def measure(name: str, width: int, streams: int, seconds: float) -> Result:
    if name == "streamda":
        started = servers.streamda(width, streams, "--queue-memory", QUEUE_MEGABYTES)
    else:
        started = servers.peer(name, width, streams)
    cameras, laps = Cameras(width, streams), {}
    with started as server, closing(Connection(server.endpoint)) as connection:
        connection.flood(cameras.messages(1), 1, seconds / 8)  # first calls are slow
        trips = connection.one_at_a_time(cameras.messages(1), seconds / 2)
        for size, rate in OFFERED.items():
            messages = cameras.messages(size)
            flood, latency = connection.flood(messages, size, seconds), None
            if flood.answered > rate * size:
                latency = Latency.of(connection.paced(messages, rate, 0.75 * seconds))
            laps[size] = Lap(flood, latency)
        # The peers learn between replies, so they learn every row of a flood.
        all_learned = laps[64].flood.learned
        if name == "streamda":
            all_learned = connection.keep_learning(cameras.messages(64), 64, seconds)
        return Result(laps, Latency.of(trips), all_learned, server.megabytes())


def _cells(result: Result) -> Iterator[str]:
    for flood, latency in result.laps.values():
        yield from (f"{rate:,.0f}" for rate in flood)
        yield from (f"{each:.2f}" for each in latency) if latency else ("behind", "behind")
    yield f"{result.round_trip.median:.3f}"
    yield f"{result.all_learned:,.0f}"
    yield f"{result.megabytes:,.0f}"


def _median(result: Result) -> float:
    return latency.median if (latency := result.laps[1].latency) else float("nan")


_RATIOS: dict[str, tuple[str, Callable[[Result], float]]] = {
    "single rows answered ÷ echo": ("echo", lambda result: result.laps[1].flood.answered),
    "round trip ÷ echo": ("echo", lambda result: result.round_trip.median),
    f"at {OFFERED[1]:,}/s ÷ echo": ("echo", _median),
    "all learned ÷ IncrementalPCA": ("IncrementalPCA", lambda result: result.all_learned),
    "all learned ÷ skada": ("skada", lambda result: result.all_learned),
}


def _ratios(results: Results) -> Iterator[list[object]]:
    for (width, streams), found in results.items():
        ratios = (
            f"{read(found['streamda']) / read(found[peer]):.2f}" if peer in found else ""
            for peer, read in _RATIOS.values()
        )
        yield [f"{width:,}", f"{streams:,}", *ratios]
