"""Fits the two linear models of a `Calibration` to recorded outcomes, with a price on harm."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from streamda.adaptation.calibration import Calibration, Figures
from streamda.adaptation.guard.allowance import earned
from training.outcomes import Outcome, Refresh

HARM_PRICE, GRAVE_HARM = 2.0, 1.0  # of a point lost, and of the square of a loss beyond 2 points
SOFTNESS = 0.25  # in the logarithm of an allowance, within which a share passes partly
RIDGE = 0.1
STEPS = 300


class Streams:
    """The refreshes of some streams as tensors. Each suite counts the same in a mean."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        self.refreshes = [refresh for each in outcomes for refresh in each.refreshes]
        lengths = torch.tensor([len(each.refreshes) for each in outcomes])
        self._streams = torch.repeat_interleave(lengths)
        counts = Counter(each.suite for each in outcomes)
        weights = torch.tensor([1 / counts[each.suite] for each in outcomes])
        # Half of the weight goes by stream, since harm is rare and every case of it is evidence.
        self.weights = (weights / weights.sum() + 1 / len(weights)) / 2

    def column(self, value: Callable[[Refresh], object]) -> Tensor:
        return torch.tensor(np.array([value(x) for x in self.refreshes]), dtype=torch.float32)

    def totals(self, values: Tensor) -> Tensor:
        """For each stream, the sum of a value over its refreshes."""
        return torch.zeros(len(self.weights)).index_add(0, self._streams, values)


def calibrate(outcomes: list[Outcome]) -> Calibration:
    outcomes = [each for each in outcomes if each.refreshes]
    allowance = _allowance(Streams(outcomes))
    # Outside the network's range, the plain method makes no guess at its accuracy.
    guessed = [each for each in outcomes if each.refreshes[0].accuracy_figures]
    return Calibration(allowance, _accuracy(Streams(guessed), allowance))


def passing_step(refresh: Refresh, allowance: Figures) -> int:
    """The place in `SHARES` of the share that the guard would give."""
    allowed = min(earned(refresh.allowance_figures, allowance), refresh.hard_limit)
    return int(np.flatnonzero(refresh.needed <= allowed)[-1])


def _allowance(streams: Streams) -> Figures:
    needed = streams.column(lambda x: np.minimum.accumulate(x.needed[:0:-1])[::-1]) + 1e-4
    limits = streams.column(lambda x: x.hard_limit) + 1e-4
    steps = streams.column(lambda x: np.diff(x.scores))

    def loss(values: Tensor) -> Tensor:
        room = torch.minimum(values, limits.log())[:, None] - needed.log()
        gains = streams.totals((steps * torch.sigmoid(room / SOFTNESS)).sum(1))
        return streams.weights @ (HARM_PRICE * _harm(-gains) - gains)

    return _fitted([each.allowance_figures for each in streams.refreshes], loss, constant=-2.0)


def _harm(losses: Tensor) -> Tensor:
    return losses.relu() + GRAVE_HARM * (losses - 2).relu() ** 2


def _accuracy(streams: Streams, allowance: Figures) -> Figures:
    steps = [passing_step(each, allowance) for each in streams.refreshes]
    served = list(zip(streams.refreshes, steps, strict=True))
    weights = streams.column(lambda x: x.weight)
    scores = torch.tensor([refresh.scores[step] for refresh, step in served], dtype=torch.float32)

    def loss(values: Tensor) -> Tensor:
        return streams.weights @ streams.totals(weights * values - scores).abs()

    return _fitted([each.accuracy_figures[step] for each, step in served], loss, constant=0.7)


def _fitted(figures: list[Figures], loss: Callable[[Tensor], Tensor], constant: float) -> Figures:
    """The coefficients whose value for each refresh gives the least loss."""
    table = torch.tensor([list(each.values()) for each in figures], dtype=torch.float32)
    centre, scale = table.mean(0), table.std(0) + 1e-6
    table = (table - centre) / scale
    slopes, start = torch.zeros(len(scale)), torch.tensor(constant)
    optimiser = torch.optim.Adam([slopes.requires_grad_(), start.requires_grad_()], 0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, STEPS)
    for _ in range(STEPS):
        optimiser.zero_grad()
        (loss(table @ slopes + start) + RIDGE * slopes.square().sum()).backward()
        optimiser.step()
        schedule.step()
    values = [(start - (slopes / scale) @ centre).item(), *(slopes / scale).tolist()]
    return {name: round(x, 4) for name, x in zip(["constant", *figures[0]], values, strict=True)}
