"""Which rows of a stream belong together, by likeness and by time, whatever their class scores."""

import numpy as np
from scipy import sparse
from scipy.ndimage import uniform_filter1d

from streamda.arrays import Indices, Matrix
from streamda.model.scores import autocorrelations, contrasts, unit

MOST = 10
GRAPH_SHARE = 0.4  # of a smoothed score that comes from similar rows
TIME_SHARE = 0.85  # the most that comes from the rows just before and after
CHANCE = 0.12  # an autocorrelation that shuffled rows reach too


class Neighbours:
    """The nearest neighbours of rows, oldest first, by their coordinates in the stream's basis."""

    def __init__(self, coordinates: Matrix) -> None:
        # Halfway to whitening: the leading axes, often light or pose, must not decide alone.
        points = unit(coordinates / (np.sqrt(coordinates.std(0)) + 1e-9))
        count = len(points)
        degree = min(max(count // 16, 1), MOST)
        similarity = points @ points.T
        np.fill_diagonal(similarity, -2)
        self._nearest = np.argpartition(similarity, -degree, axis=1)[:, -degree:]

        weights = np.take_along_axis(similarity, self._nearest, 1).clip(1e-3)
        links = sparse.csr_array(
            (weights.ravel(), self._nearest.ravel(), degree * np.arange(count + 1)), (count, count)
        )
        # Only mutual links count, or a row near everything would spread its class everywhere.
        self._links = links.minimum(links.T) + 0.1 * sparse.eye_array(count, dtype=np.float32)

    def discord(self, classes: Indices, last: int = 0) -> float:
        """How often a row's class differs from a neighbour's; over the `last` rows, or all."""
        return float(np.mean(classes[-last:, None] != classes[self._nearest[-last:]]))

    def smoother(self, among: Indices) -> "Smoother":
        return Smoother(self._links[among][:, among])


class Smoother:
    """Shares class scores in time, as far as the stream has runs, and then along links."""

    def __init__(self, links: sparse.csr_array) -> None:
        self._graph = sparse.csr_array(links / links.sum(1)[:, None])

    def smooth(self, scores: Matrix) -> Matrix:
        if share := self._time_share(scores):
            scores = scores + share * (uniform_filter1d(scores, 7, axis=0, mode="nearest") - scores)
        smoothed = scores
        for _ in range(3):
            smoothed = scores + GRAPH_SHARE * (self._graph @ smoothed - scores)
        return smoothed

    def _time_share(self, scores: Matrix) -> float:
        """Large if the next row says nearly as much about a row as its near neighbours do.

        A car park that slowly fills has autocorrelation too, but its rows speak for themselves.
        Smoothed in time, its classes would turn into morning and noon.
        """
        in_time = autocorrelations(scores, [1])[0] - CHANCE
        if in_time <= 0:
            return 0.0
        centred = contrasts(scores - scores.mean(0))
        by_likeness = float(np.vdot(centred, self._graph @ centred) / np.vdot(centred, centred))
        return min(1.3 * in_time / max(by_likeness, 0.1) ** 2, TIME_SHARE)
