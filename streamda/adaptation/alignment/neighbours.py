"""Which rows of a stream belong together, by likeness and by time, whatever their class scores."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.ndimage import uniform_filter1d

from streamda.arrays import Indices, Matrix
from streamda.model.scores import contrasts, unit


@dataclass(frozen=True)
class NeighbourParameters:
    """Smoothing adds nothing to mean accuracy: it is there for the worst stream."""

    most: int = 10  # neighbours of a row
    rows_a_neighbour: int = 16  # in a window too small for so many
    self_link: float = 0.1
    graph_share: float = 0.4  # of a smoothed score that comes from similar rows
    graph_rounds: int = 3
    time_share: float = 0.85  # the most that comes from the rows just before and after
    time_rows: int = 7
    time_gain: float = 1.3  # from autocorrelation to that share
    chance: float = 0.12  # an autocorrelation that shuffled rows reach too
    least_likeness: float = 0.1  # that neighbours' scores are credited with


class Neighbours:
    """The nearest neighbours of rows, oldest first, by their coordinates in the stream's basis."""

    def __init__(self, coordinates: Matrix, parameters: NeighbourParameters) -> None:
        self._parameters = parameters
        # Halfway to whitening: the leading axes, often light or pose, must not decide alone.
        points = unit(coordinates / (np.sqrt(coordinates.std(0)) + 1e-9))
        count = len(points)
        degree = min(max(count // parameters.rows_a_neighbour, 1), parameters.most)
        similarity = points @ points.T
        np.fill_diagonal(similarity, -2)
        self._nearest = np.argpartition(similarity, -degree, axis=1)[:, -degree:]

        weights = np.take_along_axis(similarity, self._nearest, 1).clip(1e-3)
        links = sparse.csr_array(
            (weights.ravel(), self._nearest.ravel(), degree * np.arange(count + 1)), (count, count)
        )
        # Only mutual links count, or a row near everything would spread its class everywhere.
        own = parameters.self_link * sparse.eye_array(count, dtype=np.float32)
        self._links = links.minimum(links.T) + own

    def discord(self, classes: Indices, last: int = 0) -> float:
        """How often a row's class differs from a neighbour's; over the `last` rows, or all."""
        return float(np.mean(classes[-last:, None] != classes[self._nearest[-last:]]))

    def smoother(self, among: Indices) -> "Smoother":
        return Smoother(self._links[among][:, among], self._parameters)


class Smoother:
    """Shares class scores in time, as far as the stream has runs, and then along links."""

    def __init__(self, links: sparse.csr_array, parameters: NeighbourParameters) -> None:
        self._parameters = parameters
        self._graph = sparse.csr_array(links / links.sum(1)[:, None])

    def smooth(self, scores: Matrix) -> Matrix:
        if share := self._time_share(scores):
            around = uniform_filter1d(scores, self._parameters.time_rows, axis=0, mode="nearest")
            scores = scores + share * (around - scores)
        smoothed = scores
        for _ in range(self._parameters.graph_rounds):
            smoothed = scores + self._parameters.graph_share * (self._graph @ smoothed - scores)
        return smoothed

    def _time_share(self, scores: Matrix) -> float:
        """Large if the next row says nearly as much about a row as its near neighbours do.

        A car park that slowly fills has autocorrelation too, but its rows speak for themselves.
        Smoothed in time, its classes would turn into morning and noon.
        """
        parameters, centred = self._parameters, contrasts(scores - scores.mean(0))
        total = np.vdot(centred, centred)
        autocorrelation = float(np.vdot(centred[1:], centred[:-1])) / (float(total) + 1e-12)
        if (in_time := autocorrelation - parameters.chance) <= 0:
            return 0.0
        likeness = float(np.vdot(centred, self._graph @ centred) / total)
        share = parameters.time_gain * in_time / max(likeness, parameters.least_likeness) ** 2
        return min(share, parameters.time_share)
