"""Recognises vectors that have nothing to do with the source, such as another extractor's."""

from functools import lru_cache

import numpy as np

from streamda.arrays import Matrix
from streamda.model.part import Part
from streamda.model.scores import radius, span, unit
from streamda.model.source import SourceModel

LARGEST_RADIUS = 20.0  # the source's is about 1
FEWEST, WINDOW = 16, 128  # rows in a test
SETTLED = 448  # rows of a scene after which a feed that has passed is tested only now and then
REST = 1920  # rows between those tests; a change of scene cuts it short


class ForeignWatch(Part):
    """Tests a sample of a stream's rows from time to time. `why` is None while they pass."""

    def __init__(self, source: SourceModel) -> None:
        self._source = source
        self.why: str | None = None
        self.rest = 0
        self.rows: Matrix = np.zeros((0, source.width), np.float16)

    def add(self, rows: Matrix, scene_rows: int) -> None:
        settled = scene_rows >= SETTLED and self.why is None
        if settled and self.rest > 0:
            self.rest -= len(rows)
            return
        self.rows = np.concatenate([self.rows, rows], dtype=np.float16)[-WINDOW:]
        if len(self.rows) >= (WINDOW if settled else FEWEST):
            # Twice the evidence clears a feed, or a borderline one would flap.
            strictness = 2 if self.why else 1
            self.why = why_foreign(self._source, self.rows.astype(np.float32), strictness)
            if settled and self.why is None:
                self.rest, self.rows = REST, self.rows[:0].copy()


def why_foreign(source: SourceModel, rows: Matrix, strictness: float) -> str | None:
    """A camera may shift and bend the source's structure, but it keeps some of it.

    Rows are looked at twice: around their own mean, which forgives any offset, and around the
    source's, which forgives a stream of one class.
    """
    size = radius(rows)
    if size > LARGEST_RADIUS:
        return f"they spread {size:.0f} times as widely"
    if any(_shares_structure(source, view, strictness) for view in (rows - rows.mean(0), rows)):
        return None
    return "they follow its principal axes no better than chance"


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
