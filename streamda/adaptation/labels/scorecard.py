"""How the served model compares with the source model, on rows that it has not yet learned from."""

from dataclasses import dataclass

import numpy as np

from streamda.adaptation.state import ScorecardState
from streamda.arrays import Indices


@dataclass(frozen=True)
class ScorecardParameters:
    labelled_rows: int = 256  # behind the accuracies
    agreement_rows: int = 128  # about so many are behind the agreement


class Scorecard:
    def __init__(
        self, parameters: ScorecardParameters, state: ScorecardState = ScorecardState()
    ) -> None:
        self._parameters, self._hits = parameters, state.hits
        self.agreement, self.labelled_rows = state.agreement, state.labelled_rows

    def compare(self, served: Indices, source: Indices) -> None:
        now = 1 - float(np.mean(served != source))
        before = now if self.agreement is None else self.agreement
        weight = len(served) / (len(served) + self._parameters.agreement_rows)
        self.agreement = before + weight * (now - before)

    def score(self, labels: Indices, served: Indices, source: Indices) -> None:
        self.labelled_rows += len(labels)
        hits = np.r_[self._hits, np.c_[served == labels, source == labels]]
        self._hits = hits[-self._parameters.labelled_rows :]

    def accuracies(self) -> list[float] | list[None]:
        """Of the served model, and of the source model."""
        return self._hits.mean(0).tolist() if self.labelled_rows else [None, None]

    def state(self) -> ScorecardState:
        return ScorecardState(self.agreement, self.labelled_rows, self._hits)
