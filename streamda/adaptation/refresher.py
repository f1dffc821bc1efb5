"""Fits candidates to one scene, and returns only those that have passed the guard.

A `Refresher` holds only what it derives from a camera's rows and one source model. For another
scene or another source model, make a new one and let it `learn` the rows that still apply.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field, structs

from streamda.adaptation.evidence import Evidence
from streamda.adaptation.gate import RANK, EigengapGate
from streamda.adaptation.guard import verdict as words
from streamda.adaptation.guard.allowance import allowance
from streamda.adaptation.guard.guard import judge
from streamda.adaptation.guard.labelled import judge_labelled
from streamda.adaptation.guard.trials import Trial
from streamda.adaptation.labels.fitting import propose
from streamda.adaptation.labels.relevance import Stored
from streamda.adaptation.memory.packing import WIDE, Packed, pack, unpack
from streamda.adaptation.methods.method import Candidate, candidate_of
from streamda.adaptation.outputs import as_predictor, source_predictor, with_outputs
from streamda.adaptation.schedule import Schedule
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.status import DecisionKind
from streamda.adaptation.unknown import with_bar
from streamda.arrays import Indices, Matrix, Vector
from streamda.model.affine import Affine
from streamda.model.predictor import Predictor
from streamda.model.source import SourceModel
from streamda.monitoring.divergence import measure
from streamda.subspace.incremental import IncrementalPCA

COMPARED_ROWS = 128  # the number of latest rows whose distance from the source is measured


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


class Fit(Struct):
    """The unsupervised fit, as the guard allowed it. Labels correct it until the next refresh."""

    reason: str = "not adapted to this camera yet"
    share: float = 0.0  # the method's share of the logits
    dims: int = 0
    divergence: dict[str, Any] | None = None
    allowed: float = 0.0  # the share of answers that may change, also by a tuned network
    weights: Packed | None = None  # None for the source model's own
    bias: Vector | None = None  # None if the source model serves as it is


class RefresherState(Struct):
    schedule: Schedule = field(default_factory=Schedule)
    gate: EigengapGate = field(default_factory=EigengapGate)
    basis: PackedBasis | None = None
    fit: Fit = field(default_factory=Fit)
    adapted: bool = False  # whether the guard lets a method or labels change answers in this scene
    influence: float = 0.0  # the method's share of the served logits, after labels
    changed: float = 0.0  # the share of the source model's answers that the served one changes
    shadow: Trial | None = None  # a tuned network that waits for its first verdict
    promoted: Trial | None = None


class Refresher:
    """Updates one scene's basis and fits its models. All rows that it takes are standardised."""

    def __init__(self, source: SourceModel, settings: AdapterSettings) -> None:
        self._source, self._settings, self.state = source, settings, RefresherState()
        self._is_open = settings.setting == "open"

    def basis(self) -> IncrementalPCA:
        """Return the stream's basis, which is held packed and unpacked for each use."""
        pca = IncrementalPCA(RANK, self._settings.half_life)
        if packed := self.state.basis:
            pca.restore(structs.asdict(packed) | {"factor": unpack(packed.factor)})
        return pca

    def learn(self, distinct: Matrix, rows: int, *, needed: bool) -> bool:
        """Update the basis with a block's distinct rows. Returns False if it skipped them."""
        state, schedule = self.state, self.state.schedule
        wanted = needed or state.shadow or schedule.wants_block or not self._settings.sampling
        schedule.count(len(distinct), rows, passed_over=not wanted)
        for trial in filter(None, (state.shadow, state.promoted)):
            trial.unseen += len(distinct)
        if not wanted or not len(distinct):
            return False
        pca = self.basis()
        if state.gate.closed or schedule.due:
            state.gate.test(pca, distinct)
        pca.update(distinct)
        # For wide rows, rounding the basis to int8 loses under 1% of the variance it captures.
        parts = pca.state()
        parts["factor"] = pack(parts["factor"], np.int8 if self._source.width > WIDE else np.int16)
        state.basis = PackedBasis(**parts)
        return True

    def refresh(self, stored: Stored) -> Outcome | None:
        """Fit the method, then add any labels. Returns None if there is nothing to judge yet."""
        state, source, rows = self.state, self._source, stored.rows[stored.window]
        pca, earlier, last = self.basis(), self._fitted(), state.fit
        state.gate.check(source, self._settings, pca, rows)
        evidence = self._evidence(rows, np.full(len(rows), -1), pca)
        method = None if state.gate.closed else self._settings.fitter
        if candidate := method and candidate_of(method, source, evidence):
            state.fit = self._judged(evidence, candidate)
        elif last.share:  # The last fit stays, as far as it still passes the guard.
            classes = Affine(*(each[..., : len(source.classes)] for each in earlier))
            state.fit = self._judged(evidence, Candidate(classes, last.dims))
            state.fit.share *= last.share
        elif self._is_open:
            moved = with_outputs(source, self._settings, evidence, Candidate(source.affine), 0)
            last.weights, last.bias = pack(moved.weights), moved.bias
        differs = earlier.answers(rows) != self._fitted().answers(rows)
        state.schedule.refreshed(rows, float(differs.mean()))
        if len(stored.rows) > len(rows):  # Some labelled rows are older than the window.
            evidence = self._evidence(stored.rows, stored.labels, pca)
        elif stored.labels.max() >= 0:
            evidence = evidence.with_labels(stored.labels)
        elif not (candidate or state.adapted or state.fit.bias is not None):
            return None
        return self._approved(evidence, stored.asked)

    def relabel(self, stored: Stored) -> Outcome:
        """Correct the unsupervised fit again, after the labels have changed."""
        is_unfitted = self.state.schedule.fitted is None and len(stored.rows[stored.window])
        if is_unfitted and (outcome := self.refresh(stored)):
            return outcome
        evidence = self._evidence(stored.rows, stored.labels, self.basis())
        return self._approved(evidence, stored.asked)

    def _evidence(self, rows: Matrix, labels: Indices, pca: IncrementalPCA) -> Evidence:
        dims = self.state.gate.max_dims
        return Evidence(self._source.reference, rows, labels, pca, self._is_open, dims)

    def _fitted(self) -> Affine:
        source, fit = self._source, self.state.fit
        if fit.bias is not None:
            return Affine(unpack(fit.weights) if fit.weights else source.weights, fit.bias)
        return with_bar(source.affine, source.bar.unknown) if self._is_open else source.affine

    def _judged(self, evidence: Evidence, candidate: Candidate) -> Fit:
        source, settings = self._source, self._settings
        logits = candidate.classes.logits(evidence.rows)
        answers = logits.argmax(1)
        # Source rows without labels cannot show where the source model errs.
        unit = settings.calibration.allowance * (4 + source.labelled_share) / 5
        allowed = allowance(evidence, answers, unit) if settings.guarded else 1.0
        verdict = judge(evidence, logits, allowed)
        mix = np.bincount(answers, minlength=len(source.classes)) / len(logits)
        offset = evidence.mean - mix.astype(np.float32) @ source.class_means
        latest = evidence.rows[-COMPARED_ROWS:]
        distance = measure(source, latest, latest - offset, evidence.axes, mix)._asdict()
        fit = Fit(words.of_adapting(verdict), verdict.share, candidate.dims, distance, allowed)
        if verdict.passes or self._is_open:  # The threshold for "unknown" moves anyway.
            weights, fit.bias = with_outputs(source, settings, evidence, candidate, verdict.share)
            fit.weights = None if weights is source.weights else pack(weights)
        return fit

    def _approved(self, evidence: Evidence, asked: float) -> Outcome:
        """Correct the unsupervised fit with any labels, and blend in any promoted network."""
        state, source, model = self.state, self._source, self._fitted()
        reason, state.influence = state.fit.reason, state.fit.share
        state.adapted = state.fit.bias is not None
        if evidence.labelled.any():
            method = None if state.gate.closed else self._settings.fitter
            proposal = propose(source, self._settings, evidence, method, model, state.influence)
            rival, ours = (each.logits(evidence.rows) for each in (model, proposal.model))
            verdict, why = judge_labelled(evidence, rival, ours, proposal.held_out, asked)
            reason = f"{reason}; {why}" if state.fit.divergence else why
            model = model.blend(proposal.model, verdict.share)
            state.influence += verdict.share * (proposal.influence - state.influence)
            state.adapted |= verdict.passes
        served = as_predictor(source, model) if state.adapted else None
        if state.promoted:
            verdict, served = self._tried(state.promoted, evidence, served)
            state.promoted = state.promoted if verdict.passes else None
            reason += f"; {words.of_tuned(verdict)}"
        if self._is_open and served:
            reason += '; the threshold for "unknown" is this camera\'s own'
        self._expect(evidence, served)
        return Outcome("refresh", reason, served)

    def judge_shadow(self, trial: Trial, stored: Stored, current: Predictor) -> Outcome:
        """Promote or refuse a waiting network, by comparing it with the model that serves."""
        evidence = self._evidence(stored.rows, stored.labels, self.basis())
        verdict, served = self._tried(trial, evidence, self.without_network(current))
        if not verdict.passes:
            return Outcome("refuse", f"it {verdict.words}", None)
        self.state.promoted = trial
        self._expect(evidence, served)
        return Outcome("promote", f"a tuned model passed the guard: it {verdict.words}", served)

    def _tried(
        self, trial: Trial, evidence: Evidence, rival: Predictor | None
    ) -> tuple[words.Verdict, Predictor | None]:
        affine = rival or source_predictor(self._source, self._settings)
        raw = self._source.restore_units(evidence.rows)
        verdict = trial.judge(evidence, raw, affine, self.state.fit.allowed)
        trial.share = verdict.share
        tuned = replace(affine, kind="tuned", network=trial.network, share=trial.share)
        return verdict, tuned if verdict.passes else rival

    def without_network(self, current: Predictor) -> Predictor | None:
        """Return the affine part of the model that serves, or None if that is the source model."""
        if not self.state.adapted or current.kind == "source":
            return None
        return replace(current, kind="aligned", network=None, share=0.0)

    def _expect(self, evidence: Evidence, served: Predictor | None) -> None:
        """Note the share of answers that this model changes, to compare later rows with."""
        self.state.changed = 0.0
        if served and len(evidence.rows):
            logits = served.logits(self._source.restore_units(evidence.rows))
            answers = logits[:, : len(self._source.classes)].argmax(1)
            self.state.changed = float(np.mean(answers != evidence.source_answers))
