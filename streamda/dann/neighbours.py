"""Which rows of a stream look alike, whatever their class scores."""

import numpy as np
from scipy import sparse

from streamda.arrays import Matrix
from streamda.model.scores import unit

MOST = 8  # neighbours of a row, in a window with 16 rows for each
SHARE = 0.7  # of a smoothed score that comes from a row's neighbours


class Neighbours:
    """The nearest neighbours of rows, by their coordinates in the stream's basis."""

    def __init__(self, coordinates: Matrix) -> None:
        # Halfway to whitening: the leading axes, often light or pose, must not decide alone.
        points = unit(coordinates / (np.sqrt(coordinates.std(0)) + 1e-9))
        count = len(points)
        degree = min(max(count // 16, 1), MOST)
        similarity = points @ points.T
        np.fill_diagonal(similarity, -2)
        self._nearest = np.argpartition(similarity, -degree, axis=1)[:, -degree:]

        # Only mutual links count, or a row near everything would spread its class everywhere.
        mutual = (self._nearest[self._nearest] == np.arange(count)[:, None, None]).any(2)
        shares = SHARE * mutual / mutual.sum(1, keepdims=True).clip(1)
        self._own = 1 - shares.sum(1, keepdims=True, dtype=np.float32)
        links = shares.astype(np.float32).ravel(), self._nearest.ravel()
        self._links = sparse.csr_array((*links, degree * np.arange(count + 1)), (count, count))

    def smooth(self, scores: Matrix) -> Matrix:
        """Class scores, shared with the neighbours and with theirs."""
        own = self._own * scores
        smoothed: Matrix = own + self._links @ (own + self._links @ scores)
        return smoothed
