"""The state folder: the plans, the records, and for each source model its file and checkpoints."""

import errno
import fcntl
import logging
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from streamda.daemon.plans import Plan
from streamda.daemon.storage import checkpoint
from streamda.daemon.storage.files import (
    DAMAGED,
    PARTIAL,
    delete_all,
    open_private,
    stem_of,
    sync_folder,
    write_whole,
)
from streamda.daemon.storage.records import RecordFolder
from streamda.daemon.storage.schema import StreamState
from streamda.model.source import SourceModel

log = logging.getLogger(__name__)

_PLANS, _MODEL, _STOPPED = "sources.json", "source.sda", "stopped.json"
_NEWEST, _PREVIOUS = ".state", ".previous"
# The newest is deleted last: a crash half-way must not bring back an older state.
_ENDINGS = (PARTIAL, _PREVIOUS + DAMAGED, _NEWEST + DAMAGED, _PREVIOUS, _NEWEST)


class _Stopped(msgspec.Struct):
    """What a clean stop leaves behind. `place` tells the folder from a copy that was restored."""

    place: tuple[int, int]
    rows: dict[str, float]  # that each stream had received


class Store:
    """Sole use of a state folder, each file by one thread at a time. Models go by fingerprint.

    Opening waits up to `patience` seconds for the lock, which a daemon that was just killed may
    hold a moment longer.
    """

    def __init__(self, folder: Path, *, patience: float = 3.0) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = _take_lock(folder, patience)
        for path in [*folder.glob(f"*{PARTIAL}"), *folder.glob(f"*/*{PARTIAL}")]:
            path.unlink()
        self.records = RecordFolder(folder / "records")
        sync_folder(folder)

    def close(self) -> None:
        self._lock.close()

    def load_streams(
        self, fingerprints: Iterable[str]
    ) -> Iterator[tuple[str, dict[str, StreamState]]]:
        """One stream at a time, its newest whole checkpoint under each of these models.

        Call it before the first `save`. Damaged files are set aside. It raises ValueError if saving
        would overwrite a whole checkpoint that this program or this model cannot use.
        """
        folders = {fingerprint: self._make_folder(fingerprint) for fingerprint in fingerprints}
        paths = (path for folder in folders.values() for path in folder.iterdir())
        for stem in sorted({path.stem for path in paths if path.suffix in (_NEWEST, _PREVIOUS)}):
            read = {model: _read_either(folder, stem, model) for model, folder in folders.items()}
            if found := {model: each for model, each in read.items() if each}:
                name, _ = next(iter(found.values()))
                yield name, {model: state for model, (_, state) in found.items()}

    def find(self, fingerprint: str, name: str) -> StreamState | None:
        """One stream's newest whole checkpoint under this model."""
        found = _read_either(self._folder_of(fingerprint), stem_of(name), fingerprint)
        return found[1] if found else None

    def save(
        self, fingerprint: str, name: str, state: StreamState, *, keep_previous: bool = True
    ) -> None:
        """Write a checkpoint, without the record. On OSError the last one still stands."""
        newest = self._folder_of(fingerprint) / (stem_of(name) + _NEWEST)
        previous = newest.with_suffix(_PREVIOUS)
        fitted = replace(state, adapter=replace(state.adapter, record=()))
        pieces = checkpoint.encode(name, fitted, fingerprint)
        write_whole(newest, pieces, previous if keep_previous else None)
        if not keep_previous:
            previous.unlink(missing_ok=True)

    def delete(self, name: str, fingerprints: Iterable[str] | None = None) -> bool:
        """Delete a stream's checkpoints under these models, or under all. False if it had none."""
        folders = list(self.folder.glob("model-*"))
        folders = folders if fingerprints is None else list(map(self._folder_of, fingerprints))
        return delete_all(x / (stem_of(name) + ending) for x in folders for ending in _ENDINGS)

    def load_final_counts(self) -> dict[str, float]:
        """The rows that each stream had received, if this very folder was last stopped cleanly."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            stopped = msgspec.json.decode((self.folder / _STOPPED).read_bytes(), type=_Stopped)
            return stopped.rows if stopped.place == self._place() else {}
        return {}

    def save_final_counts(self, rows: dict[str, float]) -> None:
        write_whole(self.folder / _STOPPED, [msgspec.json.encode(_Stopped(self._place(), rows))])

    def delete_final_counts(self) -> None:
        delete_all([self.folder / _STOPPED])

    def _place(self) -> tuple[int, int]:
        """No program can give a copy of a file the original's inode and time of change."""
        status = (self.folder / "lock").stat()
        return status.st_ino, status.st_ctime_ns

    def load_plans(self) -> list[Plan]:
        path = self.folder / _PLANS
        try:
            return msgspec.json.decode(path.read_bytes(), type=list[Plan]) if path.exists() else []
        except msgspec.DecodeError as error:
            raise ValueError(f"{path} is damaged ({error}); restore it from a backup") from None

    def save_plans(self, plans: list[Plan]) -> None:
        write_whole(self.folder / _PLANS, [msgspec.json.encode(plans)])

    def load_model(self, fingerprint: str) -> SourceModel | None:
        with suppress(ValueError, FileNotFoundError):
            model = SourceModel.load(self._folder_of(fingerprint) / _MODEL)
            return model if model.fingerprint == fingerprint else None
        return None

    def save_model(self, fingerprint: str, file: bytes) -> None:
        """Its streams' rows are stored in its units, so they cannot carry over without it."""
        self._make_folder(fingerprint)
        write_whole(self._folder_of(fingerprint) / _MODEL, [file])

    def remove_if_empty(self, fingerprint: str) -> bool:
        """Delete a model's folder, unless a stream has a file there."""
        folder = self._folder_of(fingerprint)
        if any(path.name != _MODEL for path in folder.glob("*")):
            return False
        shutil.rmtree(folder, ignore_errors=True)
        return True

    def report_unused(self, fingerprints: Iterable[str]) -> list[str]:
        """Log the folders of all other source models, and return their short fingerprints."""
        others = sorted(set(self.folder.glob("model-*")) - set(map(self._folder_of, fingerprints)))
        for folder in filter(lambda folder: any(folder.glob(f"*{_NEWEST}")), others):
            log.warning(
                "%s holds state learned with another source model. It is not used and not "
                "changed; serve that model to use it or carry it over, or else delete it.",
                folder,
            )
        return [folder.name.removeprefix("model-") for folder in others]

    def _make_folder(self, fingerprint: str) -> Path:
        (folder := self._folder_of(fingerprint)).mkdir(mode=0o700, exist_ok=True)
        sync_folder(self.folder)
        return folder

    def _folder_of(self, fingerprint: str) -> Path:
        return self.folder / f"model-{fingerprint[:16]}"


def _read_either(folder: Path, stem: str, fingerprint: str) -> tuple[str, StreamState] | None:
    newest, previous = folder / (stem + _NEWEST), folder / (stem + _PREVIOUS)
    return _read(newest, fingerprint) or _read(previous, fingerprint)


def _read(path: Path, fingerprint: str) -> tuple[str, StreamState] | None:
    try:
        name, state = checkpoint.read(path, fingerprint)
        if stem_of(name) != path.stem:
            raise checkpoint.Damaged("it belongs to another stream")
    except FileNotFoundError:
        return None
    except (checkpoint.Damaged, OSError) as error:
        # A bad sector is damage. A missing permission is the operator's to mend, and loses nothing.
        if isinstance(error, OSError) and error.errno != errno.EIO:
            raise
        # Replaces an earlier damaged file of that name, which bounds a stream at four files.
        aside = path.replace(path.with_name(path.name + DAMAGED))
        log.warning("A checkpoint was set aside as %s: %s.", aside, error)
        return None
    return name, state


def _take_lock(folder: Path, patience: float) -> IO[bytes]:
    """The kernel releases this lock when its process dies, so it is never stale."""
    lock, deadline = open_private(folder / "lock", "ab"), time.monotonic() + patience
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        if time.monotonic() >= deadline:
            lock.close()
            raise OSError(
                f"another streamda daemon is using the state folder {folder}; "
                "stop it, or name another folder with --state"
            )
        time.sleep(0.05)
