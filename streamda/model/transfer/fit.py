"""Carries the source's classes into a stream's subspace, and lets them settle on its rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamda.arrays import Indices, Matrix, Vector
from streamda.model.reference import Reference
from streamda.model.scores import effective_classes, spread
from streamda.model.transfer.neighbours import NeighbourParameters, Neighbours
from streamda.model.transfer.offset import ShapeParameters, beliefs_of, likely_offset, proves_a_move


@dataclass(frozen=True)
class OffsetParameters:
    decisive: float = 0.08  # the lead in agreement that makes an offset credible by itself
    few_classes: float = 4.0  # a camera that sees fewer needs a larger lead, and others a smaller
    even: tuple[float, float] = (0.55, 0.75)  # effective classes over all, from unlikely to likely
    rows: float = 128  # before all of an offset may be taken off


@dataclass(frozen=True)
class FitParameters:
    rounds: int = 3
    head_share: float = 0.7  # of the logits, for the stream's own classifier
    opinion_share: float = 0.5  # how loudly the nearest source rows speak, beside the logits
    label_weight: float = 3.0  # a labelled row counts as this many
    anchor_rows: float = 6.0  # the source holds a class's mean with the weight of this many rows,
    anchor_share: float = 0.3  # and of this share of an average class's
    half_trust: int = 200  # rows at which the stream's own scatter has half of its largest say
    ridge: float = 0.1  # of the mean variance
    most_classes: int = 256  # with more, a window has under two rows a class: see `_shifted`
    use_basis: bool = True  # without it, the stream is seen along the class directions alone
    offset: OffsetParameters = OffsetParameters()
    shape: ShapeParameters = ShapeParameters()
    neighbours: NeighbourParameters = NeighbourParameters()


class Alignment(NamedTuple):
    """A classifier of standardised rows, and the view of the camera that led to it."""

    weights: Matrix
    bias: Vector
    offset: Vector
    mix: Vector

    def logits(self, rows: Matrix) -> Matrix:
        return rows @ self.weights + self.bias

    def whole_offset(self, rows: Matrix, reference: Reference) -> Vector:
        """The offset, with the rest of it that changes no answer, or that is not proven."""
        offset: Vector = rows.mean(0) - self.mix @ reference.class_means
        return offset


def fit_alignment(
    reference: Reference, rows: Matrix, labels: Indices, axes: Matrix, parameters: FitParameters
) -> Alignment:
    """Fit to standardised rows with their labels or −1, given the stream's leading axes.

    A mean that has moved has two readings: the camera sees other classes, or it has an offset.
    Taking off an offset that is not there costs up to 50 points, so both are fitted, and the
    second counts only as far as there is evidence. Each fit starts from the source, never from the
    last fit, so errors cannot pile up.
    """
    logits = reference.logits(rows)
    offset = likely_offset(rows, logits, reference, parameters.shape)
    views = zip((0 * offset, offset), reference.second_opinions(rows, offset), strict=True)
    if len(reference.bias) > parameters.most_classes:
        unmoved, moved = (_shifted(reference, logits, *view, parameters) for view in views)
    else:
        stream = _Stream(reference, rows, labels, axes, parameters)
        unmoved, moved = (stream.settle(logits, *view) for view in views)
    if proves_a_move(moved.scores, logits, reference, parameters.shape):
        return moved.alignment
    share = _credibility(unmoved, moved, parameters.offset)
    pairs = zip(unmoved.alignment, moved.alignment, strict=True)
    return Alignment(*(a if a is b else a + share * (b - a) for a, b in pairs))


class _Reading(NamedTuple):
    alignment: Alignment
    scores: Matrix
    agreement: Vector  # with the nearest source rows, before and after the fit


def _shifted(
    reference: Reference,
    logits: Matrix,
    offset: Vector,
    opinion: Matrix,
    parameters: FitParameters,
) -> _Reading:
    """The source's own classifier, on the rows without this offset.

    Too few rows of each class say nothing of where it lies, but all of them show an offset. The
    weights are the source's very array, so no stream needs a copy.
    """
    shift = offset @ reference.weights
    scores = logits - shift
    mix = beliefs_of(scores, parameters.shape).mean(0)
    agreement = opinion[np.arange(len(scores)), scores.argmax(1)].mean(keepdims=True)
    found = Alignment(reference.weights, reference.bias - shift, offset, mix)
    return _Reading(found, scores, agreement)


def _credibility(unmoved: _Reading, moved: _Reading, parameters: OffsetParameters) -> float:
    """How much of an unproven offset to take off, from 0 to 1."""
    rows, classes = moved.scores.shape
    lead = max(moved.agreement - unmoved.agreement) / parameters.decisive
    # The mean of many classes is near zero whichever they are. That of a few is their own, and
    # taking it off cuts them in pieces, which the nearest source rows may well agree with.
    prior = 1 - parameters.few_classes / effective_classes(unmoved.scores)
    # The offset supposes that all classes come evenly, so its answers must bear that out. By
    # chance, the answers of a short stream are less even than this.
    evenness = effective_classes(moved.scores) * (1 / classes + 1 / (2 * rows))
    consistent = np.interp(evenness, parameters.even, [0, 1])
    return float(np.clip(lead + prior, 0, 1) * consistent * min(rows / parameters.rows, 1))


class _Stream:
    """A window of rows in its own subspace, with the source's classes aligned to that."""

    def __init__(
        self,
        reference: Reference,
        rows: Matrix,
        labels: Indices,
        axes: Matrix,
        parameters: FitParameters,
    ) -> None:
        self._reference, self._labels, self._parameters = reference, labels, parameters
        axes = axes if parameters.use_basis else reference.class_axes
        self._neighbours = Neighbours(rows @ axes, parameters.neighbours)
        # With the class directions in the basis, classes that have not shown up yet stay separable.
        self._basis = reference.with_classes(axes)
        alignment = reference.basis.T @ self._basis  # the paper's M
        self._covariance = alignment.T @ reference.covariance @ alignment
        self._anchors, self._points = reference.class_means @ self._basis, rows @ self._basis

    def settle(self, logits: Matrix, offset: Vector, opinion: Matrix) -> _Reading:
        """A few rounds of EM on the rows without this offset."""
        reference, parameters, labels = self._reference, self._parameters, self._labels
        points, logits = self._points - offset @ self._basis, logits - offset @ reference.weights
        scale = spread(logits)
        advice = parameters.opinion_share * scale / spread(opinion) * opinion
        taught = parameters.label_weight * (labels[labels >= 0, None] == np.arange(logits.shape[1]))

        scores, kept = logits, 1 - parameters.head_share
        for _ in range(parameters.rounds):
            beliefs = beliefs_of(self._neighbours.smooth(scores + advice), parameters.shape)
            beliefs[labels >= 0] = taught
            head = self._head(points, beliefs)
            own = points @ head
            gain = parameters.head_share * scale / spread(own)
            head, scores = gain * head, kept * logits + gain * own

        agreement = opinion[np.arange(len(points)), [logits.argmax(1), scores.argmax(1)]].mean(1)
        temper = scale / spread(scores)  # as confident as the source model, and no more
        weights = temper * (kept * reference.weights + self._basis @ head)
        bias = temper * kept * reference.bias - offset @ weights
        mix = beliefs.sum(0) / beliefs.sum()
        found = Alignment(weights, bias, offset, mix)
        return _Reading(found, scores, agreement)

    def _head(self, points: Matrix, beliefs: Matrix) -> Matrix:
        """Discriminant directions, from means and a covariance that are shrunk to the source's.

        All have the same length after whitening, so that no class wins by its size.
        """
        parameters, (count, classes) = self._parameters, beliefs.shape
        mass, sums = beliefs.sum(0), beliefs.T @ points
        hold = parameters.anchor_rows + parameters.anchor_share * count / classes
        means = (sums + hold * self._anchors) / (mass + hold)[:, None]
        weighted = points * np.sqrt(beliefs.sum(1, keepdims=True))
        cross = (mass[:, None] / 2 * means - sums).T @ means
        scatter = weighted.T @ weighted + cross + cross.T
        trust = count / (count + parameters.half_trust) / 2
        covariance = trust * scatter / mass.sum() + (1 - trust) * self._covariance
        ridge = parameters.ridge * covariance.trace() / len(covariance) + 1e-9
        covariance += ridge * np.eye(len(covariance), dtype=np.float32)
        directions = np.linalg.inv(covariance) @ means.T
        even: Matrix = directions / (np.sqrt((means * directions.T).sum(1).clip(0)) + 1e-9)
        return even
