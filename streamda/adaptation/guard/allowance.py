"""How many of the source model's answers a candidate that has seen no label may change."""

import numpy as np

from streamda.adaptation.calibration import Figures, weighed
from streamda.adaptation.evidence import Evidence
from streamda.arrays import Indices
from streamda.model.scores import contrasts, effective_classes

EACH_DIRECTION = 0.012  # is earned at least, for each direction in which a stream's rows vary
# The hard limit: how many answers may change for each disputed one, without backing and at the
# most, and for each change that the nearest source rows back.
UNBACKED, MOST, BACKED = 0.2, 2.0, 15.0
NARROW = 0.05  # and the share that may change if the rows vary in one direction alone
INTACT = 0.1  # classes with a smaller misfit lie as the source's do
FLOOR = 0.02  # is added to a share before its logarithm is taken, so that 0 is not an extreme


def allowance(
    evidence: Evidence, answers: Indices, confidence: float | None, coefficients: Figures
) -> float:
    """The share that may change, given the candidate's answers and its guess at its accuracy."""
    if undoes_an_offset(evidence, answers):
        return 1.0
    figures = allowance_figures(evidence, answers, confidence)
    return min(earned(figures, coefficients), hard_limit(evidence, answers))


def earned(figures: Figures, coefficients: Figures) -> float:
    fitted, directions = np.exp([weighed(coefficients, figures), figures["directions"]])
    return float(max(fitted, EACH_DIRECTION * directions))


def undoes_an_offset(evidence: Evidence, answers: Indices) -> bool:
    """Whether these answers find the source's classes whole, where its own answers do not."""
    before, after = (_misfit(evidence, each) for each in (evidence.source_answers, answers))
    return before > FLOOR and after < min(INTACT, before / 3)


def hard_limit(evidence: Evidence, answers: Indices) -> float:
    """What no trained weight and no method's opinion of itself can widen.

    Changes must be in proportion to the source model's answers that are disputed, and most of them
    need the backing of the nearest source rows. Rows that vary in very few directions form a few
    large groups, and one group that is moved to a wrong class would cost a great deal.
    """
    disputed, backed = _disputed(evidence), max(*_backing(evidence, answers), 0)
    narrow = NARROW * evidence.effective_dims**2
    return min(UNBACKED * disputed + BACKED * backed, MOST * disputed, narrow, 1.0)


def allowance_figures(evidence: Evidence, answers: Indices, confidence: float | None) -> Figures:
    """The signs that a candidate's changes are safe.

    Adapting goes wrong by moving a whole group of look-alike rows to a wrong class. Such a group is
    a small part of a stream that has many classes, or whose rows vary in many directions. A right
    candidate gives look-alike rows the same answer, and finds classes that lie as the source's do.
    """
    before, backing = evidence.source_answers, _backing(evidence, answers)
    disagreements = [evidence.disagreement(each) + FLOOR for each in (before, answers)]
    sizes = {
        "rows": len(answers),
        "directions": evidence.effective_dims,
        "rival_classes": len(evidence.reference.bias) - 1,
        "classes_found": effective_classes(answers),
        # This has a limit, or giving every row one class would earn the most.
        "consistency": min(disagreements[0] / disagreements[1], 2),
        "disputed": _disputed(evidence) + FLOOR,
        "backing": max(*backing, 0) + FLOOR,
        "misfit_before": _misfit(evidence, before) + FLOOR,
        "misfit_after": _misfit(evidence, answers) + FLOOR,
    }
    return {name: float(np.log(size)) for name, size in sizes.items()} | {
        "backing_without_offset": backing[1],
        "likeness_to_source": float(evidence.class_cosines.max(1).mean()),
        "confidence": max(evidence.support(answers)) if confidence is None else confidence,
    }


def _disputed(evidence: Evidence) -> float:
    """The share of the source model's answers that look-alike rows or source rows dispute."""
    before = evidence.source_answers
    return max(evidence.disagreement(before), 1 - evidence.support(before)[0])


def _backing(evidence: Evidence, answers: Indices) -> list[float]:
    """How much more of the nearest source rows' votes these answers get than the source model's."""
    pairs = zip(evidence.support(answers), evidence.support(evidence.source_answers), strict=True)
    return [after - before for after, before in pairs]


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
    return min(float(error / size), 2.0) if size > 0 else 1.0
