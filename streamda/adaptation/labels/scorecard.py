"""Compares the served model with the source model, on rows that it has not yet learned from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from scipy.special import betaincinv

from streamda.arrays import Vector
from streamda.inputs import Label
from streamda.model.predictor import Predictor
from streamda.model.scores import Answers
from streamda.records.entries import KeptRow

LABELLED_ROWS = 256  # The accuracies rest on this many of the latest labels.
AGREEMENT_ROWS = 128  # The agreement rests on about this many of the latest rows.
TAIL = 0.05  # The accuracy lies beyond one end of its interval with this chance.
LEAN = 0.1  # A mean rank this far from a half, beyond chance, shows a biased choice of rows.


class Score(Struct, frozen=True, array_like=True):
    """A label, and the answers from before it was learned from, as the numbers of outputs."""

    label: int
    served: int
    source: int
    rank: float | None  # its confidence's rank in the traffic, 0 to 1; None if a review drew it


class Scorecard(Struct):
    """Scores the rows that were drawn at random, by a review or by the sender."""

    agreement: float | None = None
    labelled_rows: int = 0
    scores: dict[int, Score] = {}  # by digest, oldest first
    confidences: Vector = np.zeros(0, np.float32)  # those of the last block's answers

    def compare(self, served: Answers, source: Answers) -> None:
        rows = len(served.outputs)
        now = int(np.count_nonzero(served.outputs == source.outputs)) / rows
        before = now if self.agreement is None else self.agreement
        self.agreement = before + rows / (rows + AGREEMENT_ROWS) * (now - before)
        self.confidences = served.confidence

    def score(self, row: KeptRow, label: int, served: Predictor, source: Predictor) -> None:
        ours, theirs = (each.probabilities(row.values[None]) for each in (served, source))
        order = np.sign(ours.max() - self.confidences)
        rank = None if row.origin == "drawn" else 0.5 + float(order.sum()) / (2 * len(order) + 2)
        self.scores[row.digest] = Score(label, int(ours.argmax()), int(theirs.argmax()), rank)
        if len(self.scores) > LABELLED_ROWS:
            del self.scores[next(iter(self.scores))]


def accuracies(scores: list[Score], classes: Sequence[Label], *, observed: bool) -> dict[str, Any]:
    """Return the accuracies in a `Status`, with Clopper and Pearson's interval.

    `classes` names each output, so outputs that were merged count as one. If the adapted model is
    only `observed`, `accuracy` is the source model's.
    """
    if _sender_is_biased(scores):
        scores = [each for each in scores if each.rank is None]
    if not scores:
        return {}
    names = [*classes, None]  # A label of −1 has a class that the model lacks.
    adapted = sum(names[each.served] == names[each.label] for each in scores)
    source = sum(names[each.source] == names[each.label] for each in scores)
    right = source if observed else adapted
    wrong = len(scores) - right
    return {
        "accuracy": right / len(scores),
        "accuracy_low": float(betaincinv(right, wrong + 1, TAIL)) if right else 0.0,
        "accuracy_high": float(betaincinv(right + 1, wrong, 1 - TAIL)) if wrong else 1.0,
        "frozen_accuracy": source / len(scores),
        "adapted_accuracy": adapted / len(scores),
    }


def _sender_is_biased(scores: list[Score]) -> bool:
    """Return whether the ranks show that the sender labels its doubtful rows or its errors."""
    if not (sent := [(x.rank, x.served != x.label) for x in scores if x.rank is not None]):
        return False
    rank, errors = np.mean(sent, axis=0)
    # Chance may explain two standard errors, unless the labels mostly overrule doubtful answers.
    # People correct errors far more often than they sample.
    chance = 0 if errors > 0.5 > rank else 2 / np.sqrt(12 * len(sent))
    return bool(abs(rank - 0.5) > LEAN + chance)
