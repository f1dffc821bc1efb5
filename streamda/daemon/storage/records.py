"""The `records` folder, which holds two logs for each camera, whatever source model it is on.

`NAME-HASH.record.log` holds the entries of its record. `NAME-HASH.history.log` holds its hours and
events, which stay on disk because a fleet's would fill the memory.

A log only ever grows until it is replaced whole. So a copy taken at any moment is a valid log, at
worst with its last frame cut short. A damaged frame costs that frame alone.
"""

import logging
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from msgspec import msgpack

from streamda.daemon.storage.files import DAMAGED, delete_all, open_private, stem_of, write_whole
from streamda.daemon.storage.frames import MAGIC, CutShort, Damaged, seal, unpack_array, unseal
from streamda.records import history
from streamda.records.entries import Entry
from streamda.records.history import HistoryEntry

log = logging.getLogger(__name__)

_RECORD, _HISTORY = ".record.log", ".history.log"
SPARE_ENTRIES = 256  # A record's log is rewritten once it holds this many more than twice as many.
HISTORY_STEP_BYTES = 64 << 10  # A history is rewritten whenever it passes a multiple of this size.
EVICTION_MARKS = 1 << 16

# One frame of a record's log: the camera's name, the subjects to drop, and then the entries to add.
Change = tuple[str, list[str], list[Entry]]


class RecordFolder:
    """`saved` holds each camera's entries as they are on disk. A log has one writer at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)
        self.saved: dict[str, Sequence[Entry]] = {}
        self._logged: dict[str, int] = {}  # the entries in each log that is known to end cleanly
        for path in sorted(folder.glob(f"*{_RECORD}")):
            self._load(path)

    def _load(self, path: Path) -> None:
        bodies, flaws = _read_log(path)
        if not all(isinstance(flaw, CutShort) for flaw in flaws):
            write_whole(aside := path.with_name(path.name + DAMAGED), [path.read_bytes()])
            log.error("Some labels or decisions may be lost: %s is damaged.", aside)
        name, entries, logged = "", dict[str, Entry](), 0
        for body in bodies:
            name, dropped, added = msgpack.decode(body, type=Change, ext_hook=unpack_array)
            for subject in dropped:
                entries.pop(subject, None)
            entries |= {each.subject: each for each in added}
            logged += len(added)
        if self._path(name, _RECORD) == path:
            self.saved[name] = list(entries.values())
            if not flaws:
                self._logged[name] = logged

    def save(self, name: str, entries: Sequence[Entry]) -> None:
        """Put a camera's whole record on disk, by writing all of its changes or none."""
        path, saved = self._path(name, _RECORD), self.saved.get(name, ())
        before, after = set(map(id, saved)), set(map(id, entries))
        added = [each for each in entries if id(each) not in before]
        dropped = [each.subject for each in saved if id(each) not in after]
        logged = self._logged.pop(name, None)
        if logged is None or (logged := logged + len(added)) > 2 * len(entries) + SPARE_ENTRIES:
            write_whole(path, (seal((name, [], [each])) for each in entries))
            logged = len(entries)
        elif added or dropped:
            with path.open("r+b") as file:
                file.seek(0, os.SEEK_END)
                file.write(seal((name, dropped, added)))
                file.flush()
                os.fsync(file.fileno())
        self.saved[name], self._logged[name] = entries, logged

    def history(self, name: str) -> list[HistoryEntry]:
        """Read a camera's history. Any thread may call this."""
        path = self._path(name, _HISTORY)
        bodies = _read_log(path)[0] if path.exists() else []
        return [each for body in bodies for each in msgpack.decode(body, type=list[HistoryEntry])]

    def add_history(self, name: str, entries: Sequence[HistoryEntry]) -> None:
        with open_private(path := self._path(name, _HISTORY), "ab") as file:
            before = file.tell()
            after = before + file.write(seal(entries))
        if after // HISTORY_STEP_BYTES > before // HISTORY_STEP_BYTES:
            kept = history.merged(self.history(name))
            write_whole(path, (seal(kept[at : at + 64]) for at in range(0, len(kept), 64)))

    def delete(self, name: str) -> bool:
        """Delete a camera's logs, and return whether it had any."""
        self.saved.pop(name, None)
        self._logged.pop(name, None)
        return delete_all(self._path(name, x) for x in (_HISTORY, _RECORD + DAMAGED, _RECORD))

    def eviction_mark(self, name: str) -> Path:
        """Return the empty file which says that a stream of this name had rows and was evicted.

        Names share a bounded number of marks. A false one only gives default refs a suffix.
        """
        return self.folder / f"evicted-{zlib.crc32(name.encode()) % EVICTION_MARKS}"

    def _path(self, name: str, ending: str) -> Path:
        return self.folder / (stem_of(name) + ending)


def _read_log(path: Path) -> tuple[list[memoryview], list[Damaged]]:
    """Return the bodies of a log's whole frames, and what was wrong with the others."""
    data, start, bodies, flaws = path.read_bytes(), 0, [], []
    while 0 <= start < len(data):
        try:
            frame = unseal(data, path, start)
            bodies.append(frame.body)
            start = frame.end
        except Damaged as flaw:
            start = data.find(MAGIC, start + 1)
            flaws.append(flaw if start < 0 else Damaged("a frame before the last is broken"))
    return bodies, flaws
