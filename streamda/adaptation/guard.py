"""Decides how far a candidate may be trusted, without labels unless there are some.

A candidate can lose no more accuracy than the share of rows on which it overrules the frozen
model. So the guard gives it an allowance of such rows, which is large only if the frozen model
visibly errs (it gives near neighbours different classes), and if the candidate's classes lie as
the source's do. Confidence plays no part: fitting raises it whether or not it helps.
"""

from typing import NamedTuple

import numpy as np

from streamda.adaptation.neighbours import Neighbours
from streamda.adaptation.offset import RIGID, beyond_any_mix, misfit, sharpen
from streamda.arrays import Indices, Mask, Matrix
from streamda.model.predictor import softmax
from streamda.model.reference import reference
from streamda.model.source import SourceModel

FULL_EVIDENCE = 64  # rows behind a candidate before it may have its full say
COLLAPSE = 0.6  # of the variety of classes that the frozen model sees
HARMLESS = 0.01  # a share of changed answers that is not worth a fallback
SHAPELESS = 0.8  # a misfit beyond which the candidate's classes are not the source's


class Verdict(NamedTuple):
    influence: float  # 0 for a refusal
    reason: str
    allowance: float = 1.0


class Guard:
    """Judges candidates on one window of rows, which ends with rows that they have not seen."""

    def __init__(self, source: SourceModel, rows: Matrix, neighbours: Neighbours) -> None:
        self.neighbours, self._class_logits = neighbours, reference(source).class_logits
        self._logits = source.logits(rows)
        self._classes = self._logits.argmax(1)
        self._discord = neighbours.discord(self._classes)
        self._moved = beyond_any_mix(self._logits, self._class_logits) > 1

    def judge(self, logits: Matrix, unseen: int, lead: float = 0.0) -> Verdict:
        """`lead` is what labelled rows say of the candidate; see `feedback.lead`."""
        if abs(lead) >= 1:
            side = "better" if lead > 0 else "worse"
            return Verdict(float(lead > 0), f"labelled rows show it {side} than the source model")

        classes = logits.argmax(1)
        distortion = misfit(softmax(sharpen(logits)), self._logits, self._class_logits)
        overruled = classes != self._classes
        share = float(overruled.mean())
        if harm := self._sign_of_harm(classes, distortion, share):
            return Verdict(0.0, harm)

        allowance = 1.0
        if distortion > RIGID:
            allowance = min(0.75 * (self._discord + 0.02) / max(distortion, 0.4), 1)
        covered = f"and the evidence covers {allowance:.0%}"
        if overdrawn(overruled[-unseen:], allowance):
            return Verdict(
                0.0, f"it changes {overruled[-unseen:].mean():.0%} of new answers, {covered}"
            )
        reason = f"it changes {share:.0%} of answers, {covered}"
        if share > 2 * allowance:
            return Verdict(0.0, reason)
        influence = min(allowance / (share + 1e-9), 1) * min(len(logits) / FULL_EVIDENCE, 1)
        return Verdict(influence, reason, allowance)

    def _sign_of_harm(self, classes: Indices, distortion: float, share: float) -> str | None:
        ours, theirs = _variety(classes), _variety(self._classes)
        if ours < COLLAPSE * theirs:
            return f"it collapses onto {ours:.1f} classes where the source model sees {theirs:.1f}"
        if distortion > SHAPELESS:
            return "the stream shows too little of the source's classes to check it against"
        # After a proven move the frozen model may agree with itself only because it has collapsed.
        moved = self._moved or distortion < RIGID / 2
        discord = self.neighbours.discord(classes)
        if discord > self._discord and share > HARMLESS and not moved:
            return (
                f"it parts {discord:.1%} of near neighbours, the source model {self._discord:.1%}"
            )
        return None


def overdrawn(overruled: Mask, allowance: float) -> bool:
    """Whether a block overrules the frozen model far more often than allowed, beyond chance."""
    return bool(overruled.mean() > 2 * allowance + len(overruled) ** -0.5)


def _variety(classes: Indices) -> float:
    """The number of equally common classes that would have the same entropy."""
    mix = np.unique(classes, return_counts=True)[1] / len(classes)
    return float(np.exp(-mix @ np.log(mix)))
