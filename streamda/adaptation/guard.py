"""Decides how far a candidate may be trusted, without labels unless there are some.

A candidate can lose no more accuracy than the share of rows on which it overrules the frozen
model. So the guard gives it an allowance of such rows, which is large only if the frozen model
visibly errs (it gives near neighbours different classes), and if the candidate's classes lie as
the source's do. Confidence plays no part: fitting raises it whether or not it helps.
"""

from typing import NamedTuple

import numpy as np

from streamda.adaptation.neighbours import Neighbours
from streamda.adaptation.offset import RIGID, misfit, sharpen
from streamda.adaptation.predictor import softmax
from streamda.adaptation.reference import reference
from streamda.adaptation.source import SourceModel
from streamda.arrays import Indices, Mask, Matrix

FULL_EVIDENCE = 64  # rows behind a candidate before it may have its full say
LATITUDE = 0.7
COLLAPSE = 0.6  # of the variety of classes that the frozen model sees


class Verdict(NamedTuple):
    influence: float  # 0 for a refusal
    reason: str
    allowance: float = 1.0


class Guard:
    """Judges candidates on one window of rows, which ends with rows that they have not seen."""

    def __init__(self, source: SourceModel, rows: Matrix, neighbours: Neighbours) -> None:
        self._class_logits, self._neighbours = reference(source).class_logits, neighbours
        self._logits = source.logits(rows)
        self._classes = self._logits.argmax(1)

    def judge(self, logits: Matrix, unseen: int, lead: float = 0.0) -> Verdict:
        """`lead` is what labels say of the candidate; see `feedback.lead`."""
        if lead <= -1:
            return Verdict(0, "labelled rows show it to be worse than the source model")
        if lead >= 1:
            return Verdict(1, "labelled rows show it to be better than the source model")

        classes = logits.argmax(1)
        ours, theirs = _variety(classes), _variety(self._classes)
        if ours < COLLAPSE * theirs:
            return Verdict(
                0, f"it collapses onto {ours:.1f} classes where the source model sees {theirs:.1f}"
            )
        allowance = self._allowance(logits)
        overruled = classes != self._classes
        share = float(overruled.mean())
        if share > 2 * allowance or overdrawn(overruled[-unseen:], allowance):
            worst = max(share, float(overruled[-unseen:].mean()))
            return Verdict(
                0, f"it changes {worst:.0%} of answers, and the evidence covers {allowance:.0%}"
            )
        influence = min(allowance / (share + 1e-9), 1) * min(len(logits) / FULL_EVIDENCE, 1)
        return Verdict(
            influence,
            f"it changes {share:.0%} of answers, and the evidence covers {allowance:.0%}",
            allowance,
        )

    def discord(self, logits: Matrix, unseen: int) -> float:
        return self._neighbours.discord(logits.argmax(1), unseen)

    def _allowance(self, logits: Matrix) -> float:
        distortion = misfit(softmax(sharpen(logits)), self._logits, self._class_logits)
        if distortion < RIGID:
            return 1.0
        return min(LATITUDE * (self._neighbours.discord(self._classes) + 0.02) / distortion, 1)


def overdrawn(overruled: Mask, allowance: float) -> bool:
    """Whether a block overrules the frozen model far more often than allowed, beyond chance."""
    return bool(overruled.mean() > 2 * allowance + len(overruled) ** -0.5)


def _variety(classes: Indices) -> float:
    """The number of equally common classes that would have the same entropy."""
    mix = np.unique(classes, return_counts=True)[1] / len(classes)
    return float(np.exp(-mix @ np.log(mix)))
