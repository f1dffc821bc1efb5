"""The state folder: the plans, the records, and for each source model its file and checkpoints."""

import fcntl
import logging
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from streamda.daemon.plans import Plan
from streamda.daemon.storage import checkpoint, files
from streamda.daemon.storage.checkpoint import StreamState
from streamda.daemon.storage.files import DAMAGED, PARTIAL, delete_all, stem_of, write_whole
from streamda.daemon.storage.records import RecordFolder
from streamda.model.source import SourceModel

log = logging.getLogger(__name__)

LOCK_SECONDS = 3  # A daemon that was just killed may hold the lock a moment longer.
_PLANS, _MODEL, _STOPPED = "sources.json", "source.sda", "stopped.json"
_NEWEST, _PREVIOUS = ".state", ".previous"
# The newest is deleted last: a crash half-way must not bring back an older state.
_ENDINGS = (PARTIAL, _PREVIOUS + DAMAGED, _NEWEST + DAMAGED, _PREVIOUS, _NEWEST)


class Store:
    """The sole user of a state folder. Source models are named by their fingerprints."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = _take_lock(folder)
        for path in [*folder.glob(f"*{PARTIAL}"), *folder.glob(f"*/*{PARTIAL}")]:
            path.unlink()
        self.records = RecordFolder(folder / "records")
        files.sync_folder(folder)

    def close(self) -> None:
        self._lock.close()

    def load_streams(self, models: Collection[str]) -> Iterator[tuple[str, dict[str, StreamState]]]:
        """Yield each stream's name, with its newest whole checkpoint under each of these models."""
        paths = (path for model in models for path in self._folder_of(model).glob("*"))
        for stem in sorted({path.stem for path in paths if path.suffix in (_NEWEST, _PREVIOUS)}):
            states = {}
            for model in models:
                if found := self._read(model, stem):
                    name, states[model] = found
            if states:
                yield name, states

    def find(self, model: str, name: str) -> StreamState | None:
        """Return one stream's newest whole checkpoint under this model, if it has one."""
        found = self._read(model, stem_of(name))
        return found[1] if found else None

    def save(self, model: str, name: str, state: StreamState, keep_previous: bool = True) -> None:
        """Write a checkpoint, without the record. On OSError the last one still stands."""
        newest = self._folder_of(model) / (stem_of(name) + _NEWEST)
        previous = newest.with_suffix(_PREVIOUS)
        fitted = replace(state, adapter=replace(state.adapter, record=()))
        data = checkpoint.encode(name, fitted, model)
        write_whole(newest, [data], previous if keep_previous else None)
        if not keep_previous:
            previous.unlink(missing_ok=True)

    def delete(self, name: str, models: Iterable[str] | None = None) -> bool:
        """Delete a stream's checkpoints under these models, or under all. False if it had none."""
        folders = self.folder.glob("model-*") if models is None else map(self._folder_of, models)
        return delete_all(x / (stem_of(name) + ending) for x in folders for ending in _ENDINGS)

    def load_final_counts(self) -> dict[str, float]:
        """Return the rows that each stream had received, if this very folder stopped cleanly."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            stopped = (self.folder / _STOPPED).read_bytes()
            place, rows = msgspec.json.decode(stopped, type=tuple[str, dict[str, float]])
            return rows if place == self._place() else {}
        return {}

    def save_final_counts(self, rows: dict[str, float]) -> None:
        write_whole(self.folder / _STOPPED, [msgspec.json.encode((self._place(), rows))])

    def delete_final_counts(self) -> None:
        delete_all([self.folder / _STOPPED])

    def _place(self) -> str:
        """Tell this folder from a restored copy, whose files have other inodes and ctimes."""
        status = (self.folder / "lock").stat()
        return f"{status.st_ino} {status.st_ctime_ns}"

    def load_plans(self) -> list[Plan]:
        path = self.folder / _PLANS
        try:
            return msgspec.json.decode(path.read_bytes(), type=list[Plan]) if path.exists() else []
        except msgspec.DecodeError as error:
            raise ValueError(f"{path} is damaged ({error}); restore it from a backup") from None

    def save_plans(self, plans: list[Plan]) -> None:
        write_whole(self.folder / _PLANS, [msgspec.json.encode(plans)])

    def load_model(self, model: str) -> SourceModel | None:
        with suppress(ValueError, FileNotFoundError):
            found = SourceModel.load(self._folder_of(model) / _MODEL)
            return found if found.fingerprint == model else None
        return None

    def save_model(self, model: str, file: bytes) -> None:
        """Make a model's folder, with a copy of the model, in whose units the rows are stored."""
        self._folder_of(model).mkdir(mode=0o700, exist_ok=True)
        files.sync_folder(self.folder)
        write_whole(self._folder_of(model) / _MODEL, [file])

    def remove_if_empty(self, model: str) -> bool:
        """Delete a model's folder, unless a stream has a file there."""
        if is_empty := all(path.name == _MODEL for path in self._folder_of(model).glob("*")):
            shutil.rmtree(self._folder_of(model), ignore_errors=True)
        return is_empty

    def report_unused(self, models: Iterable[str]) -> list[str]:
        """Log the folders of all other source models, and return their short fingerprints."""
        others = sorted(set(self.folder.glob("model-*")) - set(map(self._folder_of, models)))
        for folder in filter(lambda folder: any(folder.glob(f"*{_NEWEST}")), others):
            log.warning(
                "%s holds state learned with another source model. It is not used and not "
                "changed; serve that model to use it or carry it over, or else delete it.",
                folder,
            )
        return [folder.name.removeprefix("model-") for folder in others]

    def _read(self, model: str, stem: str) -> tuple[str, StreamState] | None:
        path, read = self._folder_of(model) / (stem + _NEWEST), checkpoint.read_or_set_aside
        return read(path, model) or read(path.with_suffix(_PREVIOUS), model)

    def _folder_of(self, model: str) -> Path:
        return self.folder / f"model-{model[:16]}"


def _take_lock(folder: Path) -> IO[bytes]:
    """Lock the folder. The kernel releases the lock when its process dies, so it is never stale."""
    lock, deadline = files.open_private(folder / "lock", "ab"), time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        time.sleep(0.05)
    lock.close()
    raise OSError(
        f"another streamda daemon is using the state folder {folder}; "
        "stop it, or name another folder with --state"
    )
