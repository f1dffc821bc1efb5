"""Tells which regions of a frame look different from when they were last used.

Each region is summed up by the mean colours of a grid of cells. The means come from a fixed sample
of the decoder's own planes, so no frame has to be converted to RGB.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamda.arrays import Mask, Matrix
from streamda.pictures.regions import Box

GRID, SAMPLES = 8, 32  # cells along a region's side, and pixels that are read in each cell
NOISE_FACTOR = 7.5  # A cell has changed if it differs by this many times the typical cell's noise,
LEAST, MOST = 5, 16  # kept within these grey levels.
LATER_LOOKS = (3, 10)  # frames after a change

# Where the samples lie in a region. They are scattered, so that a thin bar cannot fall between.
_CELLS = np.indices((GRID, GRID)).reshape(2, -1, 1)
_DOWN, _ACROSS = (_CELLS + np.random.default_rng(0).random((2, GRID**2, SAMPLES))) / GRID


class ChangeDetector:
    """Says which regions are due for the backbone: those that changed, or are `max_age` old.

    `boxes` are in shares of the frame.

    A frame is compared with the one in which the region was last due, and not with the frame
    before, so that a slow change adds up. After a change, the region is due twice more as it
    settles, since the encoder sharpens it meanwhile, and adaptation gains from further views.
    """

    def __init__(self, boxes: Sequence[Box], max_age: ArrayLike) -> None:
        self._boxes, self._max_age = np.array(boxes, float), np.asarray(max_age)
        self._places: dict[tuple[int, ...], NDArray[np.int32]] = {}  # by the plane's shape
        self._cells: Matrix = np.zeros(0, np.float32)
        self._due_at = np.zeros(len(boxes))
        self._quiet = np.full(len(boxes), np.inf)  # the frames since each region last changed

    @property
    def is_calm(self) -> bool:
        """Whether no region changed in the last frame, and all may skip the backbone."""
        return bool(self._quiet.all() and self._max_age.all())

    def due(
        self, planes: Sequence[NDArray[Any]], now: float, forced: Sequence[bool] | bool = False
    ) -> Mask:
        """Return which regions have changed, are too old or are `forced`, and remember those."""
        cells = np.stack([self._sample(plane) for plane in planes], axis=1)
        if cells.shape != self._cells.shape:
            self._cells, forced = cells, True
        difference = cells - self._cells
        # A raw frame's values are no grey levels, so any difference may matter.
        limit = _noise_limit(difference) if planes[0].dtype == np.uint8 else 0
        changed = ~(np.abs(difference) <= limit).all((1, 2))
        self._quiet = np.where(changed, 0, self._quiet + 1)
        due: Mask = changed | np.isin(self._quiet, LATER_LOOKS) | (now >= self._due_at) | forced
        self._cells[due] = cells[due]
        self._due_at = np.where(due, now + self._max_age, self._due_at)
        return due

    def _sample(self, plane: NDArray[Any]) -> Matrix:
        if plane.shape not in self._places:
            left, top, right, bottom = self._boxes.T[..., None, None]
            rows = np.floor((top + (bottom - top) * _DOWN) * plane.shape[0])
            columns = np.floor((left + (right - left) * _ACROSS) * plane.shape[1])
            self._places[plane.shape] = (rows * plane.shape[1] + columns).astype(np.int32)
        samples = plane.take(self._places[plane.shape]).astype(np.float32)
        cells: Matrix = samples @ np.full(SAMPLES, 1 / SAMPLES, np.float32)  # faster than `mean`
        return cells


def _noise_limit(difference: Matrix) -> Matrix:
    """Return the largest difference that noise explains, going by the spread of the cells."""
    middle = slice(GRID**2 // 2, GRID**2 // 2 + 1)
    spread = np.sort(np.abs(difference - np.sort(difference)[..., middle]))[..., middle]
    limit: Matrix = np.clip(NOISE_FACTOR * spread, LEAST, MOST)
    return limit
