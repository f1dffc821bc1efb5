"""Notes what happens to a stream, for its history, its status and the daemon's log."""

import time
from collections import Counter, deque
from collections.abc import Mapping
from secrets import token_hex

from msgspec.structs import asdict, replace

from streamda.adaptation.status import Status
from streamda.daemon import logs
from streamda.daemon.storage.records import RecordFolder
from streamda.inputs import Label
from streamda.records.history import HOUR, MOST_CLASSES, Event, HistoryEntry, Hour

MOST_UNSAVED = 16_384  # entries of history, which pile up while the disk is full


class Journal:
    """One stream's recent hours and events.

    The main thread adds to `unsaved`, and the thread that saves the history removes from it.
    `times` says when each kind of event last happened, and since when each lasting state has held.
    Other threads read it, so it is replaced whole.
    """

    def __init__(self, stream: str) -> None:
        self._stream = stream
        self.run = token_hex(4)  # tells this run's hours and refs from those of any other
        self.unsaved: deque[HistoryEntry] = deque(maxlen=MOST_UNSAVED)
        self.times: dict[str, float] = {}
        self._hour, self._answers = Hour(0, self.run), Counter[Label]()

    def history(self, folder: RecordFolder) -> list[HistoryEntry]:
        """Return the whole history, on any thread. An entry leaves `unsaved` only once saved."""
        return [*self._present_hour(), *self.unsaved, *folder.history(self._stream)]

    def save_to(self, folder: RecordFolder) -> None:
        unsaved = list(self.unsaved)
        if entries := unsaved + self._present_hour():
            folder.add_history(self._stream, entries)
        for _ in unsaved:
            self.unsaved.popleft()

    def _present_hour(self) -> list[HistoryEntry]:
        answers = tuple(Counter(dict(self._answers)).most_common(MOST_CLASSES))
        return [replace(self._hour, answers=answers)] if self._hour.rows else []

    def count(self, rows: int, answers: Mapping[Label, int]) -> None:
        """Add rows to the present hour, with the answers that the server gave to them."""
        if not 0 <= (now := time.time()) - self._hour.start < HOUR:
            self.unsaved += self._present_hour()
            self._hour, self._answers = Hour(int(now) // HOUR * HOUR, self.run), Counter()
        self._hour.rows += rows
        for label, count in answers.items():
            self._answers[label] += count

    def note(self, kind: str, reason: str, version: int, key: str | None = None) -> None:
        self.times = self.times | {kind: time.time()}
        self.unsaved.append(Event(self.times[kind], kind, reason, version, key))

    def note_state(self, kind: str, holds: bool) -> None:
        """Keep in `times` since when a lasting state has held, for as long as it does."""
        if holds != (kind in self.times):
            others = {each: when for each, when in self.times.items() if each != kind}
            self.times = others | {kind: time.time()} if holds else others

    def compare(self, before: Status, after: Status, key: str | None) -> None:
        """Note what one change of the adapter did. `key` is that of whoever asked for it."""
        self._hour.compared += after.rows_compared - before.rows_compared
        self._hour.changed += after.rows_changed - before.rows_changed
        self._hour.refreshes += after.refreshes - before.refreshes
        if after.health is not None:
            self._hour.rated += after.rows - before.rows
            self._hour.health += (after.rows - before.rows) * after.health

        self.note_state("drifting", after.drift_score >= 1)
        self.note_state("frozen", after.frozen)
        self.note_state("observing", after.observe_only)

        logged = before.decisions[-1].number if before.decisions else 0
        for each in (each for each in after.decisions if each.number > logged):
            if each.kind != "refresh" or before.serving == "source":  # Other refreshes are routine.
                logs.info("decision", stream=self._stream, **asdict(each))
                asked_by = key if each.kind == "control" else None
                self.note(each.kind, each.reason, each.version, asked_by)
