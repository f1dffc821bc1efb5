"""Files in the state folder: only their owner can read them, and they outlast a power cut."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO

PARTIAL, DAMAGED = ".partial", ".damaged"


def stem_of(name: str) -> str:
    """Return a file name for any stream: a hint for people, and a hash that makes it unique."""
    hint = "-".join(re.findall("[A-Za-z0-9]+", name))[:40] or "stream"
    return f"{hint}-{hashlib.sha256(name.encode()).hexdigest()[:32]}"


def open_private(path: Path, mode: str = "wb") -> IO[bytes]:
    return open(path, mode, opener=lambda path, flags: os.open(path, flags, 0o600))


def write_whole(path: Path, pieces: Iterable[bytes], keep_old_as: Path | None = None) -> None:
    """Replace a file in one step. On OSError the old one still stands."""
    partial = path.with_suffix(PARTIAL)
    try:
        with open_private(partial) as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as and path.exists():
            path.replace(keep_old_as)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def delete_all(paths: Iterable[Path]) -> bool:
    """Delete those of the files that exist, in order, and return whether there were any."""
    found = [path for path in paths if path.exists()]
    for path in found:
        path.unlink()
    for folder in {path.parent for path in found}:
        sync_folder(folder)
    return bool(found)


def sync_folder(folder: Path) -> None:
    """Make a folder's renames and deletions last."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
