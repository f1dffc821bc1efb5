"""What each row of a stream is, in the opinion of its neighbours.

Rows of one class lie together even where a camera has carried them across an affine boundary.
This is the knowledge that a tuned network has and the aligned model lacks.
"""

import numpy as np

from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Matrix, Vector
from streamda.model.predictor import softmax
from streamda.model.scores import spread
from streamda.tuning.view import SHARPNESS, View

NEIGHBOURS = 4
REACH = 0.8  # the share of a row's opinion that comes from its neighbours
SOURCE_SAY = 2.0  # of the nearby source rows, beside the aligned model's 1
VOTERS = 1000  # source rows; their vote costs the cube of their number
FIRMNESS = 2 * SHARPNESS  # the spread of the logits behind a belief
LEVELLING = 1.7  # the largest factor by which a class's share is moved toward an even one
UNKNOWN_LEVELLING = 1.2  # the same for the share of "unknown", toward one half
STRAY = 0.3  # in the partial setting, a class under this fraction of the usual share fades out


def consensus(given: TuningInput, view: View) -> Matrix:
    """Class probabilities for each target row, by label spreading (Zhou et al. 2004)."""
    (points, start), labels, classes = view.target, given.target_labels, len(given.mix)

    def scaled(scores: Matrix) -> Matrix:
        return scores / spread(scores[:, :classes])

    told = labels >= 0
    certain = np.eye(start.shape[1], dtype=np.float32)[labels[told]]
    opinions = scaled(start) + SOURCE_SAY * scaled(_source_votes(given, view))
    opinions[told] = 2 * certain
    own = np.eye(len(points), dtype=np.float32)
    pooled = np.linalg.solve(own - REACH * _neighbours(points), opinions)

    found = softmax(FIRMNESS * scaled(start))
    found[told] = certain
    beliefs = _at_mix(FIRMNESS * scaled(pooled), _expected_mix(given, found.mean(0)))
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


def _source_votes(given: TuningInput, view: View) -> Matrix:
    """Class scores by kernel ridge regression on the source, whose classes need not be convex."""
    voters = view.source.points[:VOTERS]
    truth = np.eye(len(given.mix), dtype=np.float32)[given.source_labels[:VOTERS]]

    def likeness(points: Matrix) -> Matrix:
        return np.exp(2 * (points @ voters.T - 1))

    ridge = 0.3 * np.eye(len(voters), dtype=np.float32)
    votes: Matrix = likeness(view.target.points) @ np.linalg.solve(likeness(voters) + ridge, truth)
    if given.setting == "open":  # "unknown" gains on a row whose best vote is below the average
        votes = np.pad(votes, ((0, 0), (0, 1)), constant_values=votes.max(1).mean())
    return votes


def _expected_mix(given: TuningInput, found: Vector) -> Vector:
    """The share of each output that training aims at, given those that the aligned model finds."""
    known, unknown = np.split(found + 1e-6, [len(given.mix)])
    known /= known.sum()
    usual = known @ known  # the share of a random row's class
    if given.setting == "partial":
        known *= np.minimum(known / (STRAY * usual), 1) ** 2
    else:
        # A mix that is nearly even owes the rest to errors. A lopsided one is the camera's own.
        evenness = 1 / (usual * len(known))
        known = _toward(1 / len(known), known, np.interp(evenness, [0.6, 0.8], [1, LEVELLING]))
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
