"""Keeps repeated and wild rows away from everything that learns."""

from functools import cache

import numpy as np

from streamda.arrays import Mask, Matrix
from streamda.monitoring.feed.parameters import FeedParameters
from streamda.monitoring.state import RepeatsState

FARTHEST = 1e4  # from the source; anything nearer fits the memory's half precision


class RepeatCheck:
    def __init__(self, width: int, parameters: FeedParameters) -> None:
        self._parameters = parameters
        self._directions = directions(width, 8)
        self._signatures: Matrix = np.zeros((0, self._directions.shape[1]))
        self._repeats = 0  # rows since the last one that was new
        self.far = False  # whether most of the last block was out of all range

    @property
    def stuck(self) -> bool:
        return self._repeats >= self._parameters.stuck_after

    def update(self, rows: Matrix) -> Mask:
        """Which rows of a standardised block are worth learning from."""
        near = np.vecdot(rows, rows) < FARTHEST**2
        signatures = np.where(near[:, None], rows @ self._directions, 0).astype(np.float64)
        self.far = bool(near.mean() < 0.5)

        known = np.concatenate([self._signatures, signatures])
        distances = squared_distances(signatures, known)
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


def squared_distances(rows: Matrix, others: Matrix) -> Matrix:
    distances: Matrix = np.vecdot(rows, rows)[:, None] + np.vecdot(others, others)
    return distances - 2 * rows @ others.T


@cache
def directions(width: int, count: int) -> Matrix:
    """A few random projections, which keep distances well enough at a fraction of the cost."""
    # RandomState's numbers never change between numpy versions, and signatures are stored.
    return np.random.RandomState(0).standard_normal((width, count)).astype(np.float32)
