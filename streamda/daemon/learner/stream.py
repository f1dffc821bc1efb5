"""The learner's side of one stream: its adapter, shielded so that its errors stay its own."""

import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from secrets import token_hex
from typing import NamedTuple, TypeVar, cast

import numpy as np
from msgspec import structs

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.status import Status
from streamda.daemon import logs
from streamda.daemon.counters import SKIPPED, Counts
from streamda.daemon.learner.batches import HeldRows, Run
from streamda.daemon.learner.journal import Journal
from streamda.daemon.link import Batch, Update
from streamda.daemon.registry import Source
from streamda.daemon.storage.checkpoint import Progress, StoredCounts, StreamState
from streamda.daemon.storage.shelf import Shelf
from streamda.inputs import BadRows
from streamda.records.entries import Entry, Numbering
from streamda.records.record import Record
from streamda.wire.cameras import VALID_SECONDS, CameraReport
from streamda.wire.messages import Refusal

DISPOSABLE_ROWS = 64  # A stream that has learned more is worth keeping, even if never aligned.
# All streams share HELD_BYTES for their held rows, since their blocks may fill in step. A stream
# that has used up its share gives the rows to its adapter, which packs them.
HELD_BYTES, FEWEST_HELD_ROWS = 256 << 20, 32

T = TypeVar("T")
Listener = Callable[["Stream"], None]


class Shown(NamedTuple):
    """A stream as of its last `update`, which is what a status reply describes."""

    status: Status
    rows: int  # includes held rows, unless they are about to change the status
    source: Source
    error: str | None


class Stream:
    """One stream's adapter and record in the learner.

    After an error the adapter may be half-way through a change, so it is neither trusted nor
    saved. The source model answers, and the last checkpoint stands until a reset or a restart.
    The `record` is apart from the adapter, and so outlasts any error.

    `status` and `predictor` are replaced whole, so other threads may read them. `on_change` is
    called after each change, and the guard's verdicts on tuned models are added to `verdicts`.
    """

    def __init__(
        self, name: str, source: Source, counts: Counts, verdicts: Counter[str], on_change: Listener
    ) -> None:
        self.name, self.source, self.counts = name, source, counts
        self._verdicts, self.on_change = verdicts, on_change
        self.record, self.journal = Record(clock=time.time), Journal(name)
        self.saved_revision = 0  # of the record
        self.progress, self._held = Progress(since=time.time()), HeldRows()
        self.error: str | None = None
        self.stand_in = False
        self._shelf: Shelf | None = None
        self.reported: tuple[CameraReport | None, float] = None, 0.0  # with its time
        self._adapter = adapter_for(source, self.record)
        self._publish()
        self.shown = Shown(self.status, 0, source, None)
        # The server knows this predictor, and whether it may evict the stream.
        self._sent = self.predictor, True

    @property
    def camera(self) -> CameraReport | None:
        report, moment = self.reported
        return report if time.time() - moment < VALID_SECONDS else None

    @property
    def rows_skipped(self) -> int:
        return int(self.counts[SKIPPED]) + self.progress.rows_lost

    @property
    def disposable(self) -> bool:
        status = self.status
        learned = status.version or status.refreshes or status.rows_learned > DISPOSABLE_ROWS
        return not (learned or self.record.has_been_told or self.error)

    @property
    def drift_acknowledged(self) -> bool | None:
        return True if self.status.drift_events and self.progress.drifted_at is None else None

    @property
    def has_unsaved_record(self) -> bool:
        return self.record.revision != self.saved_revision

    @property
    def is_due(self) -> bool:
        """Whether the held rows fill the adapter's block, or cannot wait for that."""
        share = HELD_BYTES // (self._adapter.cameras * 4 * self.source.width)
        most = 1 if self.error else min(self._adapter.room, max(share, FEWEST_HELD_ROWS))
        return self._held.count >= most or self._held.has_labels

    def use_shelf(self, shelf: Shelf) -> None:
        """Keep the rows that the adapter remembers on this shelf from now on."""
        self._shelf = shelf
        self._adapter.shelve_rows(shelf.put)

    def load_record(self, saved: Iterable[Entry]) -> None:
        """Take the camera's record from the disk, or begin one, before the stream is used."""
        self.record.class_changes = self.source.class_list.changes
        self.record.merge(saved)
        if not self.record.numberings:
            self.record.add(Numbering(suffix=f"~{token_hex(4)}", source=self.source.fingerprint))

    def hold(self, batch: Batch, cameras: int = 1) -> None:
        """Take the stream's next rows. They are learned at the latest when the adapter is used."""
        size = len(batch.rows) // (4 * self.source.width)
        self.progress.receipts, self.stand_in = batch.receipts, batch.stand_in
        self._adapter.cameras = cameras
        self.journal.note_state("stand-in", self.stand_in)
        self.journal.count(size, batch.answers)
        self._held.add(batch, size)
        self.on_change(self)

    def learn_block(self) -> None:
        """Learn held rows up to the end of the adapter's block, which costs at most one fit."""
        run = self._held.pop(self._adapter.room, self.source, self._ref_suffix)
        if self.error is None:
            with self._changing(run.key):
                self._adapter.number_rows(run.first, self._ref_suffix)
                self._adapter.partial_fit(run.rows, run.labels, run.refs)
        if self.error is not None:
            self.progress.rows_lost += len(run.rows)
            self._keep_labels(run, self.source)

    def learn_held(self) -> None:
        while self._held.count:
            self.learn_block()

    def keep_labels(self, batch: Batch, source: Source) -> None:
        """Record the labels of rows that were sent for `source`, and learn nothing from them."""
        self.learn_held()
        self.progress.receipts = batch.receipts
        self._held.add(batch, len(batch.rows) // (4 * source.width))
        while self._held.count:
            self._keep_labels(self._held.pop(self._held.count, source, self._ref_suffix), source)

    def _keep_labels(self, run: Run, source: Source) -> None:
        with self._changing(run.key):
            if run.labels:
                adapter = adapter_for(source, self.record)
                adapter.number_rows(run.first, self._ref_suffix)
                adapter.keep_labels(run.rows, run.labels, run.refs)

    @property
    def _ref_suffix(self) -> str:
        """The suffix of new rows' default refs. Users do not see that of the first numbering."""
        first, *later = self.record.numberings
        is_in_doubt = later or self.record.stamp_of("count lost")
        return f"~{self.journal.run}" if is_in_doubt else first.suffix

    def lose_count(self, cause: str) -> None:
        """Note that rows may have gone unseen, so that no later default ref is a plain number."""
        self.learn_held()  # The numbers of the rows before the gap are still certain.
        if self._ref_suffix == self.record.numberings[0].suffix:
            self.note("refs", f"default refs now have a suffix: {cause}")
        self.record.note_once("count lost")
        if self.record.stamp_of("refs reused"):
            self.change(Adapter.missed_rows)

    def note(self, kind: str, reason: str, key: str | None = None) -> None:
        """Add an event to the stream's history."""
        self.journal.note(kind, reason, self.status.version, key)

    def ask(self, question: Callable[[Adapter], T]) -> T:
        """Use the adapter without changing it."""
        self.learn_held()
        with self._contained():
            return question(self._adapter)
        raise Refusal("internal", str(self.error))

    def change(
        self, call: Callable[[Adapter], T], key: str | None = None, decided_at: float | None = None
    ) -> T | None:
        """Change the adapter or the record, unless an error has stopped learning."""
        self.learn_held()
        if self.error is None:
            with self._changing(key, decided_at):
                try:
                    return call(self._adapter)
                except BadRows as error:
                    raise Refusal(error.code, str(error)) from None
        return None

    def tell(
        self, call: Callable[[Adapter], T], key: str | None = None, decided_at: float | None = None
    ) -> T:
        """Make a `change` for a client, who gets a refusal if it cannot be made."""
        result = self.change(call, key, decided_at)
        if self.error is not None:
            raise Refusal("not_possible", self.error)
        return cast(T, result)

    def update(self) -> Update | None:
        """Return what the server has to be told, if anything."""
        rows, disposable = self.status.rows, self.disposable
        rows = max(rows, self.shown.rows) if self.is_due else rows + self._held.count
        self.shown = Shown(self.status, rows, self.source, self.error)
        if self._sent[0] is self.predictor and self._sent[1] == disposable:
            return None
        with self._contained():
            self._sent = self.predictor, disposable
            weights = np.asfortranarray(self.predictor.weights)  # This speeds up single rows.
            predictor = pickle.dumps(replace(self.predictor, weights=weights))
            return Update(self.name, predictor, disposable, self.source.fingerprint)
        return self.update()

    def state(self) -> StreamState | None:
        """Return a snapshot to be saved, unless an error has stopped learning."""
        self.learn_held()
        if self.error is None:
            with self._contained():
                setting, counts = self.source.settings.setting, StoredCounts(*self.counts)
                adapter, progress = self._adapter.state(), copy(self.progress)
                return StreamState(adapter, setting, counts, progress, self.journal.times)
        return None

    def restore(self, source: Source, state: StreamState) -> None:
        """Go on from a snapshot that was made under `source`. No count of the server goes down."""
        counts = np.asarray(self.counts)
        np.copyto(counts, saved := structs.astuple(state.counts), where=counts < saved)
        self.source, self.progress, self.error = source, copy(state.progress), None
        self.journal.times = state.event_times | self.journal.times
        with self._contained():
            self._adapter = adapter_for(source, self.record, state)
            self._publish()
        if not self._adapter.has_followed_record:
            self.change(Adapter.follow_record)

    def switch(self, source: Source, earlier: StreamState | None) -> None:
        """Carry over to another source model, or go back to an `earlier` state under it."""
        self.learn_held()
        self.source, self.error = source, None
        self.progress.supersede(self.progress.since)
        with self._changing():
            old, self._adapter = self._adapter, adapter_for(source, self.record, earlier)
            self._adapter.take_over(old, returning=earlier is not None)
        self.note("rollout", f"the source model is now {source.fingerprint[:16]}")

    @contextmanager
    def _changing(self, key: str | None = None, decided_at: float | None = None) -> Iterator[None]:
        """After a change that was asked for with this key, publish and note what it did."""
        with self._contained(), self.record.acting_for(key, decided_at):
            before = self.status
            yield
            self._publish()
            self.journal.compare(before, self.status, key)
            if self.status.drift_events > before.drift_events:
                self.progress.drifted_at = time.time()
            self._verdicts["promoted"] += self.status.promotions - before.promotions
            self._verdicts["refused"] += self.status.refusals - before.refusals
            self.on_change(self)

    @contextmanager
    def _contained(self) -> Iterator[None]:
        """Turn an error of the adapter into a stop of this stream's learning alone."""
        try:
            yield
        except Refusal:
            raise
        except Exception as error:
            logs.error("learning failed", error, stream=self.name)
            self.error = (
                f"learning stopped on {error!r:.300}. The source model answers. `streamda stream "
                "reset` starts this stream afresh; a restart goes back to its last checkpoint"
            )
            self._adapter = adapter_for(self.source, self.record)
            self._publish()
            self.note("error", self.error)
            self.on_change(self)

    def _publish(self) -> None:
        self.status, self.predictor = self._adapter.status(), self._adapter.predictor
        if self._shelf:
            self._adapter.shelve_rows(self._shelf.put)
        if self.error is not None:
            self.status = structs.replace(self.status, reason="an error stopped learning")


def adapter_for(source: Source, record: Record, state: StreamState | None = None) -> Adapter:
    """Return a new adapter that follows this record, or one that goes on from a snapshot."""
    adapter = Adapter(source.model, source.settings, record=record)
    if state is not None:
        adapter.restore(state.adapter, record)
    return adapter
