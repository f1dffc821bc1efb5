"""What a camera's rows are taken for, from one round of training to the next."""

import numpy as np

from streamda.adaptation.settings import Setting
from streamda.arrays import Indices, Matrix, Vector
from streamda.dann.neighbours import Neighbours
from streamda.model.predictor import softmax
from streamda.model.scores import evenness, spread

NEIGHBOUR_AXES = 48
SHARPNESS = 12.0  # the spread of the logits behind a belief
ANCHOR = 0.25  # the first opinion's say in later rounds
PULL = 6.0  # the bias of a class that is e times too rare
EVEN = 0.3, 0.7  # the evenness of a mix, from taking it as found to leaning toward an even one
UNKNOWN_LEVELLING = 1.2  # the largest factor by which the share of "unknown" moves toward one half
STRAY = 0.3  # in the partial setting, a class under this fraction of the usual share fades out


class PseudoLabels:
    """For one camera. `logits` are a first opinion, and `labels` are its feedback or −1."""

    def __init__(self, points: Matrix, logits: Matrix, labels: Indices, setting: Setting) -> None:
        centred = points - points.mean(0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, -NEIGHBOUR_AXES:]
        self.neighbours = Neighbours(centred @ axes)
        self._classes = logits.shape[1] - (setting == "open")
        self._told = labels >= 0
        self._certain = np.eye(logits.shape[1], dtype=np.float32)[labels[self._told]]
        self._first = self._scaled(logits)
        found = softmax(SHARPNESS * self._first)
        found[self._told] = self._certain
        known, unknown = np.split(found.mean(0) + 1e-6, [self._classes])
        unknown = np.clip(0.5, unknown / UNKNOWN_LEVELLING, unknown * UNKNOWN_LEVELLING)
        known = expected_mix(known / known.sum(), setting)
        self._mix = np.r_[(1 - unknown.sum()) * known, unknown]

    def beliefs(self, scores: Matrix | None = None) -> Matrix:
        """Class probabilities, by the first opinion, a network's scores and each row's neighbours.

        The first opinion keeps a say, so that a network cannot talk itself into errors.
        """
        latest = self._first if scores is None else self._scaled(scores)
        opinions = ANCHOR * self._first + (1 - ANCHOR) * latest
        opinions[self._told] = 2 * self._certain
        beliefs = _toward_mix(SHARPNESS * self._scaled(self.neighbours.smooth(opinions)), self._mix)
        beliefs[self._told] = self._certain
        return beliefs

    def _scaled(self, scores: Matrix) -> Matrix:
        return scores / spread(scores[:, : self._classes])


def presence(found: Vector) -> Vector:
    """For the partial setting: from 1 for a class with a real share, to 0 for stray answers."""
    usual = found @ found  # the share of a random row's class
    weights: Vector = np.minimum(found / (STRAY * usual), 1) ** 2
    return weights


def expected_mix(found: Vector, setting: Setting) -> Vector:
    """The shares of the known classes that training leans toward, given those that were found."""
    if setting == "partial":
        mix: Vector = found * presence(found)
        mix /= mix.sum()
        return mix
    # A mix that is fairly even owes the rest to errors. A lopsided one is the camera's own.
    return found + float(np.interp(evenness(found), EVEN, [0, 1])) * (1 / len(found) - found)


def _toward_mix(logits: Matrix, mix: Vector) -> Matrix:
    """Probabilities nearer to this mix. Left alone, a large class would swallow the small ones.

    This is Sinkhorn's iteration for unbalanced transport. Its bias is bounded, so doubtful rows
    change class, and a class that is clearly large stays so.
    """
    bias = np.zeros(logits.shape[1], np.float32)
    for _ in range(20):
        bias += np.log((mix + 1e-3) / (softmax(logits + bias).mean(0) + 1e-3))
        bias *= PULL / (PULL + 1)
    return softmax(logits + bias)
