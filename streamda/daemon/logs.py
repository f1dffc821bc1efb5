"""One line an event on standard error, as text or as JSON."""

import json
import logging
import select
import sys
from datetime import UTC, datetime
from typing import Any

from streamda.daemon.settings import LogFormat

READER_SECONDS = 0.1  # the wait for a full pipe, once, before lines are dropped

_log = logging.getLogger("streamda.daemon")


def info(event: str, **fields: Any) -> None:
    _log.info(event, extra={"fields": fields})


def warning(event: str, **fields: Any) -> None:
    _log.warning(event, extra={"fields": fields})


def error(event: str, cause: BaseException | None = None, **fields: Any) -> None:
    _log.error(event, exc_info=cause, extra={"fields": fields})


def configure(log_format: LogFormat) -> None:
    """Send this process's logs, and its libraries' warnings, to standard error."""
    handler = _Stderr()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("streamda").setLevel(logging.INFO)
    sys.unraisablehook = lambda failure: error("error ignored", failure.exc_value)


def adopt(library: str) -> None:
    """Take over the log of a library that gave itself a handler as it was imported."""
    logger = logging.getLogger(library)
    logger.handlers.clear()
    logger.propagate = True


class _Stderr(logging.Handler):
    """Drops lines while nobody reads them, since a full pipe would stall every camera."""

    _dropped = 0

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if not select.select([], [sys.stderr], [], 0 if self._dropped else READER_SECONDS)[1]:
                self._dropped += 1
                return
            if self._dropped:
                record.fields = getattr(record, "fields", {}) | {"lines_dropped": self._dropped}
                self._dropped = 0
            sys.stderr.write(self.format(record) + "\n")
        except Exception:
            self.handleError(record)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record), default=str)

    def fields(self, record: logging.LogRecord) -> dict[str, Any]:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return fields


class _Text(_Json):
    """Values are quoted and escaped, so that no stream's name can forge a field or a line."""

    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        start = "{} {:7} {}".format(*(fields.pop(key) for key in ("time", "level", "event")))
        traceback = fields.pop("traceback", "")
        pairs = (
            f"{key}={json.dumps(value, ensure_ascii=False, default=str)}"
            for key, value in fields.items()
        )
        lines = [" ".join([start, *pairs]), *(f"    {line}" for line in traceback.splitlines())]
        return "\n".join(map(_printable, lines))


def _printable(line: str) -> str:
    if line.isprintable():
        return line
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
