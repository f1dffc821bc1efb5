"""Reads a camera's record as one source model sees it.

Rows of another extractor stay in the record. They show again under a model that suits them, or once
their pictures are embedded for this one.
"""

import zlib
from collections import Counter
from operator import attrgetter, itemgetter

from msgspec.structs import replace

from streamda.model.source import SourceModel
from streamda.records.classes import ClassList
from streamda.records.entries import KeptRow, NamedExtractor, VectorKind
from streamda.records.record import Record


def vector_kind(model: SourceModel) -> VectorKind:
    return VectorKind.of(model.width, model.extractor, model.columns)


def takes_rows_of(new: SourceModel, old: SourceModel) -> bool:
    """Return whether nothing shows that two models' rows come from different extractors."""
    return vector_kind(new).matches(vector_kind(old))


class View:
    """A record's rows at one moment, oldest first, under their classes' present names.

    entries: the rows of this extractor, including withdrawals that have lost their vectors.
    unembedded: the rows that could take a label if they had a vector of this extractor.
    rows: the entries that can take a label.
    labelled: the rows with a label. Of those, `sent` came with traffic and serve no audit.
    standing: the labels of known classes that no reset or rollback has set aside.
    in_use: the standing labels by digest, without those that wait for a frozen stream to resume.
    queue, audit_queue: the rows that a review or an audit has offered, and that await an answer.
    drawn: all rows that an audit has drawn, whatever their extractor.
    """

    def __init__(self, record: Record, kind: VectorKind, classes: ClassList, scene_began: int):
        self.classes, self._reset = classes, record.stamp_of("reset")
        named, kept = next(iter(record.all_of(NamedExtractor)), None), record.all_of(KeptRow)

        def suits(rows: VectorKind) -> bool:
            inherited = named and rows.extractor is None and named.kind.matches(rows)
            return kind.matches(named.kind if named and inherited else rows)

        self.entries: list[KeptRow] = []
        self.unembedded: list[KeptRow] = []
        for row in kept:
            if suited := [each.values for each in row.vectors if suits(each.kind)]:
                label = None if row.label is None else classes.present(row.label)
                is_same = label == row.label and not row.embeddings
                self.entries.append(row if is_same else replace(row, values=suited[0], label=label))
            elif len(row.values):
                self.unembedded.append(row)
        self.by_digest = {each.digest: each for each in self.entries}
        self.rows = [each for each in self.entries if len(each.values)]
        self.labelled = [each for each in self.rows if each.label is not None]
        self.sent = [each for each in self.labelled if each.origin == "sent" and not each.draws]
        self.standing = list(filter(self.stands, self.labelled))
        self.in_use = {x.digest: x for x in self.standing if x.stamp <= record.used_until}
        self.drawn = [each for each in kept if each.draws]

        open_rows = list(filter(self.needs_answer, self.rows))
        offers = (x for x in open_rows if x.label is None and x.origin != "audit")
        of_scene = (x for x in offers if x.stamp > self._reset and x.offered > scene_began)
        self.queue = sorted(of_scene, key=attrgetter("offered"))
        # An audit's row waits through a change of scene, or recent rows would count for more.
        drawn = (each for each in open_rows if each.draws and each.draws[-1].round > self._reset)
        self.audit_queue = sorted(drawn, key=lambda x: (x.draws[-1].round, x.draws[-1].lot))

    def stands(self, row: KeptRow) -> bool:
        return row.label in self.classes.meant and row.stamp > self._reset and not row.set_aside

    def needs_answer(self, row: KeptRow) -> bool:
        """Return whether a row was neither skipped nor given a label that is still in force."""
        return not row.set_aside if row.label is None else row.set_aside or row.stamp < self._reset


def key_of(row: KeptRow) -> str:
    """Return a short name for a row, which is the same in every copy of the record."""
    return f"{row.digest:08x}{zlib.crc32(row.subject.encode()):08x}"


def newest_first(rows: list[KeptRow]) -> list[KeptRow]:
    """Sort rows with the classes taking turns, so that a common one cannot crowd out others."""
    newer: Counter[object] = Counter()
    turns: list[tuple[int, KeptRow]] = []
    for row in reversed(rows):
        turns.append((newer[row.label], row))
        newer[row.label] += 1
    return [row for _, row in sorted(turns, key=itemgetter(0))]
