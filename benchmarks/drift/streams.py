"""The source models and the streams that several tables share."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from benchmarks.drift.detectors import Stream
from harness.fleets import fleets
from harness.scenes import LARGE_BLOCK, splice
from harness.suites import Domain, domains
from streamda import SourceModel
from streamda.arrays import Matrix

SOURCES = "cameraA", "cameraB", "camera8"


@cache
def fitted(data: Path, suite: str, name: str) -> SourceModel:
    source = next(domain for domain in domains(data, suite) if domain.name == name)
    return SourceModel.fit(source.features, source.labels)


def stationary(camera: Domain, rows: int, correlation: float, rng: np.random.Generator) -> Matrix:
    """A camera's own rows, resampled so that their noise and their classes are autocorrelated."""
    means = np.stack([camera.features[camera.labels == label].mean(0) for label in (0, 1)])
    drawn = rng.integers(len(camera.labels), size=rows)
    noise = (camera.features - means[camera.labels])[drawn]
    noise[1:] *= np.sqrt(1 - correlation**2)
    run_starts = np.maximum.accumulate(np.arange(rows) * (rng.random(rows) >= correlation))
    return means[camera.labels[drawn[run_starts]]] + lfilter([1], [1, -correlation], noise, axis=0)


def splices(data: Path, source: str) -> Iterator[Stream]:
    model, rng = fitted(data, "parking", source), np.random.default_rng(0)
    for pair in permutations(domains(data, "parking"), 2):
        yield Stream.of(model, splice(*pair, rng), LARGE_BLOCK)


def suite_streams(
    data: Path, suite: str, arrange: Callable[[Domain], Matrix] = lambda camera: camera.features
) -> Iterator[Stream]:
    for fleet in fleets(data, suite):
        model = fleet.fit()
        yield from (Stream.of(model, arrange(camera)) for camera in fleet.cameras())
