"""Tuned networks on probation: one in the shadow, and one that is judged anew at each refresh."""

from dataclasses import dataclass, replace

import numpy as np

from streamda.adaptation.guard.guard import GuardParameters
from streamda.adaptation.guard.sign_test import is_better, outcomes_of
from streamda.adaptation.guard.verdict import Verdict, Window, at_stake, judge, overdrawn
from streamda.adaptation.outputs import MOST_CLAIMED, UNKNOWN
from streamda.adaptation.state import TrialsState, TrialState
from streamda.arrays import Mask, Matrix
from streamda.model.predictor import LoadNetwork, Network, Predictor
from streamda.model.rehearsal import FALSE_UNKNOWN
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
    reward: float = 20.0  # mending 1% of look-alike pairs widens its allowance by so many percent
    variety: float = 1.15  # the factor by which it may change the effective number of classes,
    complete: float = 0.75  # unless it is then this far from one class to all of them
    telling: float = 0.5  # where more look-alike pairs differ, looks say little of the class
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
        comparison = _Comparison(self._source, theirs, window, parameters, self._guard)
        margin = parameters.margin if trial.share else -parameters.margin
        reasons = []
        for share in parameters.shares:
            ours = theirs + share * (its - theirs)
            passes, reason = comparison.of(ours, margin)
            if passes:
                changed = float(comparison.overruled(ours).mean())
                return Verdict(share, reason, changed, changed)
            reasons.append(reason)
        return Verdict(0.0, reasons[0])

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


class _Comparison:
    """With the rival that gives the logits `theirs` on a window."""

    def __init__(
        self,
        source: SourceModel,
        theirs: Matrix,
        window: Window,
        parameters: TrialParameters,
        guard: GuardParameters,
    ) -> None:
        self._theirs, self._window = theirs, window
        self._parameters, self._guard, self._classes = parameters, guard, len(source.classes)
        # Centred exactly, or a column that never varies would make all rows look alike.
        centre = window.batch.rows.mean(0, dtype=np.float64).astype(np.float32)
        self._neighbours = Neighbours(window.batch.rows - centre, NeighbourParameters(most=8))
        self._unadapted = source.logits(window.batch.rows).argmax(1)
        # The rival's allowance, since a network could bend its classes into any shape that earns
        # one. Labels may have taken the rival beyond it.
        verdict = judge(source, theirs[:, : self._classes], window, guard.verdict)
        used = at_stake(self.overruled(theirs), self._unadapted, guard.verdict)
        self._allowance = max(verdict.allowance, used)

    def of(self, ours: Matrix, margin: float) -> tuple[bool, str]:
        """Labels decide where they can. Else it must give look-alike rows more like answers.

        Where those differ, one is usually wrong, so each case that it mends widens its allowance.
        """
        parameters, guard, (batch, unseen, *_) = self._parameters, self._guard, self._window
        answers, new = (ours.argmax(1), self._theirs.argmax(1)), slice(len(batch) - unseen, None)
        outcomes = outcomes_of(*(each[new] for each in (batch.labels, *answers)))
        if better := is_better(outcomes, guard.deviations):
            return True, "did better on new labelled rows than the model without it"
        if better is False or outcomes_of(batch.labels, *answers).sum() < 0:
            return False, "did worse on labelled rows than the model without it"

        # Look-alike rows agree as well when a new class is claimed whole as when it is refused.
        unknown, so_far = (each == self._classes for each in answers)
        claimed, switched = np.sum(so_far & ~unknown), np.mean(unknown != so_far)
        if claimed > MOST_CLAIMED * so_far.sum():
            return False, f"would give a class to {claimed / so_far.sum():.0%} of {UNKNOWN} rows"
        if switched > FALSE_UNKNOWN:
            return False, f"would move {switched:.0%} of answers to or from {UNKNOWN}"

        # A camera that sees few classes has them cut in pieces by a network that expects more.
        seen, usual = effective_classes(ours), effective_classes(self._theirs)
        complete = seen >= 1 + parameters.complete * (self._classes - 1)
        if seen < usual / parameters.variety or (
            seen > usual * parameters.variety and not complete
        ):
            return False, f"would see about {seen:.1f} classes in place of {usual:.1f}"
        discord, before = map(self._neighbours.discord, answers)
        if before > parameters.telling:
            return False, "cannot be judged without labels: look-alike frames differ in class here"
        reason = (
            f"gave look-alike frames different answers in {discord:.1%} of cases, "
            f"against {before:.1%} without it"
        )
        if complete and seen > usual:  # a rival that has lost classes agrees more by chance
            discord *= (1 - 1 / usual) / (1 - 1 / seen)
        if (mended := before * (1 + margin) - discord) <= 0:
            return False, reason

        overruled = self.overruled(ours)
        allowed = self._allowance * (1 + parameters.reward * mended)
        changed = at_stake(overruled, self._unadapted, guard.verdict)
        if changed > allowed or overdrawn(overruled[new], allowed, guard.verdict):
            return False, f"would change more answers than the {allowed:.0%} that it has earned"
        return True, reason

    def overruled(self, logits: Matrix) -> Mask:
        overruled: Mask = logits[:, : self._classes].argmax(1) != self._unadapted
        return overruled
