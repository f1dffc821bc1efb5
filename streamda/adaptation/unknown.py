"""The open setting's output "unknown", which wins where no class passes a threshold, the bar.

On a camera that is unlike the source, all logits shrink, and the source's bar rejects many rows of
known classes. So each refresh sets the bar from the camera's own rows. The new bar never rejects
more of them than the source's does.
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

# The share of right answers that "unknown" may replace on a camera that is unlike the source.
# With signs of new classes, it is the second share times the number of classes, if that is more.
DISPLACED, DISPLACED_A_CLASS = 0.06, 0.016
EXPECTED = 0.6  # Up to this share of the rows that the method calls unknown stay unknown.
CONVINCING = 0.45  # the value at which each sign of new classes in `_trust` counts in full


def with_bar(classes: Affine, bar: float) -> Affine:
    """Add an output with the constant logit `bar`, which wins if all centred logits are lower."""
    weights = np.pad(contrasts(classes.weights), ((0, 0), (0, 1)))
    return Affine(weights, np.append(contrasts(classes.bias), np.float32(bar)))


def with_unknown(
    source: SourceModel, evidence: Evidence, candidate: Candidate, classes: Affine
) -> Affine:
    """Add the output "unknown" to `classes`, the blend of the candidate that the guard allowed."""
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
    # A bar that is estimated from few rows is lowered, since later rows will score below them.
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
    # By chance alone, each class adds about one within-class variance to this sum.
    excess = np.sum(misses**2 / counts.clip(1)) / source.reference.class_variance
    excess -= np.count_nonzero(counts)
    return bool(excess > 0.05 * passed.sum())


def _trust(evidence: Evidence, refused: Mask, answers: Indices) -> float:
    """Return how much the rows that the source's bar rejects look like new classes, from 0 to 1.

    A new class shows as a cluster of rejected rows beside many accepted ones. On a camera that has
    only shifted, most rows are rejected, or the rejected rows are scattered.
    """
    agreeing = (evidence.links * (answers[:, None] == answers)).sum(1)
    grouped = (agreeing[refused].sum() + agreeing.mean()) / (refused.sum() + 1)
    signs = np.array([grouped, 1 - refused.mean()])
    return float(np.minimum(signs / CONVINCING, 1).prod() ** 2)


def _affordable(evidence: Evidence, answers: Indices, leads: Vector, budget: float) -> float:
    """Return the share of rows that may become unknown, at a cost of `budget` right answers.

    The votes of the nearest source rows estimate the chance that an answer is right.
    """
    right = np.maximum(*evidence.votes)[np.arange(len(answers)), answers]
    return float(np.mean(right[np.argsort(leads)].cumsum() <= budget * len(answers)))
