"""Tells a camera's offset from its class mix. Both move the mean of a stream's class scores."""

import numpy as np
from scipy.optimize import nnls

from streamda.adaptation.predictor import softmax
from streamda.adaptation.scores import contrasts, spread
from streamda.arrays import Matrix

SHARPNESS = 10.0  # the logit gap that a typical row's best class is given while fitting
RIGID = 0.1  # classes with a smaller misfit than this lie as the source's do


def sharpen(scores: Matrix) -> Matrix:
    """Scores on one scale, however confident the source model happens to be."""
    return SHARPNESS / spread(scores) * scores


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
    error, size = (mix @ np.square(part).sum(1) + floor for part in (found - expected, expected))
    return float(error / size)


def recentre(logits: Matrix, class_logits: Matrix) -> tuple[Matrix, float]:
    """The logits without their offset, if that is all that ails them, and the misfit left.

    It starts from an even mix, so it finds an offset that has pushed every row into one class.
    """
    centred = logits - logits.mean(0)
    beliefs = np.full_like(logits, 1 / logits.shape[1])
    for _ in range(8):
        beliefs = softmax(sharpen(centred + beliefs.mean(0) @ class_logits))
    return centred + beliefs.mean(0) @ class_logits, misfit(beliefs, logits, class_logits)


def beyond_any_mix(logits: Matrix, class_logits: Matrix) -> float:
    """Distance of the stream's mean from the nearest mix of source classes, in class spreads."""
    points = contrasts(np.r_[class_logits, [logits.mean(0)]]).T / spread(class_logits)
    system = np.r_[points, np.full((1, points.shape[1]), 30.0)]  # the shares add up to 1
    return float(nnls(system[:, :-1], system[:, -1], maxiter=100 * len(system))[1])
