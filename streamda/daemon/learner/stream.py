"""The learner's side of one stream: its adapter, shielded so that its errors stay its own."""

import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import structs

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.state import AdapterState
from streamda.adaptation.status import Decision, Status
from streamda.adaptation.tuning_input import TuningInput
from streamda.daemon import logs
from streamda.daemon.counters import ANSWERED, LAST_SEEN, SKIPPED, Counts
from streamda.daemon.learner.batches import Run, runs_of, split
from streamda.daemon.learner.live_record import LiveRecord
from streamda.daemon.link import Batch, Receipts, Update
from streamda.daemon.registry import Source
from streamda.daemon.storage.schema import StoredCounts, StreamState
from streamda.dann.schedule import Mark
from streamda.dann.trainer import open_network
from streamda.inputs import BadRows
from streamda.model.predictor import Network, Predictor
from streamda.records.entries import RefsReused
from streamda.records.record import Record
from streamda.wire.cameras import VALID_SECONDS, CameraReport
from streamda.wire.messages import Refusal, encode

DISPOSABLE_ROWS = 64  # A stream that has learned more is worth keeping, even if never aligned.
HELD_ROWS = 16

T = TypeVar("T")


class Stream:
    """One stream's adapter and record in the learner.

    After an error the adapter may be half-way through a change, so it is neither trusted nor
    saved. The source model answers, and the last checkpoint stands until a reset or a restart.
    Its `record` is apart from the adapter, and so outlasts any error.

    `status` and `predictor` are replaced whole, so other threads may read them. `on_change` is
    called after each change, and the guard's verdicts on tuned models are added to `verdicts`.
    """

    status: Status
    predictor: Predictor

    def __init__(
        self,
        name: str,
        source: Source,
        counts: Counts,
        verdicts: Counter[str],
        on_change: Callable[["Stream"], None],
    ) -> None:
        self.name, self.source, self.counts = name, source, counts
        self._verdicts, self._on_change = verdicts, on_change
        self.receipts: Receipts = {}
        self.error: str | None = None
        self.tuned, self.tuned_at = Mark(), time.time()
        self.drifted_at: float | None = None  # of the last alarm, until a reset acknowledges it
        self.since = time.time()  # as in `StreamState`
        self.stand_in = self.has_numbered_rows = False
        self.reported: tuple[CameraReport | None, float] = None, 0.0  # with its time
        self.record = LiveRecord()
        self.record.class_changes = source.class_list.changes
        self._rows_lost = 0  # Errors lost these. The rows that overload lost are in `counts`.
        self._held: list[Batch] = []
        self._held_rows = 0
        self._start_afresh()
        self._shown: tuple[Status, int, Source, str | None] = self.status, 0, source, None
        self._sent: tuple[Predictor, bool] = self.predictor, True  # what the server believes

    @property
    def camera(self) -> CameraReport | None:
        report, moment = self.reported
        return report if time.time() - moment < VALID_SECONDS else None

    @property
    def rows_skipped(self) -> int:
        return int(self.counts[SKIPPED]) + self._rows_lost

    @property
    def disposable(self) -> bool:
        status = self.status
        learned = status.version or status.refreshes or status.rows_learned > DISPOSABLE_ROWS
        return not (learned or self.record.has_been_told or self.error)

    def lose_count(self, cause: str) -> None:
        """Rows may have gone unseen, so from now on no default ref is a plain number."""
        self.record.lose_count(cause, self.status.version)
        if self.record.get(RefsReused):
            self.missed_rows()
        self._on_change(self)

    def missed_rows(self, other: Adapter | None = None) -> None:
        self._learn_held()
        with self._changing() as adapter:
            adapter.missed_rows(other)

    def follow_record(self) -> None:
        self._learn_held()
        with self._changing() as adapter:
            adapter.follow_record()

    def follow_classes(self) -> None:
        """Read the record's labels under the source's present classes. Nothing is refitted."""
        if self.record.class_changes != (changes := self.source.class_list.changes):
            self.record.class_changes = changes
            with self._changing():
                pass  # It publishes a status with the new names.

    def cut(self, batch: Batch) -> tuple[Batch, Batch | None]:
        """Split a batch at the end of the adapter's block, so that it costs at most one fit."""
        rows = self._adapter.room - self._held_rows
        fits = len(batch.rows) <= 4 * self.source.width * rows
        return (batch, None) if fits or self.error else split(batch, rows, self.source.width)

    def learn(self, batch: Batch, cameras: int = 1) -> bool:
        """Learn from a batch, and return False if it was only held for later.

        A call to the adapter costs as much as several rows, so a few rows without labels are held
        until they would end its block, or until anything else needs it.
        """
        self.receipts, self.stand_in, self.has_numbered_rows = batch.receipts, batch.stand_in, True
        size = len(batch.rows) // (4 * self.source.width)
        self.record.count(size, batch.answers)
        self._adapter.cameras = cameras
        if self._held and batch.first != self._held[0].first + self._held_rows:
            self._learn_held()  # Rows were skipped in between.
        self._held.append(batch)
        self._held_rows += size
        if batch.labels is None and self._held_rows < min(self._adapter.room, HELD_ROWS):
            self._on_change(self)
            return False
        self._learn_held()
        return True

    def _learn_held(self) -> None:
        held, self._held, self._held_rows = self._held, [], 0
        for run in runs_of(held, self.source, self.record.ref_suffix):
            if self.error is None:
                before = self.status
                with self.record.acting_for(run.key), self._changing() as adapter:
                    adapter.number_rows(run.first, self.record.ref_suffix)
                    adapter.partial_fit(run.rows, run.labels, run.refs)
            if self.error is None:
                self.record.learned(before, self.status)
            else:
                self._rows_lost += len(run.rows)
                self._keep_labels(run, self.source)

    def keep_labels(self, batch: Batch, source: Source) -> None:
        """Record the labels of rows that were sent for `source`, and learn nothing from them."""
        self._learn_held()
        self.receipts, self.has_numbered_rows = batch.receipts, True
        for run in runs_of([batch], source, self.record.ref_suffix):
            self._keep_labels(run, source)

    def _keep_labels(self, run: Run, source: Source) -> None:
        if run.labels:
            with self.record.acting_for(run.key), self._changing():
                adapter = Adapter(source.model, source.settings, record=self.record)
                adapter.number_rows(run.first, self.record.ref_suffix)
                adapter.keep_labels(run.rows, run.labels, run.refs)

    def control(self, action: str, key: str | None = None, decided_at: float | None = None) -> None:
        """Freeze, resume, reset or rollback."""
        self._learn_held()
        if action == "reset":
            self.error = self.drifted_at = None
        with self.record.acting_for(key, decided_at), self._changing() as adapter:
            try:
                getattr(adapter, action)()
            except ValueError as error:
                if action != "rollback":
                    raise
                raise Refusal("not_possible", str(error)) from None

    def ask(self, question: Callable[[Adapter], T]) -> T:
        """Use the adapter without changing it."""
        self._learn_held()
        with self._contained():
            return question(self._adapter)
        raise Refusal("internal", str(self.error))

    def tell(self, change: Callable[[Adapter], T], key: str | None = None) -> T:
        """Change the labels or the offers, which needs a stream that can be saved."""
        self._learn_held()
        if self.error is None:
            with self.record.acting_for(key), self._changing() as adapter:
                try:
                    result = change(adapter)
                except BadRows as error:
                    raise Refusal(error.code, str(error)) from None
        if self.error is not None:
            raise Refusal("not_possible", self.error)
        return result

    def tuning_input(self) -> TuningInput | None:
        with self._contained():
            return self._adapter.tuning_input()
        return None

    def mark_tuned(self) -> None:
        self.tuned, self.tuned_at = self.tuned.next(self.status), time.time()
        self._on_change(self)

    def offer(self, network: Network, scene: int) -> None:
        self._learn_held()
        if self.error is None:
            with self._changing() as adapter:
                adapter.offer(network, scene)

    def update(self) -> Update | None:
        """What the server has to be told, if anything."""
        self._shown = self.status, self._held_rows, self.source, self.error
        disposable = self.disposable
        if self._sent[0] is self.predictor and self._sent[1] == disposable:
            return None
        with self._contained():
            self._sent = self.predictor, disposable
            weights = np.asfortranarray(self.predictor.weights)  # This speeds up single rows.
            predictor = pickle.dumps(replace(self.predictor, weights=weights))
            return Update(self.name, predictor, disposable, self.source.fingerprint)
        return self.update()

    def report(self, tuning: str, *, decisions: bool) -> msgspec.Raw:
        """The stream's status as JSON, as of the last `update`. Any thread may call this."""
        status, held_rows, source, error = self._shown
        report: dict[str, Any] = structs.asdict(status) | {
            "rows": status.rows + held_rows,
            "source": source.name,
            "fingerprint": source.fingerprint,
            "last_seen_seconds": _age(self.counts[LAST_SEEN]),
            "drift_age_seconds": _age(self.drifted_at),
            "event_times": self.record.event_times,
            "rows_answered": int(self.counts[ANSWERED]),
            "rows_skipped": self.rows_skipped,
            "error": error,
            "stand_in": self.stand_in,
            "tuning": tuning,
            "camera": self.camera,
        }
        if not decisions:
            del report["decisions"]
        return msgspec.Raw(encode(report))

    def state(self) -> StreamState | None:
        """A snapshot to be saved, unless an error has stopped learning."""
        self._learn_held()
        with self._contained():
            if self.error is None:
                return StreamState(
                    adapter=self._adapter.state(),
                    setting=self.source.settings.setting,
                    counts=StoredCounts(*self.counts),
                    rows_lost=self._rows_lost,
                    receipts=self.receipts,
                    tuned=self.tuned,
                    tuned_at=self.tuned_at,
                    drifted_at=self.drifted_at,
                    event_times=self.record.event_times,
                    since=self.since,
                )
        return None

    def restore(self, state: StreamState) -> None:
        """Restore a snapshot made under `source`. No count of the server goes down."""
        counts = np.asarray(self.counts)
        np.copyto(counts, saved := structs.astuple(state.counts), where=counts < saved)
        self._rows_lost, self.receipts = state.rows_lost, state.receipts
        self.tuned, self.tuned_at = state.tuned, state.tuned_at
        self.drifted_at, self.since, self.error = state.drifted_at, state.since, None
        self.record.event_times = state.event_times | self.record.event_times
        self.has_numbered_rows |= bool(state.counts.received)
        with self._contained():
            self._adapter = restored(self.source, state.adapter, self.record)
            self._publish()
        if self.error is None and not self._adapter.has_followed_record:
            self.follow_record()

    def switch(self, source: Source, earlier: StreamState | None) -> None:
        """Carry over to another source model, or go back to an `earlier` state under it."""
        self._learn_held()
        self.source, self.error = source, None
        self.supersede()
        with self._changing() as old:
            if earlier is None:
                self._adapter = Adapter(source.model, source.settings, record=self.record)
            else:
                self._adapter = restored(source, earlier.adapter, self.record)
            self._adapter.take_over(old, returning=earlier is not None)
        reason = f"the source model is now {source.fingerprint[:16]}"
        self.record.note("rollout", reason, self.status.version)

    def supersede(self) -> None:
        """Make the next checkpoint outrank those of other models, even if the clock went back."""
        self.since = max(time.time(), self.since + 1)

    @contextmanager
    def _changing(self) -> Iterator[Adapter]:
        """Lend the adapter for a change, then publish its status and log its new decisions."""
        with self._contained():
            yield self._adapter
            before = self.status
            self._publish()
            self.record.note_states(self.status, self.stand_in)
            if self.status.drift_events > before.drift_events:
                self.drifted_at = time.time()
            logged = before.decisions[-1].number if before.decisions else 0
            for decision in self.status.decisions:
                if decision.number > logged:
                    self._log(decision, routine=before.serving != "source")
            self._verdicts["promoted"] += max(self.status.promotions - before.promotions, 0)
            self._verdicts["refused"] += max(self.status.refusals - before.refusals, 0)
            self._on_change(self)

    def _log(self, decision: Decision, *, routine: bool) -> None:
        """Put a decision in the log and the history, unless it is a routine refresh."""
        if decision.kind != "refresh" or not routine:
            logs.info("decision", stream=self.name, **structs.asdict(decision))
            key = self.record.key if decision.kind == "control" else None
            self.record.note(decision.kind, decision.reason, decision.version, key)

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
            self._rows_lost += self._held_rows
            self._held, self._held_rows = [], 0
            self._start_afresh()
            self.record.note("error", self.error, self.status.version)
            self._on_change(self)

    def _start_afresh(self) -> None:
        self._adapter = Adapter(self.source.model, self.source.settings, record=self.record)
        self._publish()

    def _publish(self) -> None:
        self.status, self.predictor = self._adapter.status(), self._adapter.predictor
        if self.error is not None:
            self.status = structs.replace(self.status, reason="an error stopped learning")


def restored(source: Source, state: AdapterState, record: Record) -> Adapter:
    adapter = Adapter(source.model, source.settings)
    adapter.restore(state, open_network, record)
    return adapter


def _age(moment: float | None) -> float | None:
    return None if moment is None else max(time.time() - moment, 0)
