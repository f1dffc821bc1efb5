"""What parking cameras gain through the daemon while other work keeps every core busy."""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table
from harness.daemons import running_daemon
from harness.fleets import accuracy
from harness.suites import Domain, domains
from streamda import Client, SourceModel
from streamda.arrays import Indices, Matrix
from streamda.replay.playback import BATCH

SOURCE = "cameraB"
TUNING_SECONDS = 90


@contextmanager
def other_work(processes: int) -> Iterator[None]:
    """Keep so many processes of normal priority computing, each for ten minutes at most."""
    spin = "import time\nend = time.monotonic() + 600\nwhile time.monotonic() < end: pass"
    started = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(processes)]
    try:
        yield
    finally:
        for process in started:
            process.kill()
            process.wait()


def send(client: Client, name: str, rows: Matrix, interval: float) -> tuple[Indices, list[float]]:
    """The labels that came back, and each round trip. Nothing waits for learning."""
    labels, trips, due = [], [], time.perf_counter()
    for start in range(0, len(rows), BATCH):
        time.sleep(max(due - time.perf_counter(), 0))
        sent = time.perf_counter()
        labels += client.predict(name, rows[start : start + BATCH]).labels
        trips.append(time.perf_counter() - sent)
        due += interval
    return np.array(labels), trips


def run(path: Path, cameras: list[Domain], interval: float, processes: int) -> list[object]:
    model, gains, trips = SourceModel.load(path), [], []
    with (
        running_daemon(path, "--tune-every", "3600") as daemon,
        Client(daemon.endpoint, timeout=60) as client,
        other_work(processes),
    ):
        for name, rows, truth in cameras:  # Nothing waits for learning, even between cameras.
            labels, seconds = send(client, name, rows, interval)
            gains.append(accuracy(labels, truth) - accuracy(model.predict(rows), truth))
            trips += seconds
        client.control(cameras[0].name, "tune")
        asked, finished = time.monotonic(), len(daemon.events("tuning finished"))
        while (waited := time.monotonic() - asked) < TUNING_SECONDS:
            if len(daemon.events("tuning finished")) > finished:
                break
            time.sleep(0.25)
    tuning = f"{waited:.0f} s" if waited < TUNING_SECONDS else "did not finish"
    round_trips = (f"{each:.2f}" for each in 1000 * np.percentile(trips, [50, 99]))
    return [processes, f"{np.mean(gains):+.1f}", tuning, *round_trips]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--interval", type=float, default=4, help="milliseconds between messages")
    options, cores = parser.parse_args(), len(psutil.Process().cpu_affinity())
    cameras = {camera.name: camera for camera in domains(options.data, "parking")}
    _, features, labels = cameras.pop(SOURCE)
    with threadpool_limits(1), TemporaryDirectory() as folder:
        SourceModel.fit(features, labels).save(path := Path(folder, "model"))
        print_table(
            ["busy processes", "gain", "a tuning", "round trip, ms", "p99"],
            (run(path, list(cameras.values()), options.interval / 1000, n) for n in (0, cores)),
        )


if __name__ == "__main__":
    main()
