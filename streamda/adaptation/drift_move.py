"""How far a stream has moved between two stretches, against what chance and its classes explain."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from streamda.adaptation.drift_history import History, Level
from streamda.arrays import Matrix

RISK = 1e-5
SMALLEST = 0.004  # a move below this share of the variance is never a change
MIX = 0.3
MIX_FAR = 3.0
CAP = 10.0
BIAS = 1.0
DOF = 1.0
TINY = 1e-12


class Move(NamedTuple):
    score: float  # 0 for a move of the length that chance makes, 1 at the alarm line
    size: float  # squared length beyond chance, over the stream's variance


class Comparison:
    """The stream's history with its classes taken out, ready to compare stretches of it."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.class_means = history.class_means()
        self.residuals = history.means - history.mixes @ self.class_means

    def difference(self, before: Level, after: Level) -> Matrix:
        return after.mean - before.mean - (after.mix - before.mix) @ self.class_means

    def likeliest_step(self) -> int:
        """The cell at which one step would explain the most."""
        count = len(self.residuals)
        sums = np.cumsum(self.residuals - self.residuals.mean(0), axis=0)[:-1]
        before = np.arange(1, count)
        return 1 + int(np.argmax(np.vecdot(sums, sums) / (before * (count - before))))

    def move(self, before: Level, after: Level, design: Matrix) -> Move:
        history = self.history
        count = len(history)
        difference = self.difference(before, after)
        squared = float(difference @ difference) + TINY
        scatter = self.residuals - design.T @ (design @ self.residuals)
        raw = (history.means - design.T @ (design @ history.means)) / history.sketch.weights
        variance = float(history.variances.mean() + np.vdot(raw, raw) / count) + TINY
        chance, _ = _chance(scatter, before.cells, after.cells)
        along, freedom = _chance(scatter @ difference / squared**0.5, before.cells, after.cells)
        along = max(along, chance / len(difference))
        line = (chance**0.5 - stdtrit(freedom, RISK) * along**0.5) ** 2

        steps = history.mixes[1:] - history.mixes[:-1]
        swing = np.square(after.mix - before.mix).sum() - np.vdot(steps, steps) / (
            2 * count - 2
        ) * (1 / before.cells + 1 / after.cells)
        swing = max(float(swing) / 2, 0)
        far = min(
            float(np.square(l.mean - l.mix @ history.sketch.class_means).sum())
            for l in (before, after)
        )
        allowance = swing * MIX * variance + min(MIX_FAR * swing, CAP) * far
        score = max(squared - chance, 0) / (line - chance + SMALLEST * variance + allowance + TINY)
        plain = np.square(difference / history.sketch.weights).sum()
        size = plain - chance * np.square(scatter / history.sketch.weights).sum() / (
            np.vdot(scatter, scatter) + TINY
        )
        self.debug = dict(
            sq=squared / variance,
            chance=chance / variance,
            line=line / variance,
            allow=allowance / variance,
            swing=swing,
            far=far / variance,
            n=(before.cells, after.cells),
        )
        return Move(float(score), max(float(size), 0) / variance)


def _chance(scatter: Matrix, before: int, after: int) -> tuple[float, float]:
    count = len(scatter)
    total = float(np.vdot(scatter, scatter)) + TINY
    seen = float(np.vdot(scatter[1:], scatter[:-1])) / total
    correlation = min(max(seen + BIAS * (2 + 6 * seen) / count, 0), 0.95)

    def share(cells: float) -> float:
        ends = 2 * correlation * (1 - correlation**cells) / (cells * (1 - correlation) ** 2)
        return ((1 + correlation) / (1 - correlation) - ends) / cells

    variance = total / count / (1 - share(count / 2))
    freedom = (count - 2) * ((1 - correlation**2) / (1 + correlation**2)) ** DOF
    return variance * (share(before) + share(after)), max(freedom, 4)
