"""Carries the source's classes into a stream's subspace, and lets them settle on its rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamda.adaptation.alignment.neighbours import Smoother
from streamda.adaptation.alignment.offset import OffsetParameters, first_guess, sharpen
from streamda.adaptation.blocks import Batch
from streamda.arrays import Matrix, Vector
from streamda.model.predictor import softmax
from streamda.model.reference import reference
from streamda.model.scores import span, spread, unit
from streamda.model.source import SourceModel


@dataclass(frozen=True)
class FitParameters:
    streamed_basis: bool = True  # else the source's own axes stand in for the stream's
    alignment_matrix: bool = True  # else the source's means stay put, with a round covariance
    fits_offset: bool = True
    rounds: int = 4
    head_share: float = 0.65  # the most that the aligned classifier counts beside the source's
    half_misfit: float = 0.01  # at which it gets half of that
    label_weight: float = 3.0  # a labelled row counts as this many
    anchor_rows: int = 6  # the source holds a class's mean with the weight of this many rows,
    anchor_share: float = 0.2  # plus this share of a class's rows,
    anchor_doubt: float = 2.0  # plus this share where a lopsided mix would explain the stream
    half_trust: int = 200  # rows at which the stream's own shape has half of its largest say
    mix_power: float = 0.35  # with which the class mix so far weighs on a row's class
    ridge: float = 0.6  # of the mean variance
    most_confidence: float = 1.15  # the largest factor by which the logits are sharpened
    loud: float = 3.0  # a feature with more than this many times its source variance is turned down
    quiet_rows: int = 100  # the source's variances count as so many rows
    quiet_floor: float = 0.3  # of the mean variance, added to each feature's
    offset: OffsetParameters = OffsetParameters()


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
        """The rows as the source's camera would have seen them."""
        return rows * self.gain - self.offset


def fit_alignment(
    source: SourceModel, batch: Batch, axes: Matrix, smoother: Smoother, parameters: FitParameters
) -> Alignment:
    """Fit to standardised rows in the stream's axes, by a few rounds of EM.

    Each fit starts from the source, never from the last fit, so errors cannot pile up.
    """
    rows, labels = batch.rows, batch.labels
    axes = axes if parameters.streamed_basis else source.axes[:, : axes.shape[1]]
    count, classes = len(rows), len(source.classes)
    class_logits = reference(source).class_logits
    trust = count / (count + parameters.half_trust) / 2
    gain = _quieten(source, rows, parameters)
    # With the class directions in the basis, classes that have not shown up yet stay separable.
    basis = span(np.c_[axes, unit(source.class_means).T])
    anchors, carried = _carry(source, axes, basis, trust * parameters.alignment_matrix)
    if not parameters.alignment_matrix:
        carried = carried.diagonal().mean() * np.eye(len(carried), dtype=np.float32)
    points = rows @ (gain[:, None] * basis)
    evidence = rows @ (gain[:, None] * source.weights) + source.bias

    scores, misfit, doubt, offset_hold = first_guess(evidence, class_logits, parameters.offset)
    if not parameters.fits_offset:
        scores, offset_hold = evidence, 1e9
    # Classes that lie as they did in the source need no new classifier.
    head_share = parameters.head_share * misfit / (misfit + parameters.half_misfit)
    # In doubt, the source holds on harder. A free fit would cut an empty car park in two.
    anchor_share = parameters.anchor_share + parameters.anchor_doubt * doubt
    hold = parameters.anchor_rows + anchor_share * count / classes

    weights = np.where(labels >= 0, np.float32(parameters.label_weight), 1)[:, None]
    told = labels[labels >= 0, None] == np.arange(classes)
    squares = points.T @ (weights * points)
    mass = softmax(sharpen(scores, parameters.offset)).sum(0)
    for _ in range(parameters.rounds):
        smoothed = sharpen(smoother.smooth(scores), parameters.offset)
        beliefs = softmax(smoothed + parameters.mix_power * np.log(mass + 1))
        beliefs[labels >= 0] = parameters.label_weight * told
        mass, sums = beliefs.sum(0), beliefs.T @ points

        # However many rows a class has, it casts at most one vote on the camera's offset.
        votes = 1 / (mass + parameters.anchor_rows)
        votes /= votes @ mass + offset_hold
        offset = votes @ (sums - mass[:, None] * anchors)
        lean = votes @ (beliefs.T @ evidence - mass[:, None] * class_logits)

        means = (sums + hold * (anchors + offset)) / (mass + hold)[:, None]
        scatter = squares + means.T * mass @ means - sums.T @ means - means.T @ sums
        covariance = trust * scatter / mass.sum() + (1 - trust) * carried
        head = _directions(means - offset, covariance, parameters.ridge)
        aligned = (points - offset) @ head
        size = head_share * spread(evidence - lean) / spread(aligned)
        scores = (1 - head_share) * (evidence - lean) + size * aligned

    # No more confident than the source model, give or take: fitting always raises confidence.
    temper = min(spread(source.logits(rows)) / spread(scores), parameters.most_confidence)
    return Alignment(
        weights=temper * gain[:, None] * ((1 - head_share) * source.weights + size * basis @ head),
        bias=temper * ((1 - head_share) * (source.bias - lean) - size * offset @ head),
        gain=gain,
        offset=beliefs @ votes @ rows * gain - votes * mass @ source.class_means,
        mix=mass / mass.sum(),
    )


def _quieten(source: SourceModel, rows: Matrix, parameters: FitParameters) -> Vector:
    """A factor for each feature that turns down those that this camera has made loud."""
    usual, mean = reference(source).variance, rows.mean(0)
    variance = np.maximum(np.einsum("ij,ij->j", rows, rows) / len(rows) - mean**2, 0)
    # A moved mean counts too, but only so far: a large, pure offset is no reason to mute.
    power = variance + np.minimum(mean**2, parameters.loud * variance)
    prior_rows = parameters.quiet_rows
    power = (len(rows) * power + prior_rows * usual) / (len(rows) + prior_rows)
    floor = parameters.quiet_floor * usual.mean()
    gain: Vector = np.minimum(parameters.loud * (usual + floor) / (power + floor), 1)
    return gain


def _carry(source: SourceModel, axes: Matrix, basis: Matrix, pull: float) -> tuple[Matrix, Matrix]:
    """The source's class means and within-class covariance, in the stream's basis.

    The means are pulled toward their projection on the stream's axes, since the rest of them
    points where this camera's rows do not vary.
    """
    known, means = reference(source), source.class_means
    alignment = known.basis.T @ basis  # the paper's M
    means = means + pull * (means @ axes @ axes.T - means)
    return means @ basis, alignment.T @ known.covariance @ alignment


def _directions(means: Matrix, covariance: Matrix, ridge_share: float) -> Matrix:
    """Class directions of equal length after whitening, so that no class wins by its size."""
    ridge = ridge_share * covariance.trace() / len(covariance) + 1e-9
    directions = np.linalg.solve(covariance + ridge * np.eye(len(covariance), dtype="f4"), means.T)
    even: Matrix = directions / (np.sqrt((means * directions.T).sum(1).clip(0)) + 1e-9)
    return even
