"""Tuned networks on probation: one in the shadow, and one that is judged anew at each refresh."""

from dataclasses import dataclass, replace

import numpy as np

from streamda.adaptation.guard.guard import GuardParameters
from streamda.adaptation.guard.sign_test import is_better, outcomes_of
from streamda.adaptation.guard.verdict import Verdict, Window, judge
from streamda.adaptation.state import TrialsState, TrialState
from streamda.arrays import Matrix
from streamda.model.predictor import LoadNetwork, Network, Predictor, softmax
from streamda.model.source import SourceModel
from streamda.model.transfer.neighbours import NeighbourParameters, Neighbours


@dataclass(frozen=True)
class TrialParameters:
    training_rows: int = 64  # the fewest that a network is trained on
    rows_after_change: int = 256  # the same after a change of scene, all since the change
    shadow_rows: int = 64  # that it was not trained on, before its first verdict
    largest_share: float = 0.4  # of the logits; the rest stays with the current alignment
    margin: float = 0.02  # by which it must be better to be promoted, or worse to be retired
    turnover: tuple[float, float] = (0.08, 0.2)  # of the class mix, over which its share falls to 0
    diverged: float = 1e3  # times its rival's largest logit


@dataclass
class _Trial:
    network: Network
    unseen: int = 0  # rows learned since it was offered
    share: float = 0.0


class Trials:
    """A network's `rival` is the model without it, and `trust` the influence of that model."""

    def __init__(
        self, source: SourceModel, parameters: TrialParameters, guard: GuardParameters
    ) -> None:
        self._source, self._parameters, self._guard = source, parameters, guard
        self._shadow: _Trial | None = None
        self._promoted: _Trial | None = None

    @property
    def in_shadow(self) -> bool:
        return self._shadow is not None

    @property
    def due(self) -> bool:
        return self._shadow is not None and self._shadow.unseen >= self._parameters.shadow_rows

    def offer(self, network: Network | None) -> None:
        """It takes the place of any that waits in the shadow."""
        self._shadow = None if network is None else _Trial(network)

    def drop(self) -> None:
        self._shadow = self._promoted = None

    def count(self, unseen: int) -> None:
        for trial in filter(None, (self._shadow, self._promoted)):
            trial.unseen += unseen

    def added_to(self, rival: Predictor) -> Predictor | None:
        """The model with the promoted network in it, if there is one."""
        if trial := self._promoted:
            return replace(rival, kind="tuned", network=trial.network, share=trial.share)
        return None

    def judge_shadow(self, window: Window, rival: Predictor, trust: float) -> Verdict:
        """Promote or refuse the network that is `due`."""
        trial, self._shadow = self._shadow, None
        assert trial is not None
        verdict = self._judge(trial, window, rival, trust)
        if verdict.influence:
            self._promoted = replace(trial, share=verdict.influence)
        return verdict

    def judge_promoted(self, window: Window, rival: Predictor, trust: float) -> Verdict | None:
        """Keep or retire the network that serves, if one does."""
        if (trial := self._promoted) is None:
            return None
        verdict = self._judge(trial, window, rival, trust)
        self._promoted = replace(trial, share=verdict.influence) if verdict.influence else None
        return verdict

    def _judge(self, trial: _Trial, window: Window, rival: Predictor, trust: float) -> Verdict:
        """It must pass the guard, and do better than its rival on rows that are new to it.

        It saw the stream through the alignment, so it gets no more trust than that has.
        """
        source, parameters = self._source, self._parameters
        rows, unseen = source.restore_units(window.batch.rows), min(trial.unseen, len(window.batch))
        theirs = rival.logits(rows)
        steadiness = float(np.interp(_turnover(softmax(theirs)), parameters.turnover, [1, 0]))
        share = (
            parameters.largest_share * steadiness * unseen / (unseen + parameters.shadow_rows / 2)
        )
        if not share:
            return Verdict(0.0, "knows only its training rows' classes, and classes come and go")
        ours = replace(rival, network=trial.network, share=share).logits(rows)
        if np.abs(ours).max() > parameters.diverged * (np.abs(theirs).max() + 1):
            return Verdict(0.0, "gave outputs out of all range")

        answers = (logits[-unseen:].argmax(1) for logits in (ours, theirs))
        outcomes = outcomes_of(window.batch.labels[-unseen:], *answers)
        if (better := is_better(outcomes, self._guard.deviations)) is not None:
            side = "better" if better else "worse"
            return Verdict(share * better, f"did {side} on labelled rows than the model without it")
        if not trust:
            return Verdict(0.0, "rests on an adapted model that was refused")

        known = ours[:, : len(source.classes)]
        verdict = judge(source, known, window._replace(unseen=unseen), self._guard.verdict)
        if not verdict.influence:
            return verdict
        neighbours = Neighbours(window.corrected, NeighbourParameters())
        discord, bar = (neighbours.discord(each.argmax(1), unseen) for each in (ours, theirs))
        passes = discord < bar * (1 + parameters.margin if trial.share else 1 - parameters.margin)
        reason = (
            f"gave look-alike frames different answers in {discord:.1%} of cases, "
            f"against {bar:.1%} without it, on {unseen} new rows"
        )
        return Verdict(share * trust * verdict.influence * passes, reason)

    def state(self) -> TrialsState:
        shadow, promoted = (
            TrialState(trial.network.onnx, trial.unseen, trial.share) if trial else None
            for trial in (self._shadow, self._promoted)
        )
        return TrialsState(shadow, promoted)

    def restore(self, state: TrialsState, load_network: LoadNetwork) -> None:
        self._shadow, self._promoted = (
            _Trial(load_network(trial.network), trial.unseen, trial.share) if trial else None
            for trial in (state.shadow, state.promoted)
        )


def _turnover(beliefs: Matrix) -> float:
    """How far the older half of these rows holds other classes than the newer, beyond chance.

    Where it does, the next rows will hold others again, and a network that has learned the present
    ones would claim them. Alternate rows show how much two halves differ by chance.
    """

    def distance(some: Matrix, others: Matrix) -> float:
        return float(np.abs(some.mean(0) - others.mean(0)).sum() / 2)

    return distance(*np.array_split(beliefs, 2)) - distance(beliefs[::2], beliefs[1::2])
