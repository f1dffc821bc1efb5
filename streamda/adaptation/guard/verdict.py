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
    leeway: float = 0.1  # beyond the share that it was seen to change, when it is watched later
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
    allowance: float = 0.0  # the share of answers that it may change; a refused one changes none
    changed: float = 0.0  # the share that it does change


def judge(
    source: SourceModel, logits: Matrix, window: Window, parameters: VerdictParameters
) -> Verdict:
    if not parameters.enabled:
        return Verdict(1.0, "was not judged", 1.0)
    unadapted = source.logits(window.batch.rows)
    answers = unadapted.argmax(1)
    allowance = _allowance(source, logits, unadapted, window, parameters)
    for influence in np.linspace(1, 0, parameters.steps, endpoint=False).tolist():
        overruled = (unadapted + influence * (logits - unadapted)).argmax(1) != answers
        if at_stake(overruled, answers, parameters) <= allowance:
            break
    else:
        return Verdict(0.0, _too_many(overruled, answers, allowance, parameters))
    if overdrawn(new := overruled[-window.unseen :], allowance, parameters):
        return Verdict(0.0, _against("would change", new.mean(), "new answers", allowance))
    reason = _against("changes", overruled.mean(), "answers", allowance)
    influence *= min(len(logits) / parameters.full_evidence, 1)
    return Verdict(influence, reason, allowance, float(overruled.mean()))


def overdrawn(overruled: Mask, allowance: float, parameters: VerdictParameters) -> bool:
    """Whether a block overrules the source model far more often than allowed, beyond chance."""
    share = np.count_nonzero(overruled) / len(overruled)
    limit = min(parameters.overdraft * allowance, (1 + allowance) / 2)
    return bool(share > limit + len(overruled) ** -0.5)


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


def _too_many(
    overruled: Mask, answers: Indices, allowance: float, parameters: VerdictParameters
) -> str:
    """Names the figure that exceeds the allowance, of the two that `at_stake` looks at."""
    if overruled.mean() > allowance:
        return _against("would change", overruled.mean(), "answers", allowance)
    share = at_stake(overruled, answers, parameters)
    return _against("would change", share, "an average class's answers", allowance)


def _against(verb: str, share: float, of_what: str, allowance: float) -> str:
    """Both shares get as many decimals as it takes to tell them apart."""
    digits = next((n for n in range(3) if f"{share:.{n}%}" != f"{allowance:.{n}%}"), 0)
    return (
        f"{verb} {share:.{digits}%} of {of_what}, where the evidence allows {allowance:.{digits}%}"
    )
