"""What one stream knows at a refresh. Every method fits its candidate to this alone."""

from copy import copy
from functools import cached_property

import numpy as np

from streamda.arrays import Indices, Mask, Matrix, Vector
from streamda.model.reference import Reference
from streamda.model.scores import unit
from streamda.subspace.incremental import IncrementalPCA

MOST_AXES = 48
NEIGHBOURS = 10  # A row is linked to so many others, or to one in 16 of a small window.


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

    The other parts need rows, and are computed on first use.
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
        """In how many directions the rows vary: d, if they do so equally in d and in no others."""
        return 1 / max(float(np.vdot(self.scatter, self.scatter)), 1 / len(self.scatter))

    def support(self, answers: Indices) -> list[float]:
        """Return the share of each of the two kinds of `votes` that goes to these answers."""
        return [float(each[np.arange(len(answers)), answers].mean()) for each in self.votes]

    @cached_property
    def votes(self) -> tuple[Matrix, Matrix]:
        """The votes of the nearest source rows, on the rows as they are and on the centred rows."""
        return self.reference.votes(self.rows, self.mean)

    @cached_property
    def directions(self) -> Matrix:
        """Unit rows whose dot product says how alike two rows look."""
        # Rows are half whitened, or the leading axes, often light or pose, would decide alone.
        return unit(self.points / (np.sqrt(self.points.std(0)) + 1e-9))

    @cached_property
    def links(self) -> Matrix:
        """For each row, weights over its nearest rows that add up to 1. Mutual ones count most."""
        similarity = self.directions @ self.directions.T
        np.fill_diagonal(similarity, -2)
        count = min(max(len(similarity) // 16, 1), NEIGHBOURS)
        near = similarity >= np.partition(similarity, -count)[:, -count, None]
        weights = (near.view(np.uint8) + 3 * (near & near.T).view(np.uint8)).astype(np.float32)
        weights /= weights.sum(1, keepdims=True)
        return weights

    @cached_property
    def closeness(self) -> Vector:
        """How alike each row and its nearest rows look, up to 1."""
        closeness: Vector = np.vecdot(self.links @ self.directions, self.directions)
        return closeness

    @property
    def runs(self) -> float:
        """0 if rows come in random order, and 1 if each follows one of its nearest rows."""
        in_time = np.vecdot(self.directions[1:], self.directions[:-1]).sum()
        in_time /= max(len(self.rows) - 1, 1)
        return float(np.clip(in_time / max(self.closeness.mean(), 0.05), 0, 1))

    @property
    def exposure(self) -> float:
        """From 0 to 1, how likely the stream is to move on to classes that have hardly a label."""
        covered = np.count_nonzero(np.bincount(self.labels[self.labelled]) > 1)
        # Neither rows that come in runs nor a few dozen rows have shown all of a camera's classes.
        # A quiet scene, whose gate stays closed, has few rows because it has nothing more to show.
        short = min(32 / len(self.rows), 1) ** 2 if self.max_dims else 0
        return max(self.runs, short) * max(1 - covered / len(self.reference.bias), 0)

    def disagreement(self, answers: Indices) -> float:
        """Return how often a row's answer differs from that of a row that looks like it."""
        return float(np.vdot(self.links, answers[:, None] != answers)) / len(answers)
