"""Tuned networks on probation: one in the shadow, and one that is judged anew at each refresh."""

from dataclasses import dataclass, replace

import numpy as np

from streamda.adaptation.guard.guard import GuardParameters
from streamda.adaptation.guard.sign_test import is_better, outcomes_of
from streamda.adaptation.guard.verdict import Verdict, Window, judge
from streamda.adaptation.state import TrialsState, TrialState
from streamda.arrays import Matrix
from streamda.model.predictor import LoadNetwork, Network, Predictor
from streamda.model.scores import effective_classes
from streamda.model.source import SourceModel
from streamda.model.transfer.neighbours import NeighbourParameters, Neighbours


@dataclass(frozen=True)
class TrialParameters:
    training_rows: int = 64  # the fewest that a network is trained on
    rows_after_change: int = 256  # the same after a change of scene, all since the change
    shadow_rows: int = 32  # that it was not trained on, before its first verdict
    shares: tuple[float, ...] = (0.5, 0.375, 0.25, 0.125)  # of the logits, tried in this order
    margin: float = 0.02  # by which it must be better to be promoted, or worse to be retired
    reward: float = 2.0  # the allowance earned, over the share of look-alike pairs mended
    variety: float = 1.15  # the factor by which it may change the effective number of classes
    diverged: float = 1e3  # times its rival's largest logit


@dataclass
class _Trial:
    network: Network
    unseen: int = 0  # rows learned since it was offered
    share: float = 0.0


class Trials:
    """A network's `rival` is the model without it."""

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

    def judge_shadow(self, window: Window, rival: Predictor) -> Verdict:
        """Promote or refuse the network that is `due`."""
        trial, self._shadow = self._shadow, None
        assert trial is not None
        verdict = self._judge(trial, window, rival)
        if verdict.influence:
            self._promoted = replace(trial, share=verdict.influence)
        return verdict

    def judge_promoted(self, window: Window, rival: Predictor) -> Verdict | None:
        """Keep or retire the network that serves, if one does."""
        if (trial := self._promoted) is None:
            return None
        verdict = self._judge(trial, window, rival)
        self._promoted = replace(trial, share=verdict.influence) if verdict.influence else None
        return verdict

    def _judge(self, trial: _Trial, window: Window, rival: Predictor) -> Verdict:
        """The largest share of the logits at which it passes, in the form in which it serves."""
        parameters, rows = self._parameters, self._source.restore_units(window.batch.rows)
        window = window._replace(unseen=min(trial.unseen, len(rows)))
        theirs, its = rival.logits(rows), trial.network.logits(rows)
        if not np.abs(its).max() <= parameters.diverged * (np.abs(theirs).max() + 1):
            return Verdict(0.0, "gave outputs out of all range")
        neighbours = Neighbours(window.corrected, NeighbourParameters())
        margin = parameters.margin if trial.share else -parameters.margin
        bar = neighbours.discord(theirs.argmax(1)) * (1 + margin)
        verdicts = []
        for share in parameters.shares:
            ours = theirs + share * (its - theirs)
            verdicts.append(self._compare(ours, theirs, window, neighbours, bar))
            if verdicts[-1].influence:
                return verdicts[-1]._replace(influence=share)
        return verdicts[0]

    def _compare(
        self, ours: Matrix, theirs: Matrix, window: Window, neighbours: Neighbours, bar: float
    ) -> Verdict:
        """Labels decide where they can. Else it must give look-alike rows more like answers.

        Where those differ, one of them is usually wrong. So each such case that it mends earns
        it an allowance beyond the guard's, which its rival may have used up.
        """
        source, parameters, guard = self._source, self._parameters, self._guard
        labels, answers = window.batch.labels, (ours.argmax(1), theirs.argmax(1))
        new = outcomes_of(*(each[len(labels) - window.unseen :] for each in (labels, *answers)))
        if is_better(new, guard.deviations):
            return Verdict(1.0, "did better on new labelled rows than the model without it")
        if outcomes_of(labels, *answers).sum() < 0 or is_better(new, guard.deviations) is False:
            return Verdict(0.0, "did worse on labelled rows than the model without it")

        # A camera that sees few classes has them cut in pieces by a network that expects more.
        variety, usual = effective_classes(ours), effective_classes(theirs)
        if not 1 / parameters.variety <= variety / usual <= parameters.variety:
            return Verdict(0.0, f"would see about {variety:.1f} classes in place of {usual:.1f}")
        discord, before = map(neighbours.discord, answers)
        reason = (
            f"gave look-alike frames different answers in {discord:.1%} of cases, "
            f"against {before:.1%} without it"
        )
        if discord >= bar:
            return Verdict(0.0, reason)

        free = guard.verdict.free + parameters.reward * (bar - discord)
        if labels.max() >= 0 and np.mean(answers[0] != answers[1]) <= free:
            return Verdict(1.0, reason)  # labels have taken its rival beyond any allowance
        known = ours[:, : len(source.classes)]
        verdict = judge(source, known, window, replace(guard.verdict, free=free))
        if verdict.influence < 1:
            return Verdict(0.0, "would overrule the source model more than the evidence allows")
        return Verdict(1.0, reason)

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
