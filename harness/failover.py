"""Cameras that keep sending to three daemons, while one of them is killed or hangs."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count, islice
from threading import Barrier
from typing import NamedTuple

import numpy as np

from harness.daemons import running_daemon
from streamda import Client
from streamda.wire.routing import rank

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
