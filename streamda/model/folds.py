"""Folds for cross-validation that hold out what is really new: other cameras, and other times."""

import numpy as np

from streamda.arrays import Indices, Matrix

FOLDS = 3
NEVER_HELD_OUT = -1


def assign_folds(
    rows: Matrix, labels: Indices, groups: Indices | None = None, folds: int = FOLDS
) -> Indices:
    """Each row's fold, for rows in order of time. Labels and groups are numbers from 0.

    Groups stay whole, so there are fewer folds if there are fewer groups. Without two groups,
    each class is cut into stretches of time. So is a class that only one fold's groups have,
    since nothing else could learn it: leaving out any one fold leaves some of every class.
    The only row of a class is `NEVER_HELD_OUT`.

    >>> assign_folds(np.zeros((6, 1)), np.array([0, 1, 0, 1, 0, 1])).tolist()
    [0, 0, 1, 1, 2, 2]
    """
    assigned: Indices = np.zeros(len(labels), np.int64)
    if groups is not None and np.ptp(groups):
        folds = min(folds, len(np.unique(groups)))
        assigned = _deal_groups(labels, groups, folds)
    for members in _members(labels):
        if len(members) == 1:
            assigned[members] = NEVER_HELD_OUT
        elif not np.ptp(assigned[members]):
            assigned[members] = _cut_in_time(rows[members], folds)
    return assigned


def _deal_groups(labels: Indices, groups: Indices, folds: int) -> Indices:
    """The largest group first, each to the fold that has the least of its classes so far."""
    class_sizes = np.bincount(labels).clip(1)
    shares = np.zeros((folds, len(class_sizes)))
    assigned = np.zeros(len(labels), np.int64)
    for members in sorted(_members(groups), key=len, reverse=True):
        share = np.bincount(labels[members], minlength=len(class_sizes)) / class_sizes
        fold = np.lexsort((shares.sum(1), shares @ share))[0]
        assigned[members] = fold
        shares[fold] += share
    return assigned


def _cut_in_time(rows: Matrix, folds: int) -> Indices:
    """Stretches of about equal length. A cut moves to the largest jump nearby, to spare a burst."""
    jumps = np.linalg.norm(np.diff(rows, axis=0).astype(np.float64), axis=1)
    reach = len(rows) // (3 * folds)
    cuts = []
    for fold in range(1, folds):
        first = np.clip(round(fold * len(rows) / folds) - reach, 1, len(jumps))
        cuts.append(first + jumps[first - 1 : first + 2 * reach].argmax())
    return np.searchsorted(cuts, np.arange(len(rows)), side="right")


def _members(numbers: Indices) -> list[Indices]:
    """For each number that occurs, its places in rising order."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
