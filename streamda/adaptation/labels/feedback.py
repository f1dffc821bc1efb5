"""Puts the labels of people and senders into a stream's record, and scores the answers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamda.adaptation.evidence import Stored
from streamda.adaptation.labels.records import GivenLabel, LabelResult
from streamda.adaptation.labels.refs import Refs, as_kept
from streamda.adaptation.labels.relevance import fits_in
from streamda.adaptation.labels.scorecard import Scorecard
from streamda.adaptation.labels.store import LabelLimits, LabelStore, newest_first
from streamda.adaptation.memory.memory import Memory
from streamda.adaptation.memory.rows import Rows, bounded
from streamda.arrays import Indices, Matrix, Vector
from streamda.inputs import Label
from streamda.model.predictor import Predictor
from streamda.model.source import SourceModel
from streamda.records.entries import KeptRow, VectorKind
from streamda.records.record import Record

SAME_ROW = 1e-3  # A standardised row that comes back from an export differs by far less.
ROUNDED_ROW = 0.1  # The memory's copy of a row differs by far less.
TRIED, USED = 1024, 256  # Of older labels, so many are tested against the scene, and fitted.

Answer = tuple[KeptRow, Label | None]


def vector_kind(model: SourceModel) -> VectorKind:
    return VectorKind.of(model.width, model.extractor, model.columns)


def takes_rows_of(new: SourceModel, old: SourceModel) -> bool:
    """Whether nothing shows that two models' rows come from different extractors."""
    return vector_kind(new).matches(vector_kind(old))


class Feedback:
    """Keeps the record and the scorecard in step."""

    def __init__(
        self,
        source: SourceModel,
        unadapted: Predictor,
        classes: Sequence[Label],
        record: Record,
        limits: LabelLimits,
        scorecard: Scorecard,
    ) -> None:
        self._source, self._unadapted = source, unadapted
        self.store = LabelStore(record, vector_kind(source), classes, limits)
        self.scorecard = scorecard

    def take_sent(self, rows: Rows, labels: Sequence[Label], served: Predictor) -> None:
        """Take raw rows that came as traffic, each with its label.

        A camera's label never replaces what a person has said of that row.
        """
        sent = as_kept(rows, "sent", self.store.kind)
        answers = self._as_held(list(zip(sent, labels, strict=True)))
        self._record([x for x in answers if x[0].origin == "sent" or not x[0].answered], served)

    def label(
        self, answers: Mapping[str, Label | None], refs: Refs, served: Predictor
    ) -> LabelResult:
        rows = {ref: refs.find(ref, self._meant(label)) for ref, label in answers.items()}
        found = [(row, answers[ref]) for ref, row in rows.items() if row]
        unknown = [ref for ref, row in rows.items() if not row]
        return replace(self._take_told(found, served), unknown_refs=unknown)

    def teach(
        self, rows: Rows, labels: list[Label | None], refs: Refs, served: Predictor
    ) -> LabelResult:
        """Take rows that are not traffic. A rounded copy from `labelled` is found by its ref."""
        kept = {name(x): x for x in self.store.view.rows for name in (refs.name_of, refs.id_of)}
        found: list[Answer] = []
        for row, label in zip(as_kept(rows, "taught", self.store.kind), labels, strict=True):
            twin = kept.get(row.ref)
            if label is not None:
                found.append((twin if twin and self._within(SAME_ROW, twin, row) else row, label))
        return self._take_told(found, served)

    def _meant(self, label: Label | None) -> Label | None:
        """Return the class that a label means. A file may hold a number as text."""
        meant = self.store.classes.meant
        if label is None or label in meant:
            return meant.get(label)
        return next((name for text, name in meant.items() if str(text) == str(label)), label)

    def _output(self, label: Label | None, row: Vector) -> int:
        """The output that a raw row of this class should get, or −1 if the model has none.

        Of outputs that were merged, it is the row's likeliest. An added class is "unknown" to an
        open stream.
        """
        classes = self.store.classes
        outputs = classes.outputs_of.get(label, [])
        if len(outputs) > 1 and len(row) == self._source.width:  # It may be another extractor's.
            return outputs[self._unadapted.logits(row[None])[0, outputs].argmax()]
        is_open = len(classes.outputs) > len(self._source.classes)
        return outputs[0] if outputs else len(self._source.classes) if is_open else -1

    def _take_told(self, answers: list[Answer], served: Predictor) -> LabelResult:
        meant = [(row, self._meant(label)) for row, label in answers]
        known = {None, *self.store.classes.names}
        unknown = {str(label): None for _, label in meant if label not in known}
        accepted = [(row, label) for row, label in meant if label in known]
        told = [
            (replace(row, origin="taught") if row.origin == "sent" else row, label)
            for row, label in self._as_held(accepted)
        ]
        self.store.check_room([replace(row, label=label) for row, label in told])
        self._record(told, served)
        self.store.trim()
        return LabelResult(len(accepted), [], list(unknown))

    def _as_held(self, answers: list[Answer]) -> list[Answer]:
        """One answer for each row, with the record's entry for that row where it has one."""
        held, new = self.store.view.by_digest, dict[int, KeptRow]()
        latest: dict[str, Answer] = {}
        for row, label in answers:
            if not row.stamp:
                twin = new.get(row.digest) or held.get(row.digest)
                if twin and not len(twin.values):
                    row = replace(twin, values=row.values.copy())
                elif twin and self._within(ROUNDED_ROW, twin, row):  # Two rows can share a digest.
                    row = twin
                else:
                    row = new[row.digest] = replace(row, values=row.values.copy())
            latest[row.subject] = row, label
        return list(latest.values())

    def _within(self, distance: float, one: KeptRow, other: KeptRow) -> bool:
        both = bounded(self._source, np.stack([one.values, other.values]))
        return bool(np.ptp(both, axis=0).max() < distance * max(np.abs(both).max(), 1))

    def _record(self, answers: list[Answer], served: Predictor) -> None:
        standing, waiting = (
            {x.digest for x in xs} for xs in (self.store.view.standing, self.store.view.queue)
        )
        for row, label in answers:
            number = None if label is None else self._output(label, row.values)
            self.scorecard.amend(row.digest, number)
            if number is not None and row.digest not in standing:
                self.scorecard.labelled_rows += 1
                if row.origin == "sent" or (row.origin == "drawn" and row.digest in waiting):
                    logits = (x.logits(row.values[None])[0] for x in (served, self._unadapted))
                    self.scorecard.score(row.digest, number, *logits, drawn=row.origin == "drawn")
            # None skips a row that has no label. An offer whose label is withdrawn waits again.
            skipped = label is None and not (row.label is not None and row.offered)
            answered = row.answered or label is not None
            self.store.record.add(replace(row, label=label, answered=answered, set_aside=skipped))

    def rescore(self) -> None:
        """Bring the scorecard up to date with labels that changed in another copy or model."""
        standing = {x.digest: self._output(x.label, x.values) for x in self.store.view.standing}
        for digest in self.store.view.by_digest:
            self.scorecard.amend(digest, standing.get(digest))

    def labels_of(self, digests: Indices) -> Indices:
        """The number of the label that each of these rows has now, or −1."""
        found = map(self.store.view.in_use.get, digests.tolist())
        return np.array([self._output(x.label, x.values) if x else -1 for x in found], np.int64)

    def stored(self, memory: Memory) -> Stored:
        window = memory.window()
        present = set(window.digests.tolist())
        usable = [
            x for x in self.store.view.in_use.values() if self._output(x.label, x.values) >= 0
        ]
        asked = sum(bool(each.offered) for each in usable) / max(len(usable), 1)
        newest = newest_first([each for each in usable if each.digest not in present])[:TRIED]
        others = bounded(self._source, self.values(newest))
        scene = memory.window(with_copies=True).values if newest else others
        used = np.flatnonzero(fits_in(others, scene))[:USED]
        digests = np.concatenate([np.array([x.digest for x in newest], int)[used], window.digests])
        rows = np.concatenate([others[used], window.values])
        return Stored(rows, self.labels_of(digests), slice(len(used), None), asked)

    def values(self, rows: list[KeptRow]) -> Matrix:
        return np.array([each.values for each in rows], np.float32).reshape(-1, self._source.width)

    def listing(self, refs: Refs) -> list[GivenLabel]:
        """Every label in the record, also those of other extractors, oldest first."""
        standing = {each.subject for each in self.store.view.standing}
        return [
            GivenLabel(
                refs.shown(row.ref),
                refs.id_of(row),
                self.store.classes.present(row.label),
                row.time,
                row.key,
                row.origin,
                row.subject in standing,
            )
            for row in self.store.record.all_of(KeptRow)
            if row.label is not None
        ]

    def figures(self) -> dict[str, Any]:
        """The counts of labels in a `Status`."""
        labels = len(self.store.view.labelled)
        return {
            "labels": labels,
            "labels_set_aside": labels - len(self.store.view.standing),
            "labels_unembedded": sum(each.label is not None for each in self.store.view.unembedded),
            "to_review": len(self.store.view.queue),
        }
