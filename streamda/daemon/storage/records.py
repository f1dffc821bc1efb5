"""The `records` folder: two logs for each camera, whatever source model it is on.

`NAME-HASH.record.log` holds the entries of its record. `NAME-HASH.history.log` holds its hours and
events, which stay on disk because a fleet's would fill the memory.

A log is a series of checksummed frames, and only ever grows until it is replaced whole. So a copy
taken at any moment is a valid log, at worst with its last frame cut short. A damaged frame costs
that frame alone, because the reader looks for the start of the next.
"""

import logging
import os
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from streamda.daemon.storage.checkpoint import FORMAT, check_format, pack_array, unpack_array
from streamda.daemon.storage.files import DAMAGED, delete_all, open_private, stem_of, write_whole
from streamda.records import history
from streamda.records.entries import Entry
from streamda.records.history import HistoryEntry

log = logging.getLogger(__name__)

_RECORD, _HISTORY = ".record.log", ".history.log"
SPARE_ENTRIES = 256  # a log is rewritten once it holds this many more than twice its record
SMALL_HISTORY_BYTES = 16 << 10  # a smaller file is not worth rewriting
EVICTED_SLOTS = 1 << 20
_MAGIC = b"SDAFRAME"
_SEAL = struct.Struct("<8sI")  # the magic, and the CRC-32 of the rest of the frame
_HEADER = struct.Struct("<IQ")  # the state format, and the length of the MessagePack that follows
_BEFORE_BODY = _SEAL.size + _HEADER.size


class Change(Struct, frozen=True, array_like=True):
    """One frame of a record's log. It is read whole or not at all."""

    stream: str
    entries: tuple[Entry, ...]
    dropped: tuple[str, ...] = ()  # subjects


class RecordFolder:
    """Each log is written by one thread at a time. Call `load` before the first `save`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)
        self._logged: dict[str, int] = {}  # entries in each log that is known to end cleanly
        self._history_bytes: dict[str, int] = {}  # the size of each when it was last rewritten

    def load(self) -> Iterator[tuple[str, list[Entry]]]:
        """Each camera's name and entries. A damaged log is copied aside, and its rest is used."""
        decode = msgpack.Decoder(Change, ext_hook=unpack_array).decode
        for path in sorted(self.folder.glob(f"*{_RECORD}")):
            found = _read_log(path)
            changes = list(map(decode, found.bodies))
            if found.damaged:
                write_whole(aside := path.with_name(path.name + DAMAGED), [path.read_bytes()])
                log.error("Some labels or decisions may be lost: %s is damaged.", aside)
            entries: dict[str, Entry] = {}
            for change in changes:
                entries |= {each.subject: each for each in change.entries}
                for subject in change.dropped:
                    entries.pop(subject, None)
            if changes and self._path(name := changes[0].stream, _RECORD) == path:
                if not (found.damaged or found.cut_short):
                    self._logged[name] = sum(len(x.entries) + len(x.dropped) for x in changes)
                yield name, list(entries.values())

    def save(self, name: str, changes: Mapping[str, Entry | None], whole: Sequence[Entry]) -> None:
        """Put these changes on disk, all or none. `whole` is the record with them in it."""
        path, logged = self._path(name, _RECORD), self._logged.pop(name, None)
        if logged is None or logged + len(changes) > 2 * len(whole) + SPARE_ENTRIES:
            write_whole(path, (frame(Change(name, (each,))) for each in whole))
            self._logged[name] = len(whole)
            return
        entries = tuple(each for each in changes.values() if each is not None)
        dropped = tuple(subject for subject, entry in changes.items() if entry is None)
        with path.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(frame(Change(name, entries, dropped)))
            file.flush()
            os.fsync(file.fileno())
        self._logged[name] = logged + len(changes)

    def history(self, name: str) -> list[HistoryEntry]:
        """Safe from any thread."""
        try:
            bodies = _read_log(self._path(name, _HISTORY)).bodies
        except FileNotFoundError:
            return []
        return [x for body in bodies for x in msgpack.decode(body, type=list[HistoryEntry])]

    def add_history(self, name: str, entries: Sequence[HistoryEntry]) -> None:
        """The log is rewritten within its bounds when its size passes a power of two."""
        with open_private(path := self._path(name, _HISTORY), "ab") as file:
            before = file.tell()
            after = before + file.write(frame(entries))
        worthwhile = after > max(1.5 * self._history_bytes.get(name, 0), SMALL_HISTORY_BYTES)
        if worthwhile and after.bit_length() > before.bit_length():
            kept = history.merged(self.history(name))
            write_whole(path, (frame(kept[at : at + 64]) for at in range(0, len(kept), 64)))
            self._history_bytes[name] = path.stat().st_size

    def delete(self, name: str) -> bool:
        """False if the camera had no files."""
        self._logged.pop(name, None)
        self._history_bytes.pop(name, None)
        return delete_all(self._path(name, x) for x in (_HISTORY, _RECORD + DAMAGED, _RECORD))

    def note_evicted(self, name: str) -> None:
        """Remember that rows of this name were numbered, in a file that cannot grow past 1 MB."""
        (path := self.folder / "evicted").touch(mode=0o600)
        with path.open("r+b") as file:
            file.seek(_slot(name))
            file.write(b"\1")

    def was_evicted(self, name: str) -> bool:
        """It may be true of a name that was not, which only gives its refs a suffix."""
        if not (path := self.folder / "evicted").exists():
            return False
        with path.open("rb") as file:
            file.seek(_slot(name))
            return file.read(1) == b"\1"

    def _path(self, name: str, ending: str) -> Path:
        return self.folder / (stem_of(name) + ending)


def _slot(name: str) -> int:
    return zlib.crc32(name.encode()) % EVICTED_SLOTS


class Log(NamedTuple):
    bodies: list[bytes]
    cut_short: bool  # the last frame is not whole, as a crash or a backup may leave it
    damaged: bool  # some other bytes are no frame


def frame(content: Any) -> bytes:
    body = msgpack.encode(content, enc_hook=pack_array)
    sealed = _HEADER.pack(FORMAT, len(body)) + body
    return _SEAL.pack(_MAGIC, zlib.crc32(sealed)) + sealed


def _read_log(path: Path) -> Log:
    """Raises ValueError if a later release wrote it."""
    data, start = path.read_bytes(), 0
    bodies, damaged = [], False
    while start + _BEFORE_BODY <= len(data):
        magic, checksum = _SEAL.unpack_from(data, start)
        format, length = _HEADER.unpack_from(data, start + _SEAL.size)
        end = start + _BEFORE_BODY + length
        if magic == _MAGIC and zlib.crc32(memoryview(data)[start + _SEAL.size : end]) == checksum:
            check_format(format, str(path))
            bodies.append(data[start + _BEFORE_BODY : end])
            start = end
        elif (following := data.find(_MAGIC, start + 1)) >= 0:
            start, damaged = following, True
        else:
            return Log(bodies, True, damaged or magic != _MAGIC or end <= len(data))
    return Log(bodies, start < len(data), damaged)
