"""Keeps what serves a stream in step with its record, whatever source model it is on.

A label or a decision only ever changes the record. `follow_record` then changes the model, in the
same way after a command, a restart, a rollout or a merge of two copies.
"""

from copy import copy

import numpy as np
from msgspec import structs

from streamda.adaptation.labels.audit import Audit
from streamda.adaptation.labels.refs import distrusted
from streamda.adaptation.labels.store import LabelStore
from streamda.adaptation.labels.view import takes_rows_of
from streamda.adaptation.memory.blocks import LARGEST, Blocks
from streamda.adaptation.memory.memory import Memory, packed_rows
from streamda.adaptation.memory.rows import Rows, StoredRows
from streamda.adaptation.pipeline import Pipeline
from streamda.adaptation.schedule import Schedule
from streamda.adaptation.state import AdapterState, copied
from streamda.adaptation.versions import Versions
from streamda.monitoring.health import Health
from streamda.records.entries import NamedExtractor, Noted
from streamda.records.record import Record


class Controlled(Pipeline):
    """A stream that an operator can save, freeze, reset, roll back or give another model."""

    def state(self) -> AdapterState:
        """Return a snapshot, which later learning does not change."""
        state = AdapterState(
            counts=self._counts,
            blocks=self._blocks.state(),
            memory=self._memory,
            reused_refs=self._reused_refs,
            feed=self._feed.state,
            drift=self._drift.state,
            health=self._health.state,
            scorecard=self.store.scorecard,
            pools=(self._audit.latest, self._audit.drawing),
            refresher=self._refresher.state,
            versions=self._versions.state(),
            followed=self._followed,
            scene_began=self.store.scene_began,
            record=self.record.entries(),
        )
        return copied(state)

    def restore(self, state: AdapterState, record: Record | None = None) -> None:
        """Restore a snapshot that was made with the same source model and setting.

        A `record` takes the place of the snapshot's own. Call `follow_record` if it may be newer.
        """
        state = copied(state)
        self.record = Record(state.record) if record is None else record
        self.store = LabelStore(self.model, self.classes, self.record)
        self.store.scorecard, self.store.scene_began = state.scorecard, state.scene_began
        self._audit = Audit(self.store, state.pools)
        self._followed, self._reused_refs = state.followed, state.reused_refs
        self._counts, self._memory = state.counts, state.memory
        self._blocks = Blocks(self.model, state.blocks)
        self._feed.state = state.feed
        self._drift.state = state.drift
        self._health = Health(self.model, len(self.classes), state.health)
        self._versions = Versions(self._unadapted, state.versions)
        self._refresher.state = state.refresher

    def freeze(self) -> None:
        """Keep the current model and stop learning. The feed and drift are still watched."""
        self.record.freeze()
        self.follow_record()

    def resume(self) -> None:
        """Learn again, also from the labels that were given meanwhile.

        A stream that is not frozen, but has gone back because of an audit, may adapt again.
        """
        if self._audit.loss and not self.record.hold.frozen:
            self.record.add(Noted("loss overruled"))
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
        undone = [x for x in self.store.view.standing if versions.label_stamp < x.stamp <= later]
        self.record.roll_back(undone, to_source=not versions.adapted)
        self._drop_networks("the stream was rolled back")
        self._mark_followed()

    def follow_record(self) -> None:
        """Bring the served model up to date with the labels and decisions in the record."""
        self._follow_reset()
        hold, versions, in_use = self.record.hold, self._versions, self.store.view.in_use.values()
        now, seen = self.record.summary(), self._followed
        needs_fit = now.labels != seen.labels
        decided = (now.hold, now.rollback) != (seen.hold, seen.rollback)
        if now.rollback > seen.rollback:
            self._drop_networks("the stream was rolled back")
        if decided and versions.frozen:
            versions.frozen = False
            if hold.frozen:  # It has been resumed and frozen again.
                needs_fit |= any(each.stamp > versions.label_stamp for each in in_use)
            else:
                self._resume_learning()
                needs_fit |= bool(in_use)
        # The audit's verdict can change without a new label.
        if self._audit.loss:
            needs_fit |= versions.adapted
        else:
            needs_fit |= self._audit.overruled > max(seen.hold, seen.reset)
        if needs_fit:
            self._relabel()
        if decided and hold.frozen:
            if hold.to_source:
                self._serve("control", "an operator rolled the stream back")
            versions.frozen = True
            versions.note(self._counts.rows, "control", "an operator froze the stream")
        self._mark_followed()

    @property
    def has_followed_record(self) -> bool:
        now, seen = self.record.summary(), self._followed
        return now.reset <= seen.reset and structs.replace(now, reset=seen.reset) == seen

    def _mark_followed(self) -> None:
        self._followed = structs.replace(self.record.summary(), reset=self._followed.reset)

    def _follow_reset(self) -> None:
        if (reset := self.record.stamp_of("reset")) <= self._followed.reset:
            return
        self._counts.rows_ignored += len(self._blocks.waiting()) + self._blocks.late
        self._drop_networks("the stream was reset")
        self._start()
        self.store.scene_began, self._versions.frozen = reset, False
        self._serve("control", "an operator reset the stream")
        # Whatever was said after the reset has yet to be followed.
        labels = 0 if self.store.view.in_use else self.record.summary().labels
        self._followed = structs.replace(self._followed, reset=reset, hold=0, labels=labels)

    def _resume_learning(self) -> None:
        self._refresher.state.schedule.doubted()
        if self._refresher.state.adapted and self._learning:
            self._versions.note(self._counts.rows, "control", "an operator resumed learning")
        else:  # The model that was kept may belong to a scene that has passed.
            self._serve("control", "an operator resumed learning")

    def take_over(self, old: "Controlled", *, returning: bool = False) -> None:
        """Serve the stream that `old` has served under another source model, with one record.

        This adapter is new, or else the stream is `returning` to it, and it catches up.
        """
        same_rows = takes_rows_of(self.model, old.model)
        has_gap = (returning or not same_rows) and old._counts.rows > self._counts.rows
        if same_rows and old.model.extractor is None and self.model.extractor is not None:
            self.record.add(NamedExtractor(kind=self.store.kind))
        if returning and self._followed.reset >= self.record.stamp_of("reset"):
            self._catch_up(old, same_rows=same_rows)
        else:
            self._refit(old, same_rows=same_rows)
        self._audit = Audit(self.store)
        if same_rows and self.classes == old.classes:
            self._audit.latest, self._audit.drawing = (
                structs.replace(pool, rows=packed_rows(self._rows_of(old, pool.rows)))
                for pool in (old._audit.latest, old._audit.drawing)
            )
        if same_rows:
            self._blocks = Blocks(self.model, old._blocks.state())
            self._reused_refs = copy(old._reused_refs)
            self.store.scene_began = old.store.scene_began
        self._counts = structs.replace(old._counts, scene=old._counts.scene + 1)
        self.store.scorecard.labelled_rows = old.store.scorecard.labelled_rows
        if has_gap:
            self.missed_rows(old)

    def missed_rows(self, other: "Controlled | None" = None) -> None:
        """Note that the camera has sent rows that this adapter has not seen, as before a crash.

        If it reuses refs, any of them may have a newer row now, so only ids find the older rows.
        `other` is another copy of the stream, which has seen some of those rows.
        """
        rows, parts = set(self._known_refs()), [self._blocks.waiting()]
        if other:
            parts += other._memory.held()[0], other._blocks.waiting()
        for part in parts:
            rows.update(zip(part.refs, part.digests.tolist(), strict=True))
        named = [ref for ref, _ in rows if ref]
        if len(set(named)) < len(named) or self.record.stamp_of("refs reused"):
            self.record.note_once("refs reused")
            if self._blocks.waiting():
                self._end_block()
            self._reused_refs = distrusted(ref for ref, _ in self._known_refs())

    def _catch_up(self, old: "Controlled", *, same_rows: bool) -> None:
        """Serve as before, and remember the rows that came meanwhile for the next refresh."""
        now, then = (x._counts.rows_learned + x._counts.rows_sampled_out for x in (old, self))
        self._counts = copy(old._counts)
        self._versions.continue_from(old._versions)
        self._versions.note(self._counts.rows, "control", "an earlier source model took over again")
        later = sum(len(each.digests) for each in old._memory.blocks)
        for block in old._memory.blocks if same_rows else ():
            later -= len(block.digests)
            if later < now - then:
                self._learn(self._rows_of(old, block))
                self._refresher.state.schedule.doubted()
        self.follow_record()

    def _refit(self, old: "Controlled", *, same_rows: bool) -> None:
        self._follow_reset()
        if same_rows:
            self._learn_memory_of(old)
        self._relabel()
        hold, refitted = self.record.hold, self._versions
        reason = f"a new source model took over the rows and labels; {refitted.reason}"
        if not same_rows:
            reason = "a new source model took over, but the stream's rows are another extractor's"
        model = refitted.current if refitted.adapted else None
        if hold.frozen and (hold.to_source or not old._versions.adapted):
            reason = "a new source model took over, and the stream is frozen on the source model"
            model = None
        self._versions, self._counts = refitted.started_after(old._versions), copy(old._counts)
        self._serve("control", reason, model)
        self._versions.frozen = hold.frozen
        self._mark_followed()

    def _learn_memory_of(self, old: "Controlled") -> None:
        """Learn the old memory's blocks as if they came now, without a refresh in between."""
        older = self._rows_of(old, old._memory.older)
        self._memory = Memory.of(older, old._memory.passed)
        # After a quiet spell, the older rows are all that the new basis can learn from.
        for part in np.array_split(older.values, 4):
            self._refresher.learn(part, len(part), needed=True)
        blocks = list(map(Rows.unpacked, old._memory.blocks))
        then, rows = old._refresher.state.schedule, sum(map(len, blocks))
        self._refresher.state.schedule = Schedule(
            rows=max(then.rows - rows, 0),
            rows_with_copies=then.rows_with_copies - rows,
            changed_at=then.changed_at,
        )
        # A young stream's blocks are small and each costs as much as a large one, so they are
        # joined. The first ones stay small, because the gate tests each on the rows before it.
        learned = len(older)
        while blocks:
            joined = blocks.pop(0)
            while blocks and len(joined) + len(blocks[0]) <= min(learned, LARGEST):
                joined = Rows.joined([joined, blocks.pop(0)])
            self._take(old._raw(joined))
            learned += len(joined)

    def _rows_of(self, old: "Controlled", stored: StoredRows) -> Rows:
        """Return rows that another adapter has stored, standardised for this source model."""
        raw = old._raw(Rows.unpacked(stored))
        return raw.valued(self.model.standardise(raw.values))

    def _raw(self, rows: Rows) -> Rows:
        return rows.valued(self.model.restore_units(rows.values))
