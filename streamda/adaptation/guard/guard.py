"""The one guard. Whatever proposed a candidate, this decides how far it may change answers.

A candidate can lose no more accuracy than the share of answers that it changes. So it gets an
allowance of such answers, and the largest share of the logits that stays within it. The allowance
is worked out from the answers alone, so no method's own opinion of its candidate can widen it.
"""

from collections.abc import Callable

import numpy as np

from streamda.adaptation.evidence import Evidence
from streamda.adaptation.guard.verdict import Cause, Verdict
from streamda.arrays import Indices, Mask, Matrix
from streamda.model.scores import contrasts, effective_classes

STEPS = 10  # shares of the logits that are tried
INTACT = 0.1  # classes with a smaller misfit lie as the source's do
LATEST_ROWS = 32
RARE_ROWS = 5  # added to each class, so that a stray answer is not taken for a class
UNIT = 5e-4  # the allowance that one class earns in one dimension, with no gain in consistency
FULL_ROWS = 64  # fewer distinct rows earn less, in proportion
# The answers that may change for each doubtful one, without backing and at the most, and for each
# change that the nearest source rows back.
UNBACKED, MOST, BACKED = 0.3, 2.0, 15.0


def furthest(
    rival: Matrix,
    candidate: Matrix,
    check: Callable[[Indices], Verdict],
    most: float = 1.0,
    steps: int = STEPS,
) -> Verdict:
    """The verdict at the largest share of the logits whose answers pass, or else at the least."""
    for step in range(steps, 0, -1):
        share = most * step / steps
        verdict = check((rival + share * (candidate - rival)).argmax(1))
        if verdict.passes:
            return verdict._replace(share=share)
    return verdict


def allowance(evidence: Evidence, answers: Indices) -> float:
    """The share of the source model's answers that a candidate with these answers may change.

    Adapting goes wrong by moving a whole group of look-alike rows to a wrong class. Such a group is
    a small part of a stream that has many classes, or whose rows vary in many ways. And a candidate
    that is right gives look-alike rows the same answer more often than the source model does.

    Whatever that earns, changes must be in proportion to the answers that look-alike rows or the
    nearest source rows cast doubt on, and most need the backing of those source rows.
    """
    before = evidence.source_logits.argmax(1)
    misfit = _misfit(evidence, before)
    if misfit > INTACT and _misfit(evidence, answers) < min(INTACT, misfit / 2):
        return 1.0  # the camera has only an offset, and these answers undo it
    rows, inconsistent = np.arange(len(before)), evidence.disagreement(before)
    # The gain has a limit, or giving every row one class would earn the most.
    consistency = min((inconsistent + 0.02) / (evidence.disagreement(answers) + 0.02), 2)
    earned = UNIT * evidence.effective_dims * (effective_classes(answers) * consistency) ** 2
    earned *= min(len(rows) / FULL_ROWS, 1)

    doubtful = max(inconsistent, 1 - float(evidence.votes[0][rows, before].mean()))
    backing = max(float(np.mean(x[rows, answers] - x[rows, before])) for x in evidence.votes)
    supported = UNBACKED * doubtful + BACKED * max(backing, 0)
    return min(earned, supported, MOST * doubtful, 1.0)


def _misfit(evidence: Evidence, answers: Indices) -> float:
    """How far the classes of these answers are from lying as the source's do, offset aside.

    It is 0 for the same shape, and about 1 if they lie on top of each other, as when one class is
    cut in pieces, or if there is only one.
    """
    own = evidence.reference.class_logits
    present, places, counts = np.unique(answers, return_inverse=True, return_counts=True)
    means = (places == np.arange(len(present))[:, None]) @ evidence.source_logits / counts[:, None]
    mix = counts / len(answers)
    found, expected = (contrasts(each - mix @ each) for each in (means, own[present]))
    error, size = (mix @ np.square(each).sum(1) for each in (found - expected, expected))
    return float(error / size) if len(present) > 1 else 1.0


def within(allowed: float, changed: Mask, before: Indices) -> Verdict:
    """Whether these changes to the answers `before`, oldest first, stay within an allowance."""
    # A rare class can vanish in very few answers, so each class also counts alike.
    weights = 1 / (np.bincount(before) + RARE_ROWS)[before]
    share, latest = float(changed.mean()), changed[-LATEST_ROWS:]
    if share > allowed:
        return Verdict(Cause.TOO_MANY, share, allowed)
    if (of_a_class := float(weights @ changed / weights.sum())) > allowed:
        return Verdict(Cause.TOO_MANY_OF_A_CLASS, of_a_class, allowed)
    if far_beyond(allowed, latest):
        return Verdict(Cause.TOO_MANY_LATELY, float(latest.mean()), allowed)
    return Verdict(Cause.WITHIN_ALLOWANCE, share, allowed)


def far_beyond(expected: float, changed: Mask) -> bool:
    """Whether a few rows' answers change far more often than expected, beyond chance."""
    limit = min(2 * expected, (1 + expected) / 2)
    return bool(np.count_nonzero(changed) > limit * len(changed) + len(changed) ** 0.5)


def on_labels(labels: Indices, answers: Indices, before: Indices) -> Verdict | None:
    """A sign test on the labelled rows. None unless one side leads by a standard deviation."""
    right, right_before = ((each == labels)[labels >= 0] for each in (answers, before))
    lead = int(right.sum() - right_before.sum())
    if lead**2 <= np.count_nonzero(right != right_before):
        return None
    cause = Cause.BETTER_ON_LABELS if lead > 0 else Cause.WORSE_ON_LABELS
    return Verdict(cause, float(right.mean()), float(right_before.mean()))


def judge(evidence: Evidence, logits: Matrix, *, guarded: bool) -> Verdict:
    """The verdict on a candidate that has seen no label. Unless `guarded`, all of it passes."""
    before, answers = evidence.source_logits.argmax(1), logits.argmax(1)
    allowed = allowance(evidence, answers) if guarded else 1.0
    return furthest(evidence.source_logits, logits, lambda x: within(allowed, x != before, before))
