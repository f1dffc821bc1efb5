"""Predicts one stream's rows, and learns from them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike, NDArray

from streamda.adaptation.guard.guard import least_plausible
from streamda.adaptation.guard.trials import SHADOW_ROWS
from streamda.adaptation.labels.audit import Audit
from streamda.adaptation.labels.refs import Digests, note_reuse
from streamda.adaptation.labels.relevance import Stored
from streamda.adaptation.labels.store import MOST_SENT, LabelStore
from streamda.adaptation.memory.blocks import Blocks
from streamda.adaptation.memory.memory import STILL_COPY, Memory, signatures
from streamda.adaptation.memory.rows import Rows, refs_of
from streamda.adaptation.outputs import labels_by_row, source_predictor, stream_classes
from streamda.adaptation.refresher import Outcome, Refresher
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.status import Counts, DecisionKind
from streamda.adaptation.versions import Versions
from streamda.arrays import Mask, Matrix
from streamda.inputs import Label, as_refs
from streamda.model.predictor import Predictor, softmax
from streamda.model.scores import Answers, by_class
from streamda.model.source import SourceModel
from streamda.monitoring.drift.detector import Change, DriftDetector
from streamda.monitoring.feed.checks import FeedChecks
from streamda.monitoring.health import Health
from streamda.records.record import Record, Summary


class Pipeline:
    """Predicts rows and learns from them. `Adapter` adds reviews, labels, tuning and status."""

    def __init__(
        self,
        model: SourceModel,
        settings: AdapterSettings | None = None,
        *,
        record: Record | None = None,
        **changes: Any,
    ) -> None:
        self.model, self.settings = model, replace(settings or AdapterSettings(), **changes)
        self.classes = stream_classes(model, self.settings)
        self.record = Record() if record is None else record
        self.cameras = 1  # The more streams a daemon has, the fewer rows each keeps for an audit.
        self._unadapted = source_predictor(model, self.settings)
        self._counts, self._versions = Counts(), Versions(self._unadapted)
        # A reset that was recorded before this adapter existed need not be carried out.
        self._followed = Summary(reset=self.record.latest)
        self._number_offset, self._ref_suffix = 0, ""
        self._reused_refs: Digests | None = None
        self._start()

    def _start(self) -> None:
        """Forget all rows and scores, as at the stream's beginning or at a reset."""
        self.store = LabelStore(self.model, self.classes, self.record)
        self._audit, self._blocks = Audit(self.store), Blocks(self.model)
        self._feed, self._drift = FeedChecks(self.model), DriftDetector(self.model)
        self._start_scene(0)

    def _start_scene(self, stamp: int) -> None:
        self.store.scene_began = stamp
        self._memory = Memory.of(Rows.none(self.model.width))
        self._health = Health(self.model, len(self.classes))
        self._refresher = Refresher(self.model, self.settings)

    @property
    def predictor(self) -> Predictor:
        """The model that answers now. It stays the same object until the model changes."""
        return self._unadapted if self.settings.observe_only else self._versions.current

    @property
    def room(self) -> int:
        """How many rows the present block still lacks. Learning waits until it is full."""
        return self._blocks.room

    def shelve_rows(self, put: Callable[[Any], Any]) -> None:
        """Let a daemon keep the remembered rows elsewhere. See `Memory.shelve`."""
        self._memory.shelve(put)

    def predict_proba(self, rows: ArrayLike) -> Matrix:
        """Return each row's probabilities, in the order of `classes`. Nothing is learned."""
        return self.predictor.probabilities(self.model.checked(rows))

    def predict(self, rows: ArrayLike) -> NDArray[Any]:
        is_open = self.settings.setting == "open"
        names = np.array(self.classes, dtype=object) if is_open else self.model.classes
        labels: NDArray[Any] = names[self.predict_proba(rows).argmax(1)]
        return labels

    def partial_fit(
        self, rows: ArrayLike, labels: ArrayLike | None = None, refs: ArrayLike | None = None
    ) -> Self:
        """Learn from any number of rows. A label may be None. Bad input changes nothing.

        A ref is the sender's own name for a row, by default its number in the stream, from 0.
        """
        first, (sent, given) = self._counts.rows, self._checked(rows, labels, refs)
        if refs is not None and self._reused_refs is None:
            self._reused_refs = {}
        while (start := self._counts.rows - first) < len(sent):
            batch = sent[start : start + self._blocks.room]
            places = [row for row in range(start, start + len(batch)) if row in given]
            known = np.array(places, np.int64) - start
            if places:
                self.store.take_sent(batch[known], [given[row] for row in places], self._models)
                self._take_labels_as_followed()
            self._counts.rows += len(batch)
            self._blocks.add(batch, known)
            if not self._blocks.room:
                self._end_block()
        return self

    def keep_labels(self, rows: ArrayLike, labels: ArrayLike, refs: ArrayLike | None) -> None:
        """Save the labels that came with these rows in the record, without learning the rows."""
        sent, given = self._checked(rows, labels, refs)
        labelled = sent[np.array(list(given), np.int64)]
        self.store.take_sent(labelled, list(given.values()), self._models)
        self.store.trim_sent()

    def number_rows(self, first: int, suffix: str) -> None:
        """Give the next row the number `first`, and add `suffix` to later rows' default refs."""
        self._number_offset, self._ref_suffix = first - self._counts.rows, suffix

    def _checked(
        self, rows: ArrayLike, labels: ArrayLike | None, refs: ArrayLike | None
    ) -> tuple[Rows, dict[int, Label]]:
        table = self.model.checked(rows)
        names = labels_by_row(labels, self.store.classes, len(table))
        given = enumerate(as_refs(refs, len(table)), self._counts.rows + self._number_offset)
        return Rows.sent(table, [ref or f"{row}{self._ref_suffix}" for row, ref in given]), names

    @property
    def _models(self) -> tuple[Predictor, Predictor]:
        return self._versions.current, self._unadapted

    @property
    def _learning(self) -> bool:
        return not self._versions.frozen and self._feed.feed != "foreign"

    def _take_labels_as_followed(self) -> None:
        """Mark the record's labels as seen, so that those sent with rows wait for a refresh."""
        self._followed = structs.replace(self._followed, labels=self.record.summary().labels)

    def _known_refs(self) -> list[tuple[str, int]]:
        """Return the ref and the digest of every row that can still be labelled."""
        pools, memory = (self._audit.drawing.rows, self._audit.latest.rows), self._memory
        parts = *pools, memory.older, *memory.blocks
        digests = np.concatenate([each.digests for each in parts]).tolist()
        kept = ((each.ref, each.digest) for each in self.store.view.rows)
        return [*zip(refs_of(*parts), digests, strict=True), *kept]

    def _end_block(self) -> None:
        if waiting := self._blocks.waiting():
            if self._reused_refs is not None:
                self._reused_refs = note_reuse(self._reused_refs, self._known_refs(), waiting)
            if self._reused_refs:
                self.record.note_once("refs reused")
            if self._take(waiting):
                self._refresh_if_due()
        if self._blocks.late:
            self._counts.rows_ignored += self._blocks.late
            self._relabel()
        if len(sent := self.store.view.sent) > MOST_SENT:
            new = waiting.digests[waiting.refs != ""]  # Rows without a ref were stored by 0.1.0.
            if self._blocks.late or sent[-1].digest in new:
                self.store.trim_sent()
                self._take_labels_as_followed()
        self._blocks.begin_next(self._refresher.state.schedule.rows_with_copies)

    def _take(self, sent: Rows) -> int:
        """Check a block for feed faults and drift, and return how many of its rows were kept."""
        with np.errstate(over="ignore"):
            block = sent.valued(self.model.standardise(sent.values))
        feed_before, raw, state = self._feed.feed, sent.values, self._refresher.state
        resting = self._learning and not self._feed.quiet and not state.shadow
        thorough = not resting or state.schedule.wants_checks(block.values)
        usable = self._feed.update(block.values, thorough=thorough)
        if not usable.all():
            raw, block = raw[usable], block[usable]
        changed = None
        if block:
            logits = self.model.logits(block.values)
            changed = self._watch_answers(raw, block, logits, thorough=thorough)
        if block and not self._feed.still:
            beliefs, copies = softmax(by_class(logits)), self._feed.copies
            if change := self._drift.update(block.values, beliefs, copies, test=thorough):
                self._follow_drift(change, len(block))
                if change.large:  # The block may have begun in the old scene.
                    block, changed = block[-change.rows_ago :], None
        if self._feed.feed != feed_before:
            self._follow_feed()
        taken = len(block) if self._learning else 0
        self._counts.rows_ignored += len(sent) - taken
        if taken:
            learned = self._learn(block, changed)
            self._counts.rows_learned += learned
            self._counts.rows_sampled_out += taken - learned
        return taken

    def _watch_answers(
        self, raw: Matrix, block: Rows, logits: Matrix, *, thorough: bool
    ) -> Mask | None:
        """Compare the served model's answers with the source model's.

        The audit sees every block. With `thorough`, this also updates the agreement and the
        health, and returns a mask of the rows on whose class the two models differ.
        """
        versions, classes = self._versions, len(self.model.classes)
        if len(self.classes) > classes:
            logits = self._unadapted.logits(raw)
        adapted = versions.current.logits(raw) if versions.adapted else logits
        if self._feed.feed == "ok":  # One frozen or covered picture would swamp the audit.
            outputs = adapted.argmax(1), logits.argmax(1)
            count = self._audit.observe(block, *outputs, versions.label_stamp, self.cameras)
            self._counts.rows_compared += len(block)
            self._counts.rows_changed += 0 if self.settings.observe_only else count
        if not thorough:
            return None
        source = Answers.of(logits, classes)
        served = Answers.of(adapted, classes) if versions.adapted else source
        self.store.scorecard.compare(served, source)
        self._health.update(block.values, source if self.settings.observe_only else served)
        return np.not_equal(served.classes, source.classes)

    def _learn(self, block: Rows, changed: Mask | None = None) -> int:
        """Remember a block, and return how many of its rows the basis has learned from."""
        state, view, marks = self._refresher.state, self.store.view, signatures(block.values)
        limit, known = self.model.reference.copy_distance, self._memory.known
        if self._feed.still and len(known):  # One noisy picture varies far less than a scene.
            limit = max(limit, STILL_COPY * float(known.var(0).sum()))
        distinct = self._memory.which_distinct(marks, limit)
        self._memory.add(block, distinct, marks)
        if changed is not None and least_plausible(changed[distinct]) > state.changed:
            state.schedule.objected()
        if has_labels := not view.in_use.keys().isdisjoint(block.digests.tolist()):
            state.schedule.labelled(len(view.labelled))
        rows = block.values if distinct.all() else block.values[distinct]
        return len(rows) if self._refresher.learn(rows, len(block), needed=has_labels) else 0

    def _refresh_if_due(self) -> None:
        refresher, state = self._refresher, self._refresher.state
        # Judge a waiting network first, or a refresh would show its rival the labels of the test.
        if state.shadow and state.shadow.unseen >= SHADOW_ROWS:
            trial, state.shadow, stored = state.shadow, None, Stored.of(self._memory, self.store)
            self._follow_outcome(refresher.judge_shadow(trial, stored, self._versions.current))
        if state.schedule.due and not state.schedule.puts_off(self._memory):
            if outcome := refresher.refresh(Stored.of(self._memory, self.store)):
                self._follow_outcome(outcome)
            self._counts.refreshes += not state.gate.closed

    def _relabel(self) -> None:
        if self._learning:
            self._follow_outcome(self._refresher.relabel(Stored.of(self._memory, self.store)))

    def _follow_feed(self) -> None:
        versions, reason = self._versions, self._feed.trouble or "the feed is back to normal"
        versions.note(self._counts.rows, "feed", reason)
        if not versions.adapted:
            versions.reason = reason
        if self._feed.feed == "foreign":  # Some foreign rows were learned before they were noticed.
            self._drop_networks("the feed changed")
            self._start_scene(self.record.latest)
            if versions.adapted and not versions.frozen:
                self._serve("fallback", reason)
        self._refresher.state.schedule.doubted()

    def _follow_drift(self, change: Change, unlearned: int) -> None:
        """Drop tuned models at a change of scene. At a large change, drop earlier rows too."""
        self._counts.drift_events += change.new
        self._drop_networks("the scene changed")
        rows_ago = change.rows_ago - unlearned
        if change.large:
            rows, _ = self._memory.held()
            self._start_scene(self.record.latest)
            if rows_ago > 0 and rows and not self._versions.frozen:
                self._learn(rows[-rows_ago:])
        schedule = self._refresher.state.schedule
        schedule.doubted()
        schedule.changed_at = max(schedule.rows - rows_ago, 0)
        self._serve("scene", change.reason, self._refresher.without_network(self._versions.current))

    def _follow_outcome(self, outcome: Outcome) -> None:
        versions, (kind, reason, model) = self._versions, outcome
        if loss := self._audit.loss:
            kind, reason, model = "fallback", loss, None
        if kind == "refuse":
            self._refuse_network(reason)
        elif model or versions.adapted:
            self._serve(kind if model else "fallback", reason, model)
        else:  # The source model stays. Repeated refusals are recorded once.
            versions.reason = reason
            if not versions.decisions or versions.decisions[-1].kind not in ("refuse", "fallback"):
                versions.note(self._counts.rows, "refuse", reason)
        if blocks := self._memory.blocks:  # The scorecard needs the new version's confidences.
            raw = self.model.restore_units(Rows.unpacked(blocks[-1]).values)
            self.store.scorecard.confidences = versions.current.probabilities(raw).max(1)

    def _serve(self, kind: DecisionKind, reason: str, model: Predictor | None = None) -> None:
        self._counts.promotions += kind == "promote"
        self._counts.fallbacks += kind == "fallback"
        self._versions.serve(self._counts.rows, kind, reason, model, self.record.used_until)

    def _drop_networks(self, why: str) -> None:
        """Drop tuned networks. One still in training is refused later, by its scene number."""
        state = self._refresher.state
        if state.shadow:
            self._refuse_network(f"{why} while it waited")
        state.shadow = state.promoted = None
        self._counts.scene += 1

    def _refuse_network(self, why: str) -> None:
        self._counts.refusals += 1
        self._versions.note(self._counts.rows, "refuse", f"a tuned model was refused: {why}")
