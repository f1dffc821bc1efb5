"""Real parking cameras through the real daemon, beside a replay of the same rows.

python -m benchmarks.parking DATA_FOLDER
"""

import argparse
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table
from harness.daemons import Daemon, running_daemon
from harness.fleets import accuracy
from harness.suites import Domain, domains
from streamda import Client, SourceModel
from streamda.arrays import Indices, Matrix
from streamda.replay.playback import BATCH, play

SOURCE = "cameraB"
METRICS = {
    "refreshes": "streamda_alignment_refreshes_total",
    "TDAS": "streamda_tdas",
    "drift score": "streamda_drift_score",
    "drift events": "streamda_drift_events_total",
    "skipped": "streamda_rows_skipped_total",
}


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


def promtool(daemon: Daemon) -> str:
    if not shutil.which("promtool"):
        return "not run, since promtool is not installed"
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=daemon.scrape(), capture_output=True, text=True
    )
    return check.stdout + check.stderr if check.returncode else "clean"


def run(model: SourceModel, daemon: Daemon, cameras: list[Domain], interval: float) -> None:
    served, trips, memory = [], [], []
    with Client(daemon.endpoint, timeout=60) as client:
        for camera in cameras:
            labels, seconds = send(client, camera.name, camera.features, interval)
            served.append(labels)
            trips += seconds
            client.sync()
            memory.append(sum(each.memory_info().rss for each in daemon.processes().values()))

    lines, scores = [], []
    for (name, rows, truth), labels in zip(cameras, served, strict=True):
        answers = model.predict(rows), labels, model.classes[play(model, rows).adapted]
        scores.append([accuracy(each, truth) for each in answers])
        figures = (daemon.metric(metric, stream=name) for metric in METRICS.values())
        shown = ["missing" if figure is None else f"{figure:.3g}" for figure in figures]
        lines.append([name, *(f"{each:.1f}" for each in scores[-1]), *shown])
    lines.append(["mean", *(f"{each:.1f}" for each in np.mean(scores, 0)), *[""] * len(METRICS)])
    print_table(["camera", "source model", "daemon", "replay", *METRICS], lines)

    median, p99 = 1000 * np.percentile(trips, [50, 99])
    print(f"Round trip through Client: median {median:.2f} ms, p99 {p99:.2f} ms")
    # From the first camera on, which also pays for whatever is loaded on first use.
    print(f"Memory: {np.diff(memory).mean() / 1e6:.2f} MB a stream at width {model.width}")
    print(f"promtool check metrics: {promtool(daemon)}")


@contextmanager
def prepared(description: str | None) -> Iterator[tuple[Path, list[Domain], float]]:
    """Read the command line. Yield the model's file, the other cameras and the sending interval."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--interval", type=float, default=4, help="milliseconds between messages")
    options = parser.parse_args()
    cameras = {camera.name: camera for camera in domains(options.data, "parking")}
    _, features, labels = cameras.pop(SOURCE)
    with threadpool_limits(1), TemporaryDirectory() as folder:
        SourceModel.fit(features, labels).save(path := Path(folder, "model"))
        yield path, list(cameras.values()), options.interval / 1000


def main() -> None:
    with prepared(__doc__) as (path, cameras, interval), running_daemon(path) as daemon:
        run(SourceModel.load(path), daemon, cameras, interval)


if __name__ == "__main__":
    main()
