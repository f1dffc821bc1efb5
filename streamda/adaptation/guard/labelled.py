"""The guard's verdict on a candidate that was fitted to labels."""

import numpy as np

from streamda.adaptation.evidence import Evidence
from streamda.adaptation.guard.allowance import FULL_ROWS
from streamda.adaptation.guard.guard import furthest, on_labels, within
from streamda.adaptation.guard.verdict import Verdict, of_labels
from streamda.arrays import Indices, Matrix
from streamda.model.predictor import softmax
from streamda.monitoring.feed.repeats import squared_distances

EACH_LABEL = 0.004  # what each label from the second to the sixth adds to the allowance
EACH_WITNESS = 0.04  # what each label that could show harm adds, from the third such label on
# This share of answers may change without a gain on labels, given FULL_ROWS rows in random order.
UNPROVEN = 0.15


def judge_labelled(
    evidence: Evidence, rival: Matrix, logits: Matrix, held_out: Matrix, asked: float
) -> tuple[Verdict, str]:
    """Judge how far a candidate may move from a rival that has seen no label, and say why.

    `held_out` has each labelled row's logits from a fit without that label. `asked` is the share
    of the labels that answer a review, and so were not picked for being errors.
    """
    before, labels = rival.argmax(1), evidence.labels[evidence.labelled]
    earned, proven = _allowance(rival, evidence.labels, asked), _labels_of_copies(evidence)
    unmended = before[evidence.labelled]
    unproven = UNPROVEN * (1 - evidence.runs) * (len(before) >= FULL_ROWS)

    def check(both: Indices) -> Verdict:
        answers, unseen = np.split(both, [len(before)])
        if (tested := on_labels(labels, unseen, unmended)) and not tested.passes:
            return tested
        # Changes stay in proportion to the gain that held-out labels show.
        gain = max(float(np.mean(unseen == labels) - np.mean(unmended == labels)), 0)
        allowed = min(earned, EACH_WITNESS + 2 * gain + unproven)
        return within(allowed, (answers != before) & (answers != proven), before)

    most = max(1 - 1.4 * evidence.exposure, 1 / 4)
    rivals, candidates = np.r_[rival, rival[evidence.labelled]], np.r_[logits, held_out]
    verdict = furthest(rivals, candidates, check, most)
    both = (rivals + verdict.share * (candidates - rivals)).argmax(1)
    answers, unseen = np.split(both, [len(before)])
    right = (int(np.sum(each == labels)) for each in (unseen, unmended))
    return verdict, of_labels(verdict, len(labels), float(np.mean(answers != before)), *right)


def _allowance(logits: Matrix, labels: Indices, asked: float) -> float:
    """Return the share of answers that these labels allow to change.

    Most of it comes from witnesses: labels that confirm an answer, or were not picked as errors.
    Picked errors mostly have low confidence, so corrections count only if enough have a high one.
    """
    confidence, count = softmax(logits).max(1), int(np.sum(labels >= 0))
    sure = (confidence >= np.median(confidence))[labels >= 0]
    confirming = int(np.sum(logits.argmax(1) == labels))
    witnesses = max(confirming, asked * count, sure.sum() - (~sure).sum() / 2)
    return min(EACH_LABEL * min(count - 1, 5) + EACH_WITNESS * max(witnesses - 2, 0), 1.0)


def _labels_of_copies(evidence: Evidence) -> Indices:
    """Return for each row the label of a row that shows the same picture, or −1.

    An answer that changes to that label is known to be right, so it costs no allowance.
    """
    apart = squared_distances(evidence.centred, evidence.centred[evidence.labelled])
    nearest = evidence.labels[evidence.labelled][apart.argmin(1)]
    reach = max(0.8 * evidence.reference.nearest_distance, evidence.reference.copy_distance)
    return np.where(apart.min(1) <= reach, nearest, -1)
