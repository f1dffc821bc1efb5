"""Keeps repeated and wild rows away from everything that learns."""

from functools import cache

import numpy as np

from streamda.arrays import Mask, Matrix
from streamda.model.scores import middle
from streamda.monitoring.feed.parameters import FeedParameters
from streamda.monitoring.state import RepeatsState

FARTHEST = 1e4  # from the source; the squares of anything nearer can be summed safely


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
        """Which rows of a standardised block are neither wild nor, unless `stuck`, repeats."""
        near = np.vecdot(rows, rows) < FARTHEST**2
        signatures = (rows @ self._directions).astype(np.float64)
        signatures[~near] = 0
        self.far = bool(2 * np.count_nonzero(near) < len(rows))

        known = np.concatenate([self._signatures, signatures])
        fresh = _are_new(known, len(rows), self._parameters.same**2 * known.shape[1])
        if np.count_nonzero(fresh) == 1 and fresh[0]:  # one row and its copies
            fresh[0] = False
        self._signatures = known[-self._parameters.history :].copy()
        repeated = near & ~fresh
        self._repeats = (
            self._repeats + len(rows) if repeated.all() else int(repeated[::-1].argmin())
        )

        usable: Mask = near & (fresh | self.stuck)
        if usable.any():
            centred = signatures - middle(signatures[usable])
            distances = np.sqrt(np.vecdot(centred, centred))
            typical = max(float(middle(distances[usable])), known.shape[1] ** 0.5)
            usable &= distances < self._parameters.wild * typical
        return usable

    def state(self) -> RepeatsState:
        return RepeatsState(self._signatures, self._repeats, self.far)

    def restore(self, state: RepeatsState) -> None:
        self._signatures, self._repeats, self.far = state.signatures, state.repeats, state.far


def _are_new(points: Matrix, count: int, limit: float) -> Mask:
    """Which of the last points have no earlier one within this squared distance.

    Only those that lie close to another along the first axis can have one, and few do.
    """
    order = points[:, 0].argsort()
    close = np.square(points[order[1:], 0] - points[order[:-1], 0]) < limit
    suspect, new = np.zeros(len(points), np.bool_), np.ones(len(points), np.bool_)
    suspect[order[1:][close]] = suspect[order[:-1][close]] = True
    if len(suspects := points[suspect]):
        first_twin = (squared_distances(suspects, suspects) < limit).argmax(1)
        new[suspect] = first_twin == np.arange(len(suspects))
    return new[len(points) - count :]


def squared_distances(rows: Matrix, others: Matrix) -> Matrix:
    distances: Matrix = -2 * rows @ others.T
    distances += np.vecdot(others, others)
    distances += np.vecdot(rows, rows)[:, None]
    return distances


@cache
def directions(width: int, count: int) -> Matrix:
    """A few random projections, which keep distances well enough at a fraction of the cost."""
    # RandomState's numbers never change between numpy versions, and signatures are stored.
    return np.random.RandomState(0).standard_normal((width, count)).astype(np.float32)
