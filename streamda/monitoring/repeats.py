"""Keeps repeated and wild rows away from everything that learns."""

from functools import cache

import numpy as np

from streamda.arrays import Mask, Matrix
from streamda.model.part import Part

HISTORY = 64  # a stuck camera that watches several objects repeats a cycle of rows
SAME = 1e-3  # in source standard deviations; allows for an extractor that is not bit-exact
STUCK_AFTER = 32
WILD = 6.0  # times the typical distance from the middle of the row's block
FARTHEST = 1e4  # from the source; anything nearer fits the memory's half precision


class Screen(Part):
    def __init__(self, width: int) -> None:
        self._directions = _directions(width)
        self.signatures: Matrix = np.zeros((0, self._directions.shape[1]))
        self.repeats = 0  # rows since the last one that was new
        self.far = False  # whether most of the last block was out of all range

    @property
    def stuck(self) -> bool:
        return self.repeats >= STUCK_AFTER

    def admit(self, rows: Matrix) -> Mask:
        """Which rows of a standardised block are worth learning from."""
        with np.errstate(over="ignore", invalid="ignore"):
            near = np.einsum("ij,ij->i", rows, rows) < FARTHEST**2
            signatures = np.where(near[:, None], rows @ self._directions, 0).astype(np.float64)
        self.far = bool(near.mean() < 0.5)

        known = np.concatenate([self.signatures, signatures])
        lengths = np.square(known).sum(1)
        distances = lengths[-len(rows) :, None] + lengths - 2 * signatures @ known.T
        first_twin = (distances < SAME**2 * known.shape[1]).argmax(1)
        fresh = first_twin == np.arange(len(self.signatures), len(known))
        if fresh.sum() == 1 and fresh[0]:  # one row and its copies
            fresh[0] = False
        self.signatures = known[-HISTORY:]
        repeated = near & ~fresh
        self.repeats = self.repeats + len(rows) if repeated.all() else int(repeated[::-1].argmin())

        usable: Mask = near & fresh
        if usable.any():
            distances = np.linalg.norm(signatures - np.median(signatures[usable], 0), axis=1)
            typical = max(float(np.median(distances[usable])), known.shape[1] ** 0.5)
            usable &= distances < WILD * typical
        return usable


@cache
def _directions(width: int) -> Matrix:
    """A few random projections, which keep distances well enough at a fraction of the cost."""
    # RandomState's numbers never change between numpy versions, and signatures are stored.
    return np.random.RandomState(0).standard_normal((width, 8)).astype(np.float32)
