"""Keeps repeated and wild rows away from everything that learns."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from streamda.arrays import Mask, Matrix
from streamda.monitoring.state import RepeatsState

FARTHEST = 1e4  # from the source; anything nearer fits the memory's half precision


@dataclass(frozen=True)
class RepeatParameters:
    history: int = 64  # rows; a stuck camera that watches several objects repeats a cycle of them
    same: float = 1e-3  # in source standard deviations, for an extractor that is not bit-exact
    stuck_after: int = 32  # repeats in a row
    wild: float = 6.0  # times the typical distance from the middle of the row's block


class RepeatCheck:
    def __init__(self, width: int, parameters: RepeatParameters) -> None:
        self._parameters = parameters
        self._directions = _directions(width)
        self._signatures: Matrix = np.zeros((0, self._directions.shape[1]))
        self._repeats = 0  # rows since the last one that was new
        self.far = False  # whether most of the last block was out of all range

    @property
    def stuck(self) -> bool:
        return self._repeats >= self._parameters.stuck_after

    def update(self, rows: Matrix) -> Mask:
        """Which rows of a standardised block are worth learning from."""
        with np.errstate(over="ignore", invalid="ignore"):
            near = np.einsum("ij,ij->i", rows, rows) < FARTHEST**2
            signatures = np.where(near[:, None], rows @ self._directions, 0).astype(np.float64)
        self.far = bool(near.mean() < 0.5)

        known = np.concatenate([self._signatures, signatures])
        lengths = np.square(known).sum(1)
        distances = lengths[-len(rows) :, None] + lengths - 2 * signatures @ known.T
        first_twin = (distances < self._parameters.same**2 * known.shape[1]).argmax(1)
        fresh = first_twin == np.arange(len(self._signatures), len(known))
        if fresh.sum() == 1 and fresh[0]:  # one row and its copies
            fresh[0] = False
        self._signatures = known[-self._parameters.history :]
        repeated = near & ~fresh
        self._repeats = (
            self._repeats + len(rows) if repeated.all() else int(repeated[::-1].argmin())
        )

        usable: Mask = near & fresh
        if usable.any():
            distances = np.linalg.norm(signatures - np.median(signatures[usable], 0), axis=1)
            typical = max(float(np.median(distances[usable])), known.shape[1] ** 0.5)
            usable &= distances < self._parameters.wild * typical
        return usable

    def state(self) -> RepeatsState:
        return RepeatsState(self._signatures, self._repeats, self.far)

    def restore(self, state: RepeatsState) -> None:
        self._signatures, self._repeats, self.far = state.signatures, state.repeats, state.far


@cache
def _directions(width: int) -> Matrix:
    """A few random projections, which keep distances well enough at a fraction of the cost."""
    # RandomState's numbers never change between numpy versions, and signatures are stored.
    return np.random.RandomState(0).standard_normal((width, 8)).astype(np.float32)
