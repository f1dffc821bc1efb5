"""Tells when a camera has changed, as opposed to what passes in front of it."""

from typing import NamedTuple

import numpy as np

from streamda.arrays import Matrix, State
from streamda.model.source import SourceModel
from streamda.monitoring.drift.history import CELL, History, Level
from streamda.monitoring.drift.significance import Residuals, Ruler
from streamda.monitoring.drift.slow import ReplayedADWIN

# Lengths of time, in cells of 16 rows.
ARMED = 10  # of a scene, before it is first tested
SHORTEST = 4  # of a scene; anything briefer is something passing by
STRIDE = 4  # between tests
RECENT = 8  # whose class mix is compared with the earlier one
STRETCH = 16  # at either end of a slow drift: the first of the scene, and the latest

# By what share of the stream's variance a move must exceed chance.
SMALLEST_STEP = 0.004
SMALLEST_DRIFT = 0.05

CHECKS = 16  # that follow a sign from ADWIN: the history may have to turn over before one passes
SCENES = 16
SAME_SCENE = 1 / 3  # a known scene is at most this far off, as a share of the size of the move
LARGE = 0.1  # the size that weather stays under, and that a view from another camera mostly reaches


class Change(NamedTuple):
    new: bool  # False for a scene that the camera has shown before
    size: float  # squared move of the class-corrected mean, over the stream's total variance
    rows_ago: int  # how many of the latest rows belong to the scene that has begun
    reason: str

    @property
    def large(self) -> bool:
        """Whether what was learned about the old scene is better forgotten."""
        return self.size >= LARGE


class DriftDetector:
    """Watches the class-corrected mean of one stream for steps and for slow drift.

    `score` is near 0 on a stationary stream and reaches 1 with a `Change`. `mix_shift` runs from
    0 to 1 with the change in class mix, which never raises an alarm by itself.

    Memory is fixed: 64 cells and 16 scenes of 128 numbers each, and under 16 waiting rows. A row
    costs O(width × classes).
    """

    def __init__(self, source: SourceModel) -> None:
        self.score = 0.0
        self.mix_shift = 0.0
        self._history = History(source)
        self._untested = 0
        self._anchor: Level | None = None
        self._adwin = ReplayedADWIN()
        self._checks_left = 0
        self._scenes: list[Level] = []

    def update(self, rows: Matrix, beliefs: Matrix) -> Change | None:
        """Take a block of screened, standardised rows, and the frozen model's probabilities."""
        history = self._history
        self._untested += history.add(rows, beliefs)
        if len(history) < ARMED:
            self.score = self.mix_shift = 0.0
            return None
        if self._untested < STRIDE:
            return None
        self._untested = 0
        recent = min(RECENT, len(history) // 2)
        self.mix_shift = history.mix_shift(history.level(0, -recent), history.level(-recent))
        residuals = Residuals(history)
        return self._slow_drift(residuals) or self._step(residuals)

    def _step(self, residuals: Residuals) -> Change | None:
        history, step = self._history, residuals.likeliest_step()
        before, after = history.level(0, step), history.level(step)
        if after.cells < SHORTEST:
            return None
        ruler = Ruler(residuals, (np.arange(len(history)) >= step).astype(np.float32))
        score = ruler.score(before, after, SMALLEST_STEP)
        if before.cells < SHORTEST:
            if score >= 1:  # the tail of an earlier disturbance, which would hide the next step
                history.keep(after.cells)
            return None
        self.score = score
        if score < 1:
            return None
        # The cells on either side of the step may each hold rows of both scenes.
        before, after = history.level(0, step - 1), history.level(step + 1)
        return self._leave(before, after, ruler, "a sudden change")

    def _slow_drift(self, residuals: Residuals) -> Change | None:
        history, anchor = self._history, self._anchor
        if anchor is None:
            if len(history) >= STRETCH:
                self._anchor = history.level(0)
            return None
        # In units of a block's sampling noise, since ADWIN's delay depends on its input's scale.
        move = residuals.move(anchor, history.level(-STRIDE))
        noise = history.variances.sum() / len(history) / (STRIDE * CELL)
        if self._adwin.update(float(move @ move) / float(noise)):
            self._checks_left = CHECKS
        if not self._checks_left:
            return None
        self._checks_left -= 1
        ruler = Ruler(residuals, np.arange(len(history), dtype=np.float32))
        now = history.level(-STRETCH)
        score = ruler.score(anchor, now, SMALLEST_DRIFT)
        if score < 1:
            return None
        self.score = score
        return self._leave(anchor, now, ruler, "a slow drift")

    def _leave(self, old: Level, now: Level, ruler: Ruler, cause: str) -> Change:
        """Remember both scenes, and start afresh in the present one."""
        size = ruler.size(old, now)
        self._remember(old, ruler, size)
        new = self._remember(now, ruler, size)
        self._history.keep(now.cells)
        self._anchor, self._adwin, self._checks_left = None, ReplayedADWIN(), 0
        scene = "a new scene" if new else "a scene seen before"
        rows_ago = now.cells * CELL + len(self._history.waiting_rows)
        return Change(new, size, rows_ago, f"{cause} to {scene} (size {size:.2f})")

    def _remember(self, level: Level, ruler: Ruler, size: float) -> bool:
        """Keep a scene if it is new: neither at a known one, nor between two as dusk is."""
        if self._scenes:
            nearest = ruler.residuals.nearest_blend(self._scenes, level)
            near = ruler.size(nearest, level) <= SAME_SCENE * size
            if near and ruler.score(nearest, level, SMALLEST_STEP) < 1:
                return False
        self._scenes = [*self._scenes, level][-SCENES:]
        return True

    def state(self) -> State:
        return {
            "score": self.score,
            "mix_shift": self.mix_shift,
            "history": self._history.state(),
            "untested": self._untested,
            "anchor": self._anchor and self._anchor._asdict(),
            "adwin": self._adwin.state(),
            "checks_left": self._checks_left,
            "scenes": [scene._asdict() for scene in self._scenes],
        }

    def restore(self, state: State) -> None:
        self.score, self.mix_shift = state["score"], state["mix_shift"]
        self._history.restore(state["history"])
        self._untested = state["untested"]
        self._anchor = state["anchor"] and Level(**state["anchor"])
        self._adwin.restore(state["adwin"])
        self._checks_left = state["checks_left"]
        self._scenes = [Level(**scene) for scene in state["scenes"]]
