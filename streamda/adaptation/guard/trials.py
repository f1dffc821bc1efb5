"""Judges a tuned network before it may serve, and again at each refresh while it serves."""

import numpy as np
from msgspec import Struct

from streamda.adaptation.evidence import Evidence
from streamda.adaptation.guard.guard import changed_shares, furthest, on_labels, within
from streamda.adaptation.guard.labelled import EACH_WITNESS
from streamda.adaptation.guard.verdict import Cause, Verdict
from streamda.arrays import Indices, Matrix
from streamda.model.bar import FALSE_UNKNOWN
from streamda.model.predictor import Network, Predictor

SHADOW_ROWS = 32  # the number of unseen rows that a network's first verdict waits for
MOST_SHARE = 0.25  # A network gets at most this share of the logits.
MARGIN = 0.02  # the relative gain in consistency that promotes a network; such a loss retires it


class Trial(Struct):
    network: Network
    unseen: int = 0  # rows learned since it was offered
    share: float = 0.0

    def judge(self, evidence: Evidence, raw: Matrix, rival: Predictor, allowed: float) -> Verdict:
        """Judge the network on the evidence's raw rows, against the model without it."""
        theirs, its = rival.logits(raw), self.network.logits(raw)
        if not np.abs(its).max() <= 1e3 * (np.abs(theirs).max() + 1):
            return Verdict(Cause.OUT_OF_RANGE)
        before, source = theirs.argmax(1), evidence.source_answers
        classes, inconsistent = evidence.source_logits.shape[1], evidence.disagreement(before)
        # Labels may have let the rival exceed the allowance. The network is not blamed for that.
        used = max(changed_shares((before != source) & (before < classes), source).values())
        new = np.where(np.arange(len(raw)) >= len(raw) - self.unseen, evidence.labels, -1)

        def bounded(passed: Verdict, answers: Indices, earned: float) -> Verdict:
            named = np.where(answers < classes, answers, source)
            verdict = within(max(allowed, used + earned), named != source, source)
            return passed if verdict.passes else verdict

        def check(answers: Indices) -> Verdict:
            """Judge by labels if they decide, and otherwise by consistency among similar rows."""
            if on_new := on_labels(new, answers, before):
                lead = int(np.sum(answers == new) - np.sum(before == new))
                return bounded(on_new, answers, EACH_WITNESS * lead) if on_new.passes else on_new
            right = [float(np.mean(each == evidence.labels)) for each in (answers, before)]
            if right[0] < right[1]:
                return Verdict(Cause.WORSE_ON_LABELS, *np.divide(right, evidence.labelled.mean()))
            # Consistency is the same whether all of a new class is called known or unknown.
            moved = float(np.mean((answers == classes) != (before == classes)))
            if moved > (movable := min(FALSE_UNKNOWN, float(np.mean(before == classes)) / 4)):
                return Verdict(Cause.MOVES_UNKNOWN, moved, movable)
            if inconsistent > 0.5:
                return Verdict(Cause.NEEDS_LABELS, inconsistent)
            now = evidence.disagreement(answers)
            if now >= inconsistent * (1 + (MARGIN if self.share else -MARGIN)):
                return Verdict(Cause.NO_MORE_CONSISTENT, now, inconsistent)
            passed = Verdict(Cause.MORE_CONSISTENT, now, inconsistent)
            return bounded(passed, answers, MARGIN * bool(self.share))

        # In finer steps, a useless network would always pass at a share that changes nothing.
        return furthest(theirs, its, check, MOST_SHARE, steps=2)
