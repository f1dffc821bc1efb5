"""Gathers one stream's hours and events until they are saved."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping

from streamda.adaptation.status import Status
from streamda.inputs import Label
from streamda.records import history
from streamda.records.history import HOUR, MOST_CLASSES, Event, HistoryEntry, Hour

MOST_UNSAVED = 16_384  # entries, above which those past the history's bounds are dropped


class _OpenHour:
    __slots__ = "answers", "changed", "compared", "health", "rated", "refreshes", "rows", "start"

    def __init__(self, start: int) -> None:
        self.start, self.answers = start, dict[Label, int]()
        self.rows = self.compared = self.changed = self.refreshes = self.rated = 0
        self.health = 0.0  # summed over the `rated` rows

    def entry(self, writer: str) -> Hour:
        answers = tuple(Counter(self.answers.copy()).most_common(MOST_CLASSES))
        health = self.health / self.rated if self.rated else None
        return Hour(
            self.start,
            writer,
            self.rows,
            answers,
            self.compared,
            self.changed,
            health,
            self.refreshes,
        )


class Timeline:
    """`writer` tells this run's hours from those of other runs and daemons."""

    def __init__(self, writer: str) -> None:
        self._writer, self._hour = writer, _OpenHour(0)
        self._unsaved: tuple[HistoryEntry, ...] = ()  # replaced whole, since a status reads it

    def count(self, rows: int, answers: Mapping[Label, int]) -> None:
        """Take rows that have come, and the answers that the server has given to them."""
        if not 0 <= (now := time.time()) - self._hour.start < HOUR:
            self._unsaved, self._hour = self.unsaved(), _OpenHour(int(now) // HOUR * HOUR)
        self._hour.rows += rows
        counts = self._hour.answers
        for label, count in answers.items():
            counts[label] = counts.get(label, 0) + count

    def learned(self, before: Status, after: Status) -> None:
        hour, rows = self._hour, after.rows - before.rows
        hour.compared += after.rows_compared - before.rows_compared
        hour.changed += after.rows_changed - before.rows_changed
        hour.refreshes += after.refreshes - before.refreshes
        if after.health is not None:
            hour.health, hour.rated = hour.health + rows * after.health, hour.rated + rows

    def note(self, kind: str, reason: str, version: int, key: str | None = None) -> None:
        self.add([Event(time.time(), kind, reason, version, key)])

    def add(self, entries: Iterable[HistoryEntry]) -> None:
        unsaved = (*self._unsaved, *entries)
        self._unsaved = tuple(history.merged(unsaved)) if len(unsaved) > MOST_UNSAVED else unsaved

    def unsaved(self) -> tuple[HistoryEntry, ...]:
        """With the present hour as far as it has gone. Safe from any thread."""
        hour = self._hour
        return (*self._unsaved, hour.entry(self._writer)) if hour.rows else self._unsaved

    def saved(self, entries: Iterable[HistoryEntry]) -> None:
        done = set(entries)
        self._unsaved = tuple(each for each in self._unsaved if each not in done)
