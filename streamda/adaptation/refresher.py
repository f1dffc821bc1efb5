"""Fits candidates to one scene, and offers for service only what has passed the guard.

All that it holds is derived from a camera's rows and one source model. For another scene or
another source model, make a new one and let it `learn` the rows that still apply.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamda.adaptation.alignment.aligner import Aligner
from streamda.adaptation.alignment.familiar import is_familiar, moments
from streamda.adaptation.alignment.schedule import RefreshSchedule
from streamda.adaptation.guard.guard import Guard
from streamda.adaptation.guard.trials import Trials
from streamda.adaptation.guard.verdict import Window
from streamda.adaptation.memory.blocks import Batch, Stored, joined
from streamda.adaptation.memory.packing import pack_exactly, unpack
from streamda.adaptation.outputs import of_known_classes, source_predictor
from streamda.adaptation.parameters import Parameters
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.state import RefresherState, ScheduleState
from streamda.adaptation.status import DecisionKind
from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Indices, Mask, Matrix
from streamda.model.predictor import LoadNetwork, Network, Predictor
from streamda.model.source import SourceModel


class Outcome(NamedTuple):
    kind: DecisionKind  # "refresh", or for a tuned network "promote" or "refuse"
    reason: str
    model: Predictor | None  # what should serve; None for the source model


class Refresher:
    """Rows are standardised. `stored` gives the camera's rows so far, without the new block."""

    def __init__(
        self, source: SourceModel, settings: AdapterSettings, parameters: Parameters
    ) -> None:
        self._source, self._settings, self._parameters = source, settings, parameters
        self._unadapted = source_predictor(source, settings)
        self._trials = Trials(source, parameters.trials, parameters.guard)
        self._build(RefresherState())

    def _build(self, state: RefresherState) -> None:
        source, parameters = self._source, self._parameters
        self._schedule = self._schedule_at(state.schedule)
        self._aligner = Aligner(source, self._settings, parameters.aligner, state.aligner)
        self._fitted = state.fitted
        is_open = self._settings.setting == "open"
        self._guard = Guard(source, parameters.guard, state.guard, is_open=is_open)
        self._approved: Predictor | None = None  # without any tuned network

    def _schedule_at(self, state: ScheduleState) -> RefreshSchedule:
        return RefreshSchedule(self._parameters.schedule, state, sampling=self._settings.sampling)

    @property
    def settled(self) -> bool:
        return self._schedule.settled and not self.in_shadow

    @property
    def rows(self) -> int:
        return self._schedule.rows

    @property
    def model(self) -> Predictor | None:
        """All that has passed the guard, or None if nothing has."""
        return self._trials.added_to(self._affine) or self._approved

    @property
    def has_alignment(self) -> bool:
        """Whether an alignment or labels have earned a say in this scene."""
        return self._approved is not None

    @property
    def held_back(self) -> str | None:
        return self._aligner.held_back

    @property
    def in_shadow(self) -> bool:
        return self._trials.in_shadow

    @property
    def _affine(self) -> Predictor:
        return self._approved or self._unadapted

    def review(self, stored: Callable[[], Stored], unseen: Batch) -> list[Outcome]:
        """Do what is due before a block is learned, so that candidates are tried on new rows."""
        outcomes = []
        self._trials.count(len(unseen))
        if self._schedule.due and self._schedule.may_rest and self._knows(stored().latest.rows):
            self._schedule.rested()
        if self._aligner.held_back or self._schedule.due:
            self._aligner.test(unseen.rows)
        if self._schedule.due and (reason := self._refresh(stored(), unseen)):
            outcomes.append(Outcome("refresh", reason, self.model))
        if self._trials.due and self._aligner.dims:
            window = self._window(joined([stored().latest, unseen]), len(unseen))
            verdict = self._trials.judge_shadow(window, self._affine)
            self._guard.admit(verdict)
            kind: DecisionKind = "promote" if verdict.influence else "refuse"
            outcomes.append(Outcome(kind, f"it {verdict.reason}", self.model))
        return outcomes

    def learn(self, block: Batch, labels_held: int) -> None:
        self._aligner.update(block.rows[self._known(block)])
        self._schedule.learned(len(block))
        if block.labels.max() >= 0:
            self._schedule.labelled(labels_held)

    def needs(self, block: Batch) -> bool:
        """Whether a block can still change much. Labels can, and a network in the shadow waits."""
        return self._schedule.wants_block or self.in_shadow or bool(block.labels.max() >= 0)

    def needs_checks(self, rows: Matrix) -> bool:
        """False for most blocks of a settled scene, as long as they look like its last fit's."""
        return self._schedule.wants_checks or self.in_shadow or not self._knows(rows)

    def _knows(self, rows: Matrix) -> bool:
        return is_familiar(rows, self._fitted, self._parameters.familiar)

    def pass_over(self, rows: int) -> None:
        self._trials.count(rows)
        self._schedule.passed_over(rows)

    def relabel(self, stored: Stored) -> Outcome:
        """Labels have come apart from the traffic. The alignment stays as it is."""
        reason = self._judge(self._window(stored.latest, len(stored.latest)), stored)
        return Outcome("refresh", reason, self.model)

    def _refresh(self, stored: Stored, unseen: Batch) -> str | None:
        """Fit, judge, and say what came of it. None if there is nothing to judge yet.

        While the gate is closed nothing is aligned, but the last alignment is judged again, and
        labels are still learned from.
        """
        aligner, seen, known = self._aligner, stored.latest, self._known(stored.latest)
        is_open, batch = aligner.check_gate(seen.rows[known]), joined([seen, unseen])
        self._fitted = moments(batch.rows)
        unlabelled = Batch(batch.rows, np.full(len(batch), -1))
        agreement = aligner.fit(unlabelled, np.flatnonzero(known)) if is_open else 0.0
        reason, influence = None, self._guard.influence
        if is_open or self._approved or stored.others or batch.labelled:
            reason = self._judge(self._window(batch, len(unseen)), stored)
        self._schedule.refreshed(agreement, influence, self._guard.influence)
        return reason

    def _judge(self, window: Window, stored: Stored) -> str:
        aligner = self._aligner
        approved, reason = self._guard.approve(aligner.alignment, aligner.axes, window, stored)
        self._approved = approved.predictor(self._source) if approved else None
        if tuned := self._trials.judge_promoted(window, self._affine):
            self._guard.admit(tuned)
            outcome = "passed again" if tuned.influence else f"is retired: it {tuned.reason}"
            reason += f"; the tuned model {outcome}"
        return reason

    def _window(self, batch: Batch, unseen: int) -> Window:
        return Window(batch, unseen, self._aligner.correct(batch.rows))

    def _known(self, batch: Batch) -> Mask:
        return of_known_classes(self._source, self._affine, batch)

    def watch(self, served: Indices, source: Indices) -> None:
        """Every block's classes test the serving model, so harm need not wait for a refresh."""
        if self._guard.objects_to(served, source):
            self.doubt()

    def doubt(self) -> None:
        """Judge again at the next block."""
        self._schedule.doubted()

    def changed(self, rows_ago: int) -> None:
        """The view has changed, so no network may be trained on the rows before that."""
        self._schedule.changed(rows_ago)

    def catch_up(self, other: "Refresher", blocks: list[int]) -> None:
        """Be as far into the scene as the other, once blocks of these sizes are learned."""
        then = other._schedule.state()
        now = ScheduleState(then.rows - sum(blocks), then.rows - sum(blocks[-1:]), then.changed_at)
        self._schedule = self._schedule_at(now)

    def offer(self, network: Network | None) -> None:
        self._trials.offer(network)

    def drop_networks(self) -> None:
        self._trials.drop()

    def tuning_input(self, stored: Batch, scene: int) -> TuningInput | None:
        source, found, limits = self._source, self._aligner.alignment, self._parameters.trials
        if found is None or len(stored) < limits.training_rows:
            return None
        if (since := self._schedule.rows_since_change) is not None:
            if since < limits.rows_after_change:
                return None
            stored = stored[-since:]
        return TuningInput(
            scene=scene,
            setting=self._settings.setting,
            aligned=self._affine,
            centre=source.centre,
            scale=source.scale,
            source_rows=source.sample,
            source_labels=source.sample_labels,
            source_axes=source.axes,
            target_rows=stored.rows,
            target_labels=stored.labels,
            target_axes=self._aligner.axes,
            offset=found.offset,
        )

    def figures(self, *, serving: bool) -> dict[str, Any]:
        """Its fields of a `Status`."""
        influence = self._guard.influence if serving else 0.0
        own = {"influence": influence, "in_shadow": self.in_shadow, "settled": self.settled}
        return self._aligner.figures() | own

    def state(self, current: Predictor) -> RefresherState:
        """The weights of the `current` version are stored with the versions, and not again here."""
        model = self._approved
        serves = model is not None and model.bias is current.bias
        approved = None
        if model and not serves:
            shared = model.weights is self._unadapted.weights
            approved = None if shared else pack_exactly(model.weights), model.bias
        return RefresherState(
            schedule=self._schedule.state(),
            aligner=self._aligner.state(),
            guard=self._guard.state(),
            trials=self._trials.state(),
            approved=approved,
            approved_serves=serves,
            fitted=self._fitted,
        )

    def restore(self, state: RefresherState, load_network: LoadNetwork, current: Predictor) -> None:
        self._build(state)
        self._trials.restore(state.trials, load_network)
        weights, bias = current.weights, current.bias
        if state.approved:
            packed, bias = state.approved
            weights = unpack(packed) if packed else self._unadapted.weights
        if state.approved or state.approved_serves:
            self._approved = replace(self._unadapted, kind="aligned", weights=weights, bias=bias)
