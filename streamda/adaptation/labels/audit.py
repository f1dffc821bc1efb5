"""One camera's audit: it draws changed answers for a person to label, and tallies the labels.

An audit goes in rounds. A round covers the answers since the previous round, whichever versions
gave them. Both answers to a row are noted when the row comes, so nothing that is learned later
can affect its score. All that the tally needs is in the record, beside the label.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamda.adaptation.labels.pool import Pool
from streamda.adaptation.labels.refs import as_kept
from streamda.adaptation.labels.store import LabelStore, needs_answer
from streamda.adaptation.memory.memory import packed_rows
from streamda.adaptation.memory.rows import Rows, StoredRows
from streamda.arrays import Indices
from streamda.gain import Tally, in_points
from streamda.inputs import Label
from streamda.model.source import SourceModel
from streamda.records.classes import UNKNOWN
from streamda.records.entries import Draw, KeptRow, LossOverruled

NEW_ROUND = 1 / 8  # A round ends once so many more answers have changed, as a share of its own.
FEWEST_AGAINST = 5  # A loss needs so many labels that side with the source model.


class Round(NamedTuple):
    stamp: int
    tally: Tally
    against: int  # distinct rows whose labels side with the source model


class Audit:
    """It has two pools: `latest` samples the incoming rows, and `drawing` the present round."""

    def __init__(self, source: SourceModel, store: LabelStore) -> None:
        self._source, self._store = source, store
        self._tallied: list[KeptRow] | None = None
        self._result: tuple[Tally, str | None] = Tally(), None
        self.latest = self.drawing = Pool.empty(source.width)

    def take_pools(self, old: "Audit", *, same_rows: bool) -> None:
        """Go on from the audit under another source model, if its rows and outputs suit ours."""

        def carried(pool: Pool) -> Pool:
            if not same_rows or old._store.classes.outputs != self._store.classes.outputs:
                return Pool.empty(self._source.width)
            rows = Rows.unpacked(pool.rows)
            values = self._source.standardise(old._source.restore_units(rows.values))
            return replace(pool, rows=packed_rows(rows.valued(values)))

        self.latest, self.drawing = carried(old.latest), carried(old.drawing)

    @property
    def stored_rows(self) -> tuple[StoredRows, StoredRows]:
        """The rows that may yet be drawn."""
        return self.drawing.rows, self.latest.rows

    def observe(self, block: Rows, served: Indices, source: Indices, learned_until: int) -> int:
        """Take both models' outputs for a standardised block, and return how many differ.

        A row may have been labelled while it waited for its block to fill. If the model has since
        learned that label, it is not the model that answered, and the row is left out.
        """
        before, classes = self.latest.changed, self._store.classes
        if len(classes.answers) < len(classes.outputs):  # Merged outputs are one answer.
            first = np.array([classes.outputs_of[name][0] for name in classes.of_output])
            served, source = first[served], first[source]
        if in_use := self._store.view.in_use:
            rows = map(in_use.get, block.digests.tolist())
            unseen = np.array([not row or row.stamp > learned_until for row in rows])
            block, served, source = block[unseen], served[unseen], source[unseen]
        self.latest = self.latest.after(block, served, source)
        return self.latest.changed - before

    def draw(self, count: int, reachable: Callable[[KeptRow], bool]) -> None:
        """Put drawn rows in the record until so many more wait for a label, or none are left.

        A row that is not `reachable` has lost its ref, and with it its picture, to a later row.
        It counts as skipped.
        """
        while count > 0 and self._open_round():
            pool = self.drawing
            rows = Rows.unpacked(pool.rows)[:count]
            rows = rows.valued(self._source.restore_units(rows.values))
            self.drawing, waiting = pool.without_first(len(rows)), len(self._store.view.audit_queue)
            drawn = as_kept(rows, "audit", self._store.kind)
            record = self._store.record
            held = {digest: record.stored(x) for digest, x in self._store.view.by_digest.items()}
            for row, lot, outputs in zip(drawn, pool.lots.tolist(), pool.answers, strict=False):
                served, source = (self._store.classes.outputs[each] for each in outputs)
                draw = Draw(pool.round, pool.compared, pool.changed, lot, served, source)
                if row.digest in held:
                    row = held[row.digest]
                elif reachable(row):
                    row = replace(row, values=row.values.copy())
                else:
                    row = replace(row, values=row.values[:0].copy(), set_aside=True)
                # After a crash, the pool may still hold rows that have been drawn.
                if all(each.lot != lot for each in row.draws):
                    now = record.next_stamp()
                    row = replace(row, stamp=row.stamp or now, offered=row.offered or now)
                    held[row.digest] = replace(row, draws=(*row.draws, draw))
                    record.merge([held[row.digest]])
            count -= len(self._store.view.audit_queue) - waiting
        self._store.trim()

    def choices(self, row: KeptRow) -> tuple[Label, ...]:
        """The two answers to a drawn row, sorted so that a person cannot favour either model."""
        return tuple(sorted(self._answers(row.draws[-1]), key=str))

    def _answers(self, draw: Draw) -> tuple[Label, Label]:
        """The served model's answer and the source model's, by their classes' present names."""
        return self._store.classes.present(draw.served), self._store.classes.present(draw.source)

    def _open_round(self) -> bool:
        """Begin a new round if the present one is used up or dated. False if there are no rows."""
        drawing = self.drawing
        dated = self.latest.changed > NEW_ROUND * drawing.changed or drawing.round < self.overruled
        if len(self.latest) and (dated or not len(drawing)):
            self.drawing = replace(self.latest, round=self._store.record.next_stamp())
            self.latest = Pool.empty(self._source.width)
        return len(self.drawing) > 0

    @property
    def overruled(self) -> int:
        """The stamp at which an operator overruled a loss. Only later rounds can show another."""
        return (self._store.record.get(LossOverruled) or LossOverruled()).stamp

    @property
    def loss(self) -> str | None:
        """Why the source model must serve, if the labels show a loss."""
        return self._tally()[1]

    def figures(self) -> dict[str, Any]:
        """The audit's fields of a `Status`."""
        (tally, loss), pools = self._tally(), (self.latest, self.drawing)
        if not tally.labels:  # A fleet's audit needs to know how many answers have changed.
            rows, changed = sum(x.compared for x in pools), sum(x.changed for x in pools)
            tally = Tally.of(rows, changed, 0, 0, 0, tally.skipped)
        return tally.figures() | {
            "audit": tally,
            "audit_loss": loss is not None,
            "to_audit": len(self._store.view.audit_queue) + sum(map(len, pools)),
        }

    def _tally(self) -> tuple[Tally, str | None]:
        """The sum of all rounds, and the loss if some number of the latest rounds shows one."""
        if self._tallied is not self._store.view.drawn:
            self._tallied, total, against, loss = self._store.view.drawn, Tally(), 0, None
            for each in reversed(self._rounds()):
                total += each.tally if each.tally.labels else Tally(skipped=each.tally.skipped)
                against += each.against
                counts = each.stamp > self.overruled and against >= FEWEST_AGAINST
                if counts and total.lead()[2] < 0:
                    loss = loss or (
                        f"went back to the source model: {total.labels:,} audit labels put the "
                        f"gain of adapting at {in_points(total.figures())}. "
                        "`streamda stream resume` lets it adapt again"
                    )
            self._result = total, loss
        return self._result

    def _rounds(self) -> list[Round]:
        """The rounds since the last reset, oldest first."""
        record, rounds = self._store.record, defaultdict(list)
        for row in self._store.view.drawn:
            for draw in row.draws:
                if draw.round > record.reset_stamp:
                    rounds[draw.round, draw.compared, draw.changed].append((draw, row))
        found = []
        for (stamp, compared, changed), draws in sorted(rounds.items()):
            leads, against, skipped, all_answered = [], set(), 0, True
            for draw, row in sorted(draws, key=lambda each: each[0].lot):
                if needs_answer(row, record.reset_stamp):
                    all_answered = False
                elif row.label is None:
                    skipped += 1
                # A row may have its label for another reason, such as being wrong. So it counts
                # only if the person has answered all rows that were drawn before it.
                elif row.origin == "audit" or all_answered:
                    leads.append(lead := self._lead(draw, row.label))
                    against |= {row.digest} if lead < 0 else set()
            tally = Tally.of(
                compared, changed, leads.count(1), leads.count(-1), len(leads), skipped
            )
            found.append(Round(stamp, tally, len(against)))
        return found

    def _lead(self, draw: Draw, label: Label) -> int:
        """1 if only the served model was right, −1 if only the source model was, and else 0."""
        (served, source), classes = self._answers(draw), self._store.classes
        if (label := classes.present(label)) not in (served, source, *classes.answers):
            label = UNKNOWN  # That is an open stream's right answer for a class that was added.
        return (label == served) - (label == source)
