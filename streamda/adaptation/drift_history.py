"""What drift detection remembers of a stream: the means of its recent cells of rows, in a sketch."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from streamda.adaptation.source import SourceModel
from streamda.arrays import Matrix, State, Vector

CELL = 16  # rows
CELLS = 64
SKETCH = 128  # coordinates kept of a row, whatever its width
EXACT = 32  # at most so many of them follow the classes, and as many the source's leading axes
CLASS_ROWS = 20  # a class's own residual counts half when it has been seen on this many rows
CLASS_HALF_LIFE = 2048  # rows
RIDGE = 1.0
CLASSW = 1.0


class Sketch:
    """A projection that keeps lengths about the same, and a weight for each of its coordinates.

    The class directions and leading axes are kept exactly, and random directions stand for the
    rest. Weights turn down the directions in which source rows vary much anyway.
    """

    def __init__(self, source: SourceModel) -> None:
        contrasts = (source.class_means[1:] - source.class_means[0])[:EXACT].T
        exact = np.c_[contrasts, source.axes[:, :EXACT]]
        # Checkpoints hold these coordinates, and only RandomState's numbers never change.
        random = np.random.RandomState(0).normal(size=(source.width, SKETCH - exact.shape[1]))
        axes, triangle = np.linalg.qr(np.c_[exact, random])
        axes *= np.copysign(1, triangle.diagonal())
        if source.width > SKETCH:
            axes[:, exact.shape[1] :] *= np.sqrt((source.width - exact.shape[1]) / random.shape[1])
        variances = (source.sample @ axes).var(0)
        self.weights: Vector = (1 + variances / variances.mean() / RIDGE).astype(np.float32) ** -0.5
        self.weights[: contrasts.shape[1]] *= CLASSW
        self.projection: Matrix = axes.astype(np.float32) * self.weights
        self.class_means: Matrix = source.class_means @ self.projection


_sketches: WeakKeyDictionary[SourceModel, Sketch] = WeakKeyDictionary()


class Level(NamedTuple):
    """Where a stretch of a stream lay."""

    mean: Vector
    mix: Vector
    cells: int


class History:
    """The last `CELLS` cells, oldest first: each one's sketched mean, class mix and variance."""

    def __init__(self, source: SourceModel) -> None:
        if source not in _sketches:
            _sketches[source] = Sketch(source)
        self.sketch = _sketches[source]
        classes, size = self.sketch.class_means.shape
        # Every array is replaced and never written to, so a snapshot can share it.
        self.means: Matrix = np.empty((0, size), np.float32)
        self.mixes: Matrix = np.empty((0, classes), np.float32)
        self.variances: Vector = np.empty(0, np.float32)
        self.waiting_rows: Matrix = np.empty((0, source.width), np.float32)
        self.waiting_beliefs: Matrix = np.empty((0, classes), np.float32)
        self.class_sums: Matrix = np.zeros((classes, size), np.float32)
        self.class_rows: Vector = np.zeros(classes, np.float32)

    def __len__(self) -> int:
        return len(self.means)

    def add(self, rows: Matrix, beliefs: Matrix) -> int:
        """Take rows in, and return how many cells they completed."""
        rows = np.concatenate([self.waiting_rows, rows], dtype=np.float32)
        beliefs = np.concatenate([self.waiting_beliefs, beliefs], dtype=np.float32)
        cells = len(rows) // CELL
        whole = cells * CELL
        self.waiting_rows, self.waiting_beliefs = rows[whole:].copy(), beliefs[whole:].copy()
        if cells:
            self._add_cells(rows[:whole], beliefs[:whole])
        return cells

    def _add_cells(self, rows: Matrix, beliefs: Matrix) -> None:
        means, mixes = _centre_cells(rows), _centre_cells(beliefs)
        flat = rows.reshape(len(means), -1)
        self.means = np.concatenate([self.means, means @ self.sketch.projection])[-CELLS:]
        self.mixes = np.concatenate([self.mixes, mixes])[-CELLS:]
        self.variances = np.concatenate([self.variances, np.vecdot(flat, flat) / CELL])[-CELLS:]

        # Each class's residual on this camera is learned from contrasts inside a cell. A change
        # of the camera moves a whole cell, so it cannot be mistaken for that.
        overlaps = beliefs.T @ (beliefs @ self.sketch.class_means)
        sums = beliefs.T @ rows @ self.sketch.projection - overlaps
        squares = np.square(beliefs).sum(0) + CELL * np.square(mixes).sum(0)
        kept = 0.5 ** (len(rows) / CLASS_HALF_LIFE)
        self.class_sums = kept * self.class_sums + sums
        self.class_rows = kept * self.class_rows + squares

    def class_means(self) -> Matrix:
        """The classes as this camera shows them, but for an offset that they all share."""
        return self.sketch.class_means + self.class_sums / (self.class_rows[:, None] + CLASS_ROWS)

    def level(self, cells: slice) -> Level:
        means = self.means[cells]
        return Level(means.mean(0), self.mixes[cells].mean(0), len(means))

    def keep(self, cells: int) -> None:
        """Forget all but the last cells."""
        self.means, self.mixes = self.means[-cells:], self.mixes[-cells:]
        self.variances = self.variances[-cells:]

    def state(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "sketch"}

    def restore(self, state: State) -> None:
        for name in self.state():
            setattr(self, name, state[name])


def _centre_cells(rows: Matrix) -> Matrix:
    """Subtract each cell's mean from its rows, in place, and return the means."""
    cells = rows.reshape(-1, CELL, rows.shape[1])
    means: Matrix = np.full(CELL, 1 / CELL, np.float32) @ cells
    cells -= means[:, None]
    return means
