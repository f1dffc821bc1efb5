"""Carries the source's classes into a stream's subspace, and lets them settle on its rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamda.arrays import Indices, Matrix, Vector
from streamda.model.reference import Reference
from streamda.model.scores import effective_classes, span, spread
from streamda.model.transfer.neighbours import NeighbourParameters, Neighbours
from streamda.model.transfer.offset import ShapeParameters, beliefs_of, likely_offset, proves_a_move


@dataclass(frozen=True)
class FitParameters:
    rounds: int = 3
    head_share: float = 0.65  # of the logits, for the stream's own classifier
    opinion_share: float = 0.5  # how loudly the nearest source rows speak, beside the logits
    label_weight: float = 3.0  # a labelled row counts as this many
    anchor_rows: float = 6.0  # the source holds a class's mean with the weight of this many rows,
    anchor_share: float = 0.4  # and of this share of an average class's
    half_trust: int = 200  # rows at which the stream's own scatter has half of its largest say
    ridge: float = 0.1  # of the mean variance
    loud: float = 3.0  # a feature with more than this many times its usual variance is turned down
    decisive: float = 0.08  # the lead in agreement at which all of the offset is taken off
    one_class: float = 1.5  # a camera with fewer effective classes is taken to see only one
    use_basis: bool = True  # without it, the stream is seen along the class directions alone
    shape: ShapeParameters = ShapeParameters()
    neighbours: NeighbourParameters = NeighbourParameters()


class Alignment(NamedTuple):
    """A classifier of standardised rows, and the view of the camera that led to it."""

    weights: Matrix
    bias: Vector
    gain: Vector
    offset: Vector
    mix: Vector

    def logits(self, rows: Matrix) -> Matrix:
        return rows @ self.weights + self.bias

    def correct(self, rows: Matrix) -> Matrix:
        """The rows without the gain and the offset that this camera has shown itself to have."""
        return rows * self.gain - self.offset

    def whole_offset(self, rows: Matrix, reference: Reference) -> Vector:
        """The offset, with the rest of it that changes no answer, or that is not proven."""
        offset: Vector = rows.mean(0) * self.gain - self.mix @ reference.class_means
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
    stream = _Stream(reference, rows, labels, axes, parameters)
    offset = likely_offset(stream.rows, reference, parameters.shape)
    unmoved, moved = stream.settle(0 * offset), stream.settle(offset)
    if proves_a_move(moved.scores, reference.logits(stream.rows), reference, parameters.shape):
        return moved.alignment
    # Centring one class cuts it in pieces, and the nearest source rows would agree with the cut.
    variety = np.interp(effective_classes(unmoved.scores), [parameters.one_class, 2], [0, 1])
    lead = np.clip((moved.agreement - unmoved.agreement) / parameters.decisive, 0, 1)
    pairs = zip(unmoved.alignment, moved.alignment, strict=True)
    return Alignment(*(a + float(variety * lead) * (b - a) for a, b in pairs))


class _Reading(NamedTuple):
    alignment: Alignment
    scores: Matrix
    agreement: float  # with the nearest source rows, under the same offset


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
        self._gain = _quieten(reference, rows, parameters)
        self.rows = rows * self._gain
        axes = axes if parameters.use_basis else reference.class_axes
        self._neighbours = Neighbours(rows @ axes, parameters.neighbours)
        # With the class directions in the basis, classes that have not shown up yet stay separable.
        self._basis = span(np.c_[axes, reference.class_axes])
        alignment = reference.basis.T @ self._basis  # the paper's M
        self._covariance = alignment.T @ reference.covariance @ alignment
        self._anchors = reference.class_means @ self._basis

    def settle(self, offset: Vector) -> _Reading:
        """A few rounds of EM on the rows without this offset."""
        reference, parameters, labels = self._reference, self._parameters, self._labels
        rows = self.rows - offset
        points, logits = rows @ self._basis, reference.logits(rows)
        opinion, scale = reference.second_opinion(rows), spread(logits)
        advice = parameters.opinion_share * scale / spread(opinion) * opinion
        taught = parameters.label_weight * (labels[labels >= 0, None] == np.arange(logits.shape[1]))

        scores, kept = logits, 1 - parameters.head_share
        for _ in range(parameters.rounds):
            beliefs = beliefs_of(self._neighbours.smooth(scores + advice), parameters.shape)
            beliefs[labels >= 0] = taught
            head = self._head(points, beliefs)
            head *= parameters.head_share * scale / spread(points @ head)
            scores = kept * logits + points @ head

        agreement = float(opinion[np.arange(len(rows)), scores.argmax(1)].mean())
        temper = scale / spread(scores)  # as confident as the source model, and no more
        weights = temper * (kept * reference.weights + self._basis @ head)
        bias = temper * kept * reference.bias - offset @ weights
        mix = beliefs.sum(0) / beliefs.sum()
        found = Alignment(self._gain[:, None] * weights, bias, self._gain, offset, mix)
        return _Reading(found, scores, agreement)

    def _head(self, points: Matrix, beliefs: Matrix) -> Matrix:
        """Discriminant directions, from means and a covariance that are shrunk to the source's.

        All have the same length after whitening, so that no class wins by its size.
        """
        parameters, (count, classes) = self._parameters, beliefs.shape
        mass, sums = beliefs.sum(0), beliefs.T @ points
        hold = parameters.anchor_rows + parameters.anchor_share * count / classes
        means = (sums + hold * self._anchors) / (mass + hold)[:, None]
        scatter = points.T * beliefs.sum(1) @ points
        scatter += means.T * mass @ means - sums.T @ means - means.T @ sums
        trust = count / (count + parameters.half_trust) / 2
        covariance = trust * scatter / mass.sum() + (1 - trust) * self._covariance
        ridge = parameters.ridge * covariance.trace() / len(covariance) + 1e-9
        covariance += ridge * np.eye(len(covariance), dtype=np.float32)
        directions = np.linalg.solve(covariance, means.T)
        even: Matrix = directions / (np.sqrt((means * directions.T).sum(1).clip(0)) + 1e-9)
        return even


def _quieten(reference: Reference, rows: Matrix, parameters: FitParameters) -> Vector:
    """A factor for each feature that turns down those that this camera has made loud."""
    loud, mean = parameters.loud, rows.mean(0)
    variance = np.maximum(np.einsum("ij,ij->j", rows, rows) / len(rows) - mean**2, 0)
    # A moved mean counts too, but only so far: a large, pure offset is no reason to mute.
    power = variance + np.minimum(mean**2, loud * variance)
    trust = len(rows) / (len(rows) + parameters.half_trust / 2)
    # A feature that is nearly constant in the source would be muted by any noise.
    usual = reference.variance + reference.variance.mean() / loud
    gain: Vector = np.minimum(loud * usual / (usual + trust * (power - reference.variance)), 1)
    return gain
