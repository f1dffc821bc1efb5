"""What one stream knows at a refresh. Every method fits its candidate to this alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamda.arrays import Indices, Mask, Matrix, Vector
from streamda.model.reference import Reference
from streamda.model.scores import unit
from streamda.subspace.incremental import IncrementalPCA

MOST_AXES = 48
NEIGHBOURS = 10  # A row is linked to so many others, or to one in 16 of a small window.


class Stored(NamedTuple):
    """Standardised rows with their labels or −1. The `window` is the latest distinct rows."""

    rows: Matrix  # first other labelled rows that fit the scene, and then the window
    labels: Indices
    window: slice
    asked: float  # the share of the labels that answer a review, and so are not mere corrections


@dataclass(frozen=True, eq=False)
class Evidence:
    """A stream's distinct rows, standardised and oldest first, with its basis and its labels.

    `labels` holds the number of each row's output, or −1 for a row without a label. The costly
    parts are computed on first use, and shared by the method and the guard.
    """

    reference: Reference
    rows: Matrix
    labels: Indices
    pca: IncrementalPCA
    is_open: bool = False  # whether the stream has the output "unknown" after the source's classes
    max_dims: int = 0  # the most axes that the eigengap rule permits

    def with_labels(self, labels: Indices) -> "Evidence":
        """The same evidence under other labels. What was computed of it is not computed again."""
        other = replace(self, labels=labels)
        vars(other).update(vars(self) | vars(other))
        return other

    @property
    def labelled(self) -> Mask:
        return self.labels >= 0

    @cached_property
    def mean(self) -> Vector:
        mean: Vector = self.rows.mean(0)
        return mean

    @cached_property
    def centred(self) -> Matrix:
        return self.rows - self.mean

    @cached_property
    def axes(self) -> Matrix:
        """The stream's leading principal axes, with at most one for every three rows."""
        if self.pca.effective_rows < 2:
            return self.reference.basis[:, :MOST_AXES]
        return self.pca.basis[:, : min(max(len(self.rows) // 3, 2), MOST_AXES)]

    @cached_property
    def basis(self) -> Matrix:
        """The axes and the class directions, so that classes not yet seen stay separable."""
        return self.reference.with_classes(self.axes)

    @cached_property
    def alignment(self) -> Matrix:
        """The paper's matrix M, which carries source coordinates into `basis`."""
        return self.reference.basis.T @ self.basis

    @cached_property
    def class_covariance(self) -> Matrix:
        """The source's covariance within classes, aligned to `basis`."""
        return self.alignment.T @ self.reference.covariance @ self.alignment

    @cached_property
    def points(self) -> Matrix:
        """The centred rows in `basis`."""
        return self.centred @ self.basis

    @cached_property
    def scatter(self) -> Matrix:
        """The covariance of `points`, scaled to a trace of 1."""
        products: Matrix = self.points.T @ self.points
        products /= products.trace() + 1e-20
        return products

    @property
    def effective_dims(self) -> float:
        """In how many directions the rows vary: d, if they do so equally in d and in no others."""
        return 1 / max(float(np.vdot(self.scatter, self.scatter)), 1 / len(self.scatter))

    @cached_property
    def source_logits(self) -> Matrix:
        return self.reference.logits(self.rows)

    @cached_property
    def source_answers(self) -> Indices:
        answers: Indices = self.source_logits.argmax(1)
        return answers

    @cached_property
    def class_cosines(self) -> Matrix:
        """How like each class's mean each row is, where 1 is usual for a source row's own class."""
        return self.reference.class_cosines(self.rows)

    def support(self, answers: Indices) -> list[float]:
        """The share of each of the two kinds of `votes` that goes to these answers."""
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
        """How often a row's answer differs from that of a row that looks like it."""
        return float(np.vdot(self.links, answers[:, None] != answers)) / len(answers)
