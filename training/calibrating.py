"""Fits a `Calibration` to recorded outcomes, with a price on harm."""

from collections import Counter

import numpy as np
from sklearn.linear_model import QuantileRegressor

from streamda.adaptation.calibration import Calibration, Figures
from streamda.adaptation.guard.guard import most_steps
from streamda.arrays import Vector
from training.outcomes import Outcome, Refresh

UNITS = 1.6e-4 * 2 ** np.arange(0, 3.1, 0.25)  # of the allowance, among which the best is chosen
HARM_PRICE = 2.0  # of a point lost, and of the square of a loss beyond 2 points


def calibrate(outcomes: list[Outcome]) -> Calibration:
    outcomes = [each for each in outcomes if each.refreshes]
    unit = round(float(max(UNITS, key=lambda unit: _merit(outcomes, unit))), 6)
    # Outside the network's range, the plain method makes no guess at its accuracy.
    guessed = [each for each in outcomes if each.refreshes[0].accuracy_figures]
    return Calibration(unit, _accuracy(guessed, unit))


def _weights(outcomes: list[Outcome]) -> Vector:
    """Half of the weight goes by suite. Half goes by stream, since every case of harm counts."""
    counts = Counter(each.suite for each in outcomes)
    by_suite = np.array([1 / counts[each.suite] for each in outcomes])
    return (by_suite / by_suite.sum() + 1 / len(outcomes)) / 2


def _step(refresh: Refresh, unit: float) -> int:
    """The place in `SHARES` of the share that the guard would give."""
    allowed = 1 if refresh.undoes_an_offset else min(unit * refresh.room, refresh.hard_limit)
    return int(np.flatnonzero(refresh.needed[: most_steps(allowed) + 1] <= allowed)[-1])


def _merit(outcomes: list[Outcome], unit: float) -> float:
    gains = np.array(
        [sum(x.scores[_step(x, unit)] - x.scores[0] for x in each.refreshes) for each in outcomes]
    )
    harm = (-gains).clip(0) + (-gains - 2).clip(0) ** 2
    return float(_weights(outcomes) @ (gains - HARM_PRICE * harm))


def _accuracy(outcomes: list[Outcome], unit: float) -> Figures:
    """The coefficients with the least absolute error in whole streams' scores."""

    def totals(outcome: Outcome) -> Vector:
        steps = [(each, _step(each, unit)) for each in outcome.refreshes]
        rows = [
            [*x.weight * np.array([*x.accuracy_figures[step].values()]), x.scores[step]]
            for x, step in steps
        ]
        return np.sum(rows, axis=0)

    table = np.array([totals(each) for each in outcomes])
    regression = QuantileRegressor(alpha=0, fit_intercept=False)
    regression.fit(table[:, :-1], table[:, -1], _weights(outcomes))
    names = outcomes[0].refreshes[0].accuracy_figures[0]
    return dict(zip(names, regression.coef_.round(4).tolist(), strict=True))
