"""How the served model compares with the source model, on rows that it has not yet learned from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.special import betaincinv

from streamda.adaptation.state import Score, ScorecardState
from streamda.arrays import Vector
from streamda.model.predictor import softmax
from streamda.model.scores import Answers


@dataclass(frozen=True)
class ScorecardParameters:
    labelled_rows: int = 256  # behind the accuracies
    agreement_rows: int = 128  # about so many are behind the agreement
    tail: float = 0.05  # the chance that the accuracy lies beyond one end of its interval
    lean: float = 0.1  # of the mean rank from a half, beyond chance, that shows a lopsided choice


class Scorecard:
    """Scores rows that were drawn at random, by a review or by the sender.

    A sender may pick the doubtful rows or the errors instead. That shows in how their confidence
    ranks in the traffic, and its labels are then left out.
    """

    def __init__(self, parameters: ScorecardParameters, state: ScorecardState) -> None:
        self._parameters, self._scores = parameters, dict(state.scores)
        self._confidences = state.confidences
        self.agreement, self.labelled_rows = state.agreement, state.labelled_rows

    def compare(self, served: Answers, source: Answers) -> None:
        rows = len(served.outputs)
        now = int(np.count_nonzero(served.outputs == source.outputs)) / rows
        before = now if self.agreement is None else self.agreement
        weight = rows / (rows + self._parameters.agreement_rows)
        self.agreement = before + weight * (now - before)
        self._confidences = served.confidence

    def score(
        self, digest: int, label: int, served: Vector, source: Vector, *, drawn: bool
    ) -> None:
        order = np.sign(softmax(served).max() - self._confidences)
        rank = None if drawn else 0.5 + float(order.sum()) / (2 * len(order) + 2)
        self._scores[digest] = Score(label, int(served.argmax()), int(source.argmax()), rank)
        if len(self._scores) > self._parameters.labelled_rows:
            del self._scores[next(iter(self._scores))]

    def amend(self, digest: int, label: int | None) -> None:
        """A label was corrected or withdrawn. The answers stay those from before it was known."""
        if label is None:
            self._scores.pop(digest, None)
        elif digest in self._scores:
            self._scores[digest] = replace(self._scores[digest], label=label)

    def figures(self, *, source_answers: bool) -> dict[str, Any]:
        """Its fields of a `Status`. The interval is Clopper and Pearson's.

        If `source_answers`, the adapted model is only observed, and `accuracy` is not its own.
        """
        accuracy = low = high = source = adapted = None
        if scores := self._random_scores():
            adapted_right = sum(each.served == each.label for each in scores)
            source_right = sum(each.source == each.label for each in scores)
            right, tail = source_right if source_answers else adapted_right, self._parameters.tail
            wrong, accuracy = len(scores) - right, right / len(scores)
            low = float(betaincinv(right, wrong + 1, tail)) if right else 0.0
            high = float(betaincinv(right + 1, wrong, 1 - tail)) if wrong else 1.0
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
        scores = list(self._scores.values())
        if sent := [(x.rank, x.served != x.label) for x in scores if x.rank is not None]:
            rank, errors = np.mean(sent, axis=0)
            # Two standard errors of a mean of even ranks. Labels that mostly overrule doubtful
            # answers get no such benefit: people correct errors far more often than they sample.
            chance = 0 if errors > 0.5 > rank else 2 / np.sqrt(12 * len(sent))
            if abs(rank - 0.5) > self._parameters.lean + chance:
                return [each for each in scores if each.rank is None]
        return scores

    def state(self) -> ScorecardState:
        scores = dict(self._scores)
        return ScorecardState(self.agreement, self.labelled_rows, scores, self._confidences)
