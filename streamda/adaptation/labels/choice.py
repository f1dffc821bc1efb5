"""Which rows are most worth a label: doubtful ones that resemble many other doubtful ones."""

from collections.abc import Iterator

import numpy as np

from streamda.arrays import Mask, Matrix, Vector
from streamda.model.scores import unit

RANDOM_EVERY = 5  # of so many offers, one is drawn at random to measure the accuracy
NOISE = 0.15  # of a label, beside a prior variance of 1


def choose(
    rows: Matrix,
    probabilities: Matrix,
    weights: Vector,
    known: Mask,
    eligible: Mask,
) -> Iterator[tuple[int, float]]:
    """The places of eligible rows, best first, each with the share of doubt that it removes.

    Errors are taken for a Gaussian process over the standardised rows. Each choice removes the
    most of its variance, weighted by doubt, given the `known` rows and the choices before.
    """
    probabilities = np.sqrt(probabilities)  # so a second choice counts under a sure answer too
    probabilities /= probabilities.sum(1, keepdims=True)
    points = unit(rows - rows.mean(0))
    covariance = (np.exp(3 * (points @ points.T - 1)) + probabilities @ probabilities.T) / 2
    second, best = np.sort(probabilities)[:, -2:].T
    doubt, eligible = 1.001 - (best - second), eligible.copy()
    at_stake = (doubt * weights / weights.sum()).astype(np.float32)

    noise = NOISE * np.eye(known.sum(), dtype=np.float32)
    told = covariance[known]
    covariance -= told.T @ np.linalg.solve(told[:, known] + noise, told)
    while eligible.any():
        variances = covariance.diagonal() + NOISE
        worth = np.sqrt(doubt) * (at_stake @ np.square(covariance)) / variances
        place = int(np.where(eligible, worth, -1).argmax())
        yield place, float(worth[place])
        eligible[place] = False
        covariance -= np.outer(covariance[place], covariance[place] / variances[place])
