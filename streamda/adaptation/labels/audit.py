"""One camera's audit: it draws changed answers for a person to label, and tallies the labels.

An audit goes in rounds. A round covers the answers since the previous round, whichever versions
gave them. Both answers to a row are noted when the row comes, so nothing that is learned later
can affect its score. The record keeps all that the tally needs, beside the label.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streamda.adaptation.labels.store import LabelStore
from streamda.adaptation.labels.view import View
from streamda.adaptation.memory.memory import packed_rows
from streamda.adaptation.memory.rows import Rows, StoredRows, joined_stored
from streamda.arrays import Indices, Vector
from streamda.gain import DATED, CameraAudit, Tally, shows_loss
from streamda.records.classes import UNKNOWN
from streamda.records.entries import Draw, KeptRow

# The cameras of one daemon share DAEMON_ROWS for their pools, since a large fleet's audit asks each
# for a row or two. A camera whose own audits need more gets ROWS_A_DRAW for each row drawn so far.
DAEMON_ROWS, ROWS_A_DRAW = 16_384, 8
FEWEST_ROWS, MOST_ROWS = 8, 128


class Pool(Struct, frozen=True):
    """Each changed row gets a random number, its lot. The pool keeps the lowest, in order.

    So its first rows are a simple random sample of the changed rows, however many are taken.
    Near-copies draw a lot each, because each of them was an answer.
    """

    rows: StoredRows  # standardised
    lots: Vector
    answers: Indices  # for each row, the served model's output and the source model's
    compared: int = 0  # all rows of the period that the pool covers
    changed: int = 0  # those of them that the two models answered differently
    round: int = 0  # the record's stamp when an audit ended that period, or else 0

    @classmethod
    def empty(cls, width: int) -> "Pool":
        return cls(packed_rows(Rows.none(width)), np.zeros(0), np.zeros((0, 2), np.int32))

    def __len__(self) -> int:
        return len(self.lots)

    def after(self, block: Rows, served: Indices, source: Indices, size: int) -> "Pool":
        """Return this pool with a block's changed rows added, cut down to `size` rows."""
        places = np.flatnonzero(served != source)
        pool = replace(
            self, compared=self.compared + len(block), changed=self.changed + len(places)
        )
        if not len(places):
            return pool
        lots = np.random.default_rng([self.compared, block.digests[0]]).random(len(places))
        # Once a row has been dropped, no row with a higher lot may enter, even if the size grows.
        low = lots < (self.lots[-1] if len(self) < self.changed else 1)
        if not low.any() and len(self) <= size:
            return pool
        places, lots = places[low], np.concatenate([self.lots, lots[low]])
        answers = np.concatenate([self.answers, np.c_[served, source][places]], dtype=np.int32)
        kept = np.argsort(lots)[:size]
        rows = joined_stored([self.rows, packed_rows(block[places])], kept)
        return replace(pool, rows=rows, lots=lots[kept], answers=answers[kept])

    def without_first(self, count: int) -> "Pool":
        kept = np.arange(count, len(self))
        rows = joined_stored([self.rows], kept)
        return replace(self, rows=rows, lots=self.lots[kept], answers=self.answers[kept])


class Round(NamedTuple):
    stamp: int
    number: int  # of the last audit of the fleet in which one of its rows was answered
    tally: Tally
    leads: Counter[int]  # how many different rows side with the served (1) or source model (−1)


class Audit:
    """Keeps two pools: `latest` samples the incoming rows, and `drawing` the present round."""

    def __init__(self, store: LabelStore, pools: tuple[Pool, Pool] | None = None) -> None:
        self._store, self._empty = store, Pool.empty(store.source.width)
        self.latest, self.drawing = pools or (self._empty, self._empty)
        self._tallied: tuple[View | None, list[Round]] = None, []

    def observe(
        self, block: Rows, served: Indices, source: Indices, learned_until: int, cameras: int
    ) -> int:
        """Take both models' outputs for a standardised block, and return how many differ.

        A row may have been labelled while it waited for its block to fill. If the model has since
        learned that label, it is not the model that answered, and the row is left out.
        `cameras` is the number of streams in this process.
        """
        before, view, classes = self.latest.changed, self._store.view, self._store.classes
        if len(classes.answers) < len(classes.outputs):  # Merged outputs are one answer.
            first = np.array([classes.outputs_of[name][0] for name in classes.of_output])
            served, source = first[served], first[source]
        if view.in_use:
            rows = map(view.in_use.get, block.digests.tolist())
            unseen = np.array([not row or row.stamp > learned_until for row in rows])
            block, served, source = block[unseen], served[unseen], source[unseen]
        size = max(DAEMON_ROWS // cameras, ROWS_A_DRAW * len(view.drawn), FEWEST_ROWS)
        self.latest = self.latest.after(block, served, source, min(size, MOST_ROWS))
        return self.latest.changed - before

    def draw(self, count: int, number: int, reachable: Callable[[KeptRow], bool]) -> None:
        """Put drawn rows in the record until `count` wait for a label, or none are left.

        A row that is not `reachable` has lost its ref, and with it its picture, to a later row.
        It counts as skipped. `number` is that of the fleet's audit, or 0 to keep the last one.
        """
        store, record = self._store, self._store.record
        number = max([number, *(each.number for each in self._rounds)])
        while (missing := count - len(store.view.audit_queue)) > 0:
            if self._round_is_over:
                self.drawing = replace(self.latest, round=record.next_stamp())
                self.latest = self._empty
            if not (pool := self.drawing):
                break
            rows, held = Rows.unpacked(pool.rows)[:missing], dict(store.view.by_digest)
            self.drawing = pool.without_first(len(rows))
            drawn = store.as_kept(rows.valued(store.source.restore_units(rows.values)), "audit")
            for row, lot, outputs in zip(drawn, pool.lots.tolist(), pool.answers, strict=False):
                if not reachable(row):
                    row = replace(row, values=row.values[:0].copy(), set_aside=True)
                row, now = record.stored(held.setdefault(row.digest, row)), record.next_stamp()
                # After a crash, the pool may still hold rows that have been drawn.
                if all(each.lot != lot for each in row.draws):
                    answers = (store.outputs[outputs[0]], store.outputs[outputs[1]])
                    draw = Draw(pool.round, pool.compared, pool.changed, lot, *answers, number)
                    row = replace(row, stamp=row.stamp or now, offered=row.offered or now)
                    record.merge([replace(row, draws=(*row.draws, draw))])
        store.trim()

    @property
    def _round_is_over(self) -> bool:
        drawing = self.drawing
        is_dated = self.latest.changed > DATED * drawing.changed or drawing.round < self.overruled
        return len(self.latest) > 0 and (is_dated or not drawing)

    @property
    def overruled(self) -> int:
        """The stamp at which an operator overruled a loss. Only later rounds can show another."""
        return self._store.record.stamp_of("loss overruled")

    @property
    def loss(self) -> str | None:
        """The reason why the source model must serve, if the labels show a loss.

        The labels from each round on are tested, so that an earlier gain cannot hide a loss.
        """
        rounds = [each for each in self._rounds if each.leads and each.stamp > self.overruled]
        leads = Counter[int]()
        for attempt in range(len(rounds), 0, -1):
            leads += rounds[attempt - 1].leads
            if shows_loss(leads[-1], leads[1], attempt):
                return (
                    f"went back to the source model: {leads[-1]:,} audit labels side with it, and "
                    f"{leads[1]:,} with the adapted model. `streamda stream resume` lets it adapt"
                )
        return None

    def figures(self) -> dict[str, Any]:
        """Return the audit's fields of a `Status`."""
        rounds, pool = self._rounds, self.latest
        number = max((each.number for each in rounds), default=0)
        earlier, latest = list[Tally](), list[Tally]()
        unaudited = [Tally(pool.compared, pool.changed, unjudged=pool.changed)]
        for each in rounds:
            part = latest if each.number == number else earlier
            (part if each.tally.labels or each.tally.skipped else unaudited).append(each.tally)
        in_pools = len(pool) + (0 if self._round_is_over else len(self.drawing))
        return Tally.total(each.tally for each in rounds if each.leads).figures() | {
            "audit": CameraAudit(number, *map(Tally.total, (earlier, latest, unaudited))),
            "audit_loss": self.loss is not None,
            "to_audit": len(self._store.view.audit_queue) + in_pools,
        }

    @property
    def _rounds(self) -> list[Round]:
        if self._tallied[0] is not (view := self._store.view):
            self._tallied = view, list(_tally(view, self._store.record.stamp_of("reset")))
        return self._tallied[1]


def _tally(view: View, reset: int) -> Iterator[Round]:
    """Yield the rounds since the last reset, oldest first."""
    rounds, classes = defaultdict(list), view.classes
    for row in view.drawn:
        for draw in row.draws:
            if draw.round > reset:
                rounds[draw.round, draw.compared, draw.changed].append((draw, row))
    for (stamp, compared, changed), draws in sorted(rounds.items()):
        leads, skipped, number, all_answered = [], 0, 0, True
        for draw, row in sorted(draws, key=lambda each: each[0].lot):
            if view.needs_answer(row):
                all_answered = False
            elif row.label is None:
                skipped, number = skipped + 1, max(number, draw.number)
            # A row may have its label for another reason, such as being wrong. So it counts only
            # if the person has answered all rows that were drawn before it.
            elif row.origin == "audit" or all_answered:
                label, served, source = map(classes.present, (row.label, draw.served, draw.source))
                if label not in (served, source, *classes.answers):
                    label = UNKNOWN  # That is an open stream's right answer for an added class.
                leads.append((row.digest, (label == served) - (label == source)))
                number = max(number, draw.number)
        sides = Counter(lead for _, lead in leads)
        tally = Tally.of(compared, changed, sides[1], sides[-1], len(leads), skipped)
        yield Round(stamp, number, tally, Counter(dict(leads).values()))
