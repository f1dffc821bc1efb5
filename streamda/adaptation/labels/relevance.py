"""Whether a labelled row belongs to the present scene. One of another scene would mislead."""

import numpy as np

from streamda.arrays import Mask, Matrix, Vector

FEWEST_ROWS = 16  # Any row fits a scene with fewer rows than this.
COMPARED_ROWS = 256
NEAR = 0.1  # This share of the compared rows are a row's neighbours. Its near-copies are fewer.
USUAL, SLACK = 0.95, 1.2  # A row may be this much more remote than most rows of the scene.


def fits_in(rows: Matrix, scene: Matrix) -> Mask:
    if len(scene) < FEWEST_ROWS:
        return np.ones(len(rows), np.bool_)
    scene = scene[:: -(-len(scene) // COMPARED_ROWS)]
    return _remoteness(rows, scene) <= SLACK * np.quantile(_remoteness(scene, scene), USUAL)


def _remoteness(rows: Matrix, scene: Matrix) -> Vector:
    """The squared distance to the farthest of a row's neighbours."""
    rows, scene = rows - scene[0], scene - scene[0]  # A large offset would cancel the digits.
    distances = np.square(rows).sum(1)[:, None] + np.square(scene).sum(1) - 2 * rows @ scene.T
    rank = max(int(NEAR * len(scene)), 3)
    return np.partition(distances, rank)[:, rank]
