"""One line an event on standard error, as text or as JSON."""

import json
import logging
import select
import sys
from datetime import UTC, datetime
from traceback import format_exception
from typing import Any, Literal

LogFormat = Literal["text", "json"]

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
    logging.basicConfig(handlers=[_Stderr(log_format)], force=True)
    logging.captureWarnings(True)
    logging.getLogger("streamda").setLevel(logging.INFO)
    sys.unraisablehook = lambda failure: error("error ignored", failure.exc_value)


class _Stderr(logging.Handler):
    """Drops lines while nobody reads them, since a full pipe would stall every camera."""

    def __init__(self, log_format: LogFormat) -> None:
        super().__init__()
        self._is_json, self._dropped = log_format == "json", 0

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if not select.select([], [sys.stderr], [], 0 if self._dropped else READER_SECONDS)[1]:
                self._dropped += 1
                return
            fields = _fields(record) | ({"lines_dropped": self._dropped} if self._dropped else {})
            self._dropped = 0
            line = json.dumps(fields, default=str) if self._is_json else _as_text(fields)
            sys.stderr.write(line + "\n")
        except Exception:
            self.handleError(record)


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "event": record.getMessage(),
        **getattr(record, "fields", {}),
        **({"traceback": "".join(format_exception(*record.exc_info))} if record.exc_info else {}),
    }


def _as_text(fields: dict[str, Any]) -> str:
    """Values are quoted and escaped, so that no stream's name can forge a field or a line."""
    start = "{} {:7} {}".format(*(fields.pop(key) for key in ("time", "level", "event")))
    traceback = [f"    {line}" for line in fields.pop("traceback", "").splitlines()]
    pairs = (f"{key}={json.dumps(x, ensure_ascii=False, default=str)}" for key, x in fields.items())
    return "\n".join(map(_printable, [" ".join([start, *pairs]), *traceback]))


def _printable(line: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
