"""Keeps watch over a scene's alignment. Labels decide where they can, and else the verdict."""

from dataclasses import dataclass

import numpy as np

from streamda.adaptation.blocks import Batch
from streamda.adaptation.guard.sign_test import is_better, outcomes_of
from streamda.adaptation.guard.verdict import Verdict, VerdictParameters, Window, judge, overdrawn
from streamda.adaptation.state import GuardState
from streamda.arrays import Matrix
from streamda.model.source import SourceModel
from streamda.model.transfer.fit import Alignment


@dataclass(frozen=True)
class GuardParameters:
    labelled_rows: int = 256  # behind the sign test
    deviations: float = 1.5  # by which one side must lead in it
    verdict: VerdictParameters = VerdictParameters()


class Guard:
    """`influence` is the share of the logits that the last candidate has earned."""

    def __init__(self, source: SourceModel, parameters: GuardParameters, state: GuardState) -> None:
        self._source, self._parameters, self._outcomes = source, parameters, state.outcomes
        self.influence, self._allowance = state.influence, state.allowance

    def score(self, candidate: Alignment, unseen: Batch) -> None:
        """Compare it with the source model on labelled rows, before those are learned from."""
        answers = (model.logits(unseen.rows).argmax(1) for model in (candidate, self._source))
        outcomes = np.r_[self._outcomes, outcomes_of(unseen.labels, *answers)]
        self._outcomes = outcomes[-self._parameters.labelled_rows :]

    def judge(self, candidate: Alignment, window: Window) -> Verdict:
        better = is_better(self._outcomes, self._parameters.deviations)
        if better is None:
            logits = candidate.logits(window.batch.rows)
            verdict = judge(self._source, logits, window, self._parameters.verdict)
        else:
            side = "better" if better else "worse"
            verdict = Verdict(float(better), f"did {side} than the source model on labelled rows")
        self.influence, self._allowance = verdict.influence, verdict.allowance
        return verdict

    def objects_to(self, served: Matrix, source: Matrix) -> bool:
        """Whether a block's logits, served and the source model's, go beyond the last verdict."""
        known = len(self._source.classes)
        overruled = served[:, :known].argmax(1) != source[:, :known].argmax(1)
        return overdrawn(overruled, self._allowance, self._parameters.verdict)

    def state(self) -> GuardState:
        return GuardState(self.influence, self._allowance, self._outcomes)
