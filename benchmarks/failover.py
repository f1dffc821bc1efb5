"""Three daemons share a fleet of cameras, and one is killed or hangs in the middle of the run.

    python -m benchmarks.failover

Every camera has its own client and thread, and predicts at a steady rate. The other daemons'
streams are undisturbed if each stays on its home and ends with all of its rows, once each.
"""

import argparse
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path
from threading import Barrier
from typing import NamedTuple

import numpy as np

from benchmarks.tables import print_table
from streamda import Client, SourceModel
from streamda.wire.routing import rank
from tests.daemons import running_daemon
from tests.synthetic import World

ROWS = 8  # a message
FAULTS = {"killed": signal.SIGKILL, "hung": signal.SIGSTOP}


class Camera(NamedTuple):
    orphan: bool  # whether its home was the daemon that failed
    waits: list[float]  # for each reply after the fault, in seconds
    lost: int  # requests that got no reply
    rows_home: int  # what its home holds at the end
    rows_elsewhere: int


def run(model_path, world, fault, *, cameras_each, messages, interval, timeout):
    """Each camera sends `messages` before the fault, and as many after it."""
    with ExitStack() as stack:
        daemons = [stack.enter_context(running_daemon(model_path)) for _ in range(3)]
        endpoints = [daemon.endpoint for daemon in daemons]
        victim = daemons[0].process
        stack.callback(victim.kill)
        homes = {
            name: home
            for home in endpoints
            for name in islice(_streams_of(home, endpoints), cameras_each)
        }
        halfway = Barrier(len(homes), action=lambda: victim.send_signal(FAULTS[fault]))

        def film(number, name):
            rng = np.random.default_rng(number)
            waits, lost = [], 0
            with Client(endpoints, timeout) as client:
                for message in range(2 * messages):
                    if message == messages:
                        halfway.wait(timeout=600)
                    rows, began = world.draw(ROWS, rng)[0], time.perf_counter()
                    try:
                        client.predict(name, rows)
                    except TimeoutError:
                        lost += 1
                    waits.append(time.perf_counter() - began)
                    time.sleep(interval * rng.uniform(0.5, 1.5))
            return waits[messages:], lost

        with ThreadPoolExecutor(len(homes)) as pool:
            films = list(pool.map(film, count(), homes))
        held = {endpoint: _rows_held(endpoint) for endpoint in endpoints[1:]}
    return [
        Camera(
            home == endpoints[0],
            waits,
            lost,
            rows_home=held.get(home, {}).get(name, 0),
            rows_elsewhere=sum(rows.get(name, 0) for at, rows in held.items() if at != home),
        )
        for (name, home), (waits, lost) in zip(homes.items(), films, strict=True)
    ]


def _streams_of(home, endpoints):
    names = (f"camera-{number}" for number in count())
    return (name for name in names if rank(endpoints, name)[0] == home)


def _rows_held(endpoint):
    with Client(endpoint, timeout=120) as client:
        client.sync()
        return {name: record["rows"] for name, record in client.status()["streams"].items()}


def summary(fault, cameras):
    for orphan, whose in ((True, "its streams"), (False, "the others")):
        group = [camera for camera in cameras if camera.orphan == orphan]
        waits = 1000 * np.concatenate([camera.waits for camera in group])
        yield (
            fault,
            whose,
            f"{len(waits):,}",
            sum(camera.lost for camera in group),
            f"{sum(camera.rows_elsewhere > 0 for camera in group)} of {len(group)}",
            f"{np.median(waits):.1f}",
            f"{waits.max():,.0f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cameras-each", type=int, default=10)
    parser.add_argument("--messages", type=int, default=100)
    parser.add_argument("--interval", type=float, default=0.1, help="seconds between messages")
    parser.add_argument("--timeout", type=float, default=2.0)
    load = vars(parser.parse_args())

    world = World(width=384)
    with tempfile.TemporaryDirectory() as folder:
        model_path = Path(folder, "source.sda")
        SourceModel.fit(*world.draw(2000, np.random.default_rng(0))).save(model_path)
        runs = {fault: run(model_path, world, fault, **load) for fault in FAULTS}
    header = "one daemon", "streams", "requests", "unanswered", "moved", "median ms", "longest ms"
    print_table(header, (row for each in runs.items() for row in summary(*each)))
    others = [camera for cameras in runs.values() for camera in cameras if not camera.orphan]
    whole = sum(camera.rows_home == 2 * ROWS * load["messages"] for camera in others)
    print(f"{whole} of the other daemons' {len(others)} streams hold every row, once.")


if __name__ == "__main__":
    main()
