"""Tests whether a stream's mean has moved further than chance and its class mix explain.

A change's size is the squared move of the mean, as a share of the stream's variance.
"""

from functools import cache

import numpy as np
from scipy.special import stdtrit

from streamda.arrays import Matrix
from streamda.model.scores import average
from streamda.monitoring.drift.history import History, Level, Sketch

RISK = 1e-6  # the tail probability of Student's t at the alarm threshold
# When one class gives way wholly to another, the corrected mean may still move by this size, since
# no class is quite where the source has it.
CLASS_ERROR = 0.3
# On a camera far from the source, the source model sees only a part of such a change of class. The
# mean may then move further, by this multiple of the camera's squared distance from the source.
SHIFT_ERROR = 16.0
MOST_CORRELATION = 0.95  # between cells, which is about 0.995 between rows
# The cells that the test of novelty needs before a step, to learn the usual scatter, and after it.
LEARNED_CELLS, NOVEL_CELLS = 24, 8
RIDGE = 0.002  # a direction is novel if it holds much less than this share of the scatter
TINY = 1e-20


class SignificanceTest:
    """Measures a move of the mean against the scatter of the cells around a trend.

    The trend has a `step` at the likeliest cell, or a change would inflate the estimate of noise.
    """

    def __init__(self, history: History, sketch: Sketch, copies: float) -> None:
        self._history, self._sketch = history, sketch
        residuals = history.means - history.mixes @ sketch.class_means  # less the class means
        self.step = _likeliest_step(residuals)
        self._scatter = self._around_trend(residuals)
        self._noise = Noise(self._scatter)
        between = self._around_trend(history.means) / sketch.weights
        self._variance = float(history.variances.sum() + np.vdot(between, between)) / history.cells
        # With k objects in view, `copies` is 1/k, and each one that is replaced moves the mean by
        # two variances over k². The test allows for k replacements, and for two more by chance.
        self._turnover = 2 * sketch.within * (copies + 2 * copies**2)

    def _around_trend(self, cells: Matrix) -> Matrix:
        parts = cells[: self.step], cells[self.step :]
        return np.concatenate([part - average(part) for part in parts])

    def score(self, before: Level, after: Level) -> float:
        """Score a move: 0 if chance explains it, and 1 if only a change of the camera does.

        A Gaussian vector is rarely longer than its usual length plus a few standard deviations
        of its widest direction. The move's own direction stands in for that one, so a stream
        must move further along a direction in which it often varies.
        """
        move = after.offset(self._sketch) - before.offset(self._sketch)
        squared = float(move @ move)
        chance = self._noise.of_difference(before, after)
        noise_along = Noise(self._scatter @ move / (squared + TINY) ** 0.5)
        along = max(noise_along.of_difference(before, after), chance / len(move))
        deviations = -float(stdtrit(noise_along.freedom, RISK))
        line: float = (chance**0.5 + deviations * along**0.5) ** 2
        line += self._turnover + self._allowance(before, after, CLASS_ERROR)
        return max(squared - chance, 0) / (line - chance)

    def novelty(self, before: Level, after: Level) -> float:
        """Score the part of a move that lies in directions in which the camera has not varied.

        Weather and daylight move a real camera so far that `score` misses a swap for a similar
        camera, but they keep to a few directions. A result of 1 raises an alarm. The factors
        put that threshold just above all scores of the drift benchmark's unchanged cameras.
        """
        move, scatter = after.offset(self._sketch) - before.offset(self._sketch), self._scatter
        total = float(np.vdot(scatter, scatter)) + TINY
        wandering = 0.5 * self._noise.of_difference(before, after) + 0.1 * total / len(scatter)
        line = max(wandering, 0.8 * self._turnover)
        line += self._allowance(before, after, CLASS_ERROR / 5)
        if before.cells < LEARNED_CELLS or after.cells < NOVEL_CELLS or move @ move < line:
            return 0.0
        # A ridge regression of the move on the cells' scatter explains its familiar part.
        products = scatter @ scatter.T + RIDGE * total * np.eye(len(scatter))
        familiar = (scatter @ move) @ np.linalg.solve(products, scatter @ move)
        return float(move @ move - familiar) / line

    def _allowance(self, before: Level, after: Level, class_error: float) -> float:
        """Return the squared move that a change of class mix may cause despite the correction."""
        # The smaller offset counts, or a camera that is knocked far away would raise its threshold.
        shift = min(float(np.square(at.offset(self._sketch)).sum()) for at in (before, after))
        swing = self._history.mix_shift(before, after) ** 2
        # While both stretches hold all the classes evenly, no class can be new to the camera.
        absent = 1 - 1 / max(len(at.mix) * float(at.mix @ at.mix) for at in (before, after))
        unseen = SHIFT_ERROR * swing * absent
        return class_error * swing * self._variance + unseen * shift

    def size(self, before: Level, after: Level) -> float:
        """Return the squared move beyond chance, unweighted, as a share of the variance."""
        sketch = self._sketch
        move = (after.offset(sketch) - before.offset(sketch)) / sketch.weights
        chance = Noise(self._scatter / sketch.weights).of_difference(before, after)
        return max(float(move @ move) - chance, 0) / self._variance


def _likeliest_step(cells: Matrix) -> int:
    """Return the cell at which a step explains most: the peak of the standardised CUSUM."""
    sums = _cusum(len(cells)) @ cells
    return 1 + int(np.vecdot(sums, sums).argmax())


@cache
def _cusum(count: int) -> Matrix:
    """Return each cell's weight in the standardised CUSUM, for each place of a step."""
    before = np.arange(1, count)[:, None]
    weights = (np.tri(count - 1, count) - before / count) / np.sqrt(before * (count - before))
    return np.asarray(weights, np.float32)


class Noise:
    """The scatter of cells around a trend, as a first-order autoregressive process."""

    def __init__(self, scatter: Matrix) -> None:
        count = len(scatter)
        total = float(np.vdot(scatter, scatter)) + TINY
        seen = float(np.vdot(scatter[1:], scatter[:-1])) / total
        # Fitting the trend biases the correlation and the variance downwards, most of all in a
        # short history. Both are corrected for that.
        self._correlation = min(max(seen + (2 + 6 * seen) / count, 0), MOST_CORRELATION)
        self._variance = total / count / (1 - self._share(count / 2))
        squared = self._correlation**2
        self.freedom = max((count - 2) * (1 - squared) / (1 + squared), 4)

    def of_difference(self, before: Level, after: Level) -> float:
        """Return the expected squared distance between the means of two stretches."""
        return self._variance * (self._share(before.cells) + self._share(after.cells))

    def _share(self, cells: float) -> float:
        """Return how much of one cell's variance is left in the mean of several."""
        rho = self._correlation
        ends = 2 * rho * (1 - float(rho**cells)) / (cells * (1 - rho) ** 2)
        return ((1 + rho) / (1 - rho) - ends) / cells
