"""A camera's record in a running daemon, with what has yet to be saved of it and its history."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from secrets import token_hex

from msgspec.structs import replace

from streamda.adaptation.status import Status
from streamda.inputs import Label
from streamda.records import history
from streamda.records.entries import CountLost, Entry, KeptRow, Numbering
from streamda.records.history import HOUR, MOST_CLASSES, Event, HistoryEntry, Hour
from streamda.records.record import Record

MOST_UNSAVED = 16_384  # entries of history, above which those past its bounds are dropped


class LiveRecord(Record):
    """A record that also counts the present hour, and knows what is not yet on disk.

    `unsaved` maps each changed subject to its entry, or to None if the entry was dropped.
    """

    def __init__(self, saved: Iterable[Entry] = ()) -> None:
        self.unsaved: dict[str, Entry | None] = {}
        self.event_times: dict[str, float] = {}  # the latest of each kind; replaced whole
        self._run = token_hex(4)  # tells this run's hours and refs from those of any other
        self._is_certain = False  # whether the rows' numbers are the camera's own
        super().__init__(clock=time.time)
        self.load(saved)
        self._hour, self._answers = Hour(0, self._run), Counter[Label]()
        self._events: tuple[HistoryEntry, ...] = ()  # replaced whole, since a status reads it

    def load(self, saved: Iterable[Entry]) -> None:
        """Merge the entries that are on disk. Call it before any other entry is added."""
        self.merge(saved)
        self.unsaved.clear()

    def _replace(self, subject: str, entry: Entry | None) -> None:
        super()._replace(subject, entry)
        self.unsaved[subject] = entry
        if isinstance(entry, Numbering | CountLost):
            self._is_certain = not self.get(CountLost) and len(self.all_of(Numbering)) == 1

    def written(self, changes: Mapping[str, Entry | None], *, failed: bool) -> None:
        """Note a write's outcome. After a failure the log is rewritten, so drops are forgotten."""
        if failed:
            self.unsaved = {k: entry for k, entry in self.unsaved.items() if entry} or self.unsaved
            return
        for subject, entry in changes.items():
            if self.unsaved.get(subject, self) is entry:
                del self.unsaved[subject]

    @property
    def has_been_told(self) -> bool:
        return self.hold.frozen or any(isinstance(x, KeptRow) for x in self._entries.values())

    @property
    def ref_suffix(self) -> str:
        """The suffix of new rows' default refs."""
        return self.plain_suffix or "" if self._is_certain else f"~{self._run}"

    def begin_numbering(self, source: str) -> None:
        if self.plain_suffix is None:
            self.add(Numbering(suffix=f"~{token_hex(4)}", source=source))

    def lose_count(self, cause: str, version: int) -> None:
        if self._is_certain:
            self.note("refs", f"default refs now have a suffix: {cause}", version)
        self.add_once(CountLost())

    def count(self, rows: int, answers: Mapping[Label, int]) -> None:
        """Add rows to the present hour, with the answers that the server gave to them."""
        if not 0 <= (now := time.time()) - self._hour.start < HOUR:
            self._events, self._answers = self.unsaved_history(), Counter()
            self._hour = Hour(int(now) // HOUR * HOUR, self._run)
        self._hour = replace(self._hour, rows=self._hour.rows + rows)
        for label, count in answers.items():
            self._answers[label] += count

    def learned(self, before: Status, after: Status) -> None:
        hour, rated = self._hour, 0 if after.health is None else after.rows - before.rows
        self._hour = replace(
            hour,
            compared=hour.compared + after.rows_compared - before.rows_compared,
            changed=hour.changed + after.rows_changed - before.rows_changed,
            rated=hour.rated + rated,
            health=hour.health + rated * (after.health or 0),
            refreshes=hour.refreshes + after.refreshes - before.refreshes,
        )

    def note(self, kind: str, reason: str, version: int, key: str | None = None) -> None:
        self.event_times = self.event_times | {kind: time.time()}
        self.add_history([Event(self.event_times[kind], kind, reason, version, key)])

    def note_states(self, status: Status, stand_in: bool) -> None:
        """Keep in `event_times` since when each lasting state has held, for as long as it does."""
        states = {"drifting": status.drift_score >= 1, "stand-in": stand_in}
        states |= {"frozen": status.frozen, "observing": status.observe_only}
        times = dict.fromkeys(states, time.time()) | self.event_times
        self.event_times = {kind: when for kind, when in times.items() if states.get(kind, True)}

    def add_history(self, entries: Iterable[HistoryEntry]) -> None:
        unsaved = (*self._events, *entries)
        self._events = tuple(history.merged(unsaved)) if len(unsaved) > MOST_UNSAVED else unsaved

    def unsaved_history(self) -> tuple[HistoryEntry, ...]:
        """The unsaved events and hours, with the present hour so far. Safe from any thread."""
        answers = tuple(Counter(dict(self._answers)).most_common(MOST_CLASSES))
        hour = replace(self._hour, answers=answers)
        return (*self._events, hour) if hour.rows else self._events

    def history_written(self, entries: Iterable[HistoryEntry]) -> None:
        done = set(entries)
        self._events = tuple(each for each in self._events if each not in done)
