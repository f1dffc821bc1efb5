"""Vectors that were made before, so that a second run, or one that was cut short, repeats nothing.

Keys hold a picture's content and not its path: moving it to another class costs nothing either.
"""

import hashlib
import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import platformdirs

KEPT_DAYS = 30  # since an entry was last used

log = logging.getLogger("streamda.pictures")


def cache_folder() -> Path:
    return Path(os.environ.get("STREAMDA_CACHE") or platformdirs.user_cache_path("streamda"))


def key_of(*facts: object) -> bytes:
    return hashlib.sha256(repr(facts).encode()).digest()[:16]


class Cache:
    """Threads and processes may share it. One that fails says so once, and then holds nothing."""

    def __init__(self) -> None:
        self._path = cache_folder() / "vectors" / "vectors.sqlite"
        self._today, self._lock = int(time.time() // 86_400), Lock()
        self._database: sqlite3.Connection | None = None
        with self._failing_softly():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                self._path, timeout=60, isolation_level=None, check_same_thread=False
            )
            self._database.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, day INTEGER, value BLOB);
                CREATE INDEX IF NOT EXISTS by_day ON entries (day);
                DELETE FROM entries WHERE day < {self._today - KEPT_DAYS};
            """)

    def get(self, key: bytes) -> bytes | None:
        entry = self._execute("SELECT day, value FROM entries WHERE key = ?", key)
        if entry and entry[0] != self._today:
            self.put(key, entry[1])
        return bytes(entry[1]) if entry else None

    def put(self, key: bytes, value: bytes) -> None:
        self._execute("REPLACE INTO entries VALUES (?, ?, ?)", key, self._today, value)

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _execute(self, statement: str, *values: object) -> Any:
        with self._failing_softly():
            return self._database and self._database.execute(statement, values).fetchone()

    @contextmanager
    def _failing_softly(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (OSError, sqlite3.Error) as error:
                self._database = None
                log.warning("Going on without the cache in %s: %s", self._path, error)
