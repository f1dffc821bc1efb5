"""The few coordinates in which the drift detector sees a row."""

from functools import lru_cache

import numpy as np

from streamda.arrays import Matrix, Vector
from streamda.model.source import SourceModel

SKETCH = 128  # coordinates kept of a row, whatever its width


class Sketch:
    """A projection that keeps lengths about the same, and a weight for each of its coordinates.

    Up to a quarter of the coordinates are the class directions, as many are the source's leading
    axes, and random directions stand for the rest. Weights turn down the directions in which source
    rows vary much anyway.
    """

    def __init__(self, source: SourceModel) -> None:
        quarter = SKETCH // 4
        contrasts = (source.class_means[1:] - source.class_means[0])[:quarter].T
        exact = np.c_[contrasts, source.axes[:, :quarter]]
        # Checkpoints hold these coordinates, and only RandomState's numbers never change.
        random = np.random.RandomState(0).normal(size=(source.width, SKETCH - exact.shape[1]))
        axes, triangle = np.linalg.qr(np.c_[exact, random])
        axes *= np.copysign(1, triangle.diagonal())
        if source.width > SKETCH:
            axes[:, exact.shape[1] :] *= np.sqrt((source.width - exact.shape[1]) / random.shape[1])
        variances = (source.sample @ axes).var(0)
        self.weights: Vector = (1 + variances / variances.mean()).astype(np.float32) ** -0.5
        self.projection: Matrix = axes.astype(np.float32) * self.weights
        self.class_means: Matrix = source.class_means @ self.projection
        residuals = source.sample @ self.projection - self.class_means[source.sample_labels]
        self.within = float(residuals.var(0).sum())  # the variance of a class


sketch_of = lru_cache(maxsize=8)(Sketch)  # shared by all streams of a source model
