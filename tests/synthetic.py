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
