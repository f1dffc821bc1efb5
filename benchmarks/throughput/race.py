"""streamda and its peers, taking turns on the same messages."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.tables import print_table
from benchmarks.throughput import servers
from benchmarks.throughput.cameras import CLASSES, Cameras, ages
from benchmarks.throughput.load import Connection
from benchmarks.throughput.spread import Runs, interleaved, spread

OURS, EVERY_ROW = "streamda", "streamda, sampling off"
REPLYING, LEARNING = (OURS, "echo"), (OURS, EVERY_ROW, "IncrementalPCA", "skada")
REPLY_ROUNDS, LEARNING_ROUNDS = 9, 5
QUEUE = ("--queue-memory", 16)  # fills early, so that a flood pays for skipping rows
MESSAGE_ROWS = 64  # while learning is measured


class Result(NamedTuple):
    """Each by server."""

    answered: dict[str, Runs]  # single rows a second
    round_trip: dict[str, Runs]  # the median of single rows sent one at a time, in microseconds
    learned: dict[str, Runs]  # rows a second, with none skipped
    megabytes: dict[str, float]


Results = dict[int, Result]  # by the number of streams


def run(width: int, counts: Sequence[int], seconds: float) -> Results:
    results = {streams: measure(width, streams, seconds) for streams in counts}
    print(f"Single rows of width {width:,}, with {CLASSES} classes:\n")
    header = ["answered/s", "echo", "ratio", "round trip, µs", "echo", "ratio"]
    print_table(["streams", *header], _replies(results))
    print(f"Rows a second in messages of {MESSAGE_ROWS}, with none lost:\n")
    ratios = ["sampling off ÷ IncrementalPCA", "default ÷ IncrementalPCA"]
    header = ["default", "sampling off", "IncrementalPCA", "skada", *ratios]
    print_table(["streams", *header], _learning(results))
    return results


def measure(width: int, streams: int, seconds: float) -> Result:
    with ExitStack() as stack:
        started = {
            OURS: servers.streamda(width, streams, *QUEUE),
            EVERY_ROW: servers.streamda(width, streams, *QUEUE, "--no-sampling"),
            **{name: servers.peer(name, width, streams) for name in ("echo", *LEARNING[2:])},
        }
        running = {name: stack.enter_context(server) for name, server in started.items()}
        links = {
            name: stack.enter_context(closing(Connection(server.endpoint)))
            for name, server in running.items()
        }
        cameras = {name: Cameras(width, ages(streams)) for name in running}

        def learn(name: str, seconds: float) -> float:
            messages = cameras[name].messages(MESSAGE_ROWS)
            return links[name].keep_learning(messages, MESSAGE_ROWS, seconds)

        def reply(name: str, seconds: float) -> tuple[float, float]:
            link, messages = links[name], cameras[name].messages(1)
            trip = 1e6 * float(np.median(link.one_at_a_time(messages, seconds / 4)))
            return link.flood(messages, seconds / 2), trip

        for name in LEARNING:  # first calls are slow
            learn(name, seconds / 4)
        learned = interleaved({x: partial(learn, x, seconds) for x in LEARNING}, LEARNING_ROUNDS)
        megabytes = {name: running[name].megabytes() for name in LEARNING}
        replies = interleaved({x: partial(reply, x, seconds) for x in REPLYING}, REPLY_ROUNDS)
        answered, trips = ({name: x[:, n] for name, x in replies.items()} for n in (0, 1))
        return Result(answered, trips, learned, megabytes)


def _replies(results: Results) -> Iterator[list[str]]:
    for streams, result in results.items():
        cells = [f"{streams:,}"]
        for runs in result.answered, result.round_trip:
            cells += [f"{np.median(runs[name]):,.0f}" for name in REPLYING]
            cells.append(spread(runs[OURS] / runs["echo"]))
        yield cells


def _learning(results: Results) -> Iterator[list[str]]:
    for streams, (_, _, runs, _) in results.items():
        yield [
            f"{streams:,}",
            *(f"{np.median(runs[name]):,.0f}" for name in LEARNING),
            *(spread(runs[name] / runs["IncrementalPCA"], ".1f") for name in (EVERY_ROW, OURS)),
        ]
