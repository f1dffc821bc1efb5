"""Tells when a camera has changed, as opposed to what passes in front of it."""

from typing import NamedTuple

import numpy as np

from streamda.adaptation.drift_history import CELL, History, Level
from streamda.adaptation.drift_move import Comparison, Move
from streamda.adaptation.drift_slow import RiseDetector
from streamda.adaptation.source import SourceModel
from streamda.arrays import Matrix, State

# Lengths of time, in cells.
ARMED = 10
SHORTEST = 3
RECENT = 8
SETTLED = 32
SLOW = 16
EVERY = 2
SLOW_EVERY = 4

SCENES = 8
SAME_SCENE = 0.25


class Change(NamedTuple):
    new: bool  # False for a scene that the camera has shown before
    size: float  # squared move of the class-corrected mean, over the stream's total variance
    rows_ago: int
    reason: str


class DriftDetector:
    def __init__(self, source: SourceModel) -> None:
        self.score = 0.0
        self.mix_shift = 0.0
        self._history = History(source)
        self._untested = 0
        self._unwatched = 0
        self._anchor: Level | None = None
        self._rise = RiseDetector()
        self._scenes: list[Level] = []

    def update(self, rows: Matrix, beliefs: Matrix) -> Change | None:
        cells = self._history.add(rows, beliefs)
        self._untested += cells
        self._unwatched += cells
        if self._untested < EVERY:
            return None
        self._untested = 0
        if len(self._history) < ARMED:
            self.score = 0.0
            return None
        comparison = Comparison(self._history)
        mixes = self._history.mixes
        half = min(RECENT, len(mixes) // 2)
        self.mix_shift = float(
            np.linalg.norm(mixes[-half:].mean(0) - mixes[:-half].mean(0)) / 2**0.5
        )
        return self._step(comparison) or self._slow_drift(comparison)

    def _step(self, comparison: Comparison) -> Change | None:
        history, step = self._history, comparison.likeliest_step()
        count = len(history)
        before, after = history.level(slice(step)), history.level(slice(step, None))
        design = np.zeros((2, count), np.float32)
        design[0, :step], design[1, step:] = step**-0.5, (count - step) ** -0.5
        move = comparison.move(before, after, design)
        self.debug = comparison.debug
        if min(before.cells, after.cells) < SHORTEST:
            return None
        self.score = move.score
        if move.score < 1:
            return None
        return self._leave(comparison, before, after.cells, move, "a sudden change")

    def _slow_drift(self, comparison: Comparison) -> Change | None:
        history = self._history
        count = len(history)
        if self._anchor is None:
            if count >= SETTLED:
                self._anchor = history.level(slice(None))
            return None
        if self._unwatched < SLOW_EVERY:
            return None
        self._unwatched = 0
        difference = comparison.difference(self._anchor, history.level(slice(-SLOW_EVERY, None)))
        if not self._rise.update(
            float(difference @ difference) / (float(history.variances.mean()) + 1e-12) * 1000
        ):
            return None
        time = np.arange(count) - (count - 1) / 2
        design = np.stack([np.full(count, count**-0.5), time / np.linalg.norm(time)])
        move = comparison.move(self._anchor, history.level(slice(-SLOW, None)), design)
        self.debug = comparison.debug
        if move.score < 1:
            return None
        self.score = move.score
        return self._leave(comparison, self._anchor, SLOW, move, "a slow drift")

    def _leave(
        self, comparison: Comparison, old: Level, cells: int, move: Move, kind: str
    ) -> Change:
        history = self._history
        history.keep(cells - 1)
        now = history.level(slice(None))
        distances = [
            float(np.square(comparison.difference(s, now)).sum()) for s in (old, *self._scenes)
        ]
        d = comparison.debug
        noise = d["chance"] / d["sq"] * distances[0]
        nearest = int(np.argmin(distances))
        new = nearest == 0 or distances[nearest] - noise > SAME_SCENE * (distances[0] - noise)
        if not new:
            del self._scenes[nearest - 1]
        self._scenes = [*self._scenes, old][-SCENES:]
        self._anchor, self._rise = None, RiseDetector()
        rows_ago = cells * CELL + len(history.waiting_rows)
        return Change(new, move.size, rows_ago, f"{kind} to a {'new' if new else 'known'} scene")

    def state(self) -> State:
        return {
            "score": self.score,
            "mix_shift": self.mix_shift,
            "history": self._history.state(),
            "untested": self._untested,
            "unwatched": self._unwatched,
            "anchor": self._anchor and self._anchor._asdict(),
            "rise": self._rise.state(),
            "scenes": [scene._asdict() for scene in self._scenes],
        }

    def restore(self, state: State) -> None:
        self.score, self.mix_shift = state["score"], state["mix_shift"]
        self._history.restore(state["history"])
        self._untested, self._unwatched = state["untested"], state["unwatched"]
        self._anchor = state["anchor"] and Level(**state["anchor"])
        self._rise.restore(state["rise"])
        self._scenes = [Level(**scene) for scene in state["scenes"]]
