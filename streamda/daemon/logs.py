"""One line an event on standard error, as text or as JSON."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

from streamda.daemon.settings import LogFormat

_log = logging.getLogger("streamda.daemon")


def info(event: str, **fields: Any) -> None:
    _log.info(event, extra={"fields": fields})


def warning(event: str, **fields: Any) -> None:
    _log.warning(event, extra={"fields": fields})


def error(event: str, cause: BaseException | None = None, **fields: Any) -> None:
    _log.error(event, exc_info=cause, extra={"fields": fields})


def configure(log_format: LogFormat) -> None:
    """Send this process's logs, and its libraries' warnings, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("streamda").setLevel(logging.INFO)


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
