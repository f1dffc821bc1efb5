"""Whether rows look like those of the last fit, at the cost of two passes over them."""

from dataclasses import dataclass

import numpy as np

from streamda.adaptation.state import Moments
from streamda.arrays import Matrix
from streamda.model.scores import average


@dataclass(frozen=True)
class FamiliarParameters:
    move: float = 0.02  # of the mean beyond chance, squared, as a share of the variance
    chance: float = 3.0  # times that of independent rows
    spread: float = 1.5  # the factor by which the variance may differ


@np.errstate(over="ignore", invalid="ignore")
def moments(rows: Matrix) -> Moments:
    mean = average(rows)
    return Moments(mean, float(np.vdot(rows, rows) / len(rows) - mean @ mean))


@np.errstate(over="ignore", invalid="ignore")
def is_familiar(rows: Matrix, fitted: Moments | None, parameters: FamiliarParameters) -> bool:
    """Another class mix is as unfamiliar as another view, since a fit follows both."""
    if fitted is None or not len(rows):
        return False
    now, allowed = moments(rows), parameters.move + parameters.chance / len(rows)
    move, spread = now.mean - fitted.mean, parameters.spread
    is_near = float(move @ move) < allowed * fitted.variance
    return is_near and fitted.variance / spread < now.variance < fitted.variance * spread
