"""Takes in what people and senders say of a stream's rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamda.adaptation.labels.records import LabelledRows, LabelResult
from streamda.adaptation.labels.relevance import fits_in
from streamda.adaptation.labels.scorecard import Scorecard
from streamda.adaptation.labels.store import LabelStore, newest_first
from streamda.adaptation.memory.blocks import Batch, Stored
from streamda.adaptation.memory.memory import Memory
from streamda.adaptation.memory.rows import Rows, bounded
from streamda.adaptation.state import KeptRow, NumberedRows, Origin
from streamda.arrays import Indices, Matrix
from streamda.inputs import Label, spellings
from streamda.model.predictor import Predictor
from streamda.model.source import SourceModel

SAME_ROW = 1e-3  # standardised; a row that comes back from an export differs by far less
TRIED, USED = 1024, 256  # labels beyond the latest rows that are held against the scene, and fitted
OFFERED = ("chosen", "drawn")

Answer = tuple[KeptRow, Label | None]


class Feedback:
    """Keeps the store and the scorecard in step. `numbers` maps a class to its output."""

    def __init__(
        self,
        source: SourceModel,
        unadapted: Predictor,
        classes: Sequence[Label],
        store: LabelStore,
        scorecard: Scorecard,
    ) -> None:
        self._source, self._unadapted, self._classes = source, unadapted, classes
        self.store, self.scorecard = store, scorecard
        outputs = {name: number for number, name in enumerate(classes)}
        self.numbers = {label: outputs[name] for label, name in spellings(classes).items()}

    def take_sent(self, rows: Rows, numbers: Indices, served: Predictor) -> None:
        """Raw rows that came as traffic, each with the number of its label."""
        for row, number in zip(_records(rows, "sent"), numbers, strict=True):
            self._record(self.store.get(row.digest) or row, self._classes[number], served)

    def label(
        self, answers: Mapping[str, Label | None], scene: Rows, served: Predictor
    ) -> LabelResult:
        """A ref means a row that is kept, or else the newest such row of the raw `scene`."""
        at_hand = {ref: place for place, ref in enumerate(scene.refs) if ref in answers and ref}
        named = _records(scene[np.array([*at_hand.values()], int)], "taught")
        rows = {each.ref: self.store.get(each.digest) or each for each in named}
        # Of kept rows with one ref, one that waits is meant first, and then one with a label.
        for kept in self.store.all(), self.store.labelled.values(), self.store.queue():
            rows |= {each.ref: each for each in kept}
        found = [(rows[ref], label) for ref, label in answers.items() if ref in rows]
        return self._take_told(found, [ref for ref in answers if ref not in rows], served)

    def teach(self, rows: Rows, labels: list[Label | None], served: Predictor) -> LabelResult:
        by_ref = {each.ref: each for each in self.store.all()}
        found: list[Answer] = []
        for row, label in zip(_records(rows, "taught"), labels, strict=True):
            if (twin := by_ref.get(row.ref)) and self._same(twin, row):
                row = twin
            if label is not None:
                found.append((self.store.get(row.digest) or row, label))
        return self._take_told(found, [], served)

    def _same(self, one: KeptRow, other: KeptRow) -> bool:
        both = bounded(self._source, np.stack([one.values, other.values]))
        return bool(np.ptp(both, axis=0).max() < SAME_ROW)

    def _take_told(self, answers: list[Answer], lost: list[str], served: Predictor) -> LabelResult:
        """A class may be given as text, as a file holds it."""
        names = {str(label): self._classes[number] for label, number in self.numbers.items()}
        unknown = {str(label): None for _, label in answers if label is not None}
        unknown = {text: None for text in unknown if text not in names}
        accepted = [
            (row, None if label is None else names[str(label)])
            for row, label in answers
            if label is None or str(label) in names
        ]
        self.store.check_room({row.digest for row, label in accepted if label is not None})
        for row, label in accepted:
            origin = "taught" if row.origin == "sent" else row.origin
            self._record(replace(row, origin=origin), label, served)
        self.store.trim()
        return LabelResult(len(accepted), lost, list(unknown))

    def _record(self, row: KeptRow, label: Label | None, served: Predictor) -> None:
        number, known = self.numbers.get(label), self.store.labelled.get(row.digest)
        self.scorecard.amend(row.digest, number)
        if number is not None and (not known or known.set_aside):
            self.scorecard.labelled_rows += 1
            if row.origin in ("sent", "drawn") and not (row.origin == "drawn" and row.set_aside):
                logits = (each.logits(row.values[None])[0] for each in (served, self._unadapted))
                self.scorecard.score(row.digest, number, *logits, drawn=row.origin == "drawn")
        # None for a row that waits is a skip. An offer whose label is withdrawn waits again.
        aside = label is None and not (known and row.origin in OFFERED)
        self.store.put(replace(row, label=label, set_aside=aside))

    def adopt(self, earlier: NumberedRows) -> None:
        """Take labelled rows from the state of an earlier format."""
        raw = self._source.restore_units(earlier.values) if earlier.standardised else earlier.values
        for values, digest, number in zip(
            raw, earlier.digests.tolist(), earlier.labels, strict=True
        ):
            self.store.put(
                KeptRow(f"row-{digest:08x}", digest, values, "sent", self._classes[number])
            )

    def batch(self, rows: Rows) -> Batch:
        """Standardised rows, with the labels that they have now."""
        numbers = np.full(len(rows), -1)
        if self.store.labelled:
            for place, digest in enumerate(rows.digests.tolist()):
                if (row := self.store.labelled.get(digest)) and not row.set_aside:
                    numbers[place] = self.numbers.get(row.label, -1)
        return Batch(rows.values, numbers)

    def stored(self, memory: Memory) -> Stored:
        latest = memory.latest()
        present = set(latest.digests.tolist())
        usable = [
            each
            for each in self.store.labelled.values()
            if not each.set_aside and each.label in self.numbers
        ]
        asked = sum(each.origin in OFFERED for each in usable) / max(len(usable), 1)
        newest = newest_first([each for each in usable if each.digest not in present])[:TRIED]
        numbers = np.array([self.numbers[each.label] for each in newest], np.int64)
        others = Batch(bounded(self._source, self.values(newest)), numbers)
        if others:
            others = others[fits_in(others.rows, np.r_[memory.older().values, latest.values])]
        return Stored(self.batch(latest), others[:USED], asked)

    def values(self, rows: list[KeptRow]) -> Matrix:
        return np.array([each.values for each in rows], np.float32).reshape(-1, self._source.width)

    def labelled(self) -> LabelledRows:
        rows = list(self.store.labelled.values())
        labels = [each.label for each in rows if each.label is not None]
        return LabelledRows(self.values(rows), labels, [each.ref for each in rows])

    def figures(self) -> dict[str, Any]:
        """Its fields of a `Status`."""
        counts = {"labels": len(self.store.labelled), "to_review": len(self.store.queue())}
        return self.scorecard.figures() | counts


def _records(rows: Rows, origin: Origin) -> list[KeptRow]:
    return [
        KeptRow(ref or f"row-{digest:08x}", digest, values.copy(), origin)
        for ref, digest, values in zip(rows.refs, rows.digests.tolist(), rows.values, strict=True)
    ]
