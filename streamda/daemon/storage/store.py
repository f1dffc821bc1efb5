"""The state folder: two checkpoints a stream, in one subfolder for each source model."""

import errno
import fcntl
import hashlib
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self

import platformdirs

from streamda.arrays import State
from streamda.daemon.storage import checkpoint as store_format
from streamda.daemon.storage.checkpoint import Damaged

log = logging.getLogger(__name__)

_NEWEST, _PREVIOUS, _PARTIAL, _DAMAGED = ".state", ".previous", ".partial", ".damaged"


def default_folder() -> Path:
    """The platform's folder for a user's state."""
    return platformdirs.user_state_path("streamda")


class Store:
    """Sole use of a state folder, for one source model and by one thread at a time.

    Opening waits up to `patience` seconds for the lock, which a daemon that was just killed may
    hold a moment longer. It raises ValueError if saving could overwrite a whole checkpoint that
    this program or this model cannot use.
    """

    def __init__(self, folder: Path | str, fingerprint: str, *, patience: float = 3.0) -> None:
        self.folder = Path(folder)
        self._fingerprint = fingerprint
        self._own = self.folder / f"model-{fingerprint[:16]}"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = _take_lock(self.folder, patience)
        try:
            self._own.mkdir(mode=0o700, exist_ok=True)
            _sync(self.folder)
            for path in self._checkpoints():
                self._check_origin(path)
            for path in self.folder.glob(f"model-*/*{_PARTIAL}"):
                path.unlink()
        except BaseException:
            self.close()
            raise
        self._report_other_models()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._lock.close()

    def load(self) -> Iterator[tuple[str, State]]:
        """Each stream's newest whole checkpoint, one at a time. Damaged files are set aside."""
        for stem in sorted({path.stem for path in self._checkpoints()}):
            if found := self._read(stem + _NEWEST) or self._read(stem + _PREVIOUS):
                yield found

    def save(self, name: str, state: State) -> None:
        """Write a checkpoint that outlasts a power cut. On OSError the last one still stands."""
        pieces = store_format.encode(name, state, self._fingerprint)
        newest = self._own / (_stem(name) + _NEWEST)
        partial = newest.with_suffix(_PARTIAL)
        try:
            with _open_private(partial) as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                newest.replace(newest.with_suffix(_PREVIOUS))
            partial.replace(newest)
        except OSError:
            partial.unlink(missing_ok=True)
            raise
        _sync(self._own)

    def forget(self, name: str) -> bool:
        """Delete every file of a stream, under every source model. False if it had none."""
        # The newest goes last: a crash half-way must not bring back an older state.
        paths = sorted(
            self.folder.glob(f"model-*/{_stem(name)}.*"), key=lambda path: path.suffix == _NEWEST
        )
        for path in paths:
            path.unlink()
        for folder in {path.parent for path in paths}:
            _sync(folder)
        return bool(paths)

    def _checkpoints(self) -> list[Path]:
        return [path for path in self._own.iterdir() if path.suffix in (_NEWEST, _PREVIOUS)]

    def _read(self, file_name: str) -> tuple[str, State] | None:
        path = self._own / file_name
        try:
            name, state = store_format.read(path)
            if _stem(name) != path.stem:
                raise Damaged("it belongs to another stream")
        except FileNotFoundError:
            return None
        except (Damaged, OSError) as error:
            if not _is_damage(error):
                raise
            # Replaces an earlier damaged file of that name, which bounds a stream at four files.
            aside = path.replace(path.with_name(path.name + _DAMAGED))
            log.warning("A checkpoint was set aside as %s: %s.", aside, error)
            return None
        return name, state

    def _check_origin(self, path: Path) -> None:
        try:
            header = store_format.peek(path)
            if not 1 <= header.format <= store_format.FORMAT:
                problem = (
                    f"has state format {header.format}, and this streamda reads formats up to "
                    f"{store_format.FORMAT}; run the release that wrote it"
                )
            elif header.model != store_format.model_digest(self._fingerprint):
                problem = "was learned with another source model; move it out of that folder"
            else:
                return
            store_format.verify(path)
        except (Damaged, OSError) as error:
            if _is_damage(error):
                return
            raise
        raise ValueError(f"{path} {problem}, or name another folder with --state")

    def _report_other_models(self) -> None:
        others = {path.parent for path in self.folder.glob(f"model-*/*{_NEWEST}")} - {self._own}
        for folder in sorted(others):
            log.warning(
                "%s holds state learned with another source model. It is not used and not "
                "changed; delete it once you will not go back to that model.",
                folder,
            )


def _stem(name: str) -> str:
    """A file name for any stream name: a hint for people, then a hash that tells streams apart."""
    hint = "-".join(re.findall("[A-Za-z0-9]+", name))[:40] or "stream"
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{hint}-{digest[:32]}"


def _is_damage(error: Exception) -> bool:
    """A bad sector is damage. A missing permission is the operator's to mend, and loses nothing."""
    return not isinstance(error, OSError) or error.errno == errno.EIO


def _take_lock(folder: Path, patience: float) -> BinaryIO:
    """The kernel releases this lock when its process dies, so it is never stale."""
    lock = _open_private(folder / "lock")
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        except BlockingIOError:
            if time.monotonic() >= deadline:
                lock.close()
                raise OSError(
                    f"another streamda daemon is using the state folder {folder}; "
                    "stop it, or name another folder with --state"
                ) from None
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
