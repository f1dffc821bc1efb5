"""Tells when a camera has changed, as opposed to what passes in front of it."""

from typing import NamedTuple

import numpy as np

from streamda.arrays import Matrix
from streamda.model.source import SourceModel
from streamda.monitoring.drift.history import CELL, CELLS, History
from streamda.monitoring.drift.parameters import DriftParameters
from streamda.monitoring.drift.significance import TINY, SignificanceTest
from streamda.monitoring.drift.slow import SustainedLevel
from streamda.monitoring.state import DriftState, Level


class Change(NamedTuple):
    new: bool  # False for a scene that the camera has shown before
    large: bool  # whether what was learned about the old scene is better forgotten
    size: float  # squared move of the class-corrected mean, over the stream's total variance
    rows_ago: int  # how many of the latest rows belong to the scene that has begun
    reason: str


class DriftDetector:
    """Watches the class-corrected mean of one stream for steps and for slow drift.

    `score` is near 0 on a stationary stream and reaches 1 with a `Change`. `mix_shift` runs from
    0 to 1 with the change in class mix, which never raises an alarm by itself.

    Memory is fixed: 64 cells and 16 scenes of 128 numbers each, and under 16 waiting rows. A row
    costs O(width + classes).
    """

    def __init__(
        self, source: SourceModel, parameters: DriftParameters = DriftParameters()
    ) -> None:
        self._parameters = parameters
        self.score = 0.0
        self.mix_shift = 0.0
        self._history = History(source)
        self._untested = 0
        self._anchor: Level | None = None
        self._sustained = SustainedLevel()
        self._copies = 0.0
        self._scenes: list[Level] = []

    def update(
        self, rows: Matrix, beliefs: Matrix, copies: float = 0.0, *, test: bool = True
    ) -> Change | None:
        """Take usable, standardised rows and the source model's probabilities.

        `copies` is the chance that two recent rows show the same object. Without `test` the rows
        only join the history, and the next test covers them.
        """
        history, limits = self._history, self._parameters
        self._untested += history.add(rows, beliefs)
        # What repeated a moment ago is still in the history.
        self._copies = max(copies, self._copies * 0.5 ** (len(rows) / (CELLS * CELL)))
        if len(history) < limits.armed:
            self.score = self.mix_shift = 0.0
            return None
        if self._untested < limits.stride or not test:
            return None
        # Tests that were put off still count as time, or slow drift would be found later.
        tests, self._untested = max(self._untested // (2 * limits.stride), 1), 0
        recent = min(limits.recent, len(history) // 2)
        self.mix_shift = history.mix_shift(history.level(0, -recent), history.level(-recent))
        significance = SignificanceTest(history, self._copies, limits)
        return self._step(significance) or self._slow_drift(significance, tests)

    def _step(self, test: SignificanceTest) -> Change | None:
        history, limits, step = self._history, self._parameters, test.step
        before, after = history.level(0, step), history.level(step)
        if after.cells < limits.shortest:
            return None
        score = test.score(before, after)
        if before.cells < limits.shortest:
            if score >= 1:  # the tail of an earlier disturbance, which would hide the next step
                history.keep(after.cells)
            return None
        self.score = score
        if score < 1:
            return None
        # The cells on either side of the step may each hold rows of both scenes.
        before, after = history.level(0, step - 1), history.level(step + 1)
        return self._leave(before, after, test, "a sudden change")

    def _slow_drift(self, test: SignificanceTest, times: int) -> Change | None:
        """Passing spells take a camera from where its scene began too, but do not keep it there."""
        if len(self._history) < CELLS:
            return None
        self._anchor = anchor = self._anchor or self._history.level(0)
        now = self._history.level(-self._parameters.stretch)
        # By now all k objects in view have been replaced, which alone makes a size of 2/k.
        beyond_usual = test.size(anchor, now) / (self._parameters.large + 2 * self._copies)
        value = min(test.score(anchor, now), beyond_usual)
        for _ in range(times):
            score = self._sustained.update(value)
        self.score = max(self.score, score)
        return self._leave(anchor, now, test, "a slow drift") if score >= 1 else None

    def _leave(self, old: Level, now: Level, test: SignificanceTest, cause: str) -> Change:
        """Remember both scenes, and start afresh in the present one."""
        size = test.size(old, now)
        self._remember(old, test, size)
        new = self._remember(now, test, size)
        self._history.keep(now.cells)
        self._anchor, self._sustained = None, SustainedLevel()
        scene = "a new scene" if new else "a scene seen before"
        rows_ago = now.cells * CELL + len(self._history.waiting_rows)
        reason = f"{cause} to {scene} (size {size:.2f})"
        return Change(new, size >= self._parameters.large, size, rows_ago, reason)

    def _remember(self, level: Level, test: SignificanceTest, size: float) -> bool:
        """Keep a scene if it is new: neither at a known one, nor between two as dusk is."""
        if self._scenes:
            nearest = self._nearest_blend(level)
            near = test.size(nearest, level) <= self._parameters.same_scene * size
            if near and test.score(nearest, level) < 1:
                return False
        self._scenes = [*self._scenes, level][-self._parameters.scenes :]
        return True

    def _nearest_blend(self, level: Level) -> Level:
        """The point nearest to `level` on any line that joins two known scenes."""
        offset = self._history.offset
        moves = np.array([offset(level) - offset(scene) for scene in self._scenes])[:, None]
        lines = moves - moves[:, 0]
        shares = np.clip(np.vecdot(moves, lines) / (np.vecdot(lines, lines) + TINY), 0, 1)
        misses = np.linalg.norm(moves - shares[..., None] * lines, axis=2)
        pair = np.unravel_index(misses.argmin(), misses.shape)
        first, second, share = self._scenes[pair[0]], self._scenes[pair[1]], float(shares[pair])
        return Level(
            first.mean + share * (second.mean - first.mean),
            first.mix + share * (second.mix - first.mix),
            round(1 / ((1 - share) ** 2 / first.cells + share**2 / second.cells)),  # as precise
        )

    def state(self) -> DriftState:
        return DriftState(
            score=self.score,
            mix_shift=self.mix_shift,
            history=self._history.state(),
            untested=self._untested,
            anchor=self._anchor,
            adwin=self._sustained.state(),
            copies=self._copies,
            scenes=tuple(self._scenes),
        )

    def restore(self, state: DriftState) -> None:
        self.score, self.mix_shift = state.score, state.mix_shift
        self._history.restore(state.history)
        self._untested, self._anchor = state.untested, state.anchor
        self._sustained = SustainedLevel(state.adwin)
        self._copies, self._scenes = state.copies, list(state.scenes)
