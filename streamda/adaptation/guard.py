"""Decides, without labels, how far a candidate may be trusted."""

from typing import NamedTuple

import numpy as np

from streamda.adaptation.part import Part
from streamda.arrays import Indices, Matrix


class Verdict(NamedTuple):
    influence: float
    reason: str


class Guard(Part):
    def __init__(self) -> None:
        self.rows = 0

    def judge(
        self, rows: Matrix, labels: Indices, frozen: Matrix, candidate: Matrix, unseen: int
    ) -> Verdict:
        self.rows += unseen
        if _variety(candidate) < 0.6 * _variety(frozen):
            return Verdict(0, "it collapses onto fewer classes than the frozen model sees")
        return Verdict(self.rows / (self.rows + 8), f"it passed on {unseen} unseen rows")


def _variety(logits: Matrix) -> float:
    mix = np.unique(logits.argmax(1), return_counts=True)[1] / len(logits)
    return float(np.exp(-mix @ np.log(mix)))
