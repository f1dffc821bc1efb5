"""Assigns rows to folds, so that cross-validation holds out other cameras and other times."""

import numpy as np

from streamda.arrays import Indices, Matrix

FOLDS = 3
NEVER_HELD_OUT = -1

MOST_COPIES = 24  # of one row, that are looked for
# A row's copies are at most this far from it, relative to the next nearest row.
SURE_GAP, LIKELY_GAP = 0.6, 0.8
FEWEST_VALUES = 16  # in narrower rows, such gaps occur by chance
CHECKED_ROWS = 512
SMALL_SET = 0.1  # of its class
MANY_ROWS, MOST_ROWS = 0.2, 0.75  # shares of the checked rows
SEARCHED_ROWS = 3000  # a larger class is searched in clusters of about this size


def assign_folds(
    rows: Matrix, labels: Indices, groups: Indices | None = None, folds: int = FOLDS
) -> Indices:
    """Return each row's fold, for rows in order of time. Labels and groups are numbers from 0.

    Groups stay whole, so there are fewer folds if there are fewer groups. Without two groups,
    each class is cut into stretches of time. So is a class that only one fold's groups have,
    since nothing else could learn it: leaving out any one fold leaves some of every class.
    The only row of a class is `NEVER_HELD_OUT`. In an augmented source, the near-copies of a row
    share its fold wherever they stand.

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
    classes = [members for members in _members(labels) if len(members) > 3]
    if rows.shape[1] >= FEWEST_VALUES and _is_augmented(rows, classes, assigned):
        for members in classes:
            _join_copies(rows, members, assigned)
    return assigned


def _is_augmented(rows: Matrix, classes: list[Indices], assigned: Indices) -> bool:
    """Whether many rows of a sample have a sure copy in another fold.

    A fixed camera also repeats the few looks of each class, and holding out a whole look would
    understate its accuracy. So a set that is a large part of its class counts only if most rows
    have a copy.
    """
    step, in_any, in_small = -(-len(rows) // CHECKED_ROWS), 0.0, 0.0
    for members in classes:
        asked, copy = _copies(rows[members], SURE_GAP, step)
        apart = np.unique(asked[assigned[members[asked]] != assigned[members[copy]]])
        share = len(members) / len(members[::step]) / len(rows)
        in_any += share * len(apart)
        in_small += share * np.sum(np.bincount(asked)[apart] <= SMALL_SET * len(members))
    return in_any >= MOST_ROWS or in_small >= MANY_ROWS


def _join_copies(rows: Matrix, members: Indices, assigned: Indices) -> None:
    """Move each set of copies within one class to one fold."""
    from scipy.sparse import coo_array, csgraph
    from sklearn.cluster import KMeans

    rng = np.random.default_rng(0)
    clusters = KMeans(-(-len(members) // SEARCHED_ROWS), max_iter=10, random_state=0)
    for part in map(members.take, _members(clusters.fit_predict(rows[members]))):
        asked, copy = _copies(rows[part], LIKELY_GAP)
        links = coo_array((np.ones(len(asked)), (asked, copy)), shape=(len(part),) * 2)
        _, sets = csgraph.connected_components(links, directed=False)
        joined = assigned[part[[rng.choice(alike) for alike in _members(sets)]]][sets]
        if np.ptp(joined):  # or nothing might be left from which to learn this class
            assigned[part] = joined


def _copies(rows: Matrix, gap: float, step: int = 1) -> tuple[Indices, Indices]:
    """Find pairs of a row and a copy of it, for every `step`-th row."""
    from sklearn.neighbors import NearestNeighbors

    count = min(MOST_COPIES, len(rows) // 2) + 1
    distances, nearest = NearestNeighbors().fit(rows).kneighbors(rows[::step], count)
    gap_follows = distances[:, :-1] < gap * distances[:, 1:]
    before_a_gap = np.logical_or.accumulate(gap_follows[:, ::-1], axis=1)[:, ::-1]
    asked, place = np.nonzero(before_a_gap)
    return asked * step, nearest[asked, place]


def _deal_groups(labels: Indices, groups: Indices, folds: int) -> Indices:
    """Give each group, the largest first, to the fold that has least of its classes so far."""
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
    """Cut rows into even stretches. A cut moves to the largest jump nearby, to spare a burst."""
    jumps = np.linalg.norm(np.diff(rows, axis=0).astype(np.float64), axis=1)
    reach = len(rows) // (3 * folds)
    cuts = []
    for fold in range(1, folds):
        first = np.clip(round(fold * len(rows) / folds) - reach, 1, len(jumps))
        cuts.append(first + jumps[first - 1 : first + 2 * reach].argmax())
    return np.searchsorted(cuts, np.arange(len(rows)), side="right")


def _members(numbers: Indices) -> list[Indices]:
    """Return the places of each number that occurs, in rising order."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
