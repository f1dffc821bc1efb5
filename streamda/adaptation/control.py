"""Keeps what serves a stream in step with its record, whatever source model it is on.

A label or a decision only ever changes the record. `follow_record` then changes the model, in the
same way after a command, a restart, a rollout or a merge of two copies.
"""

from copy import copy

import numpy as np
from msgspec import structs

from streamda.adaptation.labels.feedback import takes_rows_of
from streamda.adaptation.labels.scorecard import Scorecard
from streamda.adaptation.memory.blocks import Blocks
from streamda.adaptation.memory.memory import Memory
from streamda.adaptation.memory.rows import Rows
from streamda.adaptation.pipeline import Pipeline
from streamda.adaptation.state import AdapterState
from streamda.adaptation.status import Status
from streamda.model.predictor import LoadNetwork
from streamda.monitoring.health import Health
from streamda.records.entries import LossOverruled, NamedExtractor
from streamda.records.record import Record


class Controlled(Pipeline):
    """A stream that an operator can inspect, freeze, reset, roll back or give another model."""

    def status(self) -> Status:
        versions, reason = self._versions, self._versions.reason
        if self.settings.observe_only:
            reason = f"observing only; version {versions.current.version} would serve: {reason}"
        held_back = self._feed.trouble or self._refresher.held_back
        classes, feed = self._feedback.store.classes.of_output, self._feed
        return Status(
            **structs.asdict(self._counts),
            **self._feedback.figures(),
            **self._feedback.scorecard.figures(classes, source_answers=self.settings.observe_only),
            **self._audit.figures(),
            **self._health.figures(classes, feed_ok=feed.feed == "ok", quiet=feed.quiet),
            **self._refresher.figures(serving=versions.adapted),
            serving=self.predictor.kind,
            version=self.predictor.version,
            reason=reason,
            held_back="an operator froze the stream" if versions.frozen else held_back,
            feed=self._feed.feed,
            frozen=self.record.hold.frozen,
            observe_only=self.settings.observe_only,
            drift_score=self._drift.score,
            mix_shift=self._drift.mix_shift,
            decisions=versions.decisions,
        )

    def state(self) -> AdapterState:
        """A snapshot, which later learning does not change."""
        return AdapterState(
            counts=copy(self._counts),
            blocks=self._blocks.state(),
            memory=copy(self._memory),
            reused_refs=copy(self._reused_refs),
            feed=self._feed.state(),
            drift=self._drift.state(),
            health=self._health.state(),
            scorecard=self._feedback.scorecard.copy(),
            pools=(self._audit.latest, self._audit.drawing),
            refresher=self._refresher.state(),
            versions=self._versions.state(),
            followed=self._followed,
            scene_began=self._feedback.store.scene_began,
            record=self.record.entries(),
        )

    def restore(
        self, state: AdapterState, load_network: LoadNetwork, record: Record | None = None
    ) -> None:
        """Restore a snapshot that was made with the same source model and setting.

        A `record` takes the place of the snapshot's own. Call `follow_record` if it may be newer.
        """
        self.record = Record(state.record) if record is None else record
        self._followed, self._reused_refs = state.followed, copy(state.reused_refs)
        self._counts = copy(state.counts)
        self._blocks = Blocks(self.model, state.blocks)
        self._memory = copy(state.memory)
        self._start_feedback(state.scorecard.copy())
        self._feedback.store.scene_began = state.scene_began
        if state.pools:
            self._audit.latest, self._audit.drawing = state.pools
        self._feed.restore(state.feed)
        self._drift.restore(state.drift)
        self._health = Health(self.model, len(self.classes), state.health)
        self._versions.restore(state.versions, load_network)
        self._refresher.restore(state.refresher, load_network)

    def freeze(self) -> None:
        """Keep the current model and stop learning. The feed and drift are still watched."""
        self.record.freeze()
        self.follow_record()

    def resume(self) -> None:
        """Learn again, also from the labels that were given meanwhile.

        A stream that is not frozen, but has gone back because of an audit, may adapt again.
        """
        if self._audit.loss and not self.record.hold.frozen:
            self.record.add(LossOverruled())
        self.record.resume()
        self.follow_record()

    def reset(self) -> None:
        """Serve the source model and start afresh. Labels are kept, but no longer learned from."""
        self.record.reset()
        self.follow_record()

    def rollback(self) -> None:
        """Serve the version before this one, and freeze, or the next refresh would undo it.

        The labels that only the later version had used are set aside until they are given again.
        """
        versions, later = self._versions, self._versions.label_stamp
        versions.roll_back(self._counts.rows)
        undone = [
            x for x in self._feedback.store.view.standing if versions.label_stamp < x.stamp <= later
        ]
        self.record.roll_back(undone, to_source=not versions.adapted)
        self._feedback.rescore()
        self._drop_networks("the stream was rolled back")
        self._mark_followed()

    def follow_record(self) -> None:
        """Bring the served model up to date with the labels and decisions in the record."""
        self._follow_reset()
        hold, versions, now = self.record.hold, self._versions, self.record.summary()
        relabelled = now.labels != self._followed.labels
        decided = (now.hold, now.rollback) != (self._followed.hold, self._followed.rollback)
        if relabelled:
            self._feedback.rescore()
        if decided:
            was_frozen, versions.frozen = versions.frozen, False
            in_use = self._feedback.store.view.in_use.values()
            if now.rollback > self._followed.rollback:
                self._drop_networks("the stream was rolled back")
            if was_frozen and not hold.frozen:
                self._resume_learning()
                relabelled |= bool(in_use)
            elif was_frozen:  # It has been resumed and frozen again.
                relabelled |= any(each.stamp > versions.label_stamp for each in in_use)
        if relabelled or self._lags_audit:
            self._relabel()
        if decided and hold.frozen:
            if hold.to_source:
                self._serve("control", "an operator rolled the stream back", None)
            versions.frozen = True
            versions.note(self._counts.rows, "control", "an operator froze the stream")
        self._mark_followed()

    @property
    def has_followed_record(self) -> bool:
        now, seen = self.record.summary(), self._followed
        return now.reset <= seen.reset and structs.replace(now, reset=seen.reset) == seen

    @property
    def _lags_audit(self) -> bool:
        """Whether the audit's verdict has changed in a way that no label has caused."""
        if self._audit.loss:
            return self._versions.adapted
        return self._audit.overruled > max(self._followed.hold, self._followed.reset)

    def _mark_followed(self) -> None:
        self._followed = structs.replace(self.record.summary(), reset=self._followed.reset)

    def _follow_reset(self) -> None:
        if self.record.reset_stamp <= self._followed.reset:
            return
        self._counts.rows_ignored += len(self._blocks.waiting()) + self._blocks.late
        self._start_feedback(Scorecard())
        self._drop_networks("the stream was reset")
        self._start_watching()
        self._start_scene()
        self._feedback.store.scene_began = self.record.reset_stamp
        self._versions.frozen = False
        self._serve("control", "an operator reset the stream", None)
        # Whatever was said after the reset has yet to be followed.
        labels = 0 if self._feedback.store.view.in_use else self.record.summary().labels
        self._followed = structs.replace(
            self._followed, reset=self.record.reset_stamp, hold=0, labels=labels
        )

    def _resume_learning(self) -> None:
        self._refresher.schedule.doubted()
        if self._refresher.adapted and self._learning:
            self._versions.note(self._counts.rows, "control", "an operator resumed learning")
        else:  # The model that was kept may belong to a scene that has passed.
            self._serve("control", "an operator resumed learning", None)

    def take_over(self, old: "Controlled", *, returning: bool = False) -> None:
        """Serve the stream that `old` has served under another source model, with one record.

        This adapter is new, or else the stream is `returning` to it, and it catches up.
        """
        same_rows = takes_rows_of(self.model, old.model)
        if same_rows and old.model.extractor is None and self.model.extractor is not None:
            self.record.add(NamedExtractor(kind=self._feedback.store.kind))
        if returning and self._followed.reset >= self.record.reset_stamp:
            self._catch_up(old, same_rows=same_rows)
        else:
            self._refit(old, same_rows=same_rows)
        if same_rows:
            self._blocks = Blocks(self.model, old._blocks.state())
            self._reused_refs = copy(old._reused_refs)
            self._feedback.store.scene_began = old._feedback.store.scene_began
        self._audit.take_pools(old._audit, same_rows=same_rows)
        self._counts = structs.replace(old._counts, scene=old._counts.scene + 1)
        self._feedback.scorecard.labelled_rows = old._feedback.scorecard.labelled_rows

    def _catch_up(self, old: "Controlled", *, same_rows: bool) -> None:
        """Serve as before, and remember the rows that came meanwhile for the next refresh."""
        missed = old._rows_remembered - self._rows_remembered if same_rows else 0
        self._counts = copy(old._counts)
        self._versions.continue_from(old._versions)
        self._versions.note(self._counts.rows, "control", "an earlier source model took over again")
        blocks: list[Rows] = []
        for block in map(Rows.unpacked, reversed(old._memory.blocks)):
            if sum(map(len, blocks)) < missed:
                blocks.append(block)
        for raw in map(old._raw, reversed(blocks)):
            self._learn(raw.valued(self.model.standardise(raw.values)))
            self._refresher.schedule.doubted()
        self.follow_record()

    @property
    def _rows_remembered(self) -> int:
        return self._counts.rows_learned + self._counts.rows_sampled_out

    def _refit(self, old: "Controlled", *, same_rows: bool) -> None:
        """Learn the old memory's blocks as if they came now, and refresh once, at the last."""
        self._follow_reset()
        reason = "a new source model took over, and none of the rows: they are another extractor's"
        if same_rows:
            older = old._raw(Rows.unpacked(old._memory.older))
            older = older.valued(self.model.standardise(older.values))
            self._memory = Memory.of(older, old._memory.passed)
            blocks = list(map(Rows.unpacked, old._memory.blocks))
            # After a quiet spell, the older rows are all that the new basis can learn from.
            for part in np.array_split(older.values, 4):
                self._refresher.learn(part, len(part), needed=True)
            self._refresher.catch_up(old._refresher, [len(each) for each in blocks])
            for block in blocks:
                self._take(old._raw(block))
        if self._feedback.store.view.in_use or self._audit.loss:
            self._relabel()
        if same_rows:
            reason = f"a new source model took over the rows and labels; {self._versions.reason}"
        hold, refitted = self.record.hold, self._versions.current
        stays_on_source = hold.frozen and (hold.to_source or not old._versions.adapted)
        if stays_on_source:
            reason = "a new source model took over, and the stream is frozen on the source model"
        serves = self._versions.adapted and not stays_on_source
        self._versions, self._counts = (
            self._versions.started_after(old._versions),
            copy(old._counts),
        )
        self._serve("control", reason, refitted if serves else None)
        self._versions.frozen = hold.frozen
        self._mark_followed()

    def _raw(self, rows: Rows) -> Rows:
        return rows.valued(self.model.restore_units(rows.values))
