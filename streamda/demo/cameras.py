"""Simulated cameras, each with its own view of scikit-learn's digits, played at a daemon."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter, shift
from sklearn.datasets import load_digits

from streamda.arrays import Indices, Matrix
from streamda.client.client import Client
from streamda.model.source import SourceModel

Optics = Callable[[Matrix], Matrix]  # from images to images, each 8 x 8 and from 0 to 1

SENSOR_NOISE = 0.05  # every camera has it, the source's too
BATCH = 8
TICK_SECONDS = 0.05
TICKS_A_SCORE = 8
WINDOW = 500  # rows over which accuracy is taken


def clear(images: Matrix) -> Matrix:
    return images


@dataclass(frozen=True)
class Camera:
    name: str
    story: str
    optics: Optics
    later_optics: Optics | None = None  # from halfway through
    digits: tuple[int, ...] = tuple(range(10))


CAMERAS = (
    Camera("twin", "as the source", clear),
    Camera("dim", "30% of light", lambda images: 0.3 * images),
    Camera("blurred", "out of focus", partial(gaussian_filter, sigma=(0, 1.1, 1.1))),
    Camera("glare", "sun on the left", lambda images: images + np.linspace(1, 0, 8)),
    Camera("three", "only 1, 4, 7", clear, digits=(1, 4, 7)),
    Camera("knocked", "askew halfway", clear, partial(shift, shift=(0, 0.3, 0.8), order=1)),
)


class Digits:
    """The digits in two halves: one for the source, and one that only the cameras see."""

    def __init__(self, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        digits = load_digits()
        self._images, self._labels = digits.images / 16, digits.target
        self.shape = self._images.shape[1:]
        self._source, self._unseen = np.array_split(self._rng.permutation(len(self._labels)), 2)

    def source(self) -> tuple[Matrix, Indices]:
        return self._photograph(self._source, clear)

    def frames(self, camera: Camera, rows: int, *, late: bool) -> tuple[Matrix, Indices]:
        visible = self._unseen[np.isin(self._labels[self._unseen], camera.digits)]
        optics = camera.later_optics if late and camera.later_optics else camera.optics
        return self._photograph(self._rng.choice(visible, rows), optics)

    def _photograph(self, chosen: Indices, optics: Optics) -> tuple[Matrix, Indices]:
        pixels = optics(self._images[chosen]).reshape(len(chosen), -1)
        noise = self._rng.normal(scale=SENSOR_NOISE, size=pixels.shape)
        return (pixels + noise).astype(np.float32), self._labels[chosen]


class Score(NamedTuple):
    camera: Camera
    picture: Matrix  # the last row that it sent
    source: float
    adapted: float
    status: dict[str, Any]  # as the daemon reports it


def play_cameras(
    client: Client, model: SourceModel, digits: Digits, seconds: float
) -> Iterator[tuple[float, list[Score]]]:
    """The seconds so far and the scores, a few times a second and at the end. No label is sent."""
    source = {camera: deque[bool](maxlen=WINDOW) for camera in CAMERAS}
    adapted = {camera: deque[bool](maxlen=WINDOW) for camera in CAMERAS}
    start = time.monotonic()
    for tick in count(1):
        elapsed, scores = time.monotonic() - start, []
        for camera in CAMERAS:
            rows, truth = digits.frames(camera, BATCH, late=elapsed >= seconds / 2)
            source[camera].extend(model.predict(rows) == truth)
            adapted[camera].extend(truth == client.predict(camera.name, rows).labels)
            if elapsed >= seconds or tick % TICKS_A_SCORE == 0:
                status = client.status(camera.name)["streams"][camera.name]
                accuracies = fmean(source[camera]), fmean(adapted[camera])
                scores.append(Score(camera, rows[-1].reshape(digits.shape), *accuracies, status))
        if scores:
            yield elapsed, scores
        if elapsed >= seconds:
            return
        time.sleep(max(0, start + elapsed + TICK_SECONDS - time.monotonic()))
