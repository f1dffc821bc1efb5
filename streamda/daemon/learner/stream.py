"""The learner's view of one stream: its adapter, shielded so that its errors stay its own."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from msgspec import structs

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.status import Status
from streamda.arrays import State
from streamda.daemon import logs
from streamda.daemon.counters import ANSWERED, LAST_SEEN, SKIPPED, Counts
from streamda.daemon.link import Parcel, Receipts, Update
from streamda.model.predictor import Predictor
from streamda.model.source import SourceModel
from streamda.tuning.runtime import OnnxNetwork
from streamda.tuning.schedule import Mark


class Pupil:
    """After an error the adapter may be half-way through a change, so it is neither trusted nor
    saved: the source model answers, and the last checkpoint stands until a reset or a restart.

    `status` is replaced whole, so other threads may read it.
    """

    adapter: Adapter
    status: Status

    def __init__(
        self,
        name: str,
        counts: Counts,
        model: SourceModel,
        settings: AdapterSettings,
        verdicts: Counter[str],
    ) -> None:
        self.name, self.counts = name, counts
        self._model, self._settings, self._verdicts = model, settings, verdicts
        self.receipts: Receipts = {}
        self.error: str | None = None
        self._rows_lost = 0  # to errors; what overload costs is in `counts`
        self.tuned, self.tuned_at = Mark(), time.time()
        self._drifted_at: float | None = None
        self._start_afresh()
        self._sent: Predictor = self.adapter.predictor

    @property
    def rows_skipped(self) -> int:
        return int(self.counts[SKIPPED]) + self._rows_lost

    def learn(self, parcel: Parcel) -> None:
        self.receipts = parcel.receipts
        rows = np.frombuffer(parcel.rows, np.float32).reshape(-1, self._model.width)
        if self.error is None:
            labels = None if parcel.labels is None else np.array(parcel.labels, dtype=object)
            with self.contained():
                self.adapter.partial_fit(rows, labels)
                self.take_note()
        if self.error is not None:
            self._rows_lost += len(rows)

    def update(self) -> Update:
        """What the server has to know now."""
        predictor, sent = self.adapter.predictor, self._sent
        self._sent = predictor
        return Update(None if predictor is sent else predictor)

    def take_note(self) -> None:
        """After any change to the adapter: publish its status, and log its new decisions."""
        before, self.status = self.status, self.adapter.status()
        if self.status.drift_events > before.drift_events:
            self._drifted_at = time.time()
        logged = before.decisions[-1].number if before.decisions else 0
        if self.status.decisions and self.status.decisions[-1].number > logged:
            for decision in self.status.decisions:
                if decision.number > logged:
                    logs.info("decision", stream=self.name, **structs.asdict(decision))
            self._verdicts["promoted"] += max(self.status.promotions - before.promotions, 0)
            self._verdicts["refused"] += max(self.status.refusals - before.refusals, 0)

    @contextmanager
    def contained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logs.error("learning failed", error, stream=self.name)
            self.error = (
                f"learning stopped on {error!r:.300}. The source model answers. `streamda stream "
                "reset` starts this stream afresh; a restart goes back to its last checkpoint"
            )
            self._start_afresh()
            self.status = structs.replace(self.status, reason="an error stopped learning")

    def report(self, *, decisions: bool) -> dict[str, Any]:
        report = structs.asdict(self.status) | {
            "last_seen_seconds": _age(self.counts[LAST_SEEN]),
            "drift_age_seconds": _age(self._drifted_at),
            "rows_answered": int(self.counts[ANSWERED]),
            "rows_skipped": self.rows_skipped,
            "error": self.error,
        }
        if not decisions:
            del report["decisions"]
        return report

    def state(self) -> State:
        return {
            "adapter": self.adapter.state(),
            "setting": self._settings.setting,
            "counts": self.counts.tolist(),
            "rows_lost": self._rows_lost,
            "receipts": self.receipts,
            "tuned": list(self.tuned),
            "tuned_at": self.tuned_at,
            "drifted_at": self._drifted_at,
        }

    def restore(self, state: State) -> None:
        """Only before the server starts, since this writes its counts."""
        with self.contained():
            for place, count in enumerate(state["counts"]):
                self.counts[place] = count
            self._rows_lost, self.receipts = state["rows_lost"], state["receipts"]
            self.tuned, self.tuned_at = Mark(*state["tuned"]), state["tuned_at"]
            self._drifted_at = state["drifted_at"]
            self.adapter.restore(state["adapter"], OnnxNetwork)
            self.status = self.adapter.status()

    def _start_afresh(self) -> None:
        self.adapter = Adapter(self._model, self._settings)
        self.status = self.adapter.status()


def _age(moment: float | None) -> float | None:
    return None if moment is None else max(time.time() - moment, 0)
