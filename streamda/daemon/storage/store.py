"""The state folder: the plans, and for each source model its file and two checkpoints a stream."""

import errno
import fcntl
import hashlib
import logging
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from streamda.daemon.plans import Plan
from streamda.daemon.storage import checkpoint
from streamda.daemon.storage.schema import StreamState
from streamda.model.source import SourceModel

log = logging.getLogger(__name__)

_PLANS, _MODEL = "sources.json", "source.sda"
_NEWEST, _PREVIOUS, _PARTIAL, _DAMAGED = ".state", ".previous", ".partial", ".damaged"
# The newest is deleted last: a crash half-way must not bring back an older state.
_ENDINGS = (_PARTIAL, _PREVIOUS + _DAMAGED, _NEWEST + _DAMAGED, _PREVIOUS, _NEWEST)


class Store:
    """Sole use of a state folder, each file by one thread at a time. Models go by fingerprint.

    Opening waits up to `patience` seconds for the lock, which a daemon that was just killed may
    hold a moment longer.
    """

    def __init__(self, folder: Path, *, patience: float = 3.0) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = _take_lock(folder, patience)
        for path in [*folder.glob(f"*{_PARTIAL}"), *folder.glob(f"model-*/*{_PARTIAL}")]:
            path.unlink()

    def close(self) -> None:
        self._lock.close()

    def load(self, fingerprint: str) -> Iterator[tuple[str, StreamState]]:
        """Each stream's newest whole checkpoint, one at a time. Call it before the first `save`.

        Damaged files are set aside. It raises ValueError if saving would overwrite a whole
        checkpoint that this program or this model cannot use.
        """
        folder = self._make_folder(fingerprint)
        stems = {path.stem for path in folder.iterdir() if path.suffix in (_NEWEST, _PREVIOUS)}
        for stem in sorted(stems):
            if found := _read_either(folder, stem, fingerprint):
                yield found

    def find(self, fingerprint: str, name: str) -> StreamState | None:
        """One stream's newest whole checkpoint under this model."""
        found = _read_either(self._folder_of(fingerprint), _stem(name), fingerprint)
        return found[1] if found else None

    def save(self, fingerprint: str, name: str, state: StreamState) -> None:
        """Write a checkpoint that outlasts a power cut. On OSError the last one still stands."""
        newest = self._folder_of(fingerprint) / (_stem(name) + _NEWEST)
        _write(newest, checkpoint.encode(name, state, fingerprint), keep_previous=True)

    def delete(self, name: str, fingerprint: str | None = None) -> bool:
        """Delete a stream's files under one source model, or under all. False if it had none."""
        folders = [self._folder_of(fingerprint)] if fingerprint else self.folder.glob("model-*")
        paths = [folder / (_stem(name) + ending) for folder in folders for ending in _ENDINGS]
        found = [path for path in paths if path.exists()]
        for path in found:
            path.unlink()
        for folder in {path.parent for path in found}:
            _sync(folder)
        return bool(found)

    def load_plans(self) -> list[Plan]:
        path = self.folder / _PLANS
        try:
            return msgspec.json.decode(path.read_bytes(), type=list[Plan]) if path.exists() else []
        except msgspec.DecodeError as error:
            raise ValueError(f"{path} is damaged ({error}); restore it from a backup") from None

    def save_plans(self, plans: list[Plan]) -> None:
        _write(self.folder / _PLANS, [msgspec.json.encode(plans)])

    def load_model(self, fingerprint: str) -> SourceModel | None:
        with suppress(ValueError, FileNotFoundError):
            model = SourceModel.load(self._folder_of(fingerprint) / _MODEL)
            return model if model.fingerprint == fingerprint else None
        return None

    def save_model(self, fingerprint: str, file: bytes) -> None:
        """Its streams' rows are stored in its units, so they cannot carry over without it."""
        self._make_folder(fingerprint)
        _write(self._folder_of(fingerprint) / _MODEL, [file])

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
        _sync(self.folder)
        return folder

    def _folder_of(self, fingerprint: str) -> Path:
        return self.folder / f"model-{fingerprint[:16]}"


def _write(path: Path, pieces: list[bytes], *, keep_previous: bool = False) -> None:
    partial = path.with_suffix(_PARTIAL)
    try:
        with _open_private(partial) as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if keep_previous and path.exists():
            path.replace(path.with_suffix(_PREVIOUS))
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    _sync(path.parent)


def _read_either(folder: Path, stem: str, fingerprint: str) -> tuple[str, StreamState] | None:
    newest, previous = folder / (stem + _NEWEST), folder / (stem + _PREVIOUS)
    return _read(newest, fingerprint) or _read(previous, fingerprint)


def _read(path: Path, fingerprint: str) -> tuple[str, StreamState] | None:
    try:
        name, state = checkpoint.read(path, fingerprint)
        if _stem(name) != path.stem:
            raise checkpoint.Damaged("it belongs to another stream")
    except FileNotFoundError:
        return None
    except (checkpoint.Damaged, OSError) as error:
        # A bad sector is damage. A missing permission is the operator's to mend, and loses nothing.
        if isinstance(error, OSError) and error.errno != errno.EIO:
            raise
        # Replaces an earlier damaged file of that name, which bounds a stream at four files.
        aside = path.replace(path.with_name(path.name + _DAMAGED))
        log.warning("A checkpoint was set aside as %s: %s.", aside, error)
        return None
    return name, state


def _stem(name: str) -> str:
    """A file name for any stream name: a hint for people, then a hash that tells streams apart."""
    hint = "-".join(re.findall("[A-Za-z0-9]+", name))[:40] or "stream"
    return f"{hint}-{hashlib.sha256(name.encode()).hexdigest()[:32]}"


def _take_lock(folder: Path, patience: float) -> BinaryIO:
    """The kernel releases this lock when its process dies, so it is never stale."""
    lock, deadline = _open_private(folder / "lock"), time.monotonic() + patience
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


def _open_private(path: Path) -> BinaryIO:
    return open(path, "wb", opener=lambda path, flags: os.open(path, flags, 0o600))


def _sync(folder: Path) -> None:
    """Make a folder's renames and deletions last."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
