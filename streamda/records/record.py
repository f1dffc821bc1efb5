"""A camera's record: the labels and decisions that people have given, and how copies merge."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

from msgspec import Struct, msgpack
from msgspec.structs import replace

from streamda.inputs import Label
from streamda.records.classes import Changes
from streamda.records.entries import (
    BaseEntry,
    CountLost,
    Entry,
    Freeze,
    KeptRow,
    Numbering,
    Reset,
    Resume,
)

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
        self._clock = clock
        self.key: str | None = None  # of whoever is acting
        self._decided_at: float | None = None
        self._labels_checksum = 0
        self.hold = Hold()
        self.class_changes: Changes = ()  # of its source, which a daemon keeps for all cameras
        self.latest = 0  # the highest stamp
        self.revision = 0  # rises with every change
        self.plain_suffix: str | None = None  # that of the earliest numbering
        self.is_certain = False  # whether the rows' numbers are the camera's own count
        self.merge(entries)

    def entries(self) -> tuple[Entry, ...]:
        return tuple(self._entries.values())

    def all_of(self, kind: type[E]) -> list[E]:
        """The entries of one type, oldest first."""
        found = [(x.stamp, name, x) for name, x in self._entries.items() if isinstance(x, kind)]
        return [entry for *_, entry in sorted(found)]

    def get(self, kind: type[E]) -> E | None:
        """The entry of a type of which a record holds just one."""
        found = self._entries.get(kind.__name__)
        return found if isinstance(found, kind) else None

    def stored(self, row: KeptRow) -> KeptRow:
        """The entry for a row of a view, whose label has its class's present name."""
        return cast(KeptRow, self._entries.get(row.subject, row))

    def merge(self, entries: Iterable[Entry]) -> None:
        """Take each entry that outranks the one held for its subject."""
        for entry in entries:
            held = self._entries.get(subject := entry.subject)
            if held is None or outranks(entry, held):
                self._replace(subject, entry)

    def add(self, entry: Entry) -> None:
        """Add an entry, stamped with the present time and key."""
        stamped = replace(entry, stamp=self.next_stamp(), time=self._time(), key=self.key)
        self._replace(stamped.subject, stamped)

    def drop(self, entries: Iterable[Entry]) -> None:
        """Delete entries that are past a limit. Unlike a withdrawal, a merge can undo this."""
        for entry in entries:
            self._replace(entry.subject, None)

    def next_stamp(self) -> int:
        now = self._time() if self._decided_at is None else self._decided_at
        return max(int(1e6 * (now or 0)), self.latest + 1)

    @contextmanager
    def acting_for(self, key: str | None, decided_at: float | None = None) -> Iterator[None]:
        """Within this context, new entries name this key.

        A decision that reaches several copies gets one stamp if each is given its `decided_at`,
        provided that the operator's clock agrees with this one.
        """
        is_timely = abs((decided_at or 0) - (self._time() or 0)) < CLOCK_TOLERANCE_SECONDS
        self.key, self._decided_at = key, decided_at if is_timely else None
        try:
            yield
        finally:
            self.key = self._decided_at = None

    @property
    def reset_stamp(self) -> int:
        return found.stamp if (found := self.get(Reset)) else 0

    @property
    def used_until(self) -> int:
        """The stamp of the last label that a model may use. Later ones wait for a resume."""
        return self.hold.since if self.hold.frozen else self.latest

    @property
    def has_been_told(self) -> bool:
        """Whether the record holds anything that a person has done, or has been asked to do."""
        return self.hold.frozen or any(isinstance(x, KeptRow) for x in self._entries.values())

    def standing_labels(self) -> list[Label]:
        """The labels that no reset or rollback has set aside, under the names that they got."""
        reset = self.reset_stamp
        rows = (x for x in self.entries() if isinstance(x, KeptRow) and x.stamp > reset)
        return [row.label for row in rows if row.label is not None and not row.set_aside]

    def summary(self) -> Summary:
        return Summary(self.reset_stamp, self.hold.since, self.hold.rollback, self._labels_checksum)

    def freeze(self) -> None:
        """Add a freeze. The first stays, and the last too in case another copy has resumed."""
        self.drop([each for each in self._freezes()[1:] if not each.rollback])
        self.add(Freeze())

    def resume(self) -> None:
        self.add(Resume())
        self.drop(self.all_of(Freeze))

    def reset(self) -> None:
        self.resume()
        self.add(Reset())

    def roll_back(self, labels: Iterable[KeptRow], *, to_source: bool) -> None:
        """Freeze, and keep these labels out of use until they are given again."""
        self.merge([replace(self.stored(each), set_aside=True) for each in labels])
        self.add(Freeze(rollback=True, to_source=to_source))

    def add_once(self, entry: Entry) -> None:
        if entry.subject not in self._entries:
            self.add(entry)

    def _freezes(self) -> list[Freeze]:
        resumed = self.get(Resume) or Resume()
        return [each for each in self.all_of(Freeze) if each.stamp > resumed.stamp]

    def _work_out_hold(self) -> Hold:
        if not (freezes := self._freezes()):
            return Hold(since=(self.get(Resume) or Resume()).stamp)
        last = [Freeze(), *(each for each in freezes if each.rollback)][-1]
        return Hold(True, freezes[0].stamp, last.stamp, last.to_source)

    def _time(self) -> float | None:
        return self._clock() if self._clock else None

    def _replace(self, subject: str, entry: Entry | None) -> None:
        change = _checksum(entry) - _checksum(self._entries.pop(subject, None))
        self._labels_checksum = (self._labels_checksum + change) % 2**63
        if entry is not None:
            self._entries[subject] = entry
            self.latest = max(self.latest, entry.stamp)
        if isinstance(entry, Numbering | CountLost) and (numberings := self.all_of(Numbering)):
            self.plain_suffix = numberings[0].suffix
            self.is_certain = len(numberings) == 1 and not self.get(CountLost)
        elif isinstance(entry, Freeze | Resume):
            self.hold = self._work_out_hold()
        self.revision += 1


def outranks(entry: BaseEntry, other: BaseEntry) -> bool:
    """Whether an entry replaces another. Content breaks a tie, so that all copies agree."""
    if entry.rank != other.rank:
        return entry.rank > other.rank
    ours, theirs = (msgpack.encode(x, enc_hook=lambda x: x.tobytes()) for x in (entry, other))
    return ours > theirs


def _checksum(entry: Entry | None) -> int:
    if isinstance(entry, KeptRow) and entry.label is not None and not entry.set_aside:
        return (entry.stamp + entry.embedded) * (2 * entry.digest + 1)
    return 0
