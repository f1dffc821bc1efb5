"""Tells a camera's offset from its class mix. Both move the mean of a stream's class scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from streamda.arrays import Matrix
from streamda.model.predictor import softmax
from streamda.model.scores import contrasts, spread


@dataclass(frozen=True)
class OffsetParameters:
    sharpness: float = 10.0  # the logit gap that a typical row's best class is given while fitting
    rigid: float = 0.1  # classes with a smaller misfit than this lie as the source's do
    beyond: float = 0.15  # a plain move, as a share of the spread of a stream's logits
    recentring_rounds: int = 8
    least_hold: float = 0.01  # votes against an offset that is plain
    doubt_hold: float = 40.0  # and against one that a lopsided mix explains as well


class Start(NamedTuple):
    scores: Matrix
    misfit: float
    doubt: float  # from 0 to 1: how well a lopsided class mix would explain the stream's mean
    hold: float  # votes for an offset of zero, where each class of the stream casts one at most


def first_guess(logits: Matrix, class_logits: Matrix, parameters: OffsetParameters) -> Start:
    """Where fitting starts: from the source's logits, unless they have plainly been moved."""
    beliefs, rigid = softmax(sharpen(logits, parameters)), parameters.rigid
    recentred, misfit_after = _recentre(logits, class_logits, parameters)
    misfit_before = misfit(beliefs, logits, class_logits)
    least = min(misfit_before, misfit_after)
    beyond = beyond_any_mix(logits, class_logits, parameters)
    if misfit_after < rigid and (misfit_after < misfit_before / 2 or beyond > 2):
        return Start(recentred, least, 0.0, parameters.least_hold)
    mix = beliefs.mean(0)
    # Minor classes that lie where they should are real. Others may be the edge of a major one.
    spurious = least**4 / (least**4 + (2 * rigid) ** 4)
    doubt = float(mix @ mix) * spurious / (1 + beyond**4)
    return Start(logits, least, doubt, 1 + parameters.doubt_hold * doubt**2)


def sharpen(scores: Matrix, parameters: OffsetParameters) -> Matrix:
    """Scores on one scale, however confident the source model happens to be."""
    return parameters.sharpness / spread(scores) * scores


def misfit(beliefs: Matrix, logits: Matrix, class_logits: Matrix) -> float:
    """How far the believed classes are from lying as the source's do, whatever their offset.

    0: the same shape. About 1: they lie on top of each other, as when one class is cut in pieces.
    """
    mass = beliefs.sum(0)
    mix = mass / mass.sum()
    found = beliefs.T @ logits / (mass[:, None] + 1e-9)
    found, expected = (contrasts(means - mix @ means) for means in (found, class_logits))
    # A stream of one class has no shape. The floor makes that a poor fit, not a perfect one.
    floor = 1e-5 * spread(class_logits) ** 2
    error, size = (mix @ np.square(each).sum(1) + floor for each in (found - expected, expected))
    return float(error / size)


def _recentre(
    logits: Matrix, class_logits: Matrix, parameters: OffsetParameters
) -> tuple[Matrix, float]:
    """The logits without their offset, if that is all that ails them, and the misfit left.

    It starts from an even mix, so it finds an offset that has pushed every row into one class.
    """
    centred = logits - logits.mean(0)
    beliefs = np.full_like(logits, 1 / logits.shape[1])
    for _ in range(parameters.recentring_rounds):
        beliefs = softmax(sharpen(centred + beliefs.mean(0) @ class_logits, parameters))
    return centred + beliefs.mean(0) @ class_logits, misfit(beliefs, logits, class_logits)


def beyond_any_mix(logits: Matrix, class_logits: Matrix, parameters: OffsetParameters) -> float:
    """Distance of the stream's mean from the nearest mix of source classes, in plain moves.

    Above 1, the camera has an offset whatever it is looking at.
    """
    mean = logits.mean(0)
    points = contrasts(np.r_[class_logits, [mean]]).T / max(spread(logits - mean), 1e-3)
    system = np.r_[points, np.full((1, points.shape[1]), 30.0)]  # the shares add up to 1
    _, distance = nnls(system[:, :-1], system[:, -1], maxiter=100 * len(system))
    return float(distance) / parameters.beyond
