"""The open setting's output "unknown", which wins where no class stands out.

On a camera that has moved, all classes stand out less, and the source's bar refuses many known
rows. So each refresh sets the bar from the camera's own rows. It never calls more of them unknown
than the source's bar does.
"""

import numpy as np

from streamda.adaptation.evidence import Evidence
from streamda.adaptation.gate import FEWEST_ROWS
from streamda.adaptation.methods.method import Candidate
from streamda.arrays import Indices, Mask, Vector
from streamda.model.affine import Affine
from streamda.model.bar import Bar
from streamda.model.scores import contrasts, top_logits
from streamda.model.source import SourceModel

# On a camera that has moved, "unknown" may take the place of this share of right answers. Where
# there are signs of new classes, it may take a share for each class of the source, if that is more.
DISPLACED, DISPLACED_A_CLASS = 0.06, 0.016
EXPECTED = 0.6  # At most this part of the rows that the method calls unknown must stay unknown.
CONVINCING = 0.45  # A sign of new classes counts in full from this share on.


def with_bar(classes: Affine, bar: float) -> Affine:
    """Adds an output with a constant logit, which wins where no class stands out by as much."""
    weights = np.pad(contrasts(classes.weights), ((0, 0), (0, 1)))
    return Affine(weights, np.append(contrasts(classes.bias), np.float32(bar)))


def with_unknown(
    source: SourceModel, evidence: Evidence, candidate: Candidate, classes: Affine
) -> Affine:
    """Adds "unknown" to `classes`, which is as much of the candidate as the guard let through."""
    rows, proposed = evidence.rows, candidate.classes.logits(evidence.rows)
    unknown = candidate.unknown or Affine(
        np.zeros((source.width, 1), np.float32),
        np.array([source.bar.moved_to(proposed)], np.float32),
    )
    # Where classes come in runs, the rows that the method doubts may be the next known class.
    direction = (1 - evidence.runs) * unknown.weights[:, 0] / 2
    logits = classes.logits(rows)
    tops = top_logits(logits)
    leads = tops - rows @ direction

    refused = top_logits(evidence.source_logits) < source.bar.unknown
    share = float(refused.mean())
    if _has_moved(source, evidence, ~refused):
        trust = _trust(evidence, refused, proposed.argmax(1))
        budget = max(DISPLACED, DISPLACED_A_CLASS * len(source.classes) * trust)
        budget *= 1 - evidence.runs / 2
        expected = float(np.mean(top_logits(proposed) < unknown.logits(rows)[:, 0]))
        affordable = _affordable(evidence, logits.argmax(1), leads, budget)
        share = min(share, max(affordable, EXPECTED * trust * expected))
    # A bar that rests on few rows is lowered, since later rows will reach below them.
    caution = 0.3 * np.median(tops) / (1 + share * len(rows) / 4)
    model = with_bar(classes, np.quantile(leads, share) - caution)
    model.weights[:, -1] = direction
    return model


def _has_moved(source: SourceModel, evidence: Evidence, passed: Mask) -> bool:
    """Return whether the rows that pass the source's bar barely do, or lie far from their class."""
    if passed.sum() < FEWEST_ROWS:
        return True
    if (
        Bar.of(evidence.source_logits[passed]).typical
        < (source.bar.unknown + source.bar.typical) / 2
    ):
        return True
    members = np.arange(len(source.classes))[:, None] == evidence.source_answers[passed]
    counts = members.sum(1, keepdims=True, dtype=np.float32)
    misses = members @ evidence.rows[passed] - counts * source.class_means
    # Each class's squared miss is about the variance within a class, if it is only chance.
    excess = np.sum(misses**2 / counts.clip(1)) / source.reference.class_variance
    excess -= np.count_nonzero(counts)
    return bool(excess > 0.05 * passed.sum())


def _trust(evidence: Evidence, refused: Mask, answers: Indices) -> float:
    """Return how much the rows that the source's bar refuses look like new classes, from 0 to 1.

    A new class is a group of look-alike rows beside many rows that pass. A camera that has moved
    has most of its rows refused, or scattered ones.
    """
    agreeing = (evidence.links * (answers[:, None] == answers)).sum(1)
    grouped = (agreeing[refused].sum() + agreeing.mean()) / (refused.sum() + 1)
    signs = np.array([grouped, 1 - refused.mean()])
    return float(np.minimum(signs / CONVINCING, 1).prod() ** 2)


def _affordable(evidence: Evidence, answers: Indices, leads: Vector, budget: float) -> float:
    """Return the share of rows that may become unknown, at a cost of `budget` right answers.

    The votes of the nearest source rows stand in for the chance that an answer is right.
    """
    right = np.maximum(*evidence.votes)[np.arange(len(answers)), answers]
    return float(np.mean(right[np.argsort(leads)].cumsum() <= budget * len(answers)))
