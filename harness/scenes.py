"""Streams with a known change, or none, cut from the rows of real parking cameras."""

import numpy as np

from harness.suites import Domain
from streamda.arrays import Matrix

LARGE_BLOCK = 128  # the latest catch
BEFORE = 640  # rows before a splice or a step, and up to a block more
AFTER = 400  # rows within which it must be caught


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
