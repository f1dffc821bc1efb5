"""A camera's record: the labels and decisions that people have given, and how copies merge."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

from msgspec import Struct, msgpack
from msgspec.structs import replace

from streamda.records.classes import Changes
from streamda.records.entries import BaseEntry, Entry, Fact, Freeze, KeptRow, Noted, Numbering

E = TypeVar("E", bound=BaseEntry)

CLOCK_TOLERANCE_SECONDS = 5


class Hold(Struct, frozen=True):
    """Whether the stream is frozen, after all of the operator's freezes, rollbacks and resumes."""

    frozen: bool = False
    since: int = 0  # the stamp of the resume, or of the first freeze after it
    rollback: int = 0  # the stamp of the last rollback since then
    to_source: bool = False


class Summary(Struct, frozen=True):
    """A digest of what the served model depends on. An adapter keeps the last one it followed."""

    reset: int = 0
    hold: int = 0
    rollback: int = 0
    labels: int = 0


class Record:
    """A camera's labels, offered rows, numberings and an operator's decisions.

    Two copies merge as a union in which the later entry wins, so the order and the number of
    merges do not matter. Without a `clock`, entries have no time and are stamped 1, 2, 3 and so on.

    >>> here, there = Record(), Record()
    >>> here.freeze()
    >>> there.merge(here.entries())
    >>> there.resume()
    >>> here.merge(there.entries())
    >>> here.hold.frozen
    False
    """

    def __init__(self, entries: Iterable[Entry] = (), clock: Callable[[], float] | None = None):
        self._entries: dict[str, Entry] = {}
        self._now: Callable[[], float | None] = clock or (lambda: None)
        self._key: str | None = None  # of whoever is acting
        self._decided_at: float | None = None
        self.hold = Hold()
        self.numberings: list[Numbering] = []  # Only the first can be the camera's own count.
        self.class_changes: Changes = ()  # of its source, which a daemon keeps for all cameras
        self.latest = 0  # the highest stamp
        self.revision = 0  # rises with every change
        self.merge(entries)

    def entries(self) -> tuple[Entry, ...]:
        return tuple(self._entries.values())

    def all_of(self, kind: type[E]) -> list[E]:
        """Return the entries of one type, oldest first."""
        found = [(x.stamp, name, x) for name, x in self._entries.items() if isinstance(x, kind)]
        return [entry for *_, entry in sorted(found)]

    def stamp_of(self, fact: Fact) -> int:
        """Return the stamp at which this fact was last noted, or 0 if it never was."""
        return self._entries[fact].stamp if fact in self._entries else 0

    def stored(self, row: KeptRow) -> KeptRow:
        """Return the entry for a row of a view, whose label has its class's present name."""
        return cast(KeptRow, self._entries.get(row.subject, row))

    def merge(self, entries: Iterable[Entry]) -> None:
        """Take each entry that outranks the one held for its subject."""
        for entry in entries:
            if (held := self._entries.get(entry.subject)) is None or _outranks(entry, held):
                self._put(entry)

    def add(self, entry: Entry) -> None:
        """Add an entry, stamped with the present time and key."""
        self._put(replace(entry, stamp=self.next_stamp(), time=self._now(), key=self._key))

    def note_once(self, fact: Fact) -> None:
        if not self.stamp_of(fact):
            self.add(Noted(fact))

    def drop(self, entries: Iterable[Entry]) -> None:
        """Delete entries that are past a limit. Unlike a withdrawal, a merge can undo this."""
        for entry in entries:
            self._entries.pop(entry.subject, None)
            self.revision += 1

    def next_stamp(self) -> int:
        return max(int(1e6 * (self._decided_at or self._now() or 0)), self.latest + 1)

    @contextmanager
    def acting_for(self, key: str | None, decided_at: float | None = None) -> Iterator[None]:
        """Within this context, new entries name this key.

        A decision that reaches several copies gets one stamp if each is given its `decided_at`,
        provided that the operator's clock agrees with this one.
        """
        is_timely = abs((decided_at or 0) - (self._now() or 0)) < CLOCK_TOLERANCE_SECONDS
        self._key, self._decided_at = key, decided_at if is_timely else None
        try:
            yield
        finally:
            self._key = self._decided_at = None

    @property
    def used_until(self) -> int:
        """The stamp of the last label that a model may use. Later ones wait for a resume."""
        return self.hold.since if self.hold.frozen else self.latest

    @property
    def has_been_told(self) -> bool:
        """Whether the record holds anything that a person has done, or has been asked to do."""
        return self.hold.frozen or any(isinstance(x, KeptRow) for x in self._entries.values())

    def standing(self) -> list[KeptRow]:
        """Return the rows with a label that no reset or rollback has set aside, in any order."""
        reset = self.stamp_of("reset")
        rows = (x for x in self._entries.values() if isinstance(x, KeptRow) and x.stamp > reset)
        return [row for row in rows if row.label is not None and not row.set_aside]

    def summary(self) -> Summary:
        labels = sum((row.stamp + row.embedded) * (2 * row.digest + 1) for row in self.standing())
        return Summary(self.stamp_of("reset"), self.hold.since, self.hold.rollback, labels % 2**63)

    def freeze(self) -> None:
        """Add a freeze. The first and the last are kept, as a merge may put a resume between."""
        self.drop([each for each in self._freezes()[1:] if not each.rollback])
        self.add(Freeze())

    def resume(self) -> None:
        self.add(Noted("resume"))
        self.drop(self.all_of(Freeze))

    def reset(self) -> None:
        self.resume()
        self.add(Noted("reset"))

    def roll_back(self, labels: Iterable[KeptRow], *, to_source: bool) -> None:
        """Freeze, and keep these labels out of use until they are given again."""
        self.merge([replace(self.stored(each), set_aside=True) for each in labels])
        self.add(Freeze(rollback=True, to_source=to_source))

    def _freezes(self) -> list[Freeze]:
        return [each for each in self.all_of(Freeze) if each.stamp > self.stamp_of("resume")]

    def _put(self, entry: Entry) -> None:
        self._entries[entry.subject] = entry
        self.latest, self.revision = max(self.latest, entry.stamp), self.revision + 1
        if isinstance(entry, KeptRow):
            return
        self.numberings, self.hold = self.all_of(Numbering), Hold(since=self.stamp_of("resume"))
        if freezes := self._freezes():
            last = [Freeze(), *(each for each in freezes if each.rollback)][-1]
            self.hold = Hold(True, freezes[0].stamp, last.stamp, last.to_source)


def _outranks(entry: BaseEntry, other: BaseEntry) -> bool:
    """Return whether an entry replaces another. Content breaks a tie, so that all copies agree."""
    if entry.rank != other.rank:
        return entry.rank > other.rank
    ours, theirs = (msgpack.encode(x, enc_hook=lambda x: x.tobytes()) for x in (entry, other))
    return ours > theirs
