"""Writes labels and offers into a stream's record, and keeps their number within the limits."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from streamda.adaptation.labels.scorecard import Score, Scorecard
from streamda.adaptation.labels.view import View, key_of, newest_first, vector_kind
from streamda.adaptation.memory.rows import Rows, bounded
from streamda.arrays import Matrix, Vector
from streamda.inputs import BadRows, Label
from streamda.labelling import LabelResult
from streamda.model.predictor import Predictor
from streamda.model.source import SourceModel
from streamda.records.classes import ClassList
from streamda.records.entries import Embedding, KeptRow, Origin, VectorKind
from streamda.records.record import Record

MOST_TOLD = 4096  # A stream refuses more labels in use from `label` and `teach`.
MOST_SENT = 512  # It keeps this many labels that came with traffic,
MOST_UNANSWERED = 256  # this many rows without a label that can still take one,
MOST_WITHDRAWALS = 65_536  # and this many withdrawn labels without their rows.
SAME_ROW = 1e-3  # A standardised row that comes back from an export differs by far less.
ROUNDED_ROW = 0.1  # The memory's copy of a row differs by far less.

Answer = tuple[KeptRow, Label | None]

_shared_class_list = lru_cache(maxsize=8)(ClassList)


class LabelStore:
    """A camera's record under one source model, with the scores of the labels that it took."""

    def __init__(self, source: SourceModel, outputs: Sequence[Label], record: Record) -> None:
        self.source, self.outputs, self.record = source, tuple(outputs), record
        self.kind, self.scorecard = vector_kind(source), Scorecard()
        self.scene_began = 0  # A row that was offered before this stamp is not offered again.
        self._viewed: object = None

    @property
    def view(self) -> View:
        """The record's rows, which are read again only after a change."""
        moment = self.record.revision, self.record.class_changes, self.scene_began
        if moment != self._viewed:
            classes = _shared_class_list(self.outputs, self.record.class_changes)
            self._viewed, self._view = moment, View(self.record, self.kind, classes, moment[-1])
        return self._view

    @property
    def classes(self) -> ClassList:
        return self.view.classes

    def as_kept(self, rows: Rows, origin: Origin) -> list[KeptRow]:
        """Return raw rows as entries that are not yet in the record."""
        return [
            KeptRow(
                ref=ref or f"row-{digest:08x}",
                digest=digest,
                values=row.copy(),
                kind=self.kind,
                origin=origin,
            )
            for ref, digest, row in zip(rows.refs, rows.digests.tolist(), rows.values, strict=True)
        ]

    def values(self, rows: list[KeptRow]) -> Matrix:
        return np.array([each.values for each in rows], np.float32).reshape(-1, self.source.width)

    def meant(self, label: Label | None) -> Label | None:
        """Return the class that a label means. A file may hold a number as text."""
        meant = self.classes.meant
        if label is None or label in meant:
            return meant.get(label)
        return next((name for text, name in meant.items() if str(text) == str(label)), label)

    def output(self, row: KeptRow) -> int:
        """Return the output that a labelled row should get, or −1 if the model has none.

        Of outputs that were merged, it is the row's likeliest. An added class is "unknown" to an
        open stream.
        """
        source, outputs = self.source, self.classes.outputs_of.get(row.label, [])
        if len(outputs) > 1 and len(row.values) == source.width:  # It may be another extractor's.
            return outputs[source.predictor.logits(row.values[None])[0, outputs].argmax()]
        is_open = len(self.outputs) > len(source.classes)
        return outputs[0] if outputs else len(source.classes) if is_open else -1

    def scores(self) -> Iterable[Score]:
        """Yield the scorecard's scores under their rows' present labels, without withdrawn ones."""
        view = self.view
        for digest, score in self.scorecard.scores.items():
            if (row := view.by_digest.get(digest)) is None:  # A limit has pushed the row out.
                yield score
            elif view.stands(row):
                yield replace(score, label=self.output(row))

    def take_sent(self, rows: Rows, labels: Sequence[Label], models: Sequence[Predictor]) -> None:
        """Take raw rows that came as traffic with labels. They never overrule a person."""
        answers = self._as_held(zip(self.as_kept(rows, "sent"), labels, strict=True))
        self._write([x for x in answers if x[0].origin == "sent" or not x[0].answered], models)

    def take_told(self, answers: list[Answer], models: Sequence[Predictor]) -> LabelResult:
        """Take a person's answers. If they would pass the limit, raise BadRows and take none."""
        known = {None, *self.classes.names}
        unknown = {str(label): None for _, label in answers if label not in known}
        accepted = [(row, label) for row, label in answers if label in known]
        told = [
            (replace(row, origin="taught") if row.origin == "sent" else row, label)
            for row, label in self._as_held(accepted)
        ]
        held = {each.subject for each in self.view.standing if each.origin != "sent"}
        new = {row.subject for row, label in told if label is not None} - held
        withdrawn = {row.subject for row, label in told if label is None}
        if new and len(held - withdrawn) + len(new) > MOST_TOLD:
            raise BadRows(
                "bad_labels",
                f"a stream uses at most {MOST_TOLD:,} labels, and this one has {len(held):,}, so "
                f"none of these {len(new):,} was taken; so many belong in a new source model",
            )
        self._write(told, models)
        self.trim()
        return LabelResult(len(accepted), [], list(unknown))

    def _as_held(self, answers: Iterable[Answer]) -> list[Answer]:
        """Return one answer for each row, with the record's entry for that row where it has one."""
        held, latest = dict(self.view.by_digest), dict[str, Answer]()
        for row, label in answers:
            if not row.stamp:
                twin = held.get(row.digest)
                if twin and not len(twin.values):
                    row = replace(twin, values=row.values)
                elif twin and self.are_near(twin, row, ROUNDED_ROW):  # Two rows can share a digest.
                    row = twin
                else:
                    held[row.digest] = row
            latest[row.subject] = row, label
        return list(latest.values())

    def are_near(self, one: KeptRow, other: KeptRow, distance: float = SAME_ROW) -> bool:
        both = bounded(self.source, self.values([one, other]))
        return bool(np.ptp(both, axis=0).max() < distance * max(np.abs(both).max(), 1))

    def _write(self, answers: list[Answer], models: Sequence[Predictor]) -> None:
        """Record the answers, and score the served and the source `models` on new random rows."""
        standing = {each.digest for each in self.view.standing}
        waiting = {each.digest for each in self.view.queue if each.origin == "drawn"}
        entries = []
        for row, label in answers:
            # None skips a row that has no label. An offer whose label is withdrawn waits again.
            skipped = label is None and not (row.label is not None and row.offered)
            answered = row.answered or label is not None
            entries.append(entry := replace(row, label=label, answered=answered, set_aside=skipped))
            if label is not None and row.digest not in standing:
                self.scorecard.labelled_rows += 1
                if row.origin == "sent" or (row.origin == "drawn" and row.digest in waiting):
                    self.scorecard.score(entry, self.output(entry), *models)
        for entry in entries:
            self.record.add(entry)

    def offer(self, rows: list[KeptRow]) -> None:
        for row in rows:
            self.record.add(replace(row, offered=self.record.next_stamp()))
        self.trim()

    def embed(self, vectors: Mapping[str, Vector], held: Collection[VectorKind]) -> int:
        """Give unembedded rows, by their keys, vectors of this extractor, and return how many.

        A row keeps the vector that it was sent with, and those that a `held` model could use.
        """
        found = [row for row in self.view.unembedded if key_of(row) in vectors]
        for row in found:
            first, *later = row.vectors
            needed = [each for each in later if any(map(each.kind.matches, held))]
            embeddings = first, *needed, Embedding(self.kind, vectors[key_of(row)].copy())
            self.record.merge([replace(row, embeddings=embeddings, embedded=row.embedded + 1)])
        self.trim()
        return len(found)

    def trim(self) -> None:
        """Drop the rows without a label that are past their limits."""
        view, record = self.view, self.record
        waiting = set(map(id, [*view.queue, *view.audit_queue]))
        unanswered = [each for each in view.rows if each.label is None]
        for row in sorted(unanswered, key=lambda each: id(each) in waiting)[:-MOST_UNANSWERED]:
            if row.answered or row.draws:
                record.merge([replace(row, values=row.values[:0].copy(), embeddings=())])
            else:
                record.drop([row])
        record.drop([each for each in view.entries if not len(each.values)][:-MOST_WITHDRAWALS])

    def trim_sent(self) -> None:
        """Drop the labels that came with traffic and are past their limit.

        An upgrade or a merge may leave more of them, which stay until traffic brings new ones.
        """
        view = self.view
        self.record.drop(sorted(newest_first(view.sent), key=view.stands, reverse=True)[MOST_SENT:])
