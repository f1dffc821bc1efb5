"""A small made-up world of feature vectors, for tests that need no real data."""

import numpy as np


class World:
    """Gaussian classes whose noise has a few strong directions, as image features have."""

    def __init__(self, width=48, classes=5, separation=3.0, seed=0):
        rng = np.random.default_rng(seed)
        self.width, self.classes = width, classes
        self.means = 1 + separation * rng.normal(size=(classes, width)) / np.sqrt(width)
        self.axes = np.linalg.qr(rng.normal(size=(width, width)))[0]
        self.spreads = 0.4 + 1.2 * 0.8 ** np.arange(width)

    def draw(self, rows, rng, mix=None):
        labels = rng.choice(self.classes, size=rows, p=mix)
        noise = rng.normal(size=(rows, self.width)) * self.spreads @ self.axes.T
        return (self.means[labels] + noise).astype(np.float32), labels


class Camera:
    """A shifted view of the world, any of whose batches can be made again."""

    ROWS = 20  # a size that leaves the adapter's blocks half full

    def __init__(self, world: World, number: int, seed: int) -> None:
        self.name = f"camera-{number}"
        self._world, self._seed = world, (seed, number)
        self._offset = 0.3 * np.random.default_rng(self._seed).normal(size=world.width)

    def batch(self, number: int, *, moved: bool = False) -> np.ndarray:
        rows, _ = self._world.draw(self.ROWS, np.random.default_rng((*self._seed, 1 + number)))
        return (rows + (-self._offset if moved else self._offset)).astype(np.float32)

    def rows(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """A recording with its labels."""
        rows, labels = self._world.draw(count, np.random.default_rng((*self._seed, 0, 1)))
        return (rows + self._offset).astype(np.float32), labels
