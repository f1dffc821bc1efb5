"""Tells distinct rows from near-copies, such as frames of one object that has not moved."""

import numpy as np

from streamda.arrays import Mask, Matrix
from streamda.monitoring.feed.repeats import directions

SIGNATURE = 24  # So many random projections of a row keep squared distances to about 30%.
STILL_COPY = 0.35  # In a still feed, copies lie within this share of the scene's variance.


def signatures(rows: Matrix) -> Matrix:
    width = rows.shape[1]
    return rows if width <= SIGNATURE else rows @ directions(width, SIGNATURE) / SIGNATURE**0.5


def are_distinct(new: Matrix, known: Matrix, limit: float) -> Mask:
    """Which new signatures are over this squared distance from the known and from earlier ones."""
    if not len(new):
        return np.zeros(0, np.bool_)
    # Distances are taken from a point nearby, or a large offset would cancel their digits.
    points = np.concatenate([known, new]) - new[0]
    halves = np.vecdot(points, points)[:, None] / 2
    # With two more columns, one product gives half of each pair's squared distance.
    left = np.concatenate([-points, np.ones_like(halves), halves], axis=1)[len(known) :]
    apart = np.concatenate([points, halves, np.ones_like(halves)], axis=1) @ left.T
    from_known, among_new = apart[: len(known)], apart[len(known) :]
    np.fill_diagonal(among_new, np.inf)
    distinct: Mask = from_known.min(0, initial=np.inf) > limit / 2
    for place in np.flatnonzero(distinct & (among_new.min(0) <= limit / 2)):
        if distinct[place]:
            distinct[place + 1 :] &= among_new[place, place + 1 :] > limit / 2
    return distinct
