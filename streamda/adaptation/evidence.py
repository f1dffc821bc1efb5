"""What is known of one stream at a refresh. A method sees nothing else of the stream."""

from copy import copy
from functools import cached_property

import numpy as np

from streamda.arrays import Indices, Mask, Matrix, Vector
from streamda.model.reference import Reference
from streamda.model.scores import unit
from streamda.subspace.incremental import IncrementalPCA

MOST_AXES = 48
NEIGHBOURS = 10  # in the nearest-neighbour graph; a small window uses a 16th of its rows


class Evidence:
    """A stream's distinct rows, standardised and oldest first, with its basis and its labels.

    labels: the number of each row's output, or −1 for a row without a label.
    is_open: whether the stream has the output "unknown" after the source's classes.
    max_dims: the most axes that the eigengap rule permits.
    axes: the stream's leading principal axes, with at most one for every three rows.
    basis: the axes and the class directions, so that classes not yet seen stay separable.
    alignment: the paper's matrix M, which carries source coordinates into `basis`.
    class_covariance: the source's covariance within classes, aligned to `basis`.
    points, scatter: the centred rows in `basis`, and their covariance scaled to a trace of 1.

    The properties need at least one row, and are computed when they are used.
    """

    def __init__(
        self,
        reference: Reference,
        rows: Matrix,
        labels: Indices,
        pca: IncrementalPCA,
        is_open: bool = False,
        max_dims: int = 0,
    ) -> None:
        self.reference, self.rows, self.labels, self.pca = reference, rows, labels, pca
        self.is_open, self.max_dims = is_open, max_dims
        self.source_logits = reference.logits(rows)
        self.source_answers: Indices = self.source_logits.argmax(1)
        self.mean: Vector = rows.sum(0) / max(len(rows), 1)
        self.centred = rows - self.mean
        self.axes = reference.basis[:, :MOST_AXES]
        if pca.effective_rows >= 2:
            self.axes = pca.basis[:, : min(max(len(rows) // 3, 2), MOST_AXES)]
        self.basis = reference.with_classes(self.axes)
        self.alignment = reference.basis.T @ self.basis
        self.class_covariance = self.alignment.T @ reference.covariance @ self.alignment
        self.points = self.centred @ self.basis
        self.scatter = self.points.T @ self.points
        self.scatter /= self.scatter.trace() + 1e-20

    def with_labels(self, labels: Indices) -> "Evidence":
        other = copy(self)
        other.labels = labels
        return other

    @property
    def labelled(self) -> Mask:
        return self.labels >= 0

    @property
    def effective_dims(self) -> float:
        """The participation ratio of the rows' covariance: d, if they vary equally on d axes."""
        return 1 / max(float(np.vdot(self.scatter, self.scatter)), 1 / len(self.scatter))

    def support(self, answers: Indices) -> list[float]:
        """Return the mean vote that these answers get, for each of the two kinds of `votes`."""
        return [float(each[np.arange(len(answers)), answers].mean()) for each in self.votes]

    @cached_property
    def votes(self) -> tuple[Matrix, Matrix]:
        """The votes of the nearest source rows, on the rows as they are and on the centred rows."""
        return self.reference.votes(self.rows, self.mean)

    @cached_property
    def directions(self) -> Matrix:
        """The rows as unit vectors, whose dot product measures how similar two rows are."""
        # Rows are half whitened, or the leading axes, often light or pose, would decide alone.
        return unit(self.points / (np.sqrt(self.points.std(0)) + 1e-9))

    @cached_property
    def links(self) -> Matrix:
        """The nearest-neighbour graph. Each row's weights sum to 1; mutual neighbours get more."""
        similarity = self.directions @ self.directions.T
        np.fill_diagonal(similarity, -2)
        count = min(max(len(similarity) // 16, 1), NEIGHBOURS)
        near = similarity >= np.partition(similarity, -count)[:, -count, None]
        weights = (near.view(np.uint8) + 3 * (near & near.T).view(np.uint8)).astype(np.float32)
        weights /= weights.sum(1, keepdims=True)
        return weights

    @cached_property
    def closeness(self) -> Vector:
        """Each row's mean cosine similarity with its nearest neighbours."""
        closeness: Vector = np.vecdot(self.links @ self.directions, self.directions)
        return closeness

    @property
    def runs(self) -> float:
        """Correlation in time: 0 for rows in random order, 1 if each follows a near neighbour."""
        in_time = np.vecdot(self.directions[1:], self.directions[:-1]).sum()
        in_time /= max(len(self.rows) - 1, 1)
        return float(np.clip(in_time / max(self.closeness.mean(), 0.05), 0, 1))

    @property
    def exposure(self) -> float:
        """The risk, from 0 to 1, that the stream will show classes that have under two labels."""
        covered = np.count_nonzero(np.bincount(self.labels[self.labelled]) > 1)
        # A stream may have more classes to show if its rows come in runs, or are still few.
        # A quiet scene, whose gate stays closed, has few rows because it has nothing more to show.
        short = min(32 / len(self.rows), 1) ** 2 if self.max_dims else 0
        return max(self.runs, short) * max(1 - covered / len(self.reference.bias), 0)

    def disagreement(self, answers: Indices) -> float:
        """Return how often a row's answer differs from those of its nearest neighbours."""
        return float(np.vdot(self.links, answers[:, None] != answers)) / len(answers)
