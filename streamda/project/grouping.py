"""Finds which crops look alike, and which of them are most worth a name."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward
from sklearn.metrics import euclidean_distances

from streamda.arrays import Indices, Mask, Matrix, Vector

GROUP_SIZE = 24  # The most pictures that a person can check at a glance.
GROUPS, CARDS = 4, 2  # This many groups and single crops are asked about at once.
NEW_GROUPS = 2  # At most this many groups are of new looks, or a dark night would fill them all.
SPREAD, NEIGHBOURS = 1.4, 3  # A group's radius is 1.4 times that of its centre's 3 neighbours.
FEW_CROPS = 4  # With so few crops, only half of a camera's mean is taken out.
RIDGE, LEAST_DOUBT = 0.1, 0.02
AXES, UNUSUAL = 40, 1.5  # A new class lies so much farther from those axes than known crops do.


class Question(NamedTuple):
    """Crops that probably share a class, beginning with the most typical. A card has just one."""

    members: Indices
    guess: int | None  # their likeliest class, once two have been named
    is_new: bool  # They are unlike every known crop, and so perhaps a new class.


def questions(
    vectors: Matrix, cameras: Indices, classes: Indices, known: Mask | None = None
) -> list[Question]:
    """Return groups and then cards, which share no crop. A crop without a name has class −1.

    Each is centred on the crop that brings the most doubtful crops nearer to a named one, which is
    the greedy step for a weighted k-medoids. `known` crops are those that a model began with.
    """
    named, waiting = np.flatnonzero(classes >= 0), np.flatnonzero(classes < 0)
    if not len(waiting):
        return []
    distances = euclidean_distances(_without_cameras(vectors, cameras))
    among = distances[np.ix_(waiting, waiting)]
    np.fill_diagonal(among, 0)
    usual = max(float(np.median(distances)), 1e-6)
    reach = distances[np.ix_(waiting, named)].min(1, initial=np.inf if len(named) else usual)
    guesses, doubt = _guess(distances[:, named] / usual, classes, named, waiting)
    novelty = np.zeros(len(waiting), np.float32)
    if known is not None and (known := known | (classes >= 0)).sum() > 2:
        novelty = _novelty(vectors, distances, known)[waiting]
    # Two crops are look-alikes if each is among the other's nearest, who are a small part of all.
    last = min(GROUP_SIZE - 1, len(waiting) - 1, len(vectors) // 4)
    near = among <= np.partition(among, last, axis=1)[:, [last]]
    found, free = list[Question](), np.ones(len(waiting), bool)
    while free.any() and len(found) < GROUPS + CARDS * (guesses[0] >= 0):
        is_new = len(found) < NEW_GROUPS and bool((free & (novelty > 1)).any())
        gain = novelty if is_new else doubt * (np.maximum(reach - among, 0) @ doubt)
        centre = int(np.where(free, gain, -1).argmax())
        radius = SPREAD * np.sort(among[centre])[: NEIGHBOURS + 1].max()
        alike = free & near[centre] & near[:, centre] & (among[centre] <= reach.clip(max=radius))
        alike &= novelty > 1 if is_new else guesses == guesses[centre]
        others = [x for x in np.argsort(among[centre]) if alike[x] and x != centre]
        members = np.array([centre, *others][: GROUP_SIZE if len(found) < GROUPS else 1])
        guess = None if is_new or guesses[centre] < 0 else int(guesses[centre])
        found.append(Question(waiting[members], guess, is_new))
        free[members], reach = False, np.minimum(reach, among[members].min(0))
    return found


def halves(vectors: Matrix) -> list[Indices]:
    """Split two or more crops into the two groups that differ most."""
    sides = cut_tree(ward(vectors), 2)[:, 0]
    return [np.flatnonzero(sides == side) for side in (0, 1)]


def _without_cameras(vectors: Matrix, cameras: Indices) -> Matrix:
    """Take out each camera's mean, or crops would differ by their camera more than by class."""
    belongs = cameras[:, None] == np.unique(cameras)
    centred = vectors - vectors.mean(0)
    means = belongs.T @ centred / (belongs.sum(0)[:, None] + FEW_CROPS)
    return np.asarray(centred - belongs @ means, np.float32)


def _guess(
    to_named: Matrix, classes: Indices, named: Indices, waiting: Indices
) -> tuple[Indices, Vector]:
    """Return each waiting crop's class by a kernel ridge, and 1 minus that class's lead."""
    if len(present := np.unique(classes[named])) < 2:
        return np.full(len(waiting), -1), np.ones(len(waiting), np.float32)
    kernel = np.exp(-np.square(to_named))
    targets = classes[named, None] == present
    scores = kernel[waiting] @ np.linalg.solve(kernel[named] + RIDGE * np.eye(len(named)), targets)
    second, first = np.sort(scores)[:, -2:].T
    return present[scores.argmax(1)], np.clip(1 - first + second, LEAST_DOUBT, 1).astype(np.float32)


def _novelty(vectors: Matrix, distances: Matrix, known: Mask) -> Vector:
    """Return a score over 1 if a crop is far from every known crop and from their main axes.

    Both are needed: each new car is far from every known crop, and a rare class is off the axes.
    """
    centred = vectors - vectors[known].mean(0)
    axes = np.linalg.svd(centred[known], full_matrices=False)[2][: min(AXES, known.sum() // 3)]
    off_axes = np.linalg.norm(centred - centred @ axes.T @ axes, axis=1)
    fellows = np.partition(distances[np.ix_(known, known)], 1, axis=1)[:, 1]
    usual = UNUSUAL * np.quantile(off_axes[known], 0.99), np.quantile(fellows, 0.9)
    found = np.stack([off_axes, distances[:, known].min(1)], 1)
    return np.asarray((found / np.maximum(usual, 1e-6)).min(1), np.float32)
