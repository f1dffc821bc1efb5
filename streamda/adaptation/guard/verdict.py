"""How far a candidate may be trusted, judged without labels.

A candidate can lose no more accuracy than the share of rows on which it overrules the source
model. So it gets an allowance of such rows, and as much influence as stays within that. The
allowance is small unless the nearest source rows side with it against the source model, and either
the camera has certainly moved or adapting surely helped in the source's rehearsal. Confidence
plays no part: fitting raises it whether or not it helps.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamda.adaptation.memory.blocks import Batch
from streamda.arrays import Indices, Mask, Matrix
from streamda.model.rehearsal import Rehearsal
from streamda.model.scores import effective_classes
from streamda.model.source import SourceModel
from streamda.model.transfer.offset import ShapeParameters, certain_move, proves_a_move


@dataclass(frozen=True)
class VerdictParameters:
    enabled: bool = True
    full_evidence: int = 64  # rows behind a candidate before it may have its full say
    free: float = 0.06  # the allowance on a camera that has not moved
    telling: float = 0.03  # in the rehearsal: a loss that cancels it, a gain as good as a move
    backing: float = 5.0  # answers that may change for each that the nearest source rows back
    moved: float = 0.2  # a move, as `certain_move` has it, that earns the whole allowance
    varied: float = 0.75  # the share of the classes that a camera must see for the same
    rare_rows: int = 5  # added to each class, so that a stray answer is not taken for a class
    steps: int = 8  # of influence
    overdraft: float = 2.0  # times its allowance on new rows, at which a candidate is refused
    shape: ShapeParameters = ShapeParameters()


class Window(NamedTuple):
    """Standardised rows to judge on. The last `unseen` of them are new to the candidate."""

    batch: Batch
    unseen: int
    corrected: Matrix  # the same rows, without the camera's offset


class Verdict(NamedTuple):
    influence: float  # the candidate's share of the logits; 0 for a refusal
    reason: str  # a sentence that lacks its subject, the candidate
    allowance: float = 1.0


def judge(
    source: SourceModel, logits: Matrix, window: Window, parameters: VerdictParameters
) -> Verdict:
    if not parameters.enabled:
        return Verdict(1.0, "was not judged")
    unadapted = source.logits(window.batch.rows)
    answers = unadapted.argmax(1)
    allowance = _allowance(source, logits, unadapted, window, parameters)
    for influence in np.linspace(1, 0, parameters.steps, endpoint=False).tolist():
        overruled = (unadapted + influence * (logits - unadapted)).argmax(1) != answers
        if at_stake(overruled, answers, parameters) <= allowance:
            break
    else:
        changed = np.mean(logits.argmax(1) != answers)
        return Verdict(0.0, _against(f"would change {changed:.0%} of answers", allowance))
    if overdrawn(new := overruled[-window.unseen :], allowance, parameters):
        return Verdict(0.0, _against(f"would change {new.mean():.0%} of new answers", allowance))
    reason = _against(f"changes {overruled.mean():.0%} of answers", allowance)
    return Verdict(influence * min(len(logits) / parameters.full_evidence, 1), reason, allowance)


def overdrawn(overruled: Mask, allowance: float, parameters: VerdictParameters) -> bool:
    """Whether a block overrules the source model far more often than allowed, beyond chance."""
    share = np.count_nonzero(overruled) / len(overruled)
    return bool(share > parameters.overdraft * allowance + len(overruled) ** -0.5)


def _allowance(
    source: SourceModel,
    logits: Matrix,
    unadapted: Matrix,
    window: Window,
    parameters: VerdictParameters,
) -> float:
    reference = source.reference
    offset = window.batch.rows[0] - window.corrected[0]
    if proves_a_move(unadapted - offset @ source.weights, unadapted, reference, parameters.shape):
        return 1.0
    harmless, helps = _rehearsed(source.rehearsal, parameters)
    moved = min(max(certain_move(window.batch.rows, reference) / parameters.moved, helps), 1)
    earned = parameters.free * harmless
    if moved > 0:
        opinion, rows = reference.second_opinion(window.corrected), np.arange(len(logits))
        ours, theirs = logits.argmax(1), unadapted.argmax(1)
        disputed = float(np.mean(opinion.argmax(1) != theirs))
        backed = max(float(np.mean(opinion[rows, ours] - opinion[rows, theirs])), 0)
        earned += moved * min(disputed, parameters.backing * backed)
    # Each class differs from the source's in its own way, so a few of them say little of a camera.
    varied = min(effective_classes(logits) / len(source.classes) / parameters.varied, 1)
    return min(varied * earned, 1.0)


def _rehearsed(rehearsal: Rehearsal | None, parameters: VerdictParameters) -> tuple[float, float]:
    """How far adapting has shown itself harmless on this source, and how far it surely helps."""
    if rehearsal is None:
        return 0.5, 0.0
    gains = np.array([rehearsal.gain + parameters.telling, rehearsal.gain - 2 * rehearsal.error])
    harmless, helps = (gains / parameters.telling).clip(0, 1).tolist()
    return harmless, helps


def at_stake(overruled: Mask, answers: Indices, parameters: VerdictParameters) -> float:
    """The share of answers that change, or if it is more, the mean share of a class.

    A rare class can vanish in very few answers.
    """
    weights = 1 / (np.bincount(answers) + parameters.rare_rows)[answers]
    return max(float(overruled.mean()), float(np.average(overruled, weights=weights)))


def _against(change: str, allowance: float) -> str:
    return f"{change}, where the evidence allows {allowance:.0%}"
