"""The drift detector's memory. It keeps the projected mean of each cell, a run of 16 rows."""

from functools import lru_cache
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streamda.arrays import Matrix, Vector
from streamda.model.scores import average
from streamda.model.source import SourceModel

SKETCH = 128  # the number of coordinates that a row is projected to, whatever its width
CELL = 16  # rows
CELLS = 64

_AVERAGE = np.full(CELL, 1 / CELL, np.float32)


class Sketch:
    """A projection that keeps lengths about the same, and a weight for each of its coordinates.

    Up to a quarter of the coordinates are the class directions, another quarter are the source's
    leading axes, and the rest are random directions. The weights shrink the directions in which
    the source's own rows vary most.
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
        self.within = float(residuals.var(0).sum())  # the variance within classes


sketch_of = lru_cache(maxsize=8)(Sketch)  # shared by all streams of a source model


class Level(Struct, frozen=True):
    """The mean and the class mix of a run of cells."""

    mean: Vector  # sketched
    mix: Vector  # each class's share
    cells: int

    def offset(self, sketch: Sketch) -> Vector:
        """Return the mean of these cells, less the source's mean at the same class mix."""
        return self.mean - self.mix @ sketch.class_means


class History(Struct, frozen=True):
    """The last `CELLS` cells, oldest first: each one's sketched mean, class mix and variance."""

    means: Matrix
    mixes: Matrix
    variances: Vector
    waiting_rows: Matrix  # too few to fill a cell
    waiting_beliefs: Matrix  # the source model's probabilities for them

    @classmethod
    def empty(cls, sketch: Sketch) -> Self:
        (width, size), classes = sketch.projection.shape, len(sketch.class_means)
        shapes = (0, size), (0, classes), (0,), (0, width), (0, classes)
        return cls(*(np.empty(shape, np.float32) for shape in shapes))

    @property
    def cells(self) -> int:
        return len(self.means)

    def extended(self, rows: Matrix, probabilities: Matrix, sketch: Sketch) -> "History":
        rows = np.concatenate([self.waiting_rows, rows]) if len(self.waiting_rows) else rows
        rows = np.asarray(rows, np.float32)
        probabilities = np.concatenate([self.waiting_beliefs, probabilities], dtype=np.float32)
        whole = len(rows) // CELL * CELL
        cells = rows[:whole].reshape(-1, CELL, rows.shape[1])
        votes = probabilities[:whole].reshape(-1, CELL, probabilities.shape[1])
        means, powers = _AVERAGE @ cells, np.vecdot(cells, cells) @ _AVERAGE
        # The floor is the rounding error of the difference.
        variances = np.maximum(powers - np.vecdot(means, means), 1e-6 * (1 + powers))
        return History(
            np.concatenate([self.means, means @ sketch.projection])[-CELLS:].copy(),
            np.concatenate([self.mixes, _AVERAGE @ votes])[-CELLS:].copy(),
            np.concatenate([self.variances, variances])[-CELLS:],
            rows[whole:].copy(),
            probabilities[whole:].copy(),
        )

    def last(self, cells: int) -> "History":
        kept = slice(-cells, None)
        return replace(
            self, means=self.means[kept], mixes=self.mixes[kept], variances=self.variances[kept]
        )

    def level(self, start: int, stop: int | None = None) -> Level:
        means, mixes = self.means[start:stop], self.mixes[start:stop]
        return Level(average(means), average(mixes), len(means))

    def mix_shift(self, before: Level, after: Level) -> float:
        """Return how far two class mixes differ beyond noise. A whole change of class is 1."""
        steps, shift = self.mixes[1:] - self.mixes[:-1], after.mix - before.mix
        chance = np.vdot(steps, steps) / (2 * len(steps)) * (1 / before.cells + 1 / after.cells)
        return min(max(float(shift @ shift - chance) / 2, 0.0) ** 0.5, 1.0)
