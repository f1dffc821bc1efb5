"""Chooses the rows and labels that a fit uses. A label of another scene would mislead it."""

from typing import NamedTuple

import numpy as np

from streamda.adaptation.labels.store import LabelStore
from streamda.adaptation.labels.view import newest_first
from streamda.adaptation.memory.memory import Memory
from streamda.adaptation.memory.rows import bounded
from streamda.arrays import Indices, Mask, Matrix, Vector

TRIED, USED = 1024, 256  # Of older labels, this many are tested against the scene, and fitted.
FEWEST_ROWS = 16  # Any row fits a scene with fewer rows than this.
COMPARED_ROWS = 256
NEAR = 0.1  # This share of the compared rows are a row's neighbours. Its near-copies are fewer.
USUAL, SLACK = 0.95, 1.2  # A row may be this much more remote than most rows of the scene.


class Stored(NamedTuple):
    """Standardised rows with their labels or −1. The `window` is the latest distinct rows."""

    rows: Matrix  # first other labelled rows that fit the scene, and then the window
    labels: Indices
    window: slice
    asked: float  # the share of the labels that answer a review, and so are not mere corrections

    @classmethod
    def of(cls, memory: Memory, store: LabelStore) -> "Stored":
        window, in_use = memory.window(), store.view.in_use
        outputs = {digest: store.output(row) for digest, row in in_use.items()}
        usable = [row for digest, row in in_use.items() if outputs[digest] >= 0]
        asked = sum(bool(each.offered) for each in usable) / max(len(usable), 1)
        present = set(digests := window.digests.tolist())
        older = newest_first([each for each in usable if each.digest not in present])[:TRIED]
        others = bounded(store.source, store.values(older))
        scene = memory.window(with_copies=True).values if older else others
        used = np.flatnonzero(_fits_in(others, scene))[:USED]
        digests = [*(older[place].digest for place in used), *digests]
        labels = np.array([outputs.get(digest, -1) for digest in digests], np.int64)
        rows = np.concatenate([others[used], window.values])
        return cls(rows, labels, slice(len(used), None), asked)


def _fits_in(rows: Matrix, scene: Matrix) -> Mask:
    if len(scene) < FEWEST_ROWS:
        return np.ones(len(rows), np.bool_)
    scene = scene[:: -(-len(scene) // COMPARED_ROWS)]
    return _remoteness(rows, scene) <= SLACK * np.quantile(_remoteness(scene, scene), USUAL)


def _remoteness(rows: Matrix, scene: Matrix) -> Vector:
    """Return the squared distance to the farthest of each row's neighbours."""
    rows, scene = rows - scene[0], scene - scene[0]  # A large offset would cancel the digits.
    distances = np.square(rows).sum(1)[:, None] + np.square(scene).sum(1) - 2 * rows @ scene.T
    rank = max(int(NEAR * len(scene)), 3)
    return np.partition(distances, rank)[:, rank]
