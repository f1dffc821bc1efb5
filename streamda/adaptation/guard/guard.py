"""The guard, which decides how far a candidate may change answers, whatever method proposed it.

A candidate can lose no more accuracy than the share of answers that it changes. So it gets an
allowance of changed answers, and its logits are blended in as far as that allowance permits.
"""

from collections.abc import Callable

import numpy as np

from streamda.adaptation.evidence import Evidence
from streamda.adaptation.guard.verdict import Cause, Verdict
from streamda.arrays import Indices, Mask, Matrix

STEPS = 10  # the number of blending weights that are tried
FULL_ALLOWANCE = 0.1  # Below this allowance, a candidate's largest weight shrinks in proportion.
LATEST_ROWS = 32
RARE_ROWS = 5  # added to each class's count, so that a stray answer does not weigh as a class


def furthest(
    rival: Matrix,
    candidate: Matrix,
    check: Callable[[Indices], Verdict],
    most: float = 1.0,
    steps: int = STEPS,
) -> Verdict:
    """Return the verdict on the largest blend that passes, or on the smallest if none does."""
    for step in range(steps, 0, -1):
        share = most * step / steps
        verdict = check((rival + share * (candidate - rival)).argmax(1))
        if verdict.passes:
            return verdict._replace(share=share)
    return verdict


def within(allowed: float, changed: Mask, before: Indices) -> Verdict:
    """Judge whether these changes to the answers `before`, oldest first, keep to an allowance."""
    for cause, share in changed_shares(changed, before).items():
        if share > allowed:
            return Verdict(cause, share, allowed)
    return Verdict(Cause.WITHIN_ALLOWANCE, float(changed.mean()), allowed)


def changed_shares(changed: Mask, before: Indices) -> dict[Cause, float]:
    """Return the share of changed answers overall, in an average class, and in the latest rows."""
    weights = 1 / (np.bincount(before) + RARE_ROWS)[before]
    return {
        Cause.TOO_MANY: float(changed.mean()),
        Cause.TOO_MANY_OF_A_CLASS: float(weights @ changed / weights.sum()),
        Cause.TOO_MANY_LATELY: least_plausible(changed[-LATEST_ROWS:]),
    }


def least_plausible(changed: Mask) -> float:
    """Return a cautious lower bound on the true rate of changed answers, from these few rows."""
    share = (np.count_nonzero(changed) - len(changed) ** 0.5) / max(len(changed), 1)
    return float(max(share / 2, 2 * share - 1))


def on_labels(labels: Indices, answers: Indices, before: Indices) -> Verdict | None:
    """Run a sign test on the labels. Returns None unless a side leads by a standard deviation."""
    right, right_before = ((each == labels)[labels >= 0] for each in (answers, before))
    lead = int(right.sum() - right_before.sum())
    if lead**2 <= np.count_nonzero(right != right_before):
        return None
    cause = Cause.BETTER_ON_LABELS if lead > 0 else Cause.WORSE_ON_LABELS
    return Verdict(cause, float(right.mean()), float(right_before.mean()))


def judge(evidence: Evidence, logits: Matrix, allowed: float) -> Verdict:
    """Judge a candidate that may change the `allowed` share of the source model's answers."""
    before, steps = evidence.source_answers, most_steps(allowed)

    def check(answers: Indices) -> Verdict:
        return within(allowed, answers != before, before)

    return furthest(evidence.source_logits, logits, check, steps / STEPS, steps)


def most_steps(allowed: float) -> int:
    """Return the largest blending weight, in steps, for a candidate with this allowance.

    A candidate that has changed few answers so far may still ruin a class that comes later.
    """
    return int(np.clip(np.ceil(STEPS * allowed / FULL_ALLOWANCE), 1, STEPS))
