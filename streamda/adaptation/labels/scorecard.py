"""How the served model compares with the source model, on rows that it has not yet learned from."""

from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.special import betaincinv

from streamda.arrays import Vector
from streamda.model.predictor import softmax
from streamda.model.scores import Answers

LABELLED_ROWS = 256  # The accuracies rest on so many of the latest labels.
AGREEMENT_ROWS = 128  # The agreement rests on about so many of the latest rows.
TAIL = 0.05  # The accuracy lies beyond one end of its interval with this chance.
LEAN = 0.1  # A mean rank this far from a half, beyond chance, shows a biased choice of rows.


class Score(Struct, frozen=True, array_like=True):
    """A label, and the answers from before it was learned from, as the numbers of outputs."""

    label: int
    served: int
    source: int
    rank: float | None  # its confidence's rank in the traffic, 0 to 1; None if drawn at random


class Scorecard(Struct):
    """Scores rows that were drawn at random, by a review or by the sender.

    A sender may pick the doubtful rows or the errors instead. That shows in how their confidence
    ranks in the traffic, and its labels are then left out.
    """

    agreement: float | None = None
    labelled_rows: int = 0
    scores: dict[int, Score] = {}  # by digest, oldest first
    confidences: Vector = np.zeros(0, np.float32)  # those of the last block's answers

    def compare(self, served: Answers, source: Answers) -> None:
        rows = len(served.outputs)
        now = int(np.count_nonzero(served.outputs == source.outputs)) / rows
        before = now if self.agreement is None else self.agreement
        weight = rows / (rows + AGREEMENT_ROWS)
        self.agreement = before + weight * (now - before)
        self.confidences = served.confidence

    def score(
        self, digest: int, label: int, served: Vector, source: Vector, *, drawn: bool
    ) -> None:
        order = np.sign(softmax(served).max() - self.confidences)
        rank = None if drawn else 0.5 + float(order.sum()) / (2 * len(order) + 2)
        self.scores[digest] = Score(label, int(served.argmax()), int(source.argmax()), rank)
        if len(self.scores) > LABELLED_ROWS:
            del self.scores[next(iter(self.scores))]

    def amend(self, digest: int, label: int | None) -> None:
        """Correct or withdraw a label. Its answers remain those from before it was known."""
        if label is None:
            self.scores.pop(digest, None)
        elif digest in self.scores:
            self.scores[digest] = replace(self.scores[digest], label=label)

    def figures(self, classes: list[Any], *, source_answers: bool) -> dict[str, Any]:
        """The accuracies in a `Status`. The interval is Clopper and Pearson's.

        If `source_answers`, the adapted model is only observed, and `accuracy` is not its own.
        `classes` names each output, and outputs that were merged count as one.
        """
        accuracy = low = high = source = adapted = None
        if scores := self._random_scores():
            names = [*classes, None]  # A label of −1 has a class that the model lacks.
            adapted_right = sum(names[each.served] == names[each.label] for each in scores)
            source_right = sum(names[each.source] == names[each.label] for each in scores)
            right = source_right if source_answers else adapted_right
            wrong, accuracy = len(scores) - right, right / len(scores)
            low = float(betaincinv(right, wrong + 1, TAIL)) if right else 0.0
            high = float(betaincinv(right + 1, wrong, 1 - TAIL)) if wrong else 1.0
            source, adapted = source_right / len(scores), adapted_right / len(scores)
        return {
            "agreement": self.agreement,
            "labelled_rows": self.labelled_rows,
            "accuracy": accuracy,
            "accuracy_low": low,
            "accuracy_high": high,
            "frozen_accuracy": source,
            "adapted_accuracy": adapted,
        }

    def _random_scores(self) -> list[Score]:
        scores = list(self.scores.values())
        if sent := [(x.rank, x.served != x.label) for x in scores if x.rank is not None]:
            rank, errors = np.mean(sent, axis=0)
            # Chance may explain two standard errors, unless the labels mostly overrule doubtful
            # answers. People correct errors far more often than they sample.
            chance = 0 if errors > 0.5 > rank else 2 / np.sqrt(12 * len(sent))
            if abs(rank - 0.5) > LEAN + chance:
                return [each for each in scores if each.rank is None]
        return scores

    def copy(self) -> "Scorecard":
        return replace(self, scores=dict(self.scores))
