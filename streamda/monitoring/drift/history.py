"""What drift detection remembers of a stream: sketched means of its recent cells of rows."""

from functools import cache, lru_cache

import numpy as np

from streamda.arrays import Matrix, Vector
from streamda.model.scores import average
from streamda.model.source import SourceModel
from streamda.monitoring.state import HistoryState, Level

CELL = 16  # rows
CELLS = 64
SKETCH = 128  # coordinates kept of a row, whatever its width
EXACT = 32  # at most so many of them follow the classes, and as many the source's leading axes

_AVERAGE = np.full(CELL, 1 / CELL, np.float32)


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
        self.weights: Vector = (1 + variances / variances.mean()).astype(np.float32) ** -0.5
        self.projection: Matrix = axes.astype(np.float32) * self.weights
        self.class_means: Matrix = source.class_means @ self.projection
        residuals = source.sample @ self.projection - self.class_means[source.sample_labels]
        self.within = float(residuals.var(0).sum())  # the variance of a class


_shared_sketch = lru_cache(maxsize=8)(Sketch)


class History:
    """The last `CELLS` cells, oldest first: each one's sketched mean, class mix and variance."""

    def __init__(self, source: SourceModel) -> None:
        self.sketch = _shared_sketch(source)
        classes, size = self.sketch.class_means.shape
        # Every array is replaced and never written to, so a snapshot can share it.
        self.means: Matrix = np.empty((0, size), np.float32)
        self.mixes: Matrix = np.empty((0, classes), np.float32)
        self.variances: Vector = np.empty(0, np.float32)
        self.waiting_rows: Matrix = np.empty((0, source.width), np.float32)
        self.waiting_beliefs: Matrix = np.empty((0, classes), np.float32)

    def __len__(self) -> int:
        return len(self.means)

    def add(self, rows: Matrix, beliefs: Matrix) -> int:
        """Take rows in, and return how many cells they completed."""
        if len(self.waiting_rows):
            rows = np.concatenate([self.waiting_rows, rows])
            beliefs = np.concatenate([self.waiting_beliefs, beliefs])
        rows, beliefs = np.asarray(rows, np.float32), np.ascontiguousarray(beliefs, np.float32)
        cells = len(rows) // CELL
        whole = cells * CELL
        self.waiting_rows, self.waiting_beliefs = rows[whole:].copy(), beliefs[whole:].copy()
        if cells:
            self._add_cells(rows[:whole], beliefs[:whole])
        return cells

    def _add_cells(self, rows: Matrix, beliefs: Matrix) -> None:
        width, classes = rows.shape[1], beliefs.shape[1]
        cells, votes = rows.reshape(-1, CELL, width), beliefs.reshape(-1, CELL, classes)
        means, mixes = _AVERAGE @ cells, _AVERAGE @ votes
        powers = np.vecdot(cells, cells) @ _AVERAGE
        # The floor is the rounding error of the difference.
        variances = np.maximum(powers - np.vecdot(means, means), 1e-6 * (1 + powers))

        means = means @ self.sketch.projection
        self.means = np.concatenate([self.means, means])[-CELLS:].copy()
        self.mixes = np.concatenate([self.mixes, mixes])[-CELLS:].copy()
        self.variances = np.concatenate([self.variances, variances])[-CELLS:]

    def level(self, start: int, stop: int | None = None) -> Level:
        means, mixes = self.means[start:stop], self.mixes[start:stop]
        return Level(average(means), average(mixes), len(means))

    def residuals(self) -> Matrix:
        """The cells with the classes in them taken out."""
        return self.means - self.mixes @ self.sketch.class_means

    def offset(self, level: Level) -> Vector:
        """How far a stretch lay from where the source has its classes."""
        return level.mean - level.mix @ self.sketch.class_means

    def mix_shift(self, before: Level, after: Level) -> float:
        """Distance between two class mixes beyond sampling noise: 1 from one class to another."""
        steps, shift = self.mixes[1:] - self.mixes[:-1], after.mix - before.mix
        chance = np.vdot(steps, steps) / (2 * len(steps)) * (1 / before.cells + 1 / after.cells)
        return min(max(float(shift @ shift - chance) / 2, 0.0) ** 0.5, 1.0)

    def keep(self, cells: int) -> None:
        """Forget all but the last cells."""
        self.means, self.mixes = self.means[-cells:], self.mixes[-cells:]
        self.variances = self.variances[-cells:]

    def state(self) -> HistoryState:
        return HistoryState(
            self.means, self.mixes, self.variances, self.waiting_rows, self.waiting_beliefs
        )

    def restore(self, state: HistoryState) -> None:
        self.means, self.mixes, self.variances = state.means, state.mixes, state.variances
        self.waiting_rows, self.waiting_beliefs = state.waiting_rows, state.waiting_beliefs


def likeliest_step(cells: Matrix) -> int:
    """The cell at which a step explains most: the peak of the standardised CUSUM."""
    sums = _cusum(len(cells)) @ cells
    return 1 + int(np.vecdot(sums, sums).argmax())


@cache
def _cusum(count: int) -> Matrix:
    """For each place of a step, each cell's weight in its centred and standardised sum."""
    before = np.arange(1, count)[:, None]
    weights = (np.tri(count - 1, count) - before / count) / np.sqrt(before * (count - before))
    return np.asarray(weights, np.float32)
