"""The allowance: the share of answers that a candidate fitted without labels may change."""

import numpy as np

from streamda.adaptation.evidence import Evidence
from streamda.arrays import Indices
from streamda.model.scores import contrasts, effective_classes

FULL_ROWS = 64  # A stream with fewer distinct rows gets a smaller allowance, in proportion.
# The hard limit is UNBACKED times the disputed share of answers, plus BACKED times the gain in the
# source rows' votes. It is never more than MOST times the disputed share.
UNBACKED, BACKED, MOST = 0.2, 15.0, 2.0
INTACT = 0.1  # Classes with a smaller `_misfit` count as arranged like the source's.


def allowance(evidence: Evidence, answers: Indices, unit: float) -> float:
    """Return the share of answers that this candidate may change. `unit` scales its `room`."""
    if undoes_an_offset(evidence, answers):
        return 1.0
    return min(unit * room(evidence, answers), hard_limit(evidence, answers))


def room(evidence: Evidence, answers: Indices) -> float:
    """Return how safe it is to change answers on this stream, on a scale that the calibration sets.

    Adapting goes wrong by moving a whole group of look-alike rows to a wrong class. Such a group is
    a small part of a stream that has many classes, or whose rows vary in many directions. A right
    candidate also gives look-alike rows the same answer more often than the source model does.
    """
    before, after = (evidence.disagreement(x) + 0.02 for x in (evidence.source_answers, answers))
    consistency = min(before / after, 2)  # Uncapped, one class for every row would score best.
    groups = (effective_classes(answers) + 1) * consistency
    return evidence.effective_dims * groups**2 * min(len(answers) / FULL_ROWS, 1)


def hard_limit(evidence: Evidence, answers: Indices) -> float:
    """Return the largest share of answers that may change, whatever the calibration says.

    The limit grows with the share of the source model's answers that similar rows or the nearest
    source rows dispute. Most of it is granted only if those source rows vote for the changes.
    """
    before = evidence.source_answers
    votes, votes_before = evidence.support(answers), evidence.support(before)
    disputed = max(evidence.disagreement(before), 1 - votes_before[0])
    backed = max(*np.subtract(votes, votes_before), 0)
    return float(min(UNBACKED * disputed + BACKED * backed, MOST * disputed, 1))


def undoes_an_offset(evidence: Evidence, answers: Indices) -> bool:
    """Return whether these answers, unlike the source model's, have the source's class geometry.

    That needs over two classes, since two halves of one class can be arranged like two classes.
    """
    if effective_classes(answers) <= 2.2:
        return False
    before, after = (_misfit(evidence, each) for each in (evidence.source_answers, answers))
    return before > INTACT / 5 and after < min(INTACT, before / 3)


def _misfit(evidence: Evidence, answers: Indices) -> float:
    """Return how much the answers' class means differ from the source's, apart from an offset.

    It is 0 for the same arrangement. It is about 1 if the means coincide, as when one class is cut
    in pieces, or if there is only one class.
    """
    own = evidence.reference.class_logits
    present, places, counts = np.unique(answers, return_inverse=True, return_counts=True)
    means = (places == np.arange(len(present))[:, None]) @ evidence.source_logits / counts[:, None]
    mix = counts / len(answers)
    found, expected = (contrasts(each - mix @ each) for each in (means, own[present]))
    error, size = (mix @ np.square(each).sum(1) for each in (found - expected, expected))
    return min(float(error / size), 2.0) if size > 0 else 1.0
