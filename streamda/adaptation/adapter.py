"""One stream: predicts its rows, learns from them, and says what it is doing."""

from collections.abc import Mapping

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from streamda.adaptation.control import Controlled
from streamda.adaptation.examples import Examples
from streamda.adaptation.guard.trials import Trial
from streamda.adaptation.labels.feedback import takes_rows_of
from streamda.adaptation.labels.records import (
    AuditItem,
    GivenLabel,
    LabelledRows,
    LabelResult,
    ReviewItem,
)
from streamda.adaptation.labels.refs import Refs, distrusted
from streamda.adaptation.labels.review import Scene, offers
from streamda.adaptation.labels.store import LabelStore
from streamda.adaptation.memory.copies import signatures
from streamda.adaptation.memory.rows import Rows, bounded
from streamda.adaptation.tuning_input import ROWS_AFTER_CHANGE, TRAINING_ROWS, TuningInput
from streamda.arrays import Matrix
from streamda.inputs import Label, as_labels, as_refs
from streamda.model.predictor import Network
from streamda.model.source import SourceModel
from streamda.records.entries import RefsReused
from streamda.records.record import Record


class Adapter(Controlled):
    """Keeps a source model accurate on one stream. Keywords are those of `AdapterSettings`.

    It has no threads, files or clock, and cuts rows into blocks by count: the same rows in the
    same order give the same state, however they were batched. Memory is O(width), under 1 MB at
    width 768, and so is the time for a row.

    >>> model = SourceModel.fit([[0, 1], [0, 2], [5, 1], [6, 2]], ["free", "free", "busy", "busy"])
    >>> adapter = Adapter(model)
    >>> adapter.predict([[7, 1]]).tolist()
    ['busy']
    >>> adapter.partial_fit([[7, 1]]).status().held_back
    'waiting for the first 16 distinct rows'
    """

    def review(self, n: int, *, keep: bool = True) -> list[ReviewItem]:
        """Up to n rows that are worth a label. They are kept, and offered again, until answered.

        Without `keep` nothing changes, so that a fleet can compare its streams' offers first.
        """
        store, scene = self._feedback.store, self._scene()
        n, new = min(max(n, 0), self._parameters.labels.unanswered), []
        if (missing := n - len(store.view.queue)) > 0:
            served, reused = self._versions.current, self._reuse_after(self._blocks.waiting())
            new = offers(
                missing, scene, store, self.model, served, reused, self._parameters.random_every
            )
        queue = [*store.view.queue, *new][:n]
        if keep and new:
            store.offer(new)
            self._memory.release(np.array([each.digest for each in new]))
        answers, refs = self.predictor.classify(self._feedback.values(queue)), self._refs(scene)
        names = store.classes.of_output
        return [
            ReviewItem(refs.shown(row.ref), names[x], confidence, row.worth, refs.id_of(row))
            for row, x, confidence in zip(queue, *answers, strict=True)
        ]

    def audit(self, n: int, *, number: int = 0) -> list[AuditItem]:
        """Up to n rows, drawn at random among those whose answer adapting has changed.

        Their labels, given to `label`, measure `status().gain`. Unanswered rows come again first.
        `number` tells one audit of a whole fleet from the next.
        """
        store, refs = self._feedback.store, self._refs(self._scene())
        n = min(max(n, 0), self._parameters.labels.unanswered)
        missing = n - len(store.view.audit_queue)
        self._audit.draw(missing, number, lambda row: refs.name_of(row) == refs.shown(row.ref))
        self.follow_record()  # A drawn row may have a label already.
        return [
            AuditItem(refs.shown(row.ref), refs.id_of(row), self._audit.choices(row))
            for row in store.view.audit_queue[:n]
        ]

    def label(self, answers: Mapping[str, Label | None]) -> LabelResult:
        """Label rows by their refs or ids, and refit. None withdraws a label, or skips an offer."""
        answers = dict(answers)  # A pandas Series has no `values()`.
        refs = (ref or "" for ref in as_refs(list(answers), len(answers)))
        plain = dict(zip(refs, as_labels(list(answers.values()), len(answers)), strict=True))
        scene = self._scene()
        result = self._feedback.label(plain, self._refs(scene), self._versions.current)
        return self._refitted(result, scene)

    def teach(
        self, rows: ArrayLike, labels: ArrayLike, refs: ArrayLike | None = None
    ) -> LabelResult:
        """Learn from labelled rows that are not traffic, and refit."""
        table, scene = self.model.checked(rows), self._scene()
        taught = Rows.sent(table, [ref or "" for ref in as_refs(refs, len(table))])
        names = as_labels(labels, len(table))
        result = self._feedback.teach(taught, names, self._refs(scene), self._versions.current)
        for ref in taught.refs if self._reused_refs else ():
            (self._reused_refs or {}).pop(ref, None)  # The ref now means the taught row.
        return self._refitted(result, scene)

    def _refitted(self, result: LabelResult, scene: Scene) -> LabelResult:
        rows, before = scene.rows.values, self.predictor
        self.follow_record()
        old, new = (each.logits(rows).argmax(1) for each in (before, self.predictor))
        return structs.replace(result, changed=int(np.sum(old != new)) / max(len(rows), 1))

    def labelled(self, *, set_aside: bool = True) -> LabelledRows:
        """Every label that suits the source model's extractor, with its raw row and its ref.

        Where a ref has come to mean another row, the row's id stands in its place. Without
        `set_aside`, the labels that a reset or a rollback put out of use are left out.
        """
        store, refs = self._feedback.store, self._refs(self._scene())
        rows = store.view.labelled if set_aside else store.view.standing
        labels = [each.label for each in rows if each.label is not None]
        return LabelledRows(self._feedback.values(rows), labels, list(map(refs.name_of, rows)))

    def labels(self) -> list[GivenLabel]:
        """Every label in the record, oldest first, with when and how it was given."""
        return self._feedback.listing(self._refs(self._scene()))

    @property
    def store(self) -> LabelStore:
        """The record's rows under this source model. Call `follow_record` after a change."""
        return self._feedback.store

    def refs(self) -> list[str]:
        """The refs of all rows that can still take a label."""
        return self._refs(self._scene()).all()

    def missed_rows(self, other: "Adapter | None" = None) -> None:
        """The camera has sent rows that this adapter has not seen, as before a crash.

        If it reuses refs, any of them may have a newer row now, so only ids find the older rows.
        `other` is another copy of the stream, which has seen some of those rows.
        """
        if self._reuses_refs(other._scene().rows if other else self._blocks.waiting()):
            self.record.add_once(RefsReused())
            if len(self._blocks.waiting()):
                self._end_block()
            self._reused_refs = distrusted(self._known_refs())

    def sample(self, n: int) -> Matrix:
        """Up to n distinct raw rows without labels, drawn at random from the present scene."""
        rows, distinct = self._memory.held()
        labelled = np.isin(rows.digests, [x.digest for x in self._feedback.store.view.labelled])
        rows = rows[distinct & ~labelled]
        return self.model.restore_units(rows.values[np.argsort(rows.digests)[: max(n, 0)]])

    def examples(self, model: SourceModel, n: int) -> Examples:
        """For a refit of this model: up to n rows with a label, and as many with an answer."""
        if not takes_rows_of(model, self.model):
            return Examples.refused("its rows are another extractor's")
        if self._feed.feed != "ok":
            return Examples.refused(f"its feed is {self._feed.feed}")
        served, store = self._versions.current, self._feedback.store
        return Examples.of(self.model, served, store, self.sample(n), n, self.status().health)

    def tuning_input(self) -> TuningInput | None:
        """Return what a trainer needs, or None while the stream cannot be tuned."""
        if not self._learning or self._feed.quiet or self._audit.loss:
            return None
        source, refresher = self.model, self._refresher
        (rows, labels, *_), schedule = self._feedback.stored(self._memory), refresher.schedule
        since = len(rows) if schedule.changed_at is None else schedule.rows - schedule.changed_at
        needed = TRAINING_ROWS if schedule.changed_at is None else ROWS_AFTER_CHANGE
        if refresher.held_back or min(since, len(rows)) < needed:
            return None
        return TuningInput(
            scene=self._counts.scene,
            setting=self.settings.setting,
            aligned=refresher.without_network(self._versions.current) or self._unadapted,
            centre=source.centre,
            scale=source.scale,
            source_rows=source.sample,
            source_labels=source.sample_labels,
            source_axes=source.axes,
            target_rows=rows[-since:],
            target_labels=labels[-since:],
            target_axes=refresher.basis().basis,
        )

    def offer(self, network: Network, scene: int) -> None:
        """Queue a tuned network for the guard. `scene` is that of the input it was trained on."""
        if self._refresher.shadow:
            self._refuse_network("a newer one took its place")
        if stale := scene != self._counts.scene:
            self._refuse_network("the scene changed while it was trained")
        self._refresher.shadow = None if stale else Trial(network)

    def carried_to(self, model: SourceModel) -> "Adapter":
        """A new adapter for another source model, refitted to what this one has seen and been told.

        This one stays as it is.
        """
        record = Record(self.record.entries())
        new = Adapter(model, self.settings, record=record, parameters=self._parameters)
        new.take_over(self)
        return new

    def _refs(self, scene: Scene) -> Refs:
        at_hand = Rows.joined([self._raw(Rows.unpacked(*self._audit.stored_rows)), scene.rows])
        return Refs(self._feedback.store, at_hand, self._reuse_after(self._blocks.waiting()))

    def _scene(self) -> Scene:
        memory, waiting, (held, distinct) = (
            self._memory,
            self._blocks.waiting(),
            self._memory.held(),
        )
        marks = signatures(bounded(self.model, waiting.values))
        limit, older = self.model.reference.copy_distance, len(memory.older.digests)
        weights = np.concatenate([distinct, memory.which_distinct(marks, limit)], dtype=float)
        weights[:older] = max(memory.passed / max(older, 1), 1)
        return Scene(Rows.joined([self._raw(held), waiting]), weights)
