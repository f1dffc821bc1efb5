"""Recognises vectors that have nothing to do with the source, such as another extractor's."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from streamda.arrays import Matrix
from streamda.model.scores import radius, span, unit
from streamda.model.source import SourceModel
from streamda.monitoring.state import ForeignState


@dataclass(frozen=True)
class ForeignParameters:
    largest_radius: float = 20.0  # the source's is about 1
    fewest: int = 16  # rows in a test
    window: int = 128  # and the most
    settled: int = 448  # rows of a scene after which a sound feed is tested only now and then
    rest: int = 1920  # rows between those tests; a change of scene cuts it short


class ForeignCheck:
    """Tests a sample of a stream's rows from time to time. `why` is None while they pass."""

    def __init__(self, source: SourceModel, parameters: ForeignParameters) -> None:
        self._source, self._parameters = source, parameters
        self.why: str | None = None
        self._rest = 0
        self._rows: Matrix = np.zeros((0, source.width), np.float16)

    def update(self, rows: Matrix, scene_rows: int) -> None:
        limits = self._parameters
        settled = scene_rows >= limits.settled and self.why is None
        if settled and self._rest > 0:
            self._rest -= len(rows)
            return
        self._rows = np.concatenate([self._rows, rows], dtype=np.float16)[-limits.window :]
        if len(self._rows) >= (limits.window if settled else limits.fewest):
            # Twice the evidence clears a feed, or a borderline one would flap.
            self.why = self._why_foreign(self._rows.astype(np.float32), 2 if self.why else 1)
            if settled and self.why is None:
                self._rest, self._rows = limits.rest, self._rows[:0].copy()

    def _why_foreign(self, rows: Matrix, strictness: float) -> str | None:
        """A camera may shift and bend the source's structure, but it keeps some of it.

        Rows are looked at twice: around their own mean, which forgives any offset, and around the
        source's, which forgives a stream of one class.
        """
        size = radius(rows)
        if size > self._parameters.largest_radius:
            return f"they spread {size:.0f} times as widely"
        views = rows - rows.mean(0), rows
        if any(_shares_structure(self._source, view, strictness) for view in views):
            return None
        return "they follow its principal axes no better than chance"

    def state(self) -> ForeignState:
        return ForeignState(self.why, self._rest, self._rows)

    def restore(self, state: ForeignState) -> None:
        self.why, self._rest, self._rows = state.why, state.rest, state.rows


def _shares_structure(source: SourceModel, rows: Matrix, strictness: float) -> bool:
    dims, own_excess = _own_structure(source)
    directions = unit(rows)
    excess = _excess(directions, source.axes[:, :dims])
    # The standard deviation of that excess, had the rows been turned at random.
    noise = np.sqrt(2 * dims * np.square(directions @ directions.T).mean()) / source.width
    if own_excess < 3 * noise:  # the source has too little structure to judge by
        return True
    return bool(excess > strictness * min(0.04 * own_excess + 3 * noise, 0.25 * own_excess))


def _excess(directions: Matrix, axes: Matrix) -> float:
    """The share of unit rows that lies along the axes, beyond the share of random axes."""
    return float(np.square(directions @ axes).sum() / len(directions) - axes.shape[1] / len(axes))


@lru_cache(maxsize=8)
def _own_structure(source: SourceModel) -> tuple[int, float]:
    """How many axes to look at, and the excess of held-out source rows along them."""
    fitted, held_out = np.array_split(unit(source.sample[:512]), 2)
    dims = min(32, max(source.width // 8, 1), source.axes.shape[1])
    return dims, _excess(held_out, span(fitted.T)[:, -dims:])
