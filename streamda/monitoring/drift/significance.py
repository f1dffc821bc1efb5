"""How far a stream has moved, against what chance and its classes explain."""

import numpy as np
from scipy.special import stdtrit

from streamda.arrays import Matrix, Vector
from streamda.monitoring.drift.history import CELLS, History
from streamda.monitoring.drift.parameters import DriftParameters
from streamda.monitoring.state import Level

MOST_CORRELATION = 0.95  # between cells, which is about 0.995 between rows
TINY = 1e-20

_CUMULATIVE = np.tri(CELLS, dtype=np.float32)  # twice as fast as np.cumsum down the rows


class Residuals:
    """A stream's cells with the classes in them taken out."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.class_means = history.class_means()
        self.cells = history.means - history.mixes @ self.class_means

    def move(self, before: Level, after: Level) -> Vector:
        return after.mean - before.mean - (after.mix - before.mix) @ self.class_means

    def distance_from_source(self, level: Level) -> float:
        """Mean squared distance of a stretch's classes from where the source has them."""
        offset = level.mean - level.mix @ self.class_means
        gaps = self.class_means + offset - self.history.sketch.class_means
        return float(level.mix @ np.vecdot(gaps, gaps))

    def nearest_blend(self, scenes: list[Level], level: Level) -> Level:
        """The point nearest to `level` on any line that joins two scenes."""
        moves = np.array([self.move(scene, level) for scene in scenes])[:, None]
        lines = moves - moves[:, 0]
        shares = np.clip(np.vecdot(moves, lines) / (np.vecdot(lines, lines) + TINY), 0, 1)
        misses = np.linalg.norm(moves - shares[..., None] * lines, axis=2)
        first, second = np.unravel_index(misses.argmin(), misses.shape)
        return _blend(scenes[first], scenes[second], float(shares[first, second]))

    def likeliest_step(self) -> int:
        """The cell at which a step explains most: the peak of the standardised CUSUM."""
        count = len(self.cells)
        before = np.arange(1, count)
        sums = _CUMULATIVE[: count - 1, :count] @ (self.cells - self.cells.sum(0) / count)
        return 1 + int(np.argmax(np.vecdot(sums, sums) / (before * (count - before))))


def _blend(first: Level, second: Level, share: float) -> Level:
    """A share of the way to the second level, with as many cells as would make it as precise."""
    return Level(
        first.mean + share * (second.mean - first.mean),
        first.mix + share * (second.mix - first.mix),
        round(1 / ((1 - share) ** 2 / first.cells + share**2 / second.cells)),
    )


class SignificanceTest:
    """Measures moves by the scatter of the cells around a trend.

    The trend is a constant plus a multiple of `shape`, which has a value for each cell. What is
    being looked for (a step, a slope) must be in it, or a change would pass for its own noise.
    """

    def __init__(self, residuals: Residuals, shape: Vector, parameters: DriftParameters) -> None:
        self._parameters = parameters
        self.residuals, self._history = residuals, residuals.history
        count = len(shape)
        shape = shape - shape.sum() / count
        self._trend = np.array(
            [np.full(count, count**-0.5), shape / np.sqrt(shape @ shape)], np.float32
        )
        self._scatter = self._around_trend(residuals.cells)
        self._noise = Noise(self._scatter)
        between = self._around_trend(self._history.means) / self._history.sketch.weights
        self._variance = float(self._history.variances.sum() + np.vdot(between, between)) / count

    def _around_trend(self, cells: Matrix) -> Matrix:
        return cells - self._trend.T @ (self._trend @ cells)

    def score(self, before: Level, after: Level, smallest: float) -> float:
        """0 for a move as long as chance makes, 1 for one that nothing but the camera explains.

        A Gaussian vector is rarely longer than its usual length plus a few standard deviations
        of its widest direction. The move's own direction stands in for that one, so a stream
        must go further along a direction in which it wanders anyway. `smallest` is the share of
        the stream's variance by which it must pass that line.
        """
        move = self.residuals.move(before, after)
        squared = float(move @ move)
        chance = self._noise.of_difference(before, after)
        noise_along = Noise(self._scatter @ move / (squared + TINY) ** 0.5)
        along = max(noise_along.of_difference(before, after), chance / len(move))
        deviations = -float(stdtrit(noise_along.freedom, self._parameters.risk))
        line: float = (chance**0.5 + deviations * along**0.5) ** 2
        line += smallest * self._variance + self._allowance(before, after)
        return max(squared - chance, 0) / (line - chance)

    def _allowance(self, before: Level, after: Level) -> float:
        """The squared move that the change of class mix may cause although it is corrected for."""
        swing = self._history.mix_shift(before, after) ** 2
        # The nearer of the two, or a camera that is knocked far away would excuse itself.
        shift = min(map(self.residuals.distance_from_source, (before, after)))
        # While both stretches hold all the classes evenly, no class can be new to the camera.
        absent = 1 - 1 / max(len(at.mix) * float(at.mix @ at.mix) for at in (before, after))
        unseen = min(
            self._parameters.shift_error * swing * absent, self._parameters.most_shift_error
        )
        return self._parameters.class_error * swing * self._variance + unseen * shift

    def size(self, before: Level, after: Level) -> float:
        """The squared move beyond chance, without the sketch's weights, over the variance."""
        move = self.residuals.move(before, after) / self._history.sketch.weights
        chance = Noise(self._scatter / self._history.sketch.weights).of_difference(before, after)
        return max(float(move @ move) - chance, 0) / self._variance


class Noise:
    """The scatter of cells around a trend, as a first-order autoregressive process."""

    def __init__(self, scatter: Matrix) -> None:
        count = len(scatter)
        total = float(np.vdot(scatter, scatter)) + TINY
        seen = float(np.vdot(scatter[1:], scatter[:-1])) / total
        # Fitting the trend takes away some of the correlation and of the variance; in a short
        # history, much of it. Both are put back.
        self._correlation = min(max(seen + (2 + 6 * seen) / count, 0), MOST_CORRELATION)
        self._variance = total / count / (1 - self._share(count / 2))
        squared = self._correlation**2
        self.freedom = max((count - 2) * (1 - squared) / (1 + squared), 4)

    def of_difference(self, before: Level, after: Level) -> float:
        """The expected squared distance between the means of two stretches."""
        return self._variance * (self._share(before.cells) + self._share(after.cells))

    def _share(self, cells: float) -> float:
        """How much of one cell's variance is left in the mean of several."""
        rho = self._correlation
        ends = 2 * rho * (1 - float(rho**cells)) / (cells * (1 - rho) ** 2)
        return ((1 + rho) / (1 - rho) - ends) / cells
