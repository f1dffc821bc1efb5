"""The drift detector: tests for sudden and slow changes, and remembers known scenes."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from streamda.arrays import Matrix, Vector
from streamda.model.source import SourceModel
from streamda.monitoring.drift.history import CELL, CELLS, History, Level, sketch_of
from streamda.monitoring.drift.significance import TINY, SignificanceTest

SHORTEST_SCENE = 4  # in cells; a test runs this often, and a shorter change is ignored
LARGE_SIZE = 0.1  # the size of a large change; weather stays below it, and most new views reach it
SLOW_THRESHOLD = 40.0  # the Page-Hinkley threshold, for distances that are 1 at an alarm
TESTS = 2 * CELLS  # the number of tests whose distances from the scene's start are kept
KNOWN_SCENES = 16  # the number of scenes that are remembered
SAME_SCENE = 1 / 3  # how far a scene may be from a known one, as a share of the change's size


class Change(NamedTuple):
    new: bool  # False for a scene that the camera has shown before
    large: bool  # whether what was learned about the old scene is better forgotten
    size: float  # squared move of the class-corrected mean, over the stream's total variance
    rows_ago: int  # how many of the latest rows belong to the scene that has begun
    reason: str


class DriftState(Struct):
    history: History
    score: float = 0.0  # near 0 on a stationary stream, and at least 1 with a `Change`
    mix_shift: float = 0.0  # the recent change in class mix, from 0 to 1, which raises no alarm
    copies: float = 0.0  # the recent peak of `update`'s `copies`, which fades
    untested: int = 0  # cells since the last test
    anchor: Level | None = None  # the start of the scene
    distances: Vector | None = None  # from the anchor at the latest tests; 1 is the alarm threshold
    scenes: tuple[Level, ...] = ()


class DriftDetector:
    """Watches the class-corrected mean of one stream for steps and for slow drift.

    Memory is fixed: 64 cells and 16 scenes of 128 numbers each, and under 16 waiting rows. A row
    costs O(width + classes).
    """

    def __init__(self, source: SourceModel) -> None:
        self._sketch = sketch_of(source)
        self.state = DriftState(History.empty(self._sketch))

    def update(
        self, rows: Matrix, probabilities: Matrix, copies: float = 0.0, *, test: bool = True
    ) -> Change | None:
        """Take usable, standardised rows and the source model's probabilities.

        `copies` is the chance that two recent rows show the same object. Without `test` the rows
        only join the history, and the next test covers them.
        """
        state = self.state
        state.untested += (len(state.history.waiting_rows) + len(rows)) // CELL
        state.history = history = state.history.extended(rows, probabilities, self._sketch)
        # Earlier copies are still in the history, so their figure fades only as they leave it.
        state.copies = max(copies, state.copies * 0.5 ** (len(rows) / (CELLS * CELL)))
        if history.cells < 2 * (SHORTEST_SCENE + 1):  # a scene and a mixed cell on each side
            state.score = state.mix_shift = 0.0
            return None
        if state.untested < SHORTEST_SCENE or not test:
            return None
        recent = min(2 * SHORTEST_SCENE, history.cells // 2)
        # Tests that were put off still count as time, or slow drift would be found later.
        periods, state.untested = state.untested // SHORTEST_SCENE, 0
        now = history.level(-recent)
        state.mix_shift = history.mix_shift(history.level(0, -recent), now)
        significance = SignificanceTest(history, self._sketch, state.copies)
        return self._step(significance) or self._slow_drift(significance, now, periods)

    def _step(self, test: SignificanceTest) -> Change | None:
        state, step = self.state, test.step
        before, after = state.history.level(0, step), state.history.level(step)
        if after.cells < SHORTEST_SCENE:
            return None
        score = test.score(before, after)
        if before.cells < SHORTEST_SCENE:
            if score >= 1:  # the tail of an earlier disturbance, which would hide the next step
                state.history = state.history.last(after.cells)
            return None
        state.score = max(score, 1.0) if test.novelty(before, after) >= 1 else score
        if state.score < 1:
            return None
        # The cells on either side of the step may each hold rows of both scenes.
        before, after = state.history.level(0, step - 1), state.history.level(step + 1)
        return self._leave(before, after, test, "a sudden change")

    def _slow_drift(self, test: SignificanceTest, now: Level, periods: int) -> Change | None:
        """Test whether the stream stays far from its scene's start, as passing weather does not."""
        state = self.state
        if state.history.cells < CELLS:
            return None
        state.anchor = anchor = state.anchor or state.history.level(0)
        # By now all k objects in view may have been replaced. That alone gives a size of 2/k, or
        # by chance 3/k, and `copies` is 1/k.
        beyond_usual = max(test.size(anchor, now) - 3 * state.copies, 0) / LARGE_SIZE
        distance = min(test.score(anchor, now), beyond_usual, 1)
        earlier = np.zeros(TESTS) if state.distances is None else state.distances
        state.distances = np.append(earlier, [distance] * periods)[-TESTS:]
        if distance == 1 and is_lasting(state.distances):
            state.score = 1.0
            return self._leave(anchor, now, test, "a slow drift")
        state.score = max(state.score, float(state.distances.mean()))
        return None

    def _leave(self, old: Level, now: Level, test: SignificanceTest, cause: str) -> Change:
        """Remember both scenes, and start afresh in the present one."""
        state, size = self.state, test.size(old, now)
        self._remember(old, test, size)
        new = self._remember(now, test, size)
        state.history, state.anchor, state.distances = state.history.last(now.cells), None, None
        scene = "a new scene" if new else "a scene seen before"
        rows_ago = now.cells * CELL + len(state.history.waiting_rows)
        reason = f"{cause} to {scene} (size {size:.2f})"
        return Change(new, size >= LARGE_SIZE, size, rows_ago, reason)

    def _remember(self, level: Level, test: SignificanceTest, size: float) -> bool:
        """Keep a scene and return True, unless it is known or, like dusk, blends two known ones."""
        state = self.state
        if state.scenes:
            nearest = self._nearest_blend(level)
            near = test.size(nearest, level) <= SAME_SCENE * size
            if near and test.score(nearest, level) < 1:
                return False
        state.scenes = (*state.scenes, level)[-KNOWN_SCENES:]
        return True

    def _nearest_blend(self, level: Level) -> Level:
        """Return the point nearest to `level` on any line that joins two known scenes."""
        sketch, scenes = self._sketch, self.state.scenes
        moves = np.array([level.offset(sketch) - scene.offset(sketch) for scene in scenes])[:, None]
        lines = moves - moves[:, 0]
        shares = np.clip(np.vecdot(moves, lines) / (np.vecdot(lines, lines) + TINY), 0, 1)
        misses = np.linalg.norm(moves - shares[..., None] * lines, axis=2)
        pair = np.unravel_index(misses.argmin(), misses.shape)
        first, second, share = scenes[pair[0]], scenes[pair[1]], float(shares[pair])
        return Level(
            first.mean + share * (second.mean - first.mean),
            first.mix + share * (second.mix - first.mix),
            round(1 / ((1 - share) ** 2 / first.cells + share**2 / second.cells)),  # its precision
        )


def is_lasting(distances: Vector) -> bool:
    """Return whether a stream's latest distances from the start of its scene show a lasting rise.

    river's Page-Hinkley test first gets one zero for each distance, as a baseline. Its state
    cannot be saved, so each call makes a new test and feeds it the stored distances.
    """
    from river.drift import PageHinkley  # takes a second to import, and most streams never need it

    test = PageHinkley(threshold=SLOW_THRESHOLD, mode="up")
    for distance in np.pad(distances, (len(distances), 0)).tolist():
        test.update(distance)
        if test.drift_detected:
            return True
    return False
