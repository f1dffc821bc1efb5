"""One stream: predicts its rows, learns from them, and says what it is doing."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from msgspec.structs import asdict
from numpy.typing import ArrayLike, NDArray

from streamda.adaptation.blocks import Batch, Blocks, joined
from streamda.adaptation.labels.scorecard import Scorecard
from streamda.adaptation.labels.store import LabelStore
from streamda.adaptation.memory import Memory
from streamda.adaptation.outputs import label_numbers, source_predictor, stream_classes
from streamda.adaptation.parameters import Parameters
from streamda.adaptation.refresher import Outcome, Refresher
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.state import AdapterState, Counts
from streamda.adaptation.status import DecisionKind, Status
from streamda.adaptation.tuning_input import TuningInput
from streamda.adaptation.versions import Versions
from streamda.arrays import Matrix
from streamda.model.predictor import LoadNetwork, Network, Predictor, softmax
from streamda.model.source import SourceModel
from streamda.monitoring.drift.detector import Change, DriftDetector
from streamda.monitoring.feed.checks import FeedChecks


class Adapter:
    """Keeps a source model accurate on one stream. Keywords are those of `AdapterSettings`.

    It has no threads, files or clock, and cuts rows into blocks by count: the same rows in the
    same order give the same state, however they were batched. Memory is O(width), about 2 MB at
    width 768, and so is the time for a row.

    >>> model = SourceModel.fit([[0, 1], [0, 2], [5, 1], [6, 2]], ["free", "free", "busy", "busy"])
    >>> adapter = Adapter(model)
    >>> adapter.predict([[7, 1]]).tolist()
    ['busy']
    >>> adapter.partial_fit([[7, 1]]).status().held_back
    'waiting for the first 16 distinct rows'
    """

    def __init__(
        self,
        model: SourceModel,
        settings: AdapterSettings | None = None,
        *,
        parameters: Parameters = Parameters(),
        **changes: Any,
    ) -> None:
        self.model, self._parameters = model, parameters
        self.settings = replace(settings or AdapterSettings(), **changes)
        self.classes = stream_classes(model, self.settings)
        is_open = self.settings.setting == "open"
        self._names = np.array(self.classes, dtype=object) if is_open else model.classes
        self._numbers = {name: number for number, name in enumerate(self.classes)}
        self._unadapted = source_predictor(model, self.settings)
        self._counts, self._versions = Counts(), Versions(self._unadapted)
        self._start_watching()
        self._start_scene()

    def _start_watching(self) -> None:
        self._blocks = Blocks(self.model.width, self._parameters.blocks)
        self._feed = FeedChecks(self.model, self._parameters.feed)
        self._drift = DriftDetector(self.model, self._parameters.drift)
        self._scorecard = Scorecard(self._parameters.scorecard)

    def _start_scene(self) -> None:
        self._memory = Memory(self._parameters.memory)
        self._labelled = LabelStore(self.model.width, self._parameters.labelled)
        self._refresher = Refresher(self.model, self.settings, self._parameters)

    @property
    def predictor(self) -> Predictor:
        """What answers now. It stays the same object until the model changes."""
        return self._unadapted if self.settings.observe_only else self._versions.current

    def predict_proba(self, rows: ArrayLike) -> Matrix:
        """A row of probabilities for each row, in the order of `classes`. Nothing is learned."""
        return self.predictor.probabilities(self.model.checked(rows))

    def predict(self, rows: ArrayLike) -> NDArray[Any]:
        labels: NDArray[Any] = self._names[self.predict_proba(rows).argmax(1)]
        return labels

    def partial_fit(self, rows: ArrayLike, labels: ArrayLike | None = None) -> Self:
        """Learn from any number of rows. A label may be None. Bad input changes nothing."""
        table = self.model.checked(rows)
        rest = Batch(table, label_numbers(labels, self._numbers, len(table)))
        while rest:
            batch, rest = rest[: self._blocks.room], rest[self._blocks.room :]
            if labels is not None and (known := batch.labelled):
                served, source = self._both_logits(known.rows)
                self._scorecard.score(known.labels, served.argmax(1), source.argmax(1))
            self._counts.rows += len(batch)
            self._blocks.add(batch)
            if not self._blocks.room:
                self._take(self._blocks.waiting())
                self._blocks.begin_next(self._refresher.rows)
        return self

    def _take(self, sent: Batch) -> None:
        """A block's way: feed checks, drift, any refresh that is due, and then the memory."""
        with np.errstate(over="ignore"):
            block = Batch(self.model.standardise(sent.rows), sent.labels)
        feed_before, raw = self._feed.feed, sent.rows
        usable = self._feed.admit(block.rows)
        if not usable.all():
            raw, block = raw[usable], block[usable]
        if block:
            if change := self._drift.update(block.rows, softmax(self.model.logits(block.rows))):
                self._follow_drift(change, len(block))
                if change.large:  # the block may have begun in the old scene
                    raw, block = raw[-change.rows_ago :], block[-change.rows_ago :]
            self._feed.update(block.rows, self._refresher.rows)
        if self._feed.feed != feed_before:
            self._follow_feed()

        learned = len(block) if self._learning else 0
        self._counts.rows_learned += learned
        self._counts.rows_ignored += len(sent) - learned
        if block:
            served, source = self._both_logits(raw)
            self._scorecard.compare(served.argmax(1), source.argmax(1))
            self._refresher.watch(served, source)
        if learned:
            for outcome in self._refresher.review(self._stored, block):
                self._follow_refresher(outcome)
            self._learn(block)

    @property
    def _learning(self) -> bool:
        return not self._versions.frozen and self._feed.feed == "ok"

    def _both_logits(self, raw: Matrix) -> tuple[Matrix, Matrix]:
        return self._versions.current.logits(raw), self._unadapted.logits(raw)

    def _learn(self, block: Batch) -> None:
        self._refresher.learn(block)
        for dropped in self._memory.add(block):
            self._labelled.add(dropped)

    def _stored(self) -> Batch:
        return joined([self._labelled.kept, *self._memory.blocks()])

    def _follow_feed(self) -> None:
        versions, row = self._versions, self._counts.rows
        reason = self._feed.trouble or "the feed is back to normal"
        (versions.note if versions.adapted else versions.keep_source)(row, "feed", reason)
        if self._feed.feed == "foreign":  # some such rows were learned before they were recognised
            self._drop_networks("the feed changed")
            self._start_scene()
        self._refresher.doubt()
        if versions.adapted and not versions.frozen:
            self._fall_back(reason)

    def _follow_drift(self, change: Change, unlearned: int) -> None:
        """Any change drops tuned models. A large one drops all that was learned before it."""
        self._counts.drift_events += change.new
        self._drop_networks("the scene changed")
        rows_ago = change.rows_ago - unlearned
        if change.large:
            stored = self._stored()
            self._start_scene()
            if rows_ago > 0 and stored and not self._versions.frozen:
                self._learn(stored[-rows_ago:])
        else:
            self._refresher.doubt()
        self._refresher.changed(rows_ago)
        self._serve("scene", change.reason, self._refresher.model)

    def _follow_refresher(self, outcome: Outcome) -> None:
        kind, reason, model = outcome
        self._counts.refreshes += kind == "refresh" and not self._refresher.held_back
        if kind == "refuse":
            self._refuse_network(reason)
        elif kind == "promote":
            self._counts.promotions += 1
            self._serve(kind, f"a tuned model passed the guard: {reason}", model)
        elif model:
            self._serve(kind, reason, model)
        elif self._versions.adapted:
            self._fall_back(reason)
        else:
            self._versions.keep_source(self._counts.rows, "refuse", reason)

    def _serve(self, kind: DecisionKind, reason: str, model: Predictor | None) -> None:
        self._versions.serve(self._counts.rows, kind, reason, model)

    def _fall_back(self, reason: str) -> None:
        self._counts.fallbacks += 1
        self._serve("fallback", reason, None)

    def _drop_networks(self, why: str) -> None:
        """The new scene number also refuses any network that is still being trained."""
        self._counts.scene += 1
        if self._refresher.in_shadow:
            self._refuse_network(f"{why} while it waited")
        self._refresher.drop_networks()

    def _refuse_network(self, why: str) -> None:
        self._counts.refusals += 1
        self._versions.note(self._counts.rows, "refuse", f"a tuned model was refused: {why}")

    def freeze(self) -> None:
        """Keep the current model and stop learning. The feed and drift are still watched."""
        self._versions.freeze(self._counts.rows)

    def resume(self) -> None:
        self._versions.unfreeze()
        self._refresher.doubt()
        if self._refresher.has_alignment and self._learning:
            self._versions.note(self._counts.rows, "control", "an operator resumed learning")
        else:  # what was kept may belong to a scene that has passed
            self._serve("control", "an operator resumed learning", None)

    def reset(self) -> None:
        """Serve the source model and start afresh. Only the counts and the history stay."""
        self._counts.rows_ignored += len(self._blocks.waiting())
        self._drop_networks("the stream was reset")
        self._start_watching()
        self._start_scene()
        self._versions.unfreeze()
        self._serve("control", "an operator reset the stream", None)

    def rollback(self) -> None:
        """Serve the version before this one, and freeze, or the next refresh would undo it."""
        self._versions.roll_back(self._counts.rows)
        self._drop_networks("the stream was rolled back")

    def tuning_input(self) -> TuningInput | None:
        """What a trainer needs, or None while the stream is not fit to be tuned."""
        if not self._learning:
            return None
        return self._refresher.tuning_input(self._stored(), self._counts.scene)

    def offer(self, network: Network, scene: int) -> None:
        """Put a tuned network in the shadow. `scene` is that of the input it was trained on."""
        if self._refresher.in_shadow:
            self._refuse_network("a newer one took its place")
        if stale := scene != self._counts.scene:
            self._refuse_network("the scene changed while it was trained")
        self._refresher.offer(None if stale else network)

    def status(self) -> Status:
        versions, reason = self._versions, self._versions.reason
        if self.settings.observe_only:
            reason = f"observing only; version {versions.current.version} would serve: {reason}"
        held_back = self._feed.trouble or self._refresher.held_back
        accuracy, source_accuracy = self._scorecard.accuracies()
        return Status(
            **asdict(self._counts),
            **self._refresher.figures(serving=versions.adapted),
            serving=self.predictor.kind,
            version=self.predictor.version,
            reason=reason,
            held_back="an operator froze the stream" if versions.frozen else held_back,
            feed=self._feed.feed,
            frozen=versions.frozen,
            observe_only=self.settings.observe_only,
            drift_score=self._drift.score,
            mix_shift=self._drift.mix_shift,
            agreement=self._scorecard.agreement,
            labelled_rows=self._scorecard.labelled_rows,
            accuracy=accuracy,
            frozen_accuracy=source_accuracy,
            decisions=versions.decisions,
        )

    def state(self) -> AdapterState:
        """A snapshot, which later learning does not change."""
        return AdapterState(
            counts=copy(self._counts),
            blocks=self._blocks.state(),
            memory=self._memory.state(),
            labelled=self._labelled.state(),
            feed=self._feed.state(),
            drift=self._drift.state(),
            scorecard=self._scorecard.state(),
            refresher=self._refresher.state(),
            versions=self._versions.state(),
        )

    def restore(self, state: AdapterState, load_network: LoadNetwork) -> None:
        """Become the adapter of a snapshot made with the same source model and setting."""
        width, parameters = self.model.width, self._parameters
        self._counts = copy(state.counts)
        self._blocks = Blocks(width, parameters.blocks, state.blocks)
        self._memory = Memory(parameters.memory, state.memory)
        self._labelled = LabelStore(width, parameters.labelled, state.labelled)
        self._scorecard = Scorecard(parameters.scorecard, state.scorecard)
        self._feed.restore(state.feed)
        self._drift.restore(state.drift)
        self._refresher.restore(state.refresher, load_network)
        self._versions.restore(state.versions, load_network)
