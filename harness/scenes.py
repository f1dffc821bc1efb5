"""Streams with a known change, or none, cut from the rows of real parking cameras."""

import numpy as np

from harness.suites import Domain
from streamda.arrays import Matrix, Vector

LARGE_BLOCK = 128  # the latest catch
BEFORE = 640  # rows before a splice or a step, and up to a block more
AFTER = 400  # rows within which it must be caught
NOISE = 0.15  # of a picture that keeps still, in the camera's standard deviations


def swing(camera: Domain, rng: np.random.Generator) -> Matrix:
    """Shuffled rows that are 10% busy, then as many that are 90% busy. None is used twice."""
    free, busy = (rng.permutation(np.flatnonzero(camera.labels == label)) for label in (0, 1))
    half = min(len(free), len(busy))
    few = half // 10
    parts = np.r_[free[few:half], busy[:few]], np.r_[free[:few], busy[few:half]]
    return camera.features[np.concatenate([rng.permutation(part) for part in parts])]


def splice(first: Domain, second: Domain, rng: np.random.Generator) -> Matrix:
    """Shuffled rows of one camera, then `AFTER` rows of another."""
    parts = (first.features, BEFORE + rng.integers(LARGE_BLOCK)), (second.features, AFTER)
    return np.concatenate([rng.choice(features, rows, replace=False) for features, rows in parts])


def parked(
    camera: Matrix, rows: int, rng: np.random.Generator, slots: int = 12, frames: int = 100
) -> Matrix:
    """The same slots in each frame. A slot keeps its row, with fresh noise, for about `frames`."""
    count = -(-rows // slots)
    arrivals = np.arange(count)[:, None] * (rng.random((count, slots)) < 1 / frames)
    drawn = rng.integers(len(camera), size=(count, slots))
    shown = np.take_along_axis(drawn, np.maximum.accumulate(arrivals), axis=0).ravel()[:rows]
    noise = rng.standard_normal((rows, camera.shape[1]), np.float32)
    return camera[shown] + NOISE * camera.std(0) * noise


def still(camera: Matrix, picture: Vector, rows: int, rng: np.random.Generator) -> Matrix:
    """One picture, with fresh noise each time."""
    noise = rng.standard_normal((rows, camera.shape[1]), np.float32)
    return picture + NOISE * camera.std(0) * noise


def fogged(camera: Matrix, fog: Vector, rng: np.random.Generator) -> Matrix:
    """Rows drawn at random, each taken its share in `fog` of the way to one featureless picture.

    That picture is as far from the camera's mean as its rows are, in a direction of their own.
    """
    centred = camera - camera.mean(0)
    direction = rng.standard_normal(len(camera), np.float32) @ centred
    haze = camera.mean(0) + direction * np.sqrt(centred.var(0).sum() / (direction @ direction))
    rows = camera[rng.integers(len(camera), size=len(fog))]
    return rows + fog.astype(np.float32)[:, None] * (haze - rows)
