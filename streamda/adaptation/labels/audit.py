"""One camera's audit: it draws changed answers for a person to label, and tallies the labels.

An audit goes in rounds. A round covers the answers since the previous round, whichever versions
gave them. Both answers to a row are noted when the row comes, so nothing that is learned later
can affect its score. The record keeps all that the tally needs, beside the label.
"""

from collections import Counter, defaultdict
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
from streamda.gain import DATED, CameraAudit, Tally, shows_loss
from streamda.inputs import Label
from streamda.model.source import SourceModel
from streamda.records.classes import UNKNOWN
from streamda.records.entries import Draw, KeptRow, LossOverruled

# The cameras of one daemon share DAEMON_ROWS for their pools, since a large fleet's audit asks each
# for a row or two. A camera whose own audits need more gets ROWS_A_DRAW for each row drawn so far.
DAEMON_ROWS, ROWS_A_DRAW = 16_384, 8
FEWEST_ROWS, MOST_ROWS = 8, 128


class Round(NamedTuple):
    stamp: int
    number: int  # of the last audit of the fleet in which one of its rows was answered
    tally: Tally
    leads: dict[int, int]  # as `Audit._lead` gives them, by the digests of the labelled rows


class Result(NamedTuple):
    """What the record says of a camera's audit."""

    parts: CameraAudit = CameraAudit()
    labelled: Tally = Tally()  # the sum of the rounds that have a label
    loss: str | None = None  # why the source model must serve, if the labels show a loss


class Audit:
    """Keeps two pools: `latest` samples the incoming rows, and `drawing` the present round."""

    def __init__(self, source: SourceModel, store: LabelStore) -> None:
        self._source, self._store = source, store
        self._cached: tuple[list[KeptRow] | None, Result] = None, Result()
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

    def observe(
        self, block: Rows, served: Indices, source: Indices, learned_until: int, cameras: int
    ) -> int:
        """Take both models' outputs for a standardised block, and return how many differ.

        A row may have been labelled while it waited for its block to fill. If the model has since
        learned that label, it is not the model that answered, and the row is left out.
        `cameras` is the number of streams in this process.
        """
        before, classes = self.latest.changed, self._store.classes
        if len(classes.answers) < len(classes.outputs):  # Merged outputs are one answer.
            first = np.array([classes.outputs_of[name][0] for name in classes.of_output])
            served, source = first[served], first[source]
        if in_use := self._store.view.in_use:
            rows = map(in_use.get, block.digests.tolist())
            unseen = np.array([not row or row.stamp > learned_until for row in rows])
            block, served, source = block[unseen], served[unseen], source[unseen]
        size = max(DAEMON_ROWS // cameras, ROWS_A_DRAW * len(self._store.view.drawn), FEWEST_ROWS)
        self.latest = self.latest.after(block, served, source, min(size, MOST_ROWS))
        return self.latest.changed - before

    def draw(self, count: int, number: int, reachable: Callable[[KeptRow], bool]) -> None:
        """Put drawn rows in the record until so many more wait for a label, or none are left.

        A row that is not `reachable` has lost its ref, and with it its picture, to a later row.
        It counts as skipped. `number` is that of the fleet's audit, or 0 to keep the last one.
        """
        number = max(number, self._result.parts.number)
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
                draw = Draw(pool.round, pool.compared, pool.changed, lot, served, source, number)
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
        """Begin a new round if the present one is over. Returns False if there are no rows."""
        if self._round_is_over:
            self.drawing = replace(self.latest, round=self._store.record.next_stamp())
            self.latest = Pool.empty(self._source.width)
        return len(self.drawing) > 0

    @property
    def _round_is_over(self) -> bool:
        drawing = self.drawing
        is_dated = self.latest.changed > DATED * drawing.changed or drawing.round < self.overruled
        return len(self.latest) > 0 and (is_dated or not len(drawing))

    @property
    def overruled(self) -> int:
        """The stamp at which an operator overruled a loss. Only later rounds can show another."""
        return (self._store.record.get(LossOverruled) or LossOverruled()).stamp

    @property
    def loss(self) -> str | None:
        """Why the source model must serve, if the labels show a loss."""
        return self._result.loss

    def figures(self) -> dict[str, Any]:
        """The audit's fields of a `Status`."""
        (parts, labelled, loss), pool = self._result, self.latest
        rows, changed = parts.unaudited.rows + pool.compared, parts.unaudited.changed + pool.changed
        in_pools = len(pool) + (0 if self._round_is_over else len(self.drawing))
        return labelled.figures() | {
            "audit": replace(parts, unaudited=Tally(rows, changed, unjudged=changed)),
            "audit_loss": loss is not None,
            "to_audit": len(self._store.view.audit_queue) + in_pools,
        }

    @property
    def _result(self) -> Result:
        if self._cached[0] is not self._store.view.drawn:
            rounds = self._rounds()
            answered = [each for each in rounds if each.tally.labels or each.tally.skipped]
            labelled = [each for each in rounds if each.tally.labels]
            number = max((each.number for each in answered), default=0)
            parts = CameraAudit(
                number,
                earlier=Tally.total(each.tally for each in answered if each.number < number),
                latest=Tally.total(each.tally for each in answered if each.number == number),
                unaudited=Tally.total(
                    x.tally for x in rounds if not x.tally.labels + x.tally.skipped
                ),
            )
            total = Tally.total(each.tally for each in labelled)
            self._cached = self._store.view.drawn, Result(parts, total, self._loss(labelled))
        return self._cached[1]

    def _loss(self, rounds: list[Round]) -> str | None:
        """Test the labels from each round on, so that an earlier gain cannot hide a loss."""
        rounds, leads = [each for each in rounds if each.stamp > self.overruled], Counter[int]()
        for attempt, each in reversed(list(enumerate(rounds, 1))):
            leads.update(each.leads.values())
            if shows_loss(leads[-1], leads[1], attempt):
                return (
                    f"went back to the source model: {leads[-1]:,} audit labels side with it, and "
                    f"{leads[1]:,} with the adapted model. `streamda stream resume` lets it adapt"
                )
        return None

    def _rounds(self) -> list[Round]:
        """The rounds since the last reset, oldest first."""
        record, rounds = self._store.record, defaultdict(list)
        for row in self._store.view.drawn:
            for draw in row.draws:
                if draw.round > record.reset_stamp:
                    rounds[draw.round, draw.compared, draw.changed].append((draw, row))
        found = []
        for (stamp, compared, changed), draws in sorted(rounds.items()):
            leads, skipped, number, all_answered = [], 0, 0, True
            for draw, row in sorted(draws, key=lambda each: each[0].lot):
                if needs_answer(row, record.reset_stamp):
                    all_answered = False
                elif row.label is None:
                    skipped, number = skipped + 1, max(number, draw.number)
                # A row may have its label for another reason, such as being wrong. So it counts
                # only if the person has answered all rows that were drawn before it.
                elif row.origin == "audit" or all_answered:
                    leads.append((row.digest, self._lead(draw, row.label)))
                    number = max(number, draw.number)
            sides = Counter(lead for _, lead in leads)
            tally = Tally.of(compared, changed, sides[1], sides[-1], len(leads), skipped)
            found.append(Round(stamp, number, tally, dict(leads)))
        return found

    def _lead(self, draw: Draw, label: Label) -> int:
        """1 if only the served model was right, −1 if only the source model was, and else 0."""
        (served, source), classes = self._answers(draw), self._store.classes
        if (label := classes.present(label)) not in (served, source, *classes.answers):
            label = UNKNOWN  # That is an open stream's right answer for a class that was added.
        return (label == served) - (label == source)
