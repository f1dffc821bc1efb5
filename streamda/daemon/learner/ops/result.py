"""What an op has to say."""

from typing import Any, NamedTuple

from streamda.daemon.learner.stream import Stream


class Result(NamedTuple):
    fields: dict[str, Any]
    payload: bytes = b""
    changed: Stream | None = None  # the reply then waits until this stream is on disk
