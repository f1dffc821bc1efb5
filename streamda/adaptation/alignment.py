"""Carries the source's classes into a stream's subspace, and lets them settle on its rows."""

from typing import NamedTuple

import numpy as np

from streamda.adaptation.neighbours import Smoother
from streamda.adaptation.offset import RIGID, first_guess, sharpen
from streamda.arrays import Indices, Matrix, Vector
from streamda.model.predictor import softmax
from streamda.model.reference import reference
from streamda.model.scores import span, spread, unit
from streamda.model.source import SourceModel

ROUNDS = 4
HEAD_SHARE = 0.65  # the most that the aligned classifier counts beside the frozen one
LABEL_WEIGHT = 3.0  # a labelled row counts as this many
ANCHOR_ROWS = 6  # the source holds a class's mean with the weight of this many rows, at least
HALF_TRUST = 200  # rows at which the stream's own shape has earned half of its largest say
LOUD = 3.0  # a feature with more than this many times its source variance is turned down
MIX_POWER = 0.35  # with which the class mix so far weighs on a row's class
RIDGE = 0.6  # of the mean variance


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


def align(
    source: SourceModel, rows: Matrix, labels: Indices, axes: Matrix, smoother: Smoother
) -> Alignment:
    """Fit to standardised rows, oldest first, with their labels or −1, by a few rounds of EM.

    Each fit starts from the source, never from the last fit, so errors cannot pile up.
    """
    count, classes = len(rows), len(source.classes)
    class_logits = reference(source).class_logits
    trust = count / (count + HALF_TRUST) / 2
    gain = quieten(source, rows)
    # With the class directions in the basis, classes that have not shown up yet stay separable.
    basis = span(np.c_[axes, unit(source.class_means).T])
    anchors, carried = carry(source, axes, basis, trust)
    points = rows @ (gain[:, None] * basis)
    evidence = rows @ (gain[:, None] * source.weights) + source.bias

    scores, misfit, doubt, offset_hold = first_guess(evidence, class_logits)
    # Classes that lie as they did in the source need no new classifier.
    head_share = HEAD_SHARE * misfit / (misfit + RIGID / 10)
    # In doubt, the source holds on harder. A free fit would cut an empty car park in two.
    hold = ANCHOR_ROWS + (0.2 + 2 * doubt) * count / classes

    weights = np.where(labels >= 0, np.float32(LABEL_WEIGHT), 1)[:, None]
    squares = points.T @ (weights * points)
    mass = softmax(sharpen(scores)).sum(0)
    for _ in range(ROUNDS):
        beliefs = softmax(sharpen(smoother.smooth(scores)) + MIX_POWER * np.log(mass + 1))
        beliefs[labels >= 0] = LABEL_WEIGHT * (labels[labels >= 0, None] == np.arange(classes))
        mass, sums = beliefs.sum(0), beliefs.T @ points

        # However many rows a class has, it casts at most one vote on the camera's offset.
        votes = 1 / (mass + ANCHOR_ROWS)
        votes /= votes @ mass + offset_hold
        offset = votes @ (sums - mass[:, None] * anchors)
        lean = votes @ (beliefs.T @ evidence - mass[:, None] * class_logits)

        means = (sums + hold * (anchors + offset)) / (mass + hold)[:, None]
        scatter = squares + means.T * mass @ means - sums.T @ means - means.T @ sums
        head = _directions(means - offset, trust * scatter / mass.sum() + (1 - trust) * carried)
        aligned = (points - offset) @ head
        size = head_share * spread(evidence - lean) / spread(aligned)
        scores = (1 - head_share) * (evidence - lean) + size * aligned

    # No more confident than the frozen model, give or take: fitting always raises confidence.
    temper = min(spread(source.logits(rows)) / spread(scores), 1.15)
    return Alignment(
        weights=temper * gain[:, None] * ((1 - head_share) * source.weights + size * basis @ head),
        bias=temper * ((1 - head_share) * (source.bias - lean) - size * offset @ head),
        gain=gain,
        offset=beliefs @ votes @ rows * gain - votes * mass @ source.class_means,
        mix=mass / mass.sum(),
    )


def quieten(source: SourceModel, rows: Matrix) -> Vector:
    """A factor for each feature that turns down those that this camera has made loud."""
    usual, mean = reference(source).variance, rows.mean(0)
    variance = np.maximum(np.einsum("ij,ij->j", rows, rows) / len(rows) - mean**2, 0)
    # A moved mean counts too, but only so far: a large, pure offset is no reason to mute.
    power = variance + np.minimum(mean**2, LOUD * variance)
    power = (len(rows) * power + 100 * usual) / (len(rows) + 100)
    floor = 0.3 * usual.mean()
    gain: Vector = np.minimum(LOUD * (usual + floor) / (power + floor), 1)
    return gain


def carry(source: SourceModel, axes: Matrix, basis: Matrix, pull: float) -> tuple[Matrix, Matrix]:
    """The source's class means and within-class covariance, in the stream's basis.

    The means are pulled toward their projection on the stream's axes, since the rest of them
    points where this camera's rows do not vary.
    """
    known, means = reference(source), source.class_means
    alignment = known.basis.T @ basis  # the paper's M
    means = means + pull * (means @ axes @ axes.T - means)
    return means @ basis, alignment.T @ known.covariance @ alignment


def _directions(means: Matrix, covariance: Matrix) -> Matrix:
    """Class directions of equal length after whitening, so that no class wins by its size."""
    ridge = RIDGE * covariance.trace() / len(covariance) + 1e-9
    directions = np.linalg.solve(covariance + ridge * np.eye(len(covariance), dtype="f4"), means.T)
    even: Matrix = directions / (np.sqrt((means * directions.T).sum(1).clip(0)) + 1e-9)
    return even
