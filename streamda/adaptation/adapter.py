"""The adapter: predicts one stream's rows, learns from them, and reports what it is doing."""

import sys
from collections.abc import Mapping

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from streamda.adaptation.control import Controlled
from streamda.adaptation.examples import Examples
from streamda.adaptation.guard.trials import Trial
from streamda.adaptation.labels.refs import Refs, note_reuse
from streamda.adaptation.labels.relevance import Stored
from streamda.adaptation.labels.review import Scene, offers
from streamda.adaptation.labels.scorecard import accuracies
from streamda.adaptation.labels.store import MOST_UNANSWERED, Answer
from streamda.adaptation.labels.view import takes_rows_of
from streamda.adaptation.memory.memory import signatures
from streamda.adaptation.memory.rows import Rows, bounded
from streamda.adaptation.status import Status
from streamda.adaptation.tuning_input import ROWS_AFTER_CHANGE, TRAINING_ROWS, TuningInput
from streamda.arrays import Matrix
from streamda.inputs import Label, as_labels, as_refs
from streamda.labelling import (
    AuditItem,
    GivenLabel,
    LabelledRows,
    LabelResult,
    ReviewItem,
)
from streamda.model.predictor import Network
from streamda.model.source import SourceModel
from streamda.records.entries import KeptRow
from streamda.records.record import Record


class Adapter(Controlled):
    """Keeps a source model accurate on one stream. Keywords are those of `AdapterSettings`.

    It has no threads, files or clock, and cuts rows into blocks by count: the same rows in the
    same order give the same state, however they were batched. Memory and the time for a row are
    both O(width). At width 768, memory is under 1 MB.

    >>> model = SourceModel.fit([[0, 1], [0, 2], [5, 1], [6, 2]], ["free", "free", "busy", "busy"])
    >>> adapter = Adapter(model)
    >>> adapter.predict([[7, 1]]).tolist()
    ['busy']
    >>> adapter.partial_fit([[7, 1]]).status().held_back
    'waiting for the first 16 distinct rows'
    """

    def status(self) -> Status:
        versions, feed, fitted = self._versions, self._feed, self._refresher.state
        store, view, observed = self.store, self.store.view, self.settings.observe_only
        classes, reason = view.classes.of_output, versions.reason
        if observed:
            reason = f"observing only; version {versions.current.version} would serve: {reason}"
        held_back = feed.trouble or fitted.gate.closed
        return Status(
            **structs.asdict(self._counts),
            **accuracies(list(store.scores()), classes, observed=observed),
            **self._audit.figures(),
            **self._health.figures(classes, feed_ok=feed.feed == "ok", quiet=feed.quiet),
            **fitted.fit.divergence or {},
            serving=self.predictor.kind,
            version=self.predictor.version,
            reason=reason,
            held_back="an operator froze the stream" if versions.frozen else held_back,
            feed=feed.feed,
            frozen=self.record.hold.frozen,
            observe_only=observed,
            settled=fitted.schedule.settled and not fitted.shadow,
            dims=fitted.fit.dims,
            max_dims=fitted.gate.max_dims,
            bound=fitted.gate.bound,
            influence=fitted.influence if versions.adapted else 0.0,
            drift_score=self._drift.state.score,
            mix_shift=self._drift.state.mix_shift,
            agreement=store.scorecard.agreement,
            labelled_rows=store.scorecard.labelled_rows,
            labels=len(view.labelled),
            labels_set_aside=len(view.labelled) - len(view.standing),
            labels_unembedded=sum(each.label is not None for each in view.unembedded),
            to_review=len(view.queue),
            in_shadow=fitted.shadow is not None,
            decisions=versions.decisions,
        )

    def review(self, n: int, *, keep: bool = True) -> list[ReviewItem]:
        """Return up to n rows that are worth a label. They are offered again until labelled.

        With `keep=False` the offers are not recorded, so a fleet can first compare its streams'.
        """
        store, refs, n = self.store, self._refs(), min(max(n, 0), MOST_UNANSWERED)
        waiting = store.view.queue
        new = offers(n - len(waiting), self._scene(), store, self._versions.current, refs)
        if keep and new:
            store.offer(new)
            self._memory.release(np.array([each.digest for each in new]))
        rows, names = [*waiting, *new][:n], store.classes.of_output
        answers = self.predictor.classify(store.values(rows))
        return [
            ReviewItem("", refs.shown(row.ref), names[x], confidence, row.worth, refs.id_of(row))
            for row, x, confidence in zip(rows, *answers, strict=True)
        ]

    def audit(self, n: int, *, number: int = 0) -> list[AuditItem]:
        """Return up to n rows, drawn at random among those whose answer adapting has changed.

        Their labels, given to `label`, measure `status().gain`. Unanswered rows come again first.
        `number` identifies the audit when all streams of a fleet are audited together.
        """
        refs, n, items = self._refs(), min(max(n, 0), MOST_UNANSWERED), []
        self._audit.draw(n, number, refs.reaches)
        self.follow_record()  # A drawn row may have a label already.
        for row in self.store.view.audit_queue[:n]:
            answers = map(self.store.classes.present, (row.draws[-1].served, row.draws[-1].source))
            choices = tuple(sorted(answers, key=str))
            items.append(AuditItem("", refs.shown(row.ref), refs.id_of(row), choices))
        return items

    def label(self, answers: Mapping[str, Label | None]) -> LabelResult:
        """Label rows by their refs or ids, and refit. None withdraws a label, or skips an offer."""
        answers, refs = dict(answers), self._refs()  # A pandas Series has no `values()`.
        names = [ref or "" for ref in as_refs(list(answers), len(answers))]
        labels = map(self.store.meant, as_labels(list(answers.values()), len(answers)))
        given = dict(zip(names, labels, strict=True))
        rows = {name: refs.find(name, label) for name, label in given.items()}
        result = self._tell([(row, given[name]) for name, row in rows.items() if row])
        return result._replace(unknown_refs=[name for name in rows if not rows[name]])

    def teach(
        self, rows: ArrayLike, labels: ArrayLike, refs: ArrayLike | None = None
    ) -> LabelResult:
        """Learn from labelled rows that are not part of the live stream, and refit."""
        table, store, finder = self.model.checked(rows), self.store, self._refs()
        taught = Rows.sent(table, [ref or "" for ref in as_refs(refs, len(table))])
        names = map(store.meant, as_labels(labels, len(table)))
        # A row that `labelled` gave out may have been rounded, so only its ref finds it again.
        kept = {name(x): x for x in store.view.rows for name in (finder.name_of, finder.id_of)}
        answers: list[Answer] = []
        for row, label in zip(store.as_kept(taught, "taught"), names, strict=True):
            twin = kept.get(row.ref)
            if label is not None:
                answers.append((twin if twin and store.are_near(twin, row) else row, label))
        result = self._tell(answers)
        for ref in taught.refs:
            (self._reused_refs or {}).pop(ref, None)  # The ref now means the taught row.
        return result

    def _tell(self, answers: list[Answer]) -> LabelResult:
        rows, before = self._scene().rows.values, self.predictor
        result = self.store.take_told(answers, self._models)
        self.follow_record()
        old, new = (each.logits(rows).argmax(1) for each in (before, self.predictor))
        return result._replace(changed=int(np.sum(old != new)) / max(len(rows), 1))

    def labelled(self, *, set_aside: bool = True) -> LabelledRows:
        """Return the labelled raw rows that the model's extractor made, with labels and refs.

        Where a ref has come to mean another row, the row's id stands in its place. Without
        `set_aside`, the labels that a reset or a rollback put out of use are left out.
        """
        rows = self.store.view.labelled if set_aside else self.store.view.standing
        labels = [each.label for each in rows if each.label is not None]
        names = list(map(self._refs().name_of, rows))
        return LabelledRows(self.store.values(rows), labels, names)

    def labels(self) -> list[GivenLabel]:
        """Return every label in the record, oldest first, with when and how it was given."""
        refs, standing = self._refs(), {each.subject for each in self.store.view.standing}
        return [
            GivenLabel(
                "",
                refs.shown(row.ref),
                refs.id_of(row),
                self.store.classes.present(row.label),
                row.time,
                row.key,
                row.origin,
                row.subject in standing,
            )
            for row in self.record.all_of(KeptRow)
            if row.label is not None
        ]

    def refs(self) -> list[str]:
        """Return the refs of all rows that can still take a label."""
        return self._refs().all()

    def sample(self, n: int) -> Matrix:
        """Return up to n distinct, unlabelled raw rows, drawn at random from the present scene."""
        rows, distinct = self._memory.held()
        labelled = np.isin(rows.digests, [each.digest for each in self.store.view.labelled])
        rows = rows[distinct & ~labelled]
        return self.model.restore_units(rows.values[np.argsort(rows.digests)[: max(n, 0)]])

    def examples(self, model: SourceModel, n: int) -> Examples:
        """Return up to n labelled rows and n pseudo-labelled ones, for a refit of `model`."""
        if not takes_rows_of(model, self.model):
            return Examples.refused("its rows are another extractor's")
        if self._feed.feed != "ok":
            return Examples.refused(f"its feed is {self._feed.feed}")
        served, health = self._versions.current, self.status().health
        return Examples.of(self.store, served, self.sample(n), n, health)

    def tuning_input(self) -> TuningInput | None:
        """Return what a trainer needs, or None while the stream cannot be tuned."""
        source, refresher, schedule = self.model, self._refresher, self._refresher.state.schedule
        if not self._learning or self._feed.quiet or self._audit.loss:
            return None
        since = sys.maxsize if schedule.changed_at is None else schedule.rows - schedule.changed_at
        needed = TRAINING_ROWS if schedule.changed_at is None else ROWS_AFTER_CHANGE
        if refresher.state.gate.closed or since < needed:  # Unpacking the rows costs far more.
            return None
        rows, labels, *_ = Stored.of(self._memory, self.store)
        if len(rows) < needed:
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
        """Queue a tuned network for the guard. `scene` comes from the network's `TuningInput`."""
        if self._refresher.state.shadow:
            self._refuse_network("a newer one took its place")
        if stale := scene != self._counts.scene:
            self._refuse_network("the scene changed while it was trained")
        self._refresher.state.shadow = None if stale else Trial(network)

    def carried_to(self, model: SourceModel) -> "Adapter":
        """Return a copy of the stream that is refitted to another source model."""
        new = Adapter(model, self.settings, record=Record(self.record.entries()))
        new.take_over(self)
        return new

    def _refs(self) -> Refs:
        pools = self._raw(Rows.unpacked(self._audit.drawing.rows, self._audit.latest.rows))
        waiting = self._blocks.waiting()
        at_hand = Rows.joined([pools, self._raw(self._memory.held()[0]), waiting])
        reused = note_reuse(self._reused_refs or {}, self._known_refs(), waiting)
        return Refs(self.store, at_hand, reused)

    def _scene(self) -> Scene:
        memory, waiting = self._memory, self._blocks.waiting()
        (held, distinct), marks = memory.held(), signatures(bounded(self.model, waiting.values))
        limit, older = self.model.reference.copy_distance, len(memory.older.digests)
        weights = np.concatenate([distinct, memory.which_distinct(marks, limit)], dtype=float)
        weights[:older] = max(memory.passed / max(older, 1), 1)
        return Scene(Rows.joined([self._raw(held), waiting]), weights)
