"""Steady load with tuning, checkpoints and scrapes, beside clients that vanish or never read."""

import itertools
import time
from contextlib import ExitStack, suppress
from statistics import median

import numpy as np
import zmq

from benchmarks.stress.rig import PATIENCE, Check, Rig, message, none_of, some_of
from harness.daemons import dealer, running_daemon
from streamda import Client

TICKS_A_SECOND = 10  # at each, every camera sends a batch and one client comes and goes
DEAF_CLIENTS = 2
PERIODS = 8  # memory after the warm-up is judged by its median in each of these
ALLOWED_GROWTH = 0.05


def run(rig: Rig, seconds: float, warm_up: float, streams: int) -> list[Check]:
    *cameras, passing, deaf = rig.cameras(streams + 2)
    flags = "--tune-every", 10, "--checkpoint-every", 10
    samples: list[dict[str, float]] = []
    with ExitStack() as stack:
        daemon = stack.enter_context(running_daemon(rig.model_path, *flags))
        client = stack.enter_context(Client(daemon.endpoint, PATIENCE))
        deaf_sockets = [
            stack.enter_context(dealer(daemon.endpoint, rcvhwm=1, rcvbuf=4096))
            for _ in range(DEAF_CLIENTS)
        ]
        # The daemon echoes an envelope, so a long one fills its queue of replies within seconds.
        envelope = bytes(4096)
        started, sampled = time.monotonic(), 0.0
        for tick in itertools.count():
            if (elapsed := time.monotonic() - started) > seconds:
                break
            time.sleep(max(tick / TICKS_A_SECOND - elapsed, 0))
            with dealer(daemon.endpoint) as vanishing:
                vanishing.send_multipart(message(passing.name, passing.batch(tick)))
                for camera in cameras:
                    client.predict(camera.name, camera.batch(tick))
            for socket, row in zip(itertools.cycle(deaf_sockets), deaf.batch(tick)):
                with suppress(zmq.Again):
                    socket.send_multipart([envelope, *message(deaf.name, row[None])], zmq.DONTWAIT)
            if elapsed >= sampled + 1:
                sampled = elapsed
                daemon.scrape()
                if elapsed >= warm_up:
                    samples.append(_megabytes(daemon))

        metric = daemon.metric
        tunings = {
            outcome: metric("streamda_tunings_total", outcome=outcome) or 0
            for outcome in ("promoted", "refused", "failed", "timeout")
        }
        return [
            some_of(f"rows answered in {seconds:g} s", metric("streamda_rows_answered_total")),
            some_of("clients that vanished", tick),
            some_of("replies dropped unread", metric("streamda_dropped_replies_total")),
            some_of("tunings judged", tunings["promoted"] + tunings["refused"]),
            none_of("tunings that failed", tunings["failed"] + tunings["timeout"]),
            none_of("streams stopped by an error", metric("streamda_learning_stopped")),
            *_memory(samples),
        ]


def _megabytes(daemon) -> dict[str, float]:
    return {job: process.memory_info().rss / 1e6 for job, process in daemon.processes().items()}


def _memory(samples: list[dict[str, float]]) -> list[Check]:
    """All processes together, then the two that never end, whose growth torch's size could hide."""
    series = {"all processes": [sum(sample.values()) for sample in samples]}
    series |= {f"the {job}": [sample[job] for sample in samples] for job in ("server", "learner")}
    checks = []
    for whose, values in series.items():
        first, *later = map(median, np.array_split(values, min(PERIODS, len(values))))
        growth = max(later) / first - 1
        figure = f"{first:.0f} MB after warm-up, then at most {max(later):.0f} MB ({growth:+.1%})"
        checks.append(Check(f"resident memory of {whose}", figure, growth <= ALLOWED_GROWTH))
    return checks
