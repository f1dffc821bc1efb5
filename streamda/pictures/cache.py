"""Caches vectors on disk, so that a second run need not compute them again."""

import hashlib
import logging
import os
import sqlite3
import time
from pathlib import Path
from typing import Any

import platformdirs

KEPT_DAYS = 30  # since an entry was last used

log = logging.getLogger("streamda.pictures")


def cache_folder() -> Path:
    return Path(os.environ.get("STREAMDA_CACHE") or platformdirs.user_cache_path("streamda"))


def key_of(*facts: object) -> bytes:
    return hashlib.sha256(repr(facts).encode()).digest()[:16]


class Cache:
    """Bytes by key, which processes share. A cache that fails says so once, and then is empty."""

    def __init__(self) -> None:
        self._path, self._today = cache_folder() / "vectors", int(time.time() // 86_400)
        self._database: sqlite3.Connection | None = None
        self._has_failed = False
        self._execute("PRAGMA journal_mode = WAL")
        self._execute("PRAGMA synchronous = NORMAL")
        self._execute("CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, day, value)")
        self._execute("CREATE INDEX IF NOT EXISTS by_day ON entries (day)")
        self._execute("DELETE FROM entries WHERE day < ?", self._today - KEPT_DAYS)

    def get(self, key: bytes) -> bytes | None:
        self._execute("UPDATE entries SET day = ?1 WHERE key = ?2 AND day < ?1", self._today, key)
        entry = self._execute("SELECT value FROM entries WHERE key = ?", key)
        return entry[0] if entry else None

    def put(self, key: bytes, value: bytes) -> None:
        self._execute("REPLACE INTO entries VALUES (?, ?, ?)", key, self._today, value)

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _execute(self, statement: str, *values: object) -> Any:
        try:
            if not (self._database or self._has_failed):
                self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
                file = self._path / "vectors.sqlite"
                self._database = sqlite3.connect(file, timeout=60, isolation_level=None)
            return self._database and self._database.execute(statement, values).fetchone()
        except (OSError, OverflowError, sqlite3.Error) as error:
            self._database, self._has_failed = None, True
            log.warning("Going on without the cache in %s: %s", self._path, error)
