"""Tells when a camera has changed, as opposed to what passes in front of it."""

from typing import NamedTuple

import numpy as np

from streamda.arrays import Matrix
from streamda.model.source import SourceModel
from streamda.monitoring.drift.history import CELL, History
from streamda.monitoring.drift.parameters import DriftParameters
from streamda.monitoring.drift.significance import Residuals, SignificanceTest
from streamda.monitoring.drift.slow import ReplayedADWIN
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
    costs O(width × classes).
    """

    def __init__(
        self, source: SourceModel, parameters: DriftParameters = DriftParameters()
    ) -> None:
        self._parameters = parameters
        self.score = 0.0
        self.mix_shift = 0.0
        self._history = History(source, parameters)
        self._untested = 0
        self._anchor: Level | None = None
        self._adwin = ReplayedADWIN(self._parameters.adwin_delta)
        self._checks_left = 0
        self._scenes: list[Level] = []

    def update(self, rows: Matrix, beliefs: Matrix) -> Change | None:
        """Take a block of usable, standardised rows, and the source model's probabilities."""
        history = self._history
        self._untested += history.add(rows, beliefs)
        if len(history) < self._parameters.armed:
            self.score = self.mix_shift = 0.0
            return None
        if self._untested < self._parameters.stride:
            return None
        self._untested = 0
        recent = min(self._parameters.recent, len(history) // 2)
        self.mix_shift = history.mix_shift(history.level(0, -recent), history.level(-recent))
        residuals = Residuals(history)
        return self._slow_drift(residuals) or self._step(residuals)

    def _step(self, residuals: Residuals) -> Change | None:
        history, step = self._history, residuals.likeliest_step()
        before, after = history.level(0, step), history.level(step)
        if after.cells < self._parameters.shortest:
            return None
        shape = (np.arange(len(history)) >= step).astype(np.float32)
        test = SignificanceTest(residuals, shape, self._parameters)
        score = test.score(before, after, self._parameters.smallest_step)
        if before.cells < self._parameters.shortest:
            if score >= 1:  # the tail of an earlier disturbance, which would hide the next step
                history.keep(after.cells)
            return None
        self.score = score
        if score < 1:
            return None
        # The cells on either side of the step may each hold rows of both scenes.
        before, after = history.level(0, step - 1), history.level(step + 1)
        return self._leave(before, after, test, "a sudden change")

    def _slow_drift(self, residuals: Residuals) -> Change | None:
        history, anchor = self._history, self._anchor
        if anchor is None:
            if len(history) >= self._parameters.stretch:
                self._anchor = history.level(0)
            return None
        # In units of a block's sampling noise, since ADWIN's delay depends on its input's scale.
        move = residuals.move(anchor, history.level(-self._parameters.stride))
        noise = history.variances.sum() / len(history) / (self._parameters.stride * CELL)
        if self._adwin.update(float(move @ move) / float(noise)):
            self._checks_left = self._parameters.checks
        if not self._checks_left:
            return None
        self._checks_left -= 1
        test = SignificanceTest(
            residuals, np.arange(len(history), dtype=np.float32), self._parameters
        )
        now = history.level(-self._parameters.stretch)
        score = test.score(anchor, now, self._parameters.smallest_drift)
        if score < 1:
            return None
        self.score = score
        return self._leave(anchor, now, test, "a slow drift")

    def _leave(self, old: Level, now: Level, test: SignificanceTest, cause: str) -> Change:
        """Remember both scenes, and start afresh in the present one."""
        size = test.size(old, now)
        self._remember(old, test, size)
        new = self._remember(now, test, size)
        self._history.keep(now.cells)
        self._anchor, self._checks_left = None, 0
        self._adwin = ReplayedADWIN(self._parameters.adwin_delta)
        scene = "a new scene" if new else "a scene seen before"
        rows_ago = now.cells * CELL + len(self._history.waiting_rows)
        reason = f"{cause} to {scene} (size {size:.2f})"
        return Change(new, size >= self._parameters.large, size, rows_ago, reason)

    def _remember(self, level: Level, test: SignificanceTest, size: float) -> bool:
        """Keep a scene if it is new: neither at a known one, nor between two as dusk is."""
        if self._scenes:
            nearest = test.residuals.nearest_blend(self._scenes, level)
            near = test.size(nearest, level) <= self._parameters.same_scene * size
            if near and test.score(nearest, level, self._parameters.smallest_step) < 1:
                return False
        self._scenes = [*self._scenes, level][-self._parameters.scenes :]
        return True

    def state(self) -> DriftState:
        return DriftState(
            score=self.score,
            mix_shift=self.mix_shift,
            history=self._history.state(),
            untested=self._untested,
            anchor=self._anchor,
            adwin=self._adwin.state(),
            checks_left=self._checks_left,
            scenes=tuple(self._scenes),
        )

    def restore(self, state: DriftState) -> None:
        self.score, self.mix_shift = state.score, state.mix_shift
        self._history.restore(state.history)
        self._untested, self._anchor = state.untested, state.anchor
        self._adwin.restore(state.adwin)
        self._checks_left, self._scenes = state.checks_left, list(state.scenes)
