"""What a camera's rows are taken for, from one round of training to the next."""

import numpy as np

from streamda.adaptation.settings import Setting
from streamda.arrays import Indices, Matrix, Vector
from streamda.model.predictor import softmax
from streamda.model.scores import spread
from streamda.model.transfer.neighbours import NeighbourParameters, Neighbours

NEIGHBOURS = NeighbourParameters(most=8, share=0.7)
NEIGHBOUR_AXES = 40
SHARPNESS = 12.0  # the spread of the logits behind a belief
LEVELLING = 1.7  # the largest factor by which a class's share is moved toward an even one
EVEN = 0.6, 0.8  # effective classes over all classes, from no levelling to all of it
UNKNOWN_LEVELLING = 1.2  # the largest factor for the share of "unknown", toward one half
STRAY = 0.3  # in the partial setting, a class under this fraction of the usual share fades out


class PseudoLabels:
    """For one camera. `logits` are its present model's, and `labels` are its feedback or −1."""

    def __init__(self, points: Matrix, logits: Matrix, labels: Indices, setting: Setting) -> None:
        centred = points - points.mean(0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, -NEIGHBOUR_AXES:]
        self.neighbours = Neighbours(points @ axes, NEIGHBOURS)
        self._classes = logits.shape[1] - (setting == "open")
        self._told = labels >= 0
        self._certain = np.eye(logits.shape[1], dtype=np.float32)[labels[self._told]]
        self._first = self._scaled(logits)
        found = softmax(SHARPNESS * self._first)
        found[self._told] = self._certain
        self._mix = _expected_mix(found.mean(0), self._classes, setting)

    def beliefs(self, scores: Matrix | None = None) -> Matrix:
        """Class probabilities, by the present model, a network's scores and each row's neighbours.

        The present model keeps half of the say, so that a network cannot talk itself into errors.
        """
        opinions = (
            self._first.copy() if scores is None else (self._first + self._scaled(scores)) / 2
        )
        opinions[self._told] = 2 * self._certain
        beliefs = _at_mix(SHARPNESS * self._scaled(self.neighbours.smooth(opinions)), self._mix)
        beliefs[self._told] = self._certain
        return beliefs

    def _scaled(self, scores: Matrix) -> Matrix:
        return scores / spread(scores[:, : self._classes])


def _expected_mix(found: Vector, classes: int, setting: Setting) -> Vector:
    """The share of each output that training aims at, given those that the present model finds."""
    known, unknown = np.split(found + 1e-6, [classes])
    known /= known.sum()
    usual = known @ known  # the share of a random row's class
    if setting == "partial":
        known *= np.minimum(known / (STRAY * usual), 1) ** 2
    else:
        # A mix that is nearly even owes the rest to errors. A lopsided one is the camera's own.
        evenness = 1 / (usual * classes)
        known = _toward(1 / classes, known, float(np.interp(evenness, EVEN, [1, LEVELLING])))
    unknown = _toward(0.5, unknown, UNKNOWN_LEVELLING)
    return np.concatenate([(1 - unknown.sum()) * known / known.sum(), unknown])


def _toward(goal: float, shares: Vector, factor: float) -> Vector:
    moved: Vector = np.clip(goal, shares / factor, shares * factor)
    return moved


def _at_mix(logits: Matrix, mix: Vector) -> Matrix:
    """Probabilities in about this mix. Left alone, a large class would swallow the small ones."""
    bias = np.zeros(logits.shape[1], np.float32)
    for _ in range(20):
        bias += np.log((mix + 1e-3) / (softmax(logits + bias).mean(0) + 1e-3))
    return softmax(logits + bias)
