"""Statistics of the source that streams compare themselves with, computed once for a model."""

import numpy as np

from streamda.arrays import Indices, Matrix, Vector
from streamda.model.scores import radius, span, spread, unit

VOTERS = 5  # source rows that vote on the class of a stream's row
VOTER_ROWS = 1024  # from which they are chosen, unless the classes need more
# Two rows are near-copies if their squared distance is under this share of the usual one between
# a source row and its tenth neighbour. The limit is a share of the source's variance.
COPY_SHARE, COPY_LIMIT = 0.2, 0.12


class Reference:
    """The source's statistics, for standardised rows. It never changes, so streams share one."""

    def __init__(
        self,
        weights: Matrix,
        bias: Vector,
        class_means: Matrix,
        axes: Matrix,
        sample: Matrix,
        labels: Indices,
    ) -> None:
        self.weights, self.bias, self.class_means = weights, bias, class_means
        self.class_logits = self.logits(class_means)
        self.class_axes = span(unit(class_means).T)
        self.basis = span(np.c_[axes, self.class_axes])
        residuals = sample - class_means[labels]
        self.class_variance = float(residuals.var(0).sum()) + 1e-9  # within a class, in all
        residuals = residuals @ self.basis
        self.covariance = residuals.T @ residuals / len(residuals)  # within classes, in `basis`
        self.variance = sample.var(0)  # of each feature
        self.radius = radius(sample)

        # Only the directions that vary most within a class are turned down. Full whitening would
        # blow up the faint ones, in which another camera differs most from the source.
        sizes, directions = np.linalg.eigh(self.covariance)
        self._metric = self.basis @ (directions / np.sqrt(sizes.clip(0) + 2 * sizes.mean() + 1e-9))
        voters = _deal(labels[: max(VOTER_ROWS, VOTERS * len(bias))])
        distinct, seats = np.unique(voters.ravel(), return_inverse=True)
        # With many classes most voters sit on several panels, and are compared only once.
        self._seats = seats if len(seats) > 1.5 * len(distinct) else None
        chosen = voters.ravel() if self._seats is None else distinct
        self._voters = unit(sample[chosen] @ self._metric).T.copy()
        self._votes = labels[voters]

        self._prototypes = unit(class_means @ self._metric).T
        own_class = np.arange(len(labels)), labels
        self.own_cosine = float((unit(sample @ self._metric) @ self._prototypes)[own_class].mean())
        self.spread = spread(self.logits(sample))
        self.fitted_accuracy = float(np.mean(self.logits(sample).argmax(1) == labels))
        self.nearest_distance, tenth = _neighbour_distances(sample[: VOTER_ROWS // 2], len(bias))
        self.copy_distance = min(COPY_SHARE * tenth, COPY_LIMIT)

    def logits(self, rows: Matrix) -> Matrix:
        return rows @ self.weights + self.bias

    def with_classes(self, axes: Matrix) -> Matrix:
        """Return an orthonormal basis for the class directions and a stream's orthonormal axes."""
        beyond = axes - self.class_axes @ (self.class_axes.T @ axes)
        return np.concatenate([self.class_axes, span(beyond)], axis=1)

    def class_cosines(self, rows: Matrix) -> Matrix:
        """Return each row's cosine to each class mean, relative to a source row's to its own."""
        return unit(rows @ self._metric) @ self._prototypes / max(self.own_cosine, 0.05)

    def votes(self, rows: Matrix, offset: Vector) -> tuple[Matrix, Matrix]:
        """Return each class's share of the nearest source rows, with and without the offset.

        Votes follow classes of any shape, so they err in other places than a plane does. The source
        rows are dealt into panels, and the nearest of each panel votes: that is as good as the
        nearest few overall, and an argmax is ten times as fast as a partial sort.
        """
        similarity = self._similarity(rows)
        as_they_are = self._count_votes(similarity)
        similarity -= self._similarity(offset)
        return as_they_are, self._count_votes(similarity)

    def _similarity(self, rows: Matrix) -> Matrix:
        similarity: Matrix = rows @ self._metric @ self._voters
        return similarity if self._seats is None else similarity.take(self._seats, axis=-1)

    def _count_votes(self, similarity: Matrix) -> Matrix:
        rows = np.arange(len(similarity))
        nearest = similarity.reshape(len(rows), *self._votes.shape).argmax(2)
        shares = np.zeros((len(rows), len(self.bias)), np.float32)
        for votes, chosen in zip(self._votes, nearest.T, strict=True):
            shares[rows, votes[chosen]] += 1 / len(self._votes)
        return shares


def _neighbour_distances(rows: Matrix, classes: int) -> list[float]:
    """Return the median squared distance to a row's nearest neighbour, and to about its tenth."""
    lengths = np.vecdot(rows, rows)
    distances = lengths[:, None] + lengths - 2 * rows @ rows.T
    rank = min(max(len(rows) // classes // 2, 1), 10)
    return [float(np.median(each)) for each in np.sort(distances).T[[1, rank]]]


def _deal(labels: Indices) -> Indices:
    """Return the row numbers of each panel. Every class is in every panel, repeated if need be."""
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    dealt = [np.resize(rows, -(-len(rows) // VOTERS) * VOTERS) for rows in members]
    return np.concatenate(dealt).reshape(-1, VOTERS).T
