"""Streams of 20,000 rows with a change of scene in the middle, with sampling and without.

No public recording is so long. So each half plays one camera's rows again and again, in their
natural order and with fresh noise, and the second half is another camera's.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.processes import over_fleets
from benchmarks.tables import print_table
from harness.fleets import Fleet, accuracy, answers, fleets
from harness.scenes import NOISE
from harness.suites import SUITES, Domain
from streamda.arrays import Indices, Matrix

HALF = 10_000  # rows
STREAMS = 2  # of each fleet, at most


class Result(NamedTuple):
    """One stream, in percent."""

    source: float
    unsampled: float
    default: float
    sampled_out: float


def streams(fleet: Fleet) -> Iterator[tuple[Matrix, Indices]]:
    cameras, rng = fleet.cameras(), np.random.default_rng(fleet.number)
    for pair in islice(zip(cameras, cameras, strict=False), STREAMS):
        rows, labels = zip(*(_prolonged(camera, rng) for camera in pair), strict=True)
        yield np.concatenate(rows), np.concatenate(labels)


def _prolonged(camera: Domain, rng: np.random.Generator) -> tuple[Matrix, Indices]:
    places = np.arange(HALF) % len(camera.labels)
    noise = rng.standard_normal((HALF, camera.features.shape[1]), np.float32)
    return camera.features[places] + NOISE * camera.features.std(0) * noise, camera.labels[places]


def results(fleet: Fleet) -> list[tuple[str, Result]]:
    model, found = fleet.fit(), []
    for rows, labels in streams(fleet):
        adapters = [fleet.adapter(model, sampling=each) for each in (False, True)]
        answered = model.predict(rows), *(answers(each, rows) for each in adapters)
        sampled_out = 100 * adapters[-1].status().rows_sampled_out / len(rows)
        scores = (accuracy(each, labels) for each in answered)
        found.append((fleet.suite, Result(*scores, sampled_out)))
    return found


def print_report(found: list[tuple[str, Result]]) -> None:
    """Each suite counts the same in the last line."""
    suites: dict[str, list[Result]] = {}
    for suite, result in found:
        suites.setdefault(suite, []).append(result)
    means = {suite: _mean(each) for suite, each in suites.items()}
    means["all"], suites["all"] = _mean([*means.values()]), [result for _, result in found]

    def line(suite: str) -> list[object]:
        mean, worst = means[suite], min(each.default - each.unsampled for each in suites[suite])
        scores = (f"{each:.2f}" for each in mean[:-1])
        return [suite, len(suites[suite]), *scores, f"{worst:+.2f}", f"{mean.sampled_out:.0f}%"]

    header = ["suite", "streams", "source", "sampling off", "default"]
    header += ["worst stream", "sampled out"]
    print_table(header, map(line, means))


def _mean(found: list[Result]) -> Result:
    return Result(*map(fmean, zip(*found, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy.lasting", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--jobs", type=int, help="processes; by default, one for each core")
    options = parser.parse_args()
    print_report(over_fleets(results, fleets(options.data, *options.suites), options.jobs))


if __name__ == "__main__":
    main()
