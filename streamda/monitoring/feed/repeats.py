"""Finds repeated rows and extreme outliers ("wild" rows), so that nothing learns from them."""

from functools import cache

import numpy as np
from msgspec import Struct

from streamda.arrays import Mask, Matrix
from streamda.model.scores import middle

WINDOW = 64  # the number of latest rows that a check sees, since a frame's objects come in a cycle
REPEAT_DISTANCE = 1e-3  # in standard deviations, for an extractor that is not bit-exact
WILD_DISTANCE = 6.0  # in multiples of the typical distance from the median of the row's block
FARTHEST = 1e4  # the largest distance from the source at which squares can be summed safely
SIGNATURE = 8  # random directions, along which a row is compared with earlier ones


class RepeatsState(Struct, frozen=True):
    signatures: Matrix  # of the latest rows
    repeats: int = 0  # rows since the last one that was new
    far: bool = False  # whether most of the last block was beyond FARTHEST

    @property
    def stuck(self) -> bool:
        return 2 * self.repeats >= WINDOW


def check_repeats(state: RepeatsState, rows: Matrix) -> tuple[RepeatsState, Mask]:
    """Return the next state, and which rows of a standardised block are neither wild nor repeats.

    The repeats of a stuck feed are let through, so that they can be given labels.
    """
    near = np.vecdot(rows, rows) < FARTHEST**2
    signatures = (rows @ directions(rows.shape[1], SIGNATURE)).astype(np.float64)
    signatures[~near] = 0

    known = np.concatenate([state.signatures, signatures])
    fresh = _are_new(known, len(rows), REPEAT_DISTANCE**2 * SIGNATURE)
    if np.count_nonzero(fresh) == 1 and fresh[0]:  # one row and its copies
        fresh[0] = False
    repeated = near & ~fresh
    repeats = state.repeats + len(rows) if repeated.all() else int(repeated[::-1].argmin())
    far = bool(2 * np.count_nonzero(near) < len(rows))
    state = RepeatsState(known[-WINDOW:].copy(), repeats, far)

    usable: Mask = near & (fresh | state.stuck)
    if usable.any():
        centred = signatures - middle(signatures[usable])
        distances = np.sqrt(np.vecdot(centred, centred))
        typical = max(float(middle(distances[usable])), SIGNATURE**0.5)
        usable &= distances < WILD_DISTANCE * typical
    return state, usable


def _are_new(points: Matrix, count: int, limit: float) -> Mask:
    """Return which of the last points have no earlier one within this squared distance.

    Only points that are close along the first axis are compared in full, which saves most pairs.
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
    """Return random directions. Projecting onto a few keeps distances roughly, at little cost."""
    # RandomState's numbers never change between numpy versions, and signatures are stored.
    return np.random.RandomState(0).standard_normal((width, count)).astype(np.float32)
