"""Simulated cameras, each of which sees scikit-learn's handwritten digits in its own way."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter, shift
from sklearn.datasets import load_digits

from streamda.arrays import Indices, Matrix

Optics = Callable[[Matrix], Matrix]  # from images to images, each 8 x 8 and from 0 to 1

SENSOR_NOISE = 0.05  # every camera has it, the source's too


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
