"""Simulated cameras, each of which sends a daemon its own view of scikit-learn's digits."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter, shift
from sklearn.datasets import load_digits

from streamda.arrays import Indices, Matrix
from streamda.client.client import Client
from streamda.model.source import SourceModel

Optics = Callable[[Matrix], Matrix]  # from images to images, each 8 x 8 and from 0 to 1

SENSOR_NOISE = 0.05  # Every camera has it, the source's too.
BATCH, TICK_SECONDS = 8, 0.05  # Each camera sends this many rows this often.
WINDOW = 500  # rows over which accuracy is taken


class Camera(NamedTuple):
    name: str
    story: str
    optics: Optics = np.asarray
    later_optics: Optics | None = None  # from halfway through
    digits: tuple[int, ...] = tuple(range(10))


CAMERAS = (
    Camera("twin", "as the source"),
    Camera("dim", "30% of light", lambda images: 0.3 * images),
    Camera("blurred", "out of focus", partial(gaussian_filter, sigma=(0, 1.1, 1.1))),
    Camera("glare", "sun on the left", lambda images: images + np.linspace(1, 0, 8)),
    Camera("three", "only 1, 4, 7", digits=(1, 4, 7)),
    Camera("knocked", "askew halfway", later_optics=partial(shift, shift=(0, 0.3, 0.8), order=1)),
)


class Digits:
    """The digits in two halves: one for the source, and one that only the cameras see."""

    def __init__(self) -> None:
        self._rng, self._digits = np.random.default_rng(0), load_digits()
        order = self._rng.permutation(len(self._digits.target))
        self._source, self._unseen = np.array_split(order, 2)

    def source(self) -> tuple[Matrix, Indices]:
        return self._photograph(self._source, np.asarray)

    def frames(self, camera: Camera, rows: int, *, late: bool) -> tuple[Matrix, Indices]:
        visible = self._unseen[np.isin(self._digits.target[self._unseen], camera.digits)]
        optics = camera.later_optics if late and camera.later_optics else camera.optics
        return self._photograph(self._rng.choice(visible, rows), optics)

    def _photograph(self, chosen: Indices, optics: Optics) -> tuple[Matrix, Indices]:
        pixels = optics(self._digits.images[chosen] / 16).reshape(len(chosen), -1)
        noise = self._rng.normal(scale=SENSOR_NOISE, size=pixels.shape)
        return (pixels + noise).astype(np.float32), self._digits.target[chosen]


def play_cameras(
    client: Client, model: SourceModel, digits: Digits, seconds: float, period: float
) -> Iterator[tuple[float, list[dict[str, Any]]]]:
    """Send rows without labels. Every `period` and at the end, yield the time and the records.

    A record holds a camera's fields, its status, and the accuracies `source` and `adapted`.
    """
    hits = {camera: deque[tuple[bool, bool]](maxlen=WINDOW) for camera in CAMERAS}

    def record(camera: Camera) -> dict[str, Any]:
        source, adapted = np.mean(hits[camera], axis=0)
        status = client.status(camera.name)["streams"][camera.name]
        return {**status, **camera._asdict(), "source": source, "adapted": adapted}

    start, elapsed, due = time.monotonic(), 0.0, 1.0
    while elapsed < seconds:
        elapsed = time.monotonic() - start
        for camera in CAMERAS:
            rows, truth = digits.frames(camera, BATCH, late=elapsed >= seconds / 2)
            answers = client.predict(camera.name, rows).labels
            hits[camera].extend(zip(truth == model.predict(rows), truth == answers, strict=True))
        if elapsed >= min(due, seconds):
            due = elapsed + period
            yield elapsed, list(map(record, CAMERAS))
        time.sleep(max(0, start + elapsed + TICK_SECONDS - time.monotonic()))
