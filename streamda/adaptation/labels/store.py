"""The rows of a camera's record that suit one source model, and the limits on their number."""

import zlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from msgspec.structs import replace

from streamda.arrays import Vector
from streamda.inputs import BadRows, Label
from streamda.records.classes import ClassList
from streamda.records.entries import Embedding, KeptRow, NamedExtractor, VectorKind
from streamda.records.record import Record


@dataclass(frozen=True)
class LabelLimits:
    told: int = 4096  # labels in use from `label` and `teach`, beyond which a call is refused
    sent: int = 512  # labels that came with traffic
    unanswered: int = 256  # rows without a label that can still take one
    withdrawals: int = 65_536  # withdrawn labels that are remembered without their rows


class View:
    """A record's rows as one source model sees them, oldest first, under present class names.

    rows: the rows that can take a label.
    unembedded: the rows that could take one if they had a vector of this model's extractor.
    labelled: the rows with a label.
    standing: the labels of known classes that no reset or rollback has set aside.
    in_use: the standing labels by digest, without those that wait for a frozen stream to resume.
    queue, audit_queue: the rows that a review or an audit has offered, and that await an answer.
    drawn: all rows that an audit has drawn, whatever their extractor.
    """

    def __init__(self, record: Record, kind: VectorKind, classes: ClassList, since: int):
        reset, used_until = record.reset_stamp, record.used_until
        named = record.get(NamedExtractor)

        def suits(rows: VectorKind) -> bool:
            inherited = named and rows.extractor is None and named.kind.matches(rows)
            return kind.matches(named.kind if named and inherited else rows)

        self.entries: list[KeptRow] = []  # These include withdrawals that have lost their rows.
        self.unembedded: list[KeptRow] = []
        for row in (kept := record.all_of(KeptRow)):
            if suited := [each.values for each in row.vectors if suits(each.kind)]:
                label = None if row.label is None else classes.present(row.label)
                is_same = label == row.label and not row.embeddings
                self.entries.append(row if is_same else replace(row, values=suited[0], label=label))
            elif len(row.values):
                self.unembedded.append(row)
        self.by_digest = {each.digest: each for each in self.entries}
        self.rows = [each for each in self.entries if len(each.values)]
        self.labelled = [each for each in self.rows if each.label is not None]
        current = [each for each in self.rows if each.stamp > reset and not each.set_aside]
        self.standing = [each for each in current if each.label in classes.meant]
        self.in_use = {each.digest: each for each in self.standing if each.stamp <= used_until}
        waiting = (x for x in current if x.label is None and x.offered > since)
        self.queue = sorted((x for x in waiting if x.origin != "audit"), key=attrgetter("offered"))
        self.drawn = [each for each in kept if each.draws]
        # An audit's row waits through a change of scene, or recent rows would count for more.
        drawn = (each for each in self.rows if each.draws and each.draws[-1].round > reset)
        unanswered = (each for each in drawn if needs_answer(each, reset))
        self.audit_queue = sorted(unanswered, key=lambda x: (x.draws[-1].round, x.draws[-1].lot))


class LabelStore:
    """Reads the record for one source model, and keeps it within the limits.

    Rows of another extractor stay in the record. They show again under a model that suits them, or
    once their pictures are embedded for this one.
    """

    def __init__(
        self, record: Record, kind: VectorKind, outputs: Sequence[Label], limits: LabelLimits
    ) -> None:
        self.record, self.kind, self._limits = record, kind, limits
        self._classes = ClassList(outputs, record.class_changes)
        self.scene_began = 0  # A row that was offered before this stamp is not offered again.
        self._trimmed = record.revision
        self._cached: tuple[tuple[int, int, ClassList], View] | None = None

    @property
    def classes(self) -> ClassList:
        """The classes that a label may have, and the present name of each output."""
        if self._classes.changes is not self.record.class_changes:
            self._classes = ClassList(self._classes.outputs, self.record.class_changes)
        return self._classes

    @property
    def view(self) -> View:
        state = self.record.revision, self.scene_began, self.classes
        if self._cached is None or self._cached[0] != state:
            self._cached = state, View(self.record, self.kind, self.classes, self.scene_began)
        return self._cached[1]

    def embed(self, vectors: Mapping[str, Vector], held: Collection[VectorKind]) -> int:
        """Give unembedded rows, by their keys, vectors of this extractor. Returns how many.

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

    def offer(self, rows: list[KeptRow]) -> None:
        for row in rows:
            self.record.add(replace(row, offered=self.record.next_stamp()))
        self.trim()

    def check_room(self, answers: list[KeptRow]) -> None:
        """Raise BadRows if these answers, from `label` or `teach`, would pass the limit."""
        told = {each.subject for each in self.view.standing if each.origin != "sent"}
        new = {each.subject for each in answers if each.label is not None} - told
        withdrawn = {each.subject for each in answers if each.label is None}
        if new and len(told - withdrawn) + len(new) > self._limits.told:
            raise BadRows(
                "bad_labels",
                f"a stream uses at most {self._limits.told:,} labels, and this one has "
                f"{len(told):,}, so none of these {len(new):,} was taken; so many belong in a "
                "new source model",
            )

    def trim(self) -> bool:
        """Drop what is past the limits, but never a label that a person gave.

        Returns False if the record has not changed since the last call.
        """
        if self._trimmed == self.record.revision:
            return False
        rows, limits, record = self.view, self._limits, self.record
        waiting = set(map(id, [*rows.queue, *rows.audit_queue]))
        unanswered = [each for each in rows.entries if each.label is None]
        spare = sorted((x for x in unanswered if len(x.values)), key=lambda x: id(x) in waiting)
        spare = spare[: -limits.unanswered]
        lasting = [each for each in spare if each.answered or each.draws]
        record.drop(each for each in spare if not (each.answered or each.draws))
        record.merge(replace(x, values=x.values[:0].copy(), embeddings=()) for x in lasting)
        record.drop([each for each in unanswered if not len(each.values)][: -limits.withdrawals])
        sent = [each for each in rows.labelled if each.origin == "sent" and not each.draws]
        if len(sent) > limits.sent:
            standing = set(map(id, rows.standing))
            by_worth = sorted(newest_first(sent), key=lambda each: id(each) not in standing)
            record.drop(by_worth[limits.sent :])
        self._trimmed = record.revision
        return True


def needs_answer(row: KeptRow, reset: int) -> bool:
    """Whether a row was neither skipped nor given a label that still stands."""
    return not row.set_aside if row.label is None else row.set_aside or row.stamp < reset


def key_of(row: KeptRow) -> str:
    """A short name for a row, which is the same in every copy of the record."""
    return f"{row.digest:08x}{zlib.crc32(row.subject.encode()):08x}"


def newest_first(rows: list[KeptRow]) -> list[KeptRow]:
    """Sort rows with the classes taking turns, so that a common one cannot crowd out others."""
    newer: Counter[object] = Counter()
    turns: list[tuple[int, int, KeptRow]] = []
    for row in reversed(rows):
        turns.append((newer[row.label], len(turns), row))
        newer[row.label] += 1
    return [row for *_, row in sorted(turns)]
