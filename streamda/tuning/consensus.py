"""What each row of a stream is, in the opinion of its neighbours.

Rows of one class lie together even where a camera has carried them across an affine boundary.
This is the knowledge that a tuned network has and the aligned model lacks.
"""

import numpy as np

from streamda.adaptation.predictor import softmax
from streamda.adaptation.scores import spread
from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Matrix, Vector
from streamda.tuning.view import SHARPNESS, Rows

NEIGHBOURS = 4
REACH = 0.8  # the share of a row's opinion that comes from its neighbours
ANCHOR = 0.5  # the aligned model's say in every round, so that the network cannot run away
EVEN = 0.3
FIRM = 2.0
PART = 0.3


def class_weights(given: TuningInput) -> Vector:
    """How much each class counts in training: as much as the stream holds of it.

    In the partial setting, classes far rarer than the rest are taken for errors and fade out.
    """
    weights = given.mix + 0.05 / len(given.mix)
    if given.setting == "partial":
        typical = given.mix @ given.mix  # the share of the class of a random row
        weights = weights * np.minimum(weights / (PART * typical), 1) ** 2
    shares: Vector = weights / weights.sum()
    return shares


class Consensus:
    """Label spreading (Zhou et al. 2004) over the graph of mutual nearest neighbours."""

    def __init__(self, given: TuningInput, target: Rows) -> None:
        self._given, self._start = given, target.start
        own = np.eye(len(target.points), dtype=np.float32)
        self._spreading = (1 - REACH) * np.linalg.inv(own - REACH * _neighbours(target.points))

    def beliefs(self, logits: Matrix) -> Matrix:
        """Class probabilities for each row, given the network's logits."""
        labels, classes = self._given.target_labels, len(self._given.mix)
        told = labels >= 0
        certain = np.eye(logits.shape[1], dtype=np.float32)[labels[told]]
        opinions = ANCHOR * self._start + (1 - ANCHOR) * logits
        opinions[told] = 2 * SHARPNESS * certain
        pooled = self._spreading @ opinions
        pooled *= FIRM * SHARPNESS / spread(pooled[:, :classes])
        mix = class_weights(self._given)
        if self._given.setting == "closed":
            mix = (1 - EVEN) * mix + EVEN / classes
        beliefs = _at_mix(pooled, mix)
        beliefs[told] = certain
        return beliefs


def _neighbours(points: Matrix) -> Matrix:
    """Row-stochastic weights. A one-sided link counts little, or a hub would speak for many."""
    similarity = points @ points.T
    np.fill_diagonal(similarity, -2)
    links = np.zeros_like(similarity)
    np.put_along_axis(links, np.argpartition(-similarity, NEIGHBOURS)[:, :NEIGHBOURS], 1, axis=1)
    weights = links * links.T + 0.1 * (links + links.T)
    shares: Matrix = weights / weights.sum(1, keepdims=True)
    return shares


def _at_mix(logits: Matrix, mix: Vector) -> Matrix:
    """Probabilities whose known classes come in about this mix, so that none swallows the rest."""
    bias = np.zeros(logits.shape[1], np.float32)
    for _ in range(10):
        found = softmax(logits + bias).mean(0)[: len(mix)]
        bias[: len(mix)] += 0.7 * np.log((mix * found.sum() + 1e-3) / (found + 1e-3))
    return softmax(logits + bias)
