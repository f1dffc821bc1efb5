"""Fits candidates to one scene, and offers for service only what has passed the guard.

All that it holds is derived from a camera's rows and one source model. For another scene or
another source model, make a new one and let it `learn` the rows that still apply.
"""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field, structs

from streamda.adaptation.evidence import Evidence, Stored
from streamda.adaptation.gate import RANK, EigengapGate
from streamda.adaptation.guard import verdict as words
from streamda.adaptation.guard.allowance import allowance
from streamda.adaptation.guard.guard import judge, least_plausible
from streamda.adaptation.guard.labelled import judge_labelled
from streamda.adaptation.guard.trials import SHADOW_ROWS, Trial, TrialState
from streamda.adaptation.labels.fitting import propose
from streamda.adaptation.memory.packing import WIDE, Packed, pack, unpack
from streamda.adaptation.methods.method import Candidate, candidate_of
from streamda.adaptation.outputs import as_predictor, source_predictor, with_outputs
from streamda.adaptation.parameters import Parameters
from streamda.adaptation.schedule import Schedule
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.status import DecisionKind
from streamda.adaptation.unknown import with_bar
from streamda.arrays import Indices, Mask, Matrix, Vector
from streamda.model.affine import Affine
from streamda.model.predictor import LoadNetwork, Predictor
from streamda.model.source import SourceModel
from streamda.monitoring.divergence import Divergence, measure
from streamda.subspace.incremental import IncrementalPCA

COMPARED_ROWS = 128  # So many of the latest rows are compared with the source's.


class Outcome(NamedTuple):
    kind: DecisionKind  # "refresh", or for a tuned network "promote" or "refuse"
    reason: str
    model: Predictor | None  # what should serve; None for the source model


class PackedBasis(Struct, frozen=True):
    """The state of an `IncrementalPCA`."""

    weight: float
    squared_weight: float
    mean: Vector
    feature_variances: Vector
    factor: Packed


class Fit(Struct, frozen=True):
    """What the guard let through without labels. Labels build on it until the next refresh."""

    reason: str = words.of_adapting(None)
    share: float = 0.0  # the method's share of the logits
    weights: Packed | None = None  # None for the source model's own
    bias: Vector | None = None  # None if the source model serves as it is
    dims: int = 0
    divergence: dict[str, float] | None = None
    allowed: float = 0.0  # the share of answers that may change, also by a tuned network


class RefresherState(Struct):
    schedule: Schedule = field(default_factory=Schedule)
    gate: EigengapGate = field(default_factory=EigengapGate)
    basis: PackedBasis | None = None
    fit: Fit = Fit()
    adapted: bool = False  # whether the guard lets a method or labels change answers in this scene
    influence: float = 0.0  # the method's share of what serves
    changed: float = 0.0  # the share of the source model's answers that the served one changes
    shadow: TrialState | None = None
    promoted: TrialState | None = None


class Refresher:
    """Holds one scene's basis, schedule and fit. All rows that it takes are standardised."""

    def __init__(
        self, source: SourceModel, settings: AdapterSettings, parameters: Parameters
    ) -> None:
        self._source, self._settings, self._guarded = source, settings, parameters.guarded
        self._calibration = parameters.calibration
        self._unadapted = source_predictor(source, settings)
        self._state = RefresherState()
        self.shadow: Trial | None = None  # a tuned network that waits for its first verdict
        self.promoted: Trial | None = None

    @property
    def schedule(self) -> Schedule:
        return self._state.schedule

    @property
    def adapted(self) -> bool:
        return self._state.adapted

    @property
    def held_back(self) -> str | None:
        """Why the eigengap gate allows no fit, or None if it does."""
        return self._state.gate.closed

    @property
    def shadow_due(self) -> bool:
        return self.shadow is not None and self.shadow.unseen >= SHADOW_ROWS

    def basis(self) -> IncrementalPCA:
        """The stream's basis, which is held packed and unpacked for each use."""
        pca = IncrementalPCA(RANK, self._settings.half_life)
        if packed := self._state.basis:
            pca.restore(structs.asdict(packed) | {"factor": unpack(packed.factor)})
        return pca

    def learn(self, distinct: Matrix, rows: int, *, needed: bool) -> bool:
        """Take the distinct ones of a block's rows. Returns False if the basis passed them over."""
        wanted = needed or self.shadow or self.schedule.wants_block or not self._settings.sampling
        self.schedule.count(len(distinct), rows, passed_over=not wanted)
        for trial in filter(None, (self.shadow, self.promoted)):
            trial.unseen += len(distinct)
        if wanted and len(distinct):
            pca = self.basis()
            if self.held_back or self.schedule.due:
                self._state.gate.test(pca, distinct)
            pca.update(distinct)
            # A byte a value costs wide rows under 1% of the variance that the basis captures.
            kind = np.int8 if self._source.width > WIDE else np.int16
            state = pca.state()
            state["factor"] = pack(state["factor"], kind)
            self._state.basis = PackedBasis(**state)
        return bool(wanted and len(distinct))

    def refresh(self, stored: Stored) -> Outcome | None:
        """Fit the method, then any labels. None if there is nothing to judge yet."""
        state, source, rows = self._state, self._source, stored.rows[stored.window]
        pca, earlier = self.basis(), self._fitted()
        state.gate.check(source, self._settings, pca, rows)
        evidence = self._evidence(rows, np.full(len(rows), -1), pca)
        candidate = (
            None if self.held_back else candidate_of(self._settings.fitter, source, evidence)
        )
        if candidate:
            state.fit = self._judged(evidence, candidate)
        elif state.fit.share:  # The last fit stays, as far as it still passes the guard.
            classes = Affine(*(each[..., : len(source.classes)] for each in earlier))
            fit = self._judged(evidence, Candidate(classes, state.fit.dims))
            state.fit = structs.replace(fit, share=fit.share * state.fit.share)
        elif evidence.is_open:
            moved = with_outputs(source, evidence, Candidate(source.affine), 0, self._calibration)
            state.fit = structs.replace(state.fit, weights=pack(moved.weights), bias=moved.bias)
        differs = earlier.answers(rows) != self._fitted().answers(rows)
        self.schedule.refreshed(rows, float(differs.mean()))
        news = candidate or state.adapted or state.fit.bias is not None or stored.labels.max() >= 0
        return self._approved(stored, evidence) if news else None

    def relabel(self, stored: Stored) -> Outcome:
        """Fit the labels again after they have changed, on top of the fit without labels."""
        unfitted = self.schedule.fitted is None and len(stored.rows[stored.window])
        outcome = self.refresh(stored) if unfitted else None
        return outcome or self._approved(
            stored, self._evidence(stored.rows, stored.labels, self.basis())
        )

    def _evidence(self, rows: Matrix, labels: Indices, pca: IncrementalPCA) -> Evidence:
        is_open, dims = self._settings.setting == "open", self._state.gate.max_dims
        return Evidence(self._source.reference, rows, labels, pca, is_open, dims)

    def _fitted(self) -> Affine:
        source, fit = self._source, self._state.fit
        if fit.bias is not None:
            return Affine(unpack(fit.weights) if fit.weights else source.weights, fit.bias)
        is_open = self._settings.setting == "open"
        return with_bar(source.affine, source.bar.unknown) if is_open else source.affine

    def _judged(self, evidence: Evidence, candidate: Candidate) -> Fit:
        source, logits = self._source, candidate.classes.logits(evidence.rows)
        answers, allowed = logits.argmax(1), 1.0
        if self._guarded:
            # Source rows without labels cannot show where the source model errs.
            unit = self._calibration.allowance * (4 + source.labelled_share) / 5
            allowed = allowance(evidence, answers, unit)
        verdict = judge(evidence, logits, allowed)
        mix = np.bincount(answers, minlength=len(source.classes)) / len(logits)
        offset = evidence.mean - mix.astype(np.float32) @ source.class_means
        latest = evidence.rows[-COMPARED_ROWS:]
        distance = measure(source, latest, latest - offset, evidence.axes, mix)._asdict()
        fit = Fit(
            words.of_adapting(verdict), verdict.share, None, None, candidate.dims, distance, allowed
        )
        if not verdict.passes and not evidence.is_open:  # An open stream's bar moves anyway.
            return fit
        weights, bias = with_outputs(source, evidence, candidate, verdict.share, self._calibration)
        return structs.replace(
            fit, weights=None if weights is source.weights else pack(weights), bias=bias
        )

    def _approved(self, stored: Stored, evidence: Evidence) -> Outcome:
        """Build on the fit without labels: first with the labels, then with a promoted network."""
        state, source, model = self._state, self._source, self._fitted()
        reason, state.influence = state.fit.reason, state.fit.share
        state.adapted = state.fit.bias is not None
        if (stored.labels >= 0).any():
            evidence = self._evidence(stored.rows, stored.labels, evidence.pca)
            method = None if self.held_back else self._settings.fitter
            proposal = propose(source, evidence, method, model, state.influence, self._calibration)
            rival, ours = (each.logits(evidence.rows) for each in (model, proposal.model))
            verdict, why = judge_labelled(evidence, rival, ours, proposal.held_out, stored.asked)
            reason = f"{reason}; {why}" if state.fit.divergence else why
            model = model.blend(proposal.model, verdict.share)
            state.influence += verdict.share * (proposal.influence - state.influence)
            state.adapted |= verdict.passes
        served = as_predictor(source, model) if state.adapted else None
        if self.promoted:
            verdict, served = self._tried(self.promoted, evidence, served)
            self.promoted = self.promoted if verdict.passes else None
            reason += f"; {words.of_tuned(verdict)}"
        if evidence.is_open and served and len(evidence.rows):
            raw, unknown = source.restore_units(evidence.rows), len(source.classes)
            shares = (
                np.mean(x.logits(raw).argmax(1) == unknown) for x in (served, self._unadapted)
            )
            reason += f"; {words.of_unknown(*map(float, shares))}"
        self._expect(evidence, served)
        return Outcome("refresh", reason, served)

    def judge_shadow(self, stored: Stored, current: Predictor) -> Outcome:
        """Promote or refuse the network that is due, given the model that serves."""
        trial, self.shadow = self.shadow, None
        assert trial is not None
        evidence = self._evidence(stored.rows, stored.labels, self.basis())
        verdict, served = self._tried(trial, evidence, self.without_network(current))
        if not verdict.passes:
            return Outcome("refuse", f"it {verdict.words}", None)
        self.promoted = trial
        self._expect(evidence, served)
        return Outcome("promote", f"it {verdict.words}", served)

    def _tried(
        self, trial: Trial, evidence: Evidence, rival: Predictor | None
    ) -> tuple[words.Verdict, Predictor | None]:
        raw, affine = self._source.restore_units(evidence.rows), rival or self._unadapted
        verdict = trial.judge(evidence, raw, affine, self._state.fit.allowed)
        trial.share = verdict.share
        tuned = replace(affine, kind="tuned", network=trial.network, share=trial.share)
        return verdict, tuned if verdict.passes else rival

    def without_network(self, current: Predictor) -> Predictor | None:
        """The affine part of the model that serves, or None if that is the source model."""
        if not self.adapted or current.kind == "source":
            return None
        return replace(current, kind="aligned", network=None, share=0.0)

    def _expect(self, evidence: Evidence, served: Predictor | None) -> None:
        self._state.changed = 0.0
        if served and len(evidence.rows):
            logits = served.logits(self._source.restore_units(evidence.rows))
            answers = logits[:, : len(self._source.classes)].argmax(1)
            self._state.changed = float(np.mean(answers != evidence.source_answers))

    def watch(self, changed: Mask) -> None:
        """Bring the next refresh forward if a block has more changed answers than expected."""
        if least_plausible(changed) > self._state.changed:
            self.schedule.objected()

    def catch_up(self, other: "Refresher", blocks: list[int]) -> None:
        """Take the other's place in the scene, and plan a refresh at the last of these blocks."""
        then, rows = other.schedule, sum(blocks)
        self._state.schedule = Schedule(
            rows=max(then.rows - rows, 0),
            rows_with_copies=then.rows_with_copies - rows,
            next_refresh=then.rows + rows + 1,
            deadline=then.rows_with_copies,
            changed_at=then.changed_at,
        )

    def figures(self, *, serving: bool) -> dict[str, Any]:
        """The refresher's fields of a `Status`."""
        state = self._state
        return (state.fit.divergence or dict.fromkeys(Divergence._fields)) | {
            "dims": state.fit.dims,
            "max_dims": state.gate.max_dims,
            "bound": state.gate.bound,
            "influence": state.influence if serving else 0.0,
            "in_shadow": self.shadow is not None,
            "settled": self.schedule.settled and not self.shadow,
        }

    def state(self) -> RefresherState:
        trials = self.shadow, self.promoted
        shadow, promoted = (
            TrialState(x.network.onnx, x.unseen, x.share) if x else None for x in trials
        )
        return structs.replace(_copied(self._state), shadow=shadow, promoted=promoted)

    def restore(self, state: RefresherState, load_network: LoadNetwork) -> None:
        self._state = structs.replace(_copied(state), shadow=None, promoted=None)
        self.shadow, self.promoted = (
            Trial(load_network(each.network), each.unseen, each.share) if each else None
            for each in (state.shadow, state.promoted)
        )


def _copied(state: RefresherState) -> RefresherState:
    return structs.replace(state, schedule=copy(state.schedule), gate=copy(state.gate))
