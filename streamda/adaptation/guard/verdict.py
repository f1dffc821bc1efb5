"""How far a candidate may be trusted, judged without labels.

A candidate can lose no more accuracy than the share of rows on which it overrules the source
model. So it gets an allowance of such rows, which is large only if the source model visibly errs
(it gives near neighbours different classes), and if the candidate's classes lie as the source's
do. Confidence plays no part: fitting raises it whether or not it helps.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamda.adaptation.alignment.neighbours import Neighbours
from streamda.adaptation.alignment.offset import OffsetParameters, beyond_any_mix, misfit, sharpen
from streamda.adaptation.blocks import Batch
from streamda.arrays import Indices, Mask, Matrix
from streamda.model.predictor import softmax
from streamda.model.reference import reference
from streamda.model.source import SourceModel


@dataclass(frozen=True)
class VerdictParameters:
    enabled: bool = True  # it adds nothing to mean accuracy: it is there for the worst stream
    full_evidence: int = 64  # rows behind a candidate before it may have its full say
    collapse: float = 0.6  # of the variety of classes that the source model sees
    harmless: float = 0.01  # a share of changed answers that is not worth a fallback
    shapeless: float = 0.8  # a misfit beyond which the candidate's classes are not the source's
    generosity: float = 0.75  # the allowance is this times the source's discord over the misfit,
    extra_discord: float = 0.02  # with this added to the discord
    least_misfit: float = 0.4  # and the misfit taken as at least this
    overdraft: float = 2.0  # times its allowance, at which a candidate is refused
    shape: OffsetParameters = OffsetParameters()


class Window(NamedTuple):
    """Standardised rows to judge on. The last `unseen` of them are new to the candidate."""

    batch: Batch
    unseen: int
    neighbours: Neighbours


class Verdict(NamedTuple):
    influence: float  # the candidate's share of the logits; 0 for a refusal
    reason: str  # a sentence that lacks its subject, the candidate
    allowance: float = 1.0


def judge(
    source: SourceModel, logits: Matrix, window: Window, parameters: VerdictParameters
) -> Verdict:
    """The verdict on a candidate that gives these logits for the window's rows."""
    if not parameters.enabled:
        return Verdict(1.0, "was not judged")
    shape, class_logits = parameters.shape, reference(source).class_logits
    source_logits = source.logits(window.batch.rows)
    ours, theirs = logits.argmax(1), source_logits.argmax(1)
    overruled = ours != theirs
    share = float(overruled.mean())

    if _variety(ours) < parameters.collapse * _variety(theirs):
        counts = f"{_variety(ours):.1f} classes where the source model sees {_variety(theirs):.1f}"
        return Verdict(0.0, f"squeezed its answers into {counts}")
    distortion = misfit(softmax(sharpen(logits, shape)), source_logits, class_logits)
    if distortion > parameters.shapeless:
        return Verdict(0.0, "could not be checked, since the camera shows too few known classes")
    # After a proven move the source model may agree with itself only because it has collapsed.
    moved = beyond_any_mix(source_logits, class_logits, shape) > 1 or distortion < shape.rigid / 2
    discord, source_discord = window.neighbours.discord(ours), window.neighbours.discord(theirs)
    if discord > source_discord and share > parameters.harmless and not moved:
        rates = f"{discord:.1%} against {source_discord:.1%}"
        return Verdict(0.0, f"gave look-alike frames different answers more often ({rates})")

    allowance = 1.0
    if distortion > shape.rigid:
        visible_errors = parameters.generosity * (source_discord + parameters.extra_discord)
        allowance = min(visible_errors / max(distortion, parameters.least_misfit), 1)
    supported, latest = f"where the evidence supports {allowance:.0%}", overruled[-window.unseen :]
    if overdrawn(latest, allowance, parameters):
        return Verdict(0.0, f"changed {latest.mean():.0%} of the latest answers, {supported}")
    reason = f"changed {share:.0%} of answers" + f", {supported}" * (allowance < 1)
    if share > parameters.overdraft * allowance:
        return Verdict(0.0, reason)
    evidence = min(len(logits) / parameters.full_evidence, 1)
    return Verdict(min(allowance / (share + 1e-9), 1) * evidence, reason, allowance)


def overdrawn(overruled: Mask, allowance: float, parameters: VerdictParameters) -> bool:
    """Whether a block overrules the source model far more often than allowed, beyond chance."""
    return bool(overruled.mean() > parameters.overdraft * allowance + len(overruled) ** -0.5)


def _variety(classes: Indices) -> float:
    """The number of equally common classes that would have the same entropy."""
    mix = np.unique(classes, return_counts=True)[1] / len(classes)
    return float(np.exp(-mix @ np.log(mix)))
